//! What went wrong, and what to do next.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use esp_core::{Classification, Error, ErrorKind};
use maud::html;

use crate::view::View;
use crate::view::text::prose;

pub(crate) struct Problem {
    status: StatusCode,
    title: &'static str,
    what: String,
    next: &'static str,
}

const ASK: &str = "Nothing was changed. If you need this, ask whoever manages your access, and then sign in again.";
const CHECK: &str = "If you were making a change, it may have been made. Open the list again to see, and then repeat it if need be, which is safe.";

impl Problem {
    fn new(
        status: StatusCode,
        title: &'static str,
        what: impl Into<String>,
        next: &'static str,
    ) -> Self {
        Self {
            status,
            title,
            what: what.into(),
            next,
        }
    }

    pub(crate) fn status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    pub(crate) fn lacks_role(role: &str) -> Self {
        Self::new(
            StatusCode::FORBIDDEN,
            "You may not do that",
            format!("It needs the role {role}."),
            ASK,
        )
    }

    pub(crate) fn lacks_clearance(data: Classification) -> Self {
        Self::new(
            StatusCode::FORBIDDEN,
            "You may not see that",
            format!("It is {data}, which is above your clearance."),
            ASK,
        )
    }

    pub(crate) fn forbidden(what: impl Into<String>) -> Self {
        Self::new(
            StatusCode::FORBIDDEN,
            "You may not do that",
            what,
            "This request changed nothing. Open the list again to see where things stand.",
        )
    }

    pub(crate) fn foreign(home: &str) -> Self {
        let what = format!("The request did not come from the console's own pages, at {home}");
        Self::new(
            StatusCode::FORBIDDEN,
            "That came from another site",
            what,
            "Nothing was changed. Open the console by that address.",
        )
    }

    pub(crate) fn signed_out() -> Self {
        Self::new(
            StatusCode::UNAUTHORIZED,
            "You are not signed in",
            "Your session may have ended.",
            "Nothing was changed. Open the console to sign in, and do it again.",
        )
    }

    pub(crate) fn not_signed_in(why: impl Into<String>) -> Self {
        Self::new(
            StatusCode::UNAUTHORIZED,
            "You could not be signed in",
            why,
            "Open the console to try again. If it keeps failing, show this to the service's team.",
        )
    }

    pub(crate) fn invalid(what: impl Into<String>) -> Self {
        Self::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            "That cannot be done",
            what,
            "Nothing was changed. Go back and check it.",
        )
    }

    pub(crate) fn stale(what: impl Into<String>) -> Self {
        let next = "This request changed nothing. Open the list again to see where things stand. The interventions say who did what.";
        Self::new(
            StatusCode::CONFLICT,
            "This has changed since you opened it",
            what,
            next,
        )
    }

    pub(crate) fn absent(thing: &str) -> Self {
        Self::new(
            StatusCode::NOT_FOUND,
            "It is not here",
            format!("There is no such {thing}, or it has been dealt with."),
            "Open the list to see what is there now.",
        )
    }

    pub(crate) fn busy() -> Self {
        let what = "It does little at a time, to leave the database to the service.";
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "The console is busy",
            what,
            "Nothing was changed. Try again in a moment.",
        )
    }

    pub(crate) fn unavailable() -> Self {
        let what = "The database, the schema registry or the signer did not answer.";
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "Something is down",
            what,
            CHECK,
        )
    }

    pub(crate) fn view(&self) -> View {
        View::new(
            self.title,
            html! { section.notice.bad role="alert" { p { (prose(&self.what)) } p { (self.next) } } },
        )
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let mut sentence = format!("{error}.");
        if let Some(first) = sentence.get_mut(..1) {
            first.make_ascii_uppercase();
        }
        match error.kind() {
            ErrorKind::Forbidden => return Self::forbidden(sentence),
            ErrorKind::Invalid => return Self::invalid(sentence),
            ErrorKind::NotFound | ErrorKind::Conflict => return Self::stale(sentence),
            _ => tracing::error!("the console cannot serve a page: {error:#}"),
        }
        match error.kind() {
            ErrorKind::Unavailable => Self::unavailable(),
            _ => Self::new(
                StatusCode::INTERNAL_SERVER_ERROR,
                "The service has a fault",
                "Its log has the cause. Tell the service's team.",
                CHECK,
            ),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, self.view()).into_response()
    }
}

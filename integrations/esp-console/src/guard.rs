//! What is checked before any page, and added to every answer.

use std::sync::Arc;
use std::time::Duration;

use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, ORIGIN, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderValue, Method as Verb, StatusCode};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use esp_outbox::Database;
use tokio::time::timeout;
use tracing::Instrument;

use crate::app::{App, Visit};
use crate::person::{Person, VIEWER};
use crate::problem::Problem;
use crate::sign_in::Method;
use crate::view::View;
use crate::view::layout::layout;

const MAX_FORM_BYTES: usize = 16 << 10;
const PATIENCE: Duration = Duration::from_secs(10);
const LONGEST_PAGE: Duration = Duration::from_secs(30);
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub(crate) async fn harden(mut response: Response) -> Response {
    // With `no-referrer`, a browser would send no origin with our own forms.
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in headers {
        response
            .headers_mut()
            .entry(name)
            .or_insert(HeaderValue::from_static(value));
    }
    response
}

/// Keeps out other sites' requests, and puts the frame round each view.
pub(crate) async fn frame<Db: Database>(
    State(app): State<Arc<App<Db>>>,
    request: Request,
    next: Next,
) -> Response {
    let path = request
        .uri()
        .path()
        .strip_prefix(&app.site.base)
        .unwrap_or_default()
        .to_owned();
    let headers = request.headers();
    let header = |name| headers.get(name).and_then(|it| it.to_str().ok());
    // Every browser says where a POST is from, and no page can make it lie.
    let is_foreign = !matches!(*request.method(), Verb::GET | Verb::HEAD)
        && header(ORIGIN) != Some(&app.site.origin);
    // A page that has rebound its name to this address needs no cookie here.
    let is_rebound = matches!(app.sign_in, Method::Anybody(_))
        && header(HOST) != app.site.origin.strip_prefix("http://");
    let mut response = match is_foreign || is_rebound {
        true => Problem::foreign(&app.site.url("/")).into_response(),
        false => next.run(request).await,
    };
    let (person, status) = (
        response.extensions_mut().remove::<Person>(),
        response.status(),
    );
    let view = match response.extensions_mut().remove::<View>() {
        Some(view) => view,
        // One of axum's own refusals.
        None if status.is_client_error() => {
            Problem::invalid("The address or the form is not one that the console makes.").view()
        }
        None => return response,
    };
    let mut page = (
        status,
        Html(layout(&app, person.as_ref(), &path, &view).into_string()),
    )
        .into_response();
    for cookie in response.headers().get_all("set-cookie") {
        page.headers_mut().append("set-cookie", cookie.clone());
    }
    page
}

/// Lets in those who are known, a few at a time.
pub(crate) async fn admit<Db: Database>(
    State(app): State<Arc<App<Db>>>,
    request: Request,
    next: Next,
) -> Response {
    let (mut parts, body) = request.into_parts();
    let Some(person) = app
        .sign_in
        .identify(&parts, &app.site)
        .filter(|it| !it.id.trim().is_empty())
    else {
        return match (&app.sign_in, &parts.method) {
            (Method::Oidc(_), &Verb::GET) => Redirect::to(&app.site.with(
                "/sign-in",
                [("to", parts.uri.path_and_query().map(|it| it.as_str()))],
            ))
            .into_response(),
            _ => Problem::signed_out().into_response(),
        };
    };
    let visit = Arc::new(Visit { app, person });
    let serve = async {
        let path = parts
            .uri
            .path()
            .strip_prefix(&visit.site.base)
            .unwrap_or_default();
        // These two only wait for a task.
        let turns = u32::from(!matches!(path, "/" | "/executions/resolver"));
        match path {
            "/" if !visit.person.has(VIEWER) => {
                return Ok(Redirect::to(&visit.site.to("/approvals")).into_response());
            }
            path if path.starts_with("/approvals") => {}
            _ => visit.needs(VIEWER)?,
        }
        if parts.uri.query().is_some_and(|it| it.contains("%00")) {
            return Err(Problem::invalid("No id has a NUL in it."));
        }
        let body = timeout(PATIENCE, to_bytes(body, MAX_FORM_BYTES))
            .await
            .ok()
            .and_then(Result::ok);
        let body = body.ok_or_else(|| {
            Problem::invalid("The form is too long, or did not arrive whole.")
                .status(StatusCode::PAYLOAD_TOO_LARGE)
        })?;
        parts.extensions.insert(Arc::clone(&visit));
        let turn = timeout(PATIENCE, Arc::clone(&visit.turns).acquire_many_owned(turns))
            .await
            .map_err(|_| Problem::busy())?;
        let request = Request::from_parts(parts, body.into());
        let page = next.run(request).in_current_span();
        // A statement goes on when its reader has left, so the turn must too, or reloading would empty the pool.
        let page = tokio::spawn(async move {
            let _turn = turn;
            timeout(LONGEST_PAGE, page).await.ok()
        });
        page.await.ok().flatten().ok_or_else(Problem::unavailable)
    };
    let mut response = serve.await.into_response();
    response.extensions_mut().insert(visit.person.clone());
    response
}

//! Finding out who somebody is.

mod cookies;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use axum::Form;
use axum::extract::{Query, State};
use axum::http::HeaderMap;
use axum::http::header::SET_COOKIE;
use axum::http::request::Parts;
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use esp_core::Error;
use esp_oauth::{Attempt, Provider};
use esp_outbox::Database;
use maud::html;
use serde::Deserialize;
use serde_json::Value;

use self::cookies::Seal;
use crate::Person;
use crate::app::App;
use crate::problem::Problem;
use crate::site::Site;
use crate::view::View;

const SESSION: &str = "esp-console";
/// For this long, a role that was taken away still counts. Signing in again seldom takes a click.
const SESSION_LIFE: Duration = Duration::from_secs(3600);
const ATTEMPT_LIFE: Duration = Duration::from_secs(600);

/// How a console learns who is using it.
pub struct SignIn(pub(crate) Method);

type Identify<From> = Box<dyn Fn(&From) -> Option<Person> + Send + Sync>;

pub(crate) enum Method {
    Oidc(Box<Oidc>),
    Host(Identify<Parts>),
    Anybody(Vec<Person>),
}

pub(crate) struct Oidc {
    provider: Provider,
    seal: Seal,
    person: Identify<Value>,
}

impl SignIn {
    /// By OpenID Connect. Register the console's URL with `/callback` as the client's redirect.
    ///
    /// `person` reads the claims of a verified ID token, as [`Person::from_claims`] does. A session is a cookie
    /// that lasts an hour and is signed with `session_key`, which all replicas must share. Whoever has that key
    /// can be anybody.
    ///
    /// # Errors
    ///
    /// [`Config`](esp_core::ErrorKind::Config) if the key has under 32 bytes.
    pub fn oidc(
        provider: Provider,
        session_key: &[u8],
        person: impl Fn(&Value) -> Option<Person> + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        Ok(Self(Method::Oidc(Box::new(Oidc {
            provider,
            seal: Seal::new(session_key)?,
            person: Box::new(person),
        }))))
    }

    /// By your application, whose own middleware has authenticated the request. With `None` it is refused.
    pub fn by_host(person: impl Fn(&Parts) -> Option<Person> + Send + Sync + 'static) -> Self {
        Self(Method::Host(Box::new(person)))
    }
}

impl Method {
    pub(crate) fn identify(&self, request: &Parts, site: &Site) -> Option<Person> {
        match self {
            Self::Oidc(oidc) => oidc.seal.read(site, SESSION, &request.headers),
            Self::Host(person) => person(request),
            Self::Anybody(people) => {
                let chosen = cookies::values(&request.headers, SESSION)
                    .find_map(|it| people.get(it.parse::<usize>().ok()?));
                chosen.or(people.first()).cloned()
            }
        }
    }

    fn oidc(&self) -> Result<&Oidc, Problem> {
        match self {
            Self::Oidc(oidc) => Ok(oidc),
            _ => Err(Problem::absent("page")),
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct Begin {
    to: Option<String>,
    #[serde(default)]
    afresh: bool,
}

/// One for each attempt, so that two tabs can sign in at once.
fn attempt_cookie(state: &str) -> String {
    format!("{SESSION}-{state}")
}

pub(crate) async fn begin<Db: Database>(
    State(app): State<Arc<App<Db>>>,
    Query(begin): Query<Begin>,
) -> Result<Response, Problem> {
    let (oidc, home) = (app.sign_in.oidc()?, app.site.to("/"));
    let to = begin.to.filter(|it| {
        it.starts_with(&home) && it.len() < 1000 && it.chars().all(|it| it.is_ascii_graphic())
    });
    let (url, attempt) = oidc
        .provider
        .begin(&app.site.url("/callback"), begin.afresh)?;
    let cookie = oidc.seal.write(
        &app.site,
        &attempt_cookie(attempt.state()),
        (&attempt, to.unwrap_or(home)),
        ATTEMPT_LIFE,
    )?;
    Ok(([(SET_COOKIE, cookie)], Redirect::to(&url)).into_response())
}

#[derive(Deserialize)]
pub(crate) struct Callback {
    state: String,
    code: Option<String>,
    error: Option<String>,
}

pub(crate) async fn finish<Db: Database>(
    State(app): State<Arc<App<Db>>>,
    Query(back): Query<Callback>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let (oidc, site, name) = (app.sign_in.oidc()?, &app.site, attempt_cookie(&back.state));
    let begun = oidc.seal.read::<(Attempt, String)>(site, &name, &headers);
    let (attempt, to) = begun.ok_or_else(|| Problem::not_signed_in("The sign-in took over ten minutes, is used up, or began in another browser or at another address."))?;
    let code = back.code.ok_or_else(|| {
        Problem::not_signed_in(format!(
            "The provider says: {}",
            back.error.unwrap_or_default()
        ))
    })?;
    let claims = oidc
        .provider
        .finish(attempt, &back.state, &code)
        .await
        .map_err(|error| {
            tracing::warn!("somebody could not sign in to the console: {error:#}");
            Problem::not_signed_in(format!("It failed because {error}."))
        })?;
    let person = (oidc.person)(&claims).filter(|it| !it.id.trim().is_empty());
    let person = person
        .ok_or_else(|| Problem::not_signed_in("Your account has no access to this console."))?;
    let cookies = [
        oidc.seal.write(site, SESSION, person, SESSION_LIFE)?,
        cookies::set(site, &name, "", Duration::ZERO),
    ];
    Ok((
        AppendHeaders(cookies.map(|it| (SET_COOKIE, it))),
        Redirect::to(&format!("{}{to}", site.origin)),
    )
        .into_response())
}

pub(crate) async fn end<Db: Database>(State(app): State<Arc<App<Db>>>) -> Response {
    let again = app.site.with("/sign-in", [("afresh", true)]);
    let body = html! { section.notice { p { "You may still be signed in at your provider. On a shared computer, close the browser." } p { a href=(again) { "Sign in again" } } } };
    (
        [(
            SET_COOKIE,
            cookies::set(&app.site, SESSION, "", Duration::ZERO),
        )],
        View::new("You have signed out", body),
    )
        .into_response()
}

#[derive(Deserialize)]
pub(crate) struct Choice {
    person: usize,
}

pub(crate) async fn choose<Db: Database>(
    State(app): State<Arc<App<Db>>>,
    Form(choice): Form<Choice>,
) -> Result<Response, Problem> {
    let Method::Anybody(_) = app.sign_in else {
        return Err(Problem::absent("page"));
    };
    let cookie = cookies::set(&app.site, SESSION, &choice.person.to_string(), SESSION_LIFE);
    Ok(([(SET_COOKIE, cookie)], Redirect::to(&app.site.to("/"))).into_response())
}

impl fmt::Debug for SignIn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SignIn").finish_non_exhaustive()
    }
}

//! What every page has at hand, and the routes.

use std::ops::Deref;
use std::sync::Arc;

use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Redirect;
use axum::routing::{MethodRouter, any, get, post};
use axum::{Extension, Router};
use esp_core::{Classification, Deployment};
use esp_kafka::Kafka;
use esp_outbox::{Authorisation, Database, Health, Outbox};
use tokio::sync::{Mutex, Semaphore};

use crate::gates::AnyGate;
use crate::guard;
use crate::jobs::Jobs;
use crate::pages::{
    approval, approvals, dead_letters, denials, execution, executions, interventions, overview,
    parked, remedies, timers, trace,
};
use crate::person::{OPERATOR, Person};
use crate::problem::Problem;
use crate::rulers::AnyRuler;
use crate::sign_in::{self, Method};
use crate::site::Site;
use crate::snapshot::Snapshots;

pub(crate) const MAX_REASON: usize = 500;

pub(crate) struct Service<Db: Database> {
    pub(crate) name: String,
    pub(crate) outbox: Outbox<Db>,
    pub(crate) deployment: Deployment,
    pub(crate) rulers: Vec<Box<dyn AnyRuler>>,
    pub(crate) gates: Vec<Box<dyn AnyGate>>,
    pub(crate) parts: Vec<(String, Health)>,
    pub(crate) kafka: Option<Kafka>,
    /// How closely what has no classification of its own is held.
    pub(crate) unlabelled: Classification,
}

pub(crate) struct App<Db: Database> {
    pub(crate) service: Service<Db>,
    pub(crate) site: Site,
    pub(crate) sign_in: Method,
    /// Whatever uses the database takes a turn, and one connection at a time.
    pub(crate) turns: Arc<Semaphore>,
    pub(crate) jobs: Jobs,
    /// Held while a resolver runs for somebody.
    pub(crate) resolving: Arc<Mutex<()>>,
    pub(crate) snapshots: Snapshots,
}

/// A request from somebody who is known.
pub(crate) struct Visit<Db: Database> {
    pub(crate) app: Arc<App<Db>>,
    pub(crate) person: Person,
}

pub(crate) type By<Db> = Extension<Arc<Visit<Db>>>;

impl<Db: Database> App<Db> {
    pub(crate) fn routes(service: Service<Db>, site: Site, sign_in: Method) -> Router {
        let connections = service.outbox.pool().options().get_max_connections();
        let turns = Arc::new(Semaphore::new(if connections < 8 { 1 } else { 2 }));
        let app = Arc::new(Self {
            service,
            site,
            sign_in,
            turns,
            jobs: Jobs::default(),
            resolving: Arc::default(),
            snapshots: Snapshots::default(),
        });
        let under_base = |routes: Vec<(&str, MethodRouter<Arc<Self>>)>| {
            routes
                .into_iter()
                .fold(Router::new(), |router, (path, route)| {
                    router.route(&app.site.to(path), route)
                })
        };
        let asset = |kind: &'static str, text: &'static str| {
            get(async move || ([(CONTENT_TYPE, kind), (CACHE_CONTROL, "no-cache")], text))
        };
        let mut pages = vec![
            ("/", get(overview::show::<Db>)),
            ("/approvals", get(approvals::list::<Db>)),
            (
                "/approvals/{id}",
                get(approval::show::<Db>).post(approval::decide::<Db>),
            ),
            ("/executions", get(executions::list::<Db>)),
            (
                "/executions/{id}",
                get(execution::show::<Db>).post(execution::settle::<Db>),
            ),
            ("/executions/resolver", post(executions::resolve::<Db>)),
            ("/denials", get(denials::list::<Db>)),
            ("/dead-letters", get(dead_letters::list::<Db>)),
            ("/dead-letters/{id}", get(dead_letters::show::<Db>)),
            ("/parked", get(parked::list::<Db>)),
            ("/parked/{id}", get(parked::show::<Db>)),
            (
                "/remedies",
                get(remedies::confirm::<Db>).post(remedies::start::<Db>),
            ),
            ("/remedies/{job}", get(remedies::progress::<Db>)),
            ("/trace", get(trace::show::<Db>)),
            ("/timers", get(timers::list::<Db>)),
            (
                "/timers/{id}",
                get(timers::show::<Db>).post(timers::cancel::<Db>),
            ),
            ("/interventions", get(interventions::list::<Db>)),
        ];
        let mut open = vec![
            (
                "/console.css",
                asset(
                    "text/css; charset=utf-8",
                    include_str!("../assets/console.css"),
                ),
            ),
            (
                "/console.js",
                asset(
                    "text/javascript; charset=utf-8",
                    include_str!("../assets/console.js"),
                ),
            ),
            (
                "/console.svg",
                asset("image/svg+xml", include_str!("../assets/console.svg")),
            ),
            (
                "/sign-in",
                get(sign_in::begin::<Db>).post(sign_in::choose::<Db>),
            ),
            ("/callback", get(sign_in::finish::<Db>)),
            ("/sign-out", post(sign_in::end::<Db>)),
        ];
        // With no prefix, the other paths are the application's.
        if !app.site.base.is_empty() {
            let home = app.site.to("/");
            open.push(("", get(async move || Redirect::to(&home))));
        }
        if !app.site.base.is_empty() || matches!(app.sign_in, Method::Anybody(_)) {
            pages.push(("/{*other}", any(async || Problem::absent("page"))));
        }
        let pages =
            under_base(pages).route_layer(from_fn_with_state(Arc::clone(&app), guard::admit::<Db>));
        let all = pages
            .merge(under_base(open))
            .route_layer(from_fn_with_state(Arc::clone(&app), guard::frame::<Db>));
        all.route_layer(map_response(guard::harden)).with_state(app)
    }
}

impl<Db: Database> Deref for Visit<Db> {
    type Target = App<Db>;

    fn deref(&self) -> &App<Db> {
        &self.app
    }
}

impl<Db: Database> Visit<Db> {
    pub(crate) fn outbox(&self) -> &Outbox<Db> {
        &self.service.outbox
    }

    pub(crate) fn gate(&self, action: &str) -> Option<&dyn AnyGate> {
        self.service
            .gates
            .iter()
            .map(AsRef::as_ref)
            .find(|it| it.action() == action)
    }

    pub(crate) fn needs(&self, role: &str) -> Result<(), Problem> {
        self.person
            .has(role)
            .then_some(())
            .ok_or_else(|| Problem::lacks_role(role))
    }

    pub(crate) fn needs_clearance(&self, data: Classification) -> Result<(), Problem> {
        self.person
            .may_see(data)
            .then_some(())
            .ok_or_else(|| Problem::lacks_clearance(data))
    }

    /// For a change that is an operator's to make.
    pub(crate) fn authorise(&self, reason: &str) -> Result<Authorisation, Problem> {
        self.needs(OPERATOR)?;
        Ok(Authorisation::new(self.person.actor(), checked(reason)?))
    }
}

/// A browser counts a line break as one character, and sends it as two.
pub(crate) fn checked(reason: &str) -> Result<String, Problem> {
    let is_usable = |it: &String| {
        it.contains(char::is_alphanumeric) && it.chars().count() <= MAX_REASON && !it.contains('\0')
    };
    Some(reason.trim().replace("\r\n", "\n"))
        .filter(is_usable)
        .ok_or_else(|| {
            Problem::invalid(format!(
                "It needs a reason in words, of at most {MAX_REASON} characters."
            ))
        })
}

//! Describing a console.

use std::fmt;
use std::time::Duration;

use axum::Router;
use esp_core::{Action, Classification, Deployment, Error, ErrorKind, Proposes};
use esp_kafka::Kafka;
use esp_outbox::gate::Gate;
use esp_outbox::{Database, Health, Outbox, Ruler};
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::app::{App, Service};
use crate::gates::MountedGate;
use crate::rulers::MountedRuler;
use crate::sign_in::Method;
use crate::site::Site;
use crate::{Person, SignIn};

/// The console of one service. Any replica can serve any page.
///
/// Pages are rendered on the server and load nothing from elsewhere. Every change is a POST from the console's own origin.
#[must_use = "call `.router(..)` to serve it"]
pub struct Console<Db: Database> {
    service: Service<Db>,
    mistake: Option<Error>,
}

impl<Db: Database> Console<Db> {
    /// A console that people know as `name`, on the service's database. The deployment's registry decodes records.
    pub fn new(name: impl Into<String>, outbox: &Outbox<Db>, deployment: &Deployment) -> Self {
        let service = Service {
            name: name.into(),
            outbox: outbox.clone(),
            deployment: deployment.clone(),
            rulers: Vec::new(),
            gates: Vec::new(),
            parts: Vec::new(),
            kafka: None,
            unlabelled: Classification::Internal,
        };
        Self {
            service,
            mistake: None,
        }
    }

    /// Lets people decide on what a ruler escalates. One person with `role` decides if there is no quorum, and
    /// that admission lives for an hour. The ruler's key must be allowed to act as `human`.
    pub fn ruler<P: Proposes>(mut self, ruler: &Ruler<P, Db>, role: impl Into<String>) -> Self {
        match MountedRuler::new(ruler.clone(), role.into()) {
            Ok(ruler) => self.service.rulers.push(Box::new(ruler)),
            Err(mistake) => self.mistake = Some(mistake),
        }
        self.classification(ruler.classification())
    }

    /// Shows a gate's actions and budgets, and lets operators settle its executions. The gate's key must be
    /// allowed to act as `human`.
    pub fn gate<A: Action>(mut self, gate: &Gate<A, Db>) -> Self {
        match MountedGate::new(gate.clone()) {
            Ok(gate) => self.service.gates.push(Box::new(gate)),
            Err(mistake) => self.mistake = Some(mistake),
        }
        self.classification(gate.classification())
    }

    /// Shows the health of this replica's relay, or of one of its consumers.
    pub fn health(mut self, name: impl Into<String>, health: Health) -> Self {
        self.service.parts.push((name.into(), health));
        self
    }

    /// Shows the consumers' lag, for which it asks Kafka where their topics end.
    pub fn kafka(mut self, kafka: &Kafka) -> Self {
        self.service.kafka = Some(kafka.clone());
        self
    }

    /// Raises the clearance that is needed for what has no classification of its own: denials, timers and
    /// interventions. It is at least `internal`, and that of the rulers' and the gates' products.
    pub fn classification(mut self, at_least: Classification) -> Self {
        self.service.unlabelled = self.service.unlabelled.max(at_least);
        self
    }

    /// The routes of the console at the public `url`. They have that URL's whole path, so `merge` them into your
    /// router, and do not `nest` them.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config) if the URL or an action's type is unusable.
    pub fn router(self, url: &str, sign_in: SignIn) -> Result<Router, Error> {
        self.mistake.map_or(Ok(()), Err)?;
        Ok(App::routes(self.service, Site::parse(url)?, sign_in.0))
    }

    /// Serves it with no sign-in until `stop` completes, for trying things out. Every process on this machine can
    /// then act as any of `people`. It must be reached by the listener's own address.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config) unless `listener` is on loopback and there is a person.
    pub async fn danger_serve_without_sign_in(
        self,
        listener: TcpListener,
        people: Vec<Person>,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> Result<(), Error> {
        let address = listener
            .local_addr()
            .ok()
            .filter(|it| it.ip().is_loopback() && !people.is_empty());
        let address = address.ok_or_else(|| Error::new(ErrorKind::Config, "a console with no sign-in may listen only on loopback, and needs a person to act as"))?;
        let routes = self.router(
            &format!("http://{address}"),
            SignIn(Method::Anybody(people)),
        )?;
        let (is_serving, stopped) = oneshot::channel::<()>();
        let serving = axum::serve(listener, routes).with_graceful_shutdown(async {
            stop.await;
            drop(is_serving);
        });
        // A browser's spare connection would hold it up for ever.
        let served = tokio::select! {
            served = serving.into_future() => served,
            () = async { stopped.await.ok(); sleep(Duration::from_secs(2)).await } => Ok(()),
        };
        served.map_err(|cause| {
            Error::new(ErrorKind::Unavailable, "cannot serve the console").caused_by(cause)
        })
    }
}

impl<Db: Database> fmt::Debug for Console<Db> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Console")
            .field("name", &self.service.name)
            .finish_non_exhaustive()
    }
}

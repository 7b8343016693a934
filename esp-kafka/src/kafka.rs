//! The description of a cluster, from which clients are made.

use std::error::Error as StdError;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use esp_core::__private::{NextOffsets, Tail};
use esp_core::Error;
use esp_core::transport::{Bounds, Excerpt, History, Receive};

use crate::admin::Admin;
use crate::client::Blueprint;
use crate::consumer::{self, Load};
use crate::history;
use crate::oauth::{OAuthToken, TokenProvider};
use crate::publisher::{self, Publisher};
use crate::settings::{Role, Settings};

/// How to reach a Kafka cluster, and how to behave on it.
///
/// Nothing is checked or connected until [`publisher`](Self::publisher),
/// [`consume`](Self::consume) or [`read`](History::read) is called. `Debug` shows the names of
/// settings, never their values.
#[derive(Debug, Clone)]
#[must_use]
pub struct Kafka {
    settings: Settings,
    tokens: Option<TokenProvider>,
    consuming: consumer::Options,
    history_timeout: Duration,
}

impl Kafka {
    /// The cluster behind `brokers`, a comma-separated list of `host:port`.
    pub fn new(brokers: impl Into<String>) -> Self {
        Self {
            settings: Settings::new(brokers.into()),
            tokens: None,
            consuming: consumer::Options::default(),
            history_timeout: Duration::from_secs(30),
        }
    }

    /// Passes a librdkafka setting to the clients that it applies to. The last value given under
    /// any of a setting's names wins.
    ///
    /// A setting that is unknown, needs a feature that is off, or would break one of esp's
    /// promises is refused when a client starts.
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.push(name.into(), value.into());
        self
    }

    /// Signs in with SASL OAUTHBEARER, over TLS unless `security.protocol` says otherwise. Needs
    /// the `tls` feature.
    ///
    /// Each client runs `provider` on the Tokio runtime when it starts, and again before its token
    /// expires. A call that fails or takes over ten seconds is logged and repeated, so its error
    /// must not hold a secret.
    pub fn oauth_bearer<F, T, E>(mut self, provider: F) -> Self
    where
        F: Fn() -> T + Send + Sync + 'static,
        T: Future<Output = Result<OAuthToken, E>> + Send + 'static,
        E: Into<Box<dyn StdError + Send + Sync>>,
    {
        self.tokens = Some(TokenProvider::new(provider));
        self
    }

    /// Bounds what a consumer holds unfinished, and what an [`Excerpt`] reads ahead. The default is
    /// 10,000 records and 32 MiB.
    ///
    /// A consumer sets half aside in equal shares for its partitions, so that a stuck one cannot
    /// starve the rest. Each partition may pass the bound by one record, however large.
    pub fn max_in_flight(mut self, records: usize, bytes: usize) -> Self {
        self.consuming.bound = Load { records, bytes };
        self
    }

    /// Bounds the time from a consumer's shutdown signal to its end. Running handlers get the first
    /// three quarters, and the last commit gets the rest.
    ///
    /// The default is 20 seconds, and longer while a gate has an outside call to finish and record.
    /// A deadline that you set also cuts such a call short, which leaves it in doubt.
    pub fn shutdown_deadline(mut self, deadline: Duration) -> Self {
        self.consuming.shutdown_deadline = Some(deadline);
        self
    }

    /// Makes a new consumer group skip what its topics already hold.
    ///
    /// A group is new if it has no offset on any of its topics. Unlike `auto.offset.reset=latest`,
    /// this skips nothing when a partition is added or an offset falls out of retention.
    pub fn start_new_group_at_end(mut self) -> Self {
        self.consuming.start_at_end = true;
        self
    }

    /// Lets a consumer go on from the earliest record when its offset is no longer in the log,
    /// and log the loss as an error. Otherwise [`consume`](Self::consume) ends there.
    ///
    /// Events that retention removed are never handled, and later ones of their subjects are.
    pub fn danger_skip_lost_offsets(mut self) -> Self {
        self.consuming.skip_lost_offsets = true;
        self
    }

    /// Bounds how long a [`read`](History::read) waits for a cluster that gives it nothing, before
    /// it fails as [`Unavailable`](esp_core::ErrorKind::Unavailable). The default is 30 seconds.
    ///
    /// Time spent waiting for whoever takes the records does not count.
    pub fn history_timeout(mut self, timeout: Duration) -> Self {
        self.history_timeout = timeout;
        self
    }

    /// Reads a topic from its end or its beginning, for as long as the stream is kept, in no group.
    /// Partitions that are added later are not read.
    #[doc(hidden)]
    pub async fn follow(&self, topic: &str, from_beginning: bool) -> Result<Excerpt, Error> {
        let blueprint = self.blueprint(Role::Consumer)?;
        let (ahead, timeout) = (self.consuming.bound, self.history_timeout);
        history::follow(blueprint, ahead, timeout, topic, from_beginning).await
    }

    /// Starts a publisher. It connects in the background, so the cluster need not be up.
    ///
    /// # Errors
    ///
    /// [`Config`](esp_core::ErrorKind::Config), naming the setting that is refused.
    pub fn publisher(&self) -> Result<Publisher, Error> {
        Publisher::start(self.blueprint(Role::Producer)?)
    }

    /// Asks the cluster whether it can keep a subject in order, which takes idempotent producers.
    /// Call it at start-up on a platform that only imitates Kafka. Without it, such a cluster fails each publish.
    ///
    /// # Errors
    ///
    /// [`Config`](esp_core::ErrorKind::Config), naming what the cluster lacks. [`Forbidden`](esp_core::ErrorKind::Forbidden) if
    /// this client may write nowhere. [`Unavailable`](esp_core::ErrorKind::Unavailable), with the cause, if there is no
    /// answer within the [history timeout](Self::history_timeout).
    pub async fn check(&self) -> Result<(), Error> {
        publisher::check(self.blueprint(Role::Producer)?, self.history_timeout).await
    }

    /// Feeds `receiver` from its topics, as a member of its group, until `shutdown` resolves.
    ///
    /// A partition's offset is committed up to its first unfinished record, after the receiver has
    /// [stored](Receive::positions) it. Outages and missing
    /// topics are logged and waited out. After `shutdown`, the future ends within the
    /// [deadline](Self::shutdown_deadline), and with `Ok` even if that cut a handler or the last
    /// commit short: those records are delivered again. Dropping the future abandons running work
    /// and leaves the group in the background.
    ///
    /// # Errors
    ///
    /// [`Config`](esp_core::ErrorKind::Config) for a refused setting, group or topic name. Later,
    /// the receiver's own error, or one that waiting cannot cure: another process took this one's
    /// `group.instance.id`, or a batch cannot be read and going on would skip it.
    /// [`NotFound`](esp_core::ErrorKind::NotFound) if an offset is no longer in the log; see
    /// [`danger_skip_lost_offsets`](Self::danger_skip_lost_offsets).
    pub fn consume<R, S>(
        &self,
        receiver: R,
        shutdown: S,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<R, S>
    where
        R: Receive,
        S: Future<Output = ()> + Send,
    {
        let kafka = self.clone();
        async move {
            let blueprint = kafka.blueprint(Role::Consumer)?;
            consumer::run(
                blueprint,
                kafka.consuming,
                Arc::new(kafka),
                receiver,
                shutdown,
            )
            .await
        }
    }

    /// What `esp provision` and `esp audit` need. It may change in any release.
    #[doc(hidden)]
    pub async fn admin(&self) -> Result<Admin, Error> {
        let (consumer, producer) = (
            self.blueprint(Role::Consumer)?,
            self.blueprint(Role::Producer)?,
        );
        Admin::start(consumer, producer, self.history_timeout).await
    }

    fn blueprint(&self, role: Role) -> Result<Blueprint, Error> {
        Blueprint::new(&self.settings, role, self.tokens.as_ref())
    }
}

/// Topics are read one after another, in the order given, and each one's partitions side by side.
/// A partition ends before its first transaction that was open at the call.
/// A range that is empty or backward, or reaches beyond the log, yields only what lies within both.
///
/// Offsets that are negative, overlap, or name a topic outside `topics` are
/// [`Invalid`](esp_core::ErrorKind::Invalid).
#[async_trait]
impl History for Kafka {
    async fn read(&self, topics: &[String], bounds: &Bounds) -> Result<Excerpt, Error> {
        let blueprint = self.blueprint(Role::Consumer)?;
        let (ahead, timeout) = (self.consuming.bound, self.history_timeout);
        history::read(blueprint, ahead, timeout, topics, bounds).await
    }

    fn tail(&self, topics: &[String], from: &NextOffsets) -> Result<Option<Box<dyn Tail>>, Error> {
        let blueprint = self.blueprint(Role::Consumer)?;
        let (ahead, timeout) = (self.consuming.bound, self.history_timeout);
        history::tail(blueprint, ahead, timeout, topics, from).map(Some)
    }
}

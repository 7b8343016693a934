//! The production pipeline, with a list in place of Kafka.

mod delivery;
mod log;
pub(crate) mod owners;
pub(crate) mod settled;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use esp_core::class::Authored;
use esp_core::transport::{Bounds, Excerpt, History, Publish, Receive, Record};
use esp_core::{
    Actor, Context, Deployment, Draft, Error, ErrorKind, Event, Producer, ProducerBuilder,
    Proposes, RulesOn,
};
use esp_outbox::personal::{self, KeyDatabase, LocalMasterKey};
use esp_outbox::{Consumer, Database, Evaluator, Outbox, Ruler, SetsTimers, TimerJobs};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{Pool, Sqlite};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use self::delivery::Reader;
use self::log::Log;
use self::owners::Keys;
pub use self::settled::Settled;
use crate::failed;

/// It only ends a test that would hang.
const PATIENCE: Duration = Duration::from_secs(30);

/// Runs consumers, rulers and gates with no server: given these events, it says which follow.
///
/// The outbox, relay, inbox, signatures and gate are the real ones, so a permit takes a genuine
/// ruling here too. Only Kafka and the registry are stood in for, in memory.
///
/// ```
/// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/doctests.rs"));
/// # #[tokio::main] async fn main() -> Done {
/// let mut sandbox = Sandbox::new().await?;
/// sqlx::query("CREATE TABLE invoices (cents INTEGER)").execute(sandbox.outbox().pool()).await?;
/// sandbox.add(&Consumer::builder("invoicing", sandbox.outbox(), sandbox.deployment()).project(invoice).build()?);
///
/// let settled = sandbox.given([OrderPlaced { order_id: 7, cents: 4990 }]).await?;
/// assert!(settled.dead_letters().is_empty());
/// assert_eq!(invoices(sandbox.outbox()).await?, [4990]);
/// # Ok(()) }
/// ```
pub struct Sandbox<Db: Database = Sqlite> {
    outbox: Outbox<Db>,
    deployment: Deployment,
    keys: Keys,
    personal_keys: OnceCell<(personal::Keys, TempDir)>,
    log: Arc<Log>,
    readers: Vec<Reader<Db>>,
    timers: Vec<TimerJobs>,
    _folder: Option<TempDir>,
}

impl Sandbox {
    /// A sandbox on a new SQLite database, which is deleted with it.
    ///
    /// # Errors
    ///
    /// If no temporary file is to be had.
    pub async fn new() -> Result<Self, Error> {
        const DOING: &str = "make the sandbox's database";
        // A database in memory has one connection, and an evaluator may need two.
        let folder = TempDir::new().map_err(failed(DOING))?;
        let options = SqliteConnectOptions::new()
            .filename(folder.path().join("sandbox.db"))
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Off)
            .create_if_missing(true);
        let pool = Pool::connect_with(options).await.map_err(failed(DOING))?;
        Ok(Self {
            _folder: Some(folder),
            ..Self::on(pool).await?
        })
    }
}

impl<Db: Database> Sandbox<Db> {
    /// A sandbox on a database that no other test uses, for handlers that need PostgreSQL. It
    /// applies esp's migrations.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn on(pool: Pool<Db>) -> Result<Self, Error> {
        esp_outbox::migrate(&pool).await?;
        let keys = Keys::default();
        Ok(Self {
            outbox: Outbox::open(pool).await?,
            deployment: owners::deployment(&keys),
            keys,
            personal_keys: OnceCell::new(),
            log: Arc::default(),
            readers: Vec::new(),
            timers: Vec::new(),
            _folder: None,
        })
    }

    /// The outbox, which has the database's [pool](Outbox::pool).
    pub fn outbox(&self) -> &Outbox<Db> {
        &self.outbox
    }

    /// The deployment to build everything with. It has the sandbox's registry, keyring and clock.
    pub fn deployment(&self) -> &Deployment {
        &self.deployment
    }

    /// The keys of personal fields, in a real key store that is deleted with the sandbox. They cache nothing, and
    /// consumers hear of an erasure when the sandbox next [settles](Self::settle).
    ///
    /// # Errors
    ///
    /// If no temporary file is to be had.
    pub async fn keys(&self) -> Result<personal::Keys, Error> {
        let make = || async {
            let folder = TempDir::new().map_err(failed("make the sandbox's key store"))?;
            let store = KeyDatabase::embedded(folder.path().join("keys.db")).await?;
            Ok::<_, Error>((
                personal::Keys::new(store, LocalMasterKey::generate()?).cache(0, Duration::ZERO),
                folder,
            ))
        };
        Ok(self.personal_keys.get_or_try_init(make).await?.0.clone())
    }

    /// Starts to describe a producer that has a signing key. Its principal is `actor`'s id, which
    /// is the name for a gate to trust.
    ///
    /// # Errors
    ///
    /// If the system gives no random numbers.
    pub fn producer<C: Context>(&self, actor: Actor) -> Result<ProducerBuilder<C>, Error> {
        let key = self.keys.issue(actor.id(), C::CONTRACT.name())?;
        Ok(Producer::builder(&self.deployment, actor).signer(key))
    }

    /// A real ruler that publishes `R` as `actor`, even if that type is `consume_only` here. It is
    /// for an executor's tests, in which another team rules.
    ///
    /// # Errors
    ///
    /// As [`Ruler::new`].
    pub fn ruler<R, P>(
        &self,
        actor: Actor,
        evaluator: impl Evaluator<P, Db>,
    ) -> Result<Ruler<P, Db>, Error>
    where
        R: RulesOn<Action = P::Action>,
        P: Proposes,
    {
        let producer = owners::at_once(self.producer(actor)?.stands_in_for::<R>().start())?;
        Ruler::stand_in::<R>(
            &self.outbox,
            &producer,
            settled::full_access::<P>(),
            evaluator,
        )
    }

    /// The way into the log for code that [publishes](Draft::publish) with no outbox.
    pub fn publisher(&self) -> impl Publish + use<Db> {
        Arc::clone(&self.log)
    }

    /// Makes a draft as the event's owner would, even of a type that is `consume_only` here.
    ///
    /// # Errors
    ///
    /// If the owner's producer would not start.
    pub fn draft<E: Event<Class: Authored>>(&self, event: E) -> Result<Draft<E>, Error> {
        owners::draft(&self.deployment, &event)
    }

    /// Has `consumer` read the log from its start, whenever the sandbox settles. Its retries no
    /// longer wait.
    pub fn add(&mut self, consumer: &Consumer<Db>) {
        self.readers.push(Reader::new(consumer));
        self.timers.push(consumer.timer_jobs().clone());
    }

    /// Fires these timers whenever the sandbox settles, as [a relay](esp_outbox::Relay::timers) would.
    pub fn timers(&mut self, of: &impl SetsTimers<Db>) {
        self.timers.push(of.timer_jobs(&self.outbox));
    }

    /// Publishes `events` as their owners would, and [settles](Self::settle).
    ///
    /// # Errors
    ///
    /// If an event is invalid, and as [`settle`](Self::settle).
    pub async fn given<E: Event<Class: Authored>>(
        &mut self,
        events: impl IntoIterator<Item = E>,
    ) -> Result<Settled, Error> {
        let drafts = events.into_iter().map(|event| self.draft(event));
        self.given_drafts(drafts.collect::<Result<Vec<_>, _>>()?)
            .await
    }

    /// The same, for [drafts](Self::draft) whose envelopes matter.
    ///
    /// # Errors
    ///
    /// As [`given`](Self::given).
    pub async fn given_drafts<E>(
        &mut self,
        drafts: impl IntoIterator<Item = Draft<E>>,
    ) -> Result<Settled, Error> {
        let mut records = Vec::new();
        for draft in Vec::from_iter(drafts) {
            records.extend(draft.seal().await?.records);
        }
        self.given_records(records).await
    }

    /// The same, for raw records: those of a foreign topic, say, or damaged ones.
    ///
    /// # Errors
    ///
    /// As [`settle`](Self::settle).
    pub async fn given_records(
        &mut self,
        records: impl IntoIterator<Item = Record>,
    ) -> Result<Settled, Error> {
        for record in records {
            self.log.append(record);
        }
        self.settle().await
    }

    /// Gives every consumer the whole log again, as Kafka may, and [settles](Self::settle).
    ///
    /// # Errors
    ///
    /// As [`settle`](Self::settle).
    pub async fn redeliver(&mut self) -> Result<Settled, Error> {
        self.readers.iter_mut().for_each(Reader::rewind);
        self.settle().await
    }

    /// Relays the outbox and runs the consumers, until nothing more follows. Call it after your own
    /// code has enqueued an event or redriven a dead letter.
    ///
    /// # Errors
    ///
    /// If that has not happened in thirty seconds, as when a handler always pauses or two
    /// reactions feed each other.
    pub async fn settle(&mut self) -> Result<Settled, Error> {
        let start = self.log.len();
        for reader in &mut self.readers {
            reader.note_letters(&self.outbox).await?;
        }
        let rounds = tokio::time::timeout(PATIENCE, Box::pin(self.run_until_quiet())).await;
        rounds.map_err(|_| self.restless(start))??;
        let mut dead_letters = Vec::new();
        for reader in &mut self.readers {
            dead_letters.extend(reader.new_letters(&self.outbox).await?);
        }
        Ok(Settled::new(
            &self.deployment,
            self.log.take_news(),
            dead_letters,
        ))
    }

    async fn run_until_quiet(&mut self) -> Result<(), Error> {
        loop {
            delivery::relay(&self.outbox, &self.log).await?;
            let mut is_quiet = true;
            for reader in &mut self.readers {
                is_quiet &= !reader.catch_up(&self.log).await?;
                reader.consumer.follow_erasures().await?;
            }
            // Only once all else is done, so that no deadline overtakes an event that is on its way.
            for timers in &self.timers {
                is_quiet = is_quiet && !timers.fire_due().await?;
            }
            if is_quiet {
                return Ok(());
            }
        }
    }

    fn restless(&self, start: usize) -> Error {
        let busy = self.readers.iter().find(|reader| reader.is_busy);
        let busy = busy.map_or("the relay", |reader| reader.consumer.group());
        let message = format!(
            "the sandbox has not settled in {PATIENCE:?}: {} events have followed, and {busy} is still \
             at work; a `tracing` subscriber shows why",
            self.log.len() - start
        );
        Error::new(ErrorKind::Unavailable, message)
    }

    /// The time that new events bear, and by which rulings and proposals expire.
    pub fn now(&self) -> DateTime<Utc> {
        self.deployment.clock().at(Utc::now())
    }

    /// Moves that time on, and timers and the deadlines of executions with it. What is then due is done
    /// when the sandbox next [settles](Self::settle).
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn advance(&mut self, time: Duration) -> Result<(), Error> {
        self.outbox.age_executions(time).await?;
        self.deployment.clock().advance(time);
        Ok(())
    }
}

/// The sandbox's log, for a [replay](Consumer::replay) of all of it.
#[async_trait]
impl<Db: Database> History for Sandbox<Db> {
    async fn read(&self, topics: &[String], bounds: &Bounds) -> Result<Excerpt, Error> {
        self.log.excerpt(topics, bounds)
    }
}

impl<Db: Database> fmt::Debug for Sandbox<Db> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sandbox")
            .field("records", &self.log.len())
            .field("consumers", &self.readers.len())
            .finish_non_exhaustive()
    }
}

//! The servers, proxies and workers of one run.

use std::collections::HashMap;
use std::env;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use esp_testkit::{Stack, TestRegistry};
use esp_torture::chronicle::{Absence, Chronicle, Time, now};
use reqwest::Url;
use sqlx::PgPool;
use sqlx::postgres::PgPoolOptions;
use tokio::net::TcpStream;
use tokio::sync::{Mutex, RwLock};

use super::database::{Database, at_port};
use super::process::Process;
use crate::contracts::TOPICS;
use crate::keys;
use crate::options::{Options, Sabotage};
use crate::provider::{self, SharedBooks};
use crate::worker::{ASSIGNMENT, Assignment, REPLICAS, Role, Setting};
use esp_torture::proxy::Proxy;

pub(super) const BROKERS: usize = 3;
pub(super) const PARTITIONS: i32 = 4;
pub(super) const STANDING_ROLES: [Role; 6] = [
    Role::Writer,
    Role::Relay,
    Role::Consumer,
    Role::Notifier,
    Role::Ruler,
    Role::Executor,
];

/// A fault holds the lock of each process that it disturbs, until that runs again. It takes
/// locks in the order of the fields, and workers' in that of [`STANDING_ROLES`] and of replicas.
pub(super) struct World {
    pub(super) setting: Setting,
    /// The supervisor's own connections are never cut.
    pub(super) pool: PgPool,
    pub(super) stack: Stack,
    pub(super) registry: TestRegistry,
    pub(super) books: SharedBooks,
    pub(super) database: Mutex<Database>,
    /// Under one lock, because the cluster can spare only one.
    pub(super) brokers: Mutex<Vec<Process>>,
    /// Shared by the faults that run a worker of their own.
    pub(super) visits: RwLock<()>,
    pub(super) workers: HashMap<(Role, usize), Mutex<Process>>,
    /// Held while the operator deals with a dead letter, or the database is replaced.
    pub(super) operating: Mutex<()>,
    pub(super) database_proxy: Proxy,
    pub(super) broker_proxies: Vec<Proxy>,
    pub(super) provider_proxy: Proxy,
    _registry_proxy: Proxy,
    pool_proxy: Proxy,
    chronicle: std::sync::Mutex<Chronicle>,
    broker_ports: Vec<u16>,
    incarnations: AtomicU32,
}

impl World {
    pub(super) async fn start(options: Options) -> Result<Self> {
        let (mut broker_ports, mut broker_proxies) = (Vec::new(), Vec::new());
        for route in variable("ESP_TORTURE_BROKER_ROUTES")?.split(',') {
            let (advertised, port) = route.split_once(':').context("a route is PORT:PORT")?;
            broker_ports.push(port.parse()?);
            broker_proxies.push(Proxy::start(advertised.parse()?, port.parse()?).await?);
        }
        let (stack, registry) = (Stack::real().await?, TestRegistry::start().await?);
        let registry_proxy =
            Proxy::start(port(stack.registry_url())?, port(registry.url())?).await?;
        let books = SharedBooks::default();
        let provider_proxy = Proxy::start(0, provider::start(books.clone()).await?).await?;
        let database_url = variable("DATABASE_URL")?;
        let database_proxy = Proxy::start(0, port(&database_url)?).await?;
        let pool_proxy = Proxy::start(0, port(&database_url)?).await?;
        let database_url = Url::parse(&database_url)?;
        let spare_port = variable("ESP_TORTURE_SPARE_PORT")?.parse()?;

        let address = |proxy: &Proxy| format!("127.0.0.1:{}", proxy.port);
        let setting = Setting {
            options,
            directory: variable("ESP_TORTURE_DIRECTORY")?.into(),
            brokers: Vec::from_iter(broker_proxies.iter().map(address)).join(","),
            database_url: at_port(&database_url, database_proxy.port).into(),
            registry_url: stack.registry_url().to_owned(),
            provider_url: format!("http://{}", address(&provider_proxy)),
        };
        let brokers = (0..BROKERS).map(|index| start_broker(&setting, index));
        let mut world = Self {
            brokers: Mutex::new(brokers.collect::<Result<_>>()?),
            database: Mutex::new(Database::start(
                &setting.directory,
                &database_url,
                spare_port,
            )?),
            pool: PgPoolOptions::new()
                .connect_lazy(at_port(&database_url, pool_proxy.port).as_str())?,
            visits: RwLock::default(),
            operating: Mutex::default(),
            chronicle: Default::default(),
            pool_proxy,
            workers: HashMap::new(),
            incarnations: AtomicU32::new(1),
            _registry_proxy: registry_proxy,
            setting,
            stack,
            registry,
            books,
            database_proxy,
            broker_proxies,
            provider_proxy,
            broker_ports,
        };
        world.furnish().await?;
        for role in STANDING_ROLES {
            for replica in 0..REPLICAS {
                let worker = Mutex::new(world.start_worker(role)?);
                world.workers.insert((role, replica), worker);
            }
        }
        Ok(world)
    }

    async fn furnish(&self) -> Result<()> {
        keys::generate(&self.setting.directory)?;
        self.database.lock().await.site.await_server().await?;
        esp_outbox::migrate(&self.pool).await?;
        let tables = sqlx::raw_sql(include_str!("../tables.sql"));
        tables.execute(&self.pool).await?;
        if self.setting.options.sabotage == Some(Sabotage::NoFence) {
            // A relay tells two rows of one id apart by this column.
            const UNFENCE: &str = "ALTER TABLE esp_outbox ALTER enqueued_at SET DEFAULT 'epoch'";
            sqlx::raw_sql(UNFENCE).execute(&self.pool).await?;
        }
        for index in 0..BROKERS {
            self.await_broker(index).await?;
        }
        for topic in TOPICS {
            let create = async || Ok(self.stack.create_topic(topic, PARTITIONS).await?);
            eventually("create a topic", create).await?;
        }
        Ok(())
    }

    pub(super) fn start_worker(&self, role: Role) -> Result<Process> {
        let incarnation = self.incarnations.fetch_add(1, Ordering::Relaxed);
        let setting = self.setting.clone();
        let assignment = Assignment {
            role,
            incarnation,
            setting,
        };
        // Unlike the path, this stays the running program when a build replaces the file.
        let program = format!("/proc/{}/exe", std::process::id());
        let mut command = Process::command(["setpriv", "--pdeathsig", "KILL", &program]);
        command.env(ASSIGNMENT, serde_json::to_string(&assignment)?);
        Process::start(&assignment.name(), &mut command, &self.setting.directory)
    }

    pub(super) async fn stop(&self, worker: &mut Process) -> Result<()> {
        worker.stop().await?;
        self.note_end(worker);
        Ok(())
    }

    pub(super) async fn kill(&self, worker: &mut Process) -> Result<()> {
        worker.end_with("KILL").await?;
        self.note_end(worker);
        Ok(())
    }

    pub(super) fn lead_to_database(&self, port: u16) {
        self.database_proxy.lead_to(port);
        self.pool_proxy.lead_to(port);
    }

    pub(super) fn chronicle(&self) -> MutexGuard<'_, Chronicle> {
        (self.chronicle.lock()).unwrap_or_else(PoisonError::into_inner)
    }

    fn note_end(&self, worker: &Process) {
        self.chronicle().ends.insert(worker.name.clone(), now());
    }

    /// Notes that one worker, or each, has been kept from the database until now.
    pub(super) fn note_absence(&self, worker: Option<&Process>, since: Time) {
        self.chronicle().absences.push(Absence {
            process: worker.map(|worker| worker.name.clone()),
            span: since..now(),
        });
    }

    /// A broker opens its port once it has caught up with the controller.
    pub(super) async fn await_broker(&self, index: usize) -> Result<()> {
        let address = (Ipv4Addr::LOCALHOST, self.broker_ports[index]);
        let listens = async || Ok(TcpStream::connect(address).await.map(drop)?);
        eventually("reach a broker", listens).await
    }

    /// Passes over those that a fault holds, which looks for itself.
    pub(super) fn check_alive(&self) -> Result<()> {
        for mut worker in self.workers.values().filter_map(|it| it.try_lock().ok()) {
            worker.check_alive()?;
        }
        if let Ok(mut database) = self.database.try_lock() {
            database.server.check_alive()?;
        }
        match self.brokers.try_lock() {
            Ok(mut brokers) => brokers.iter_mut().try_for_each(Process::check_alive),
            Err(_) => Ok(()),
        }
    }
}

/// `scripts/torture` has left its command in the directory.
pub(super) fn start_broker(setting: &Setting, index: usize) -> Result<Process> {
    let name = format!("kafka-{index}");
    let mut command = Process::command(["bash", &format!("{name}.sh")]);
    Process::start(&name, &mut command, &setting.directory)
}

/// Repeats a step of the harness's own, which an outage may be in the way of.
pub(super) async fn eventually<T>(what: &str, step: impl AsyncFn() -> Result<T>) -> Result<T> {
    let began = Instant::now();
    loop {
        match step().await {
            Err(_) if began.elapsed() < Duration::from_secs(180) => {}
            ended => return ended.with_context(|| format!("cannot {what}")),
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

fn variable(name: &str) -> Result<String> {
    env::var(name).with_context(|| format!("{name} is not set; run scripts/torture"))
}

fn port(url: &str) -> Result<u16> {
    Url::parse(url)?.port().context("a URL has no port")
}

//! PostgreSQL behind one address, where one server can take another's place.

#[path = "instance.rs"]
mod instance;

use esp_torture::proxy::Proxy;
use sqlx::PgPool;
use sqlx::postgres::PgConnectOptions;

use self::instance::{Files, Instance};
use super::backend::Place;

/// Makes the database refuse to enqueue an event of the subject `bad`.
pub const REFUSE_BAD_ROWS: &str = "ALTER TABLE esp_outbox ADD CHECK (key <> 'bad')";

pub type Backup = Files;

pub struct Server {
    current: Instance,
    address: Proxy,
    promotes: bool,
}

impl Server {
    /// It goes back by starting a backup, which keeps the timeline and the system identifier.
    pub async fn start() -> (Self, (PgPool, Place)) {
        let current = Instance::create();
        let address = Proxy::start(0, current.port()).await.unwrap();
        let options: PgConnectOptions = current.url().parse().unwrap();
        let pool = PgPool::connect_with(options.port(address.port)).await;
        let server = Self {
            current,
            address,
            promotes: false,
        };
        (server, (pool.unwrap(), "public".into()))
    }

    /// It goes back by promoting a standby that has heard nothing since the backup.
    pub async fn with_standbys() -> (Self, (PgPool, Place)) {
        let (mut server, database) = Self::start().await;
        server.promotes = true;
        (server, database)
    }

    pub fn backup(&self) -> Backup {
        self.current.backup()
    }

    pub fn go_back(&mut self, backup: Backup) {
        let successor = self.start_from(backup);
        self.current.crash();
        self.lead_to(successor);
    }

    /// Like `go_back`, but the standby is read-only until [`promote`](Self::promote).
    pub fn leave_only_a_standby(&mut self, backup: Backup) {
        let successor = backup.for_a_standby().start();
        self.current.crash();
        self.lead_to(successor);
    }

    pub fn promote(&self) {
        self.current.promote();
    }

    /// Nothing is lost.
    pub fn restart(&mut self) {
        self.current.restart();
        self.address.lead_to(self.current.port());
    }

    /// The address goes on leading to it.
    pub fn demote(&mut self) {
        self.current.demote();
        self.address.lead_to(self.current.port());
    }

    /// Returns the old server, which keeps its connections for as long as it lives.
    pub fn switch_over(&mut self, backup: Backup) -> Instance {
        self.lead_to(self.start_from(backup))
    }

    fn start_from(&self, backup: Backup) -> Instance {
        if !self.promotes {
            return backup.start();
        }
        let standby = backup.for_a_standby().start();
        standby.promote();
        standby
    }

    fn lead_to(&mut self, successor: Instance) -> Instance {
        self.address.lead_to(successor.port());
        std::mem::replace(&mut self.current, successor)
    }
}

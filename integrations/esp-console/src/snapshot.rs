//! The overview's figures. Counting reads the whole backlog, so all who look share one count.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use esp_core::Error;
use esp_kafka::{Admin, Kafka};
use esp_outbox::gate::LedgerFilter;
use esp_outbox::{Database, Page, Status, StoredPosition};
use tokio::sync::{Mutex, OnceCell, watch};
use tokio::time::{Instant, timeout};

use crate::app::App;
use crate::view::parts::COUNT_TO;

const SHORTEST_REST: Duration = Duration::from_secs(2);
const WAIT_FOR_KAFKA: Duration = Duration::from_secs(2);
/// After this, the page has the count before, with its time.
const WAIT_FOR_COUNT: Duration = Duration::from_secs(3);
const DENIALS_LOOKED_AT: usize = 200;

/// Records that are yet to be handled, by consumer and topic.
type Lag = BTreeMap<(String, String), i64>;

pub(crate) struct Snapshot {
    pub(crate) status: Status,
    /// When each of the last day's denials was that needs a person, newest first.
    pub(crate) denials: Vec<DateTime<Utc>>,
    /// Or why it is not known.
    pub(crate) lag: Result<Lag, &'static str>,
}

type Counted = Result<Arc<Snapshot>, Error>;

#[derive(Default)]
pub(crate) struct Snapshots {
    /// With when the next is due.
    latest: watch::Sender<Option<(Counted, Instant)>>,
    counting: Arc<Mutex<()>>,
    admin: OnceCell<Admin>,
}

impl<Db: Database> App<Db> {
    /// `None` means that the first count is still under way.
    pub(crate) async fn snapshot(self: &Arc<Self>) -> Option<Counted> {
        let mut latest = self.snapshots.latest.subscribe();
        let is_due = latest
            .borrow_and_update()
            .as_ref()
            .is_none_or(|it| it.1 <= Instant::now());
        if is_due {
            if let Ok(counting) = Arc::clone(&self.snapshots.counting).try_lock_owned() {
                let app = Arc::clone(self);
                tokio::spawn(async move {
                    let (_counting, mut rest) = (counting, SHORTEST_REST);
                    let counted = app.count(&mut rest).await.map(Arc::new);
                    app.snapshots
                        .latest
                        .send_replace(Some((counted, Instant::now() + rest)));
                });
            }
            timeout(WAIT_FOR_COUNT, latest.changed()).await.ok();
        }
        latest.borrow().as_ref().map(|it| it.0.clone())
    }

    async fn count(&self, rest: &mut Duration) -> Result<Snapshot, Error> {
        let (turn, started, outbox) = (
            self.turns.acquire().await,
            Instant::now(),
            &self.service.outbox,
        );
        let (status, positions) = (
            outbox.quick_status(COUNT_TO as usize).await?,
            outbox.positions().await?,
        );
        let denials = outbox
            .denials(
                &LedgerFilter::default().newest_first(),
                Page::first(DENIALS_LOOKED_AT),
            )
            .await?;
        let denials = denials.iter().filter(|it| {
            it.denial.needs_a_person() && status.at - it.attempted_at < TimeDelta::days(1)
        });
        *rest = (started.elapsed() * 20).max(*rest);
        drop(turn);
        let lag = match &self.service.kafka {
            Some(kafka) => timeout(WAIT_FOR_KAFKA, self.lag(kafka, positions))
                .await
                .ok()
                .and_then(Result::ok)
                .ok_or("Kafka does not answer, so the lag is not known."),
            None => Err("To see the lag here, give the console a Kafka client."),
        };
        Ok(Snapshot {
            denials: denials.map(|it| it.attempted_at).collect(),
            status,
            lag,
        })
    }

    async fn lag(&self, kafka: &Kafka, positions: Vec<StoredPosition>) -> Result<Lag, Error> {
        let (admin, mut lag) = (
            self.snapshots
                .admin
                .get_or_try_init(|| kafka.admin())
                .await?,
            Lag::new(),
        );
        for topic in BTreeSet::from_iter(positions.iter().map(|it| it.topic.as_str())) {
            let offsets = match admin.offsets(topic).await {
                // A position outlives its topic.
                Err(error) if error.kind() == esp_core::ErrorKind::NotFound => continue,
                offsets => BTreeMap::from_iter(offsets?),
            };
            for it in positions.iter().filter(|it| it.topic == topic) {
                let behind = offsets
                    .get(&it.partition)
                    .map_or(0, |log| (log.end - it.next).max(0));
                *lag.entry((it.consumer.clone(), it.topic.clone()))
                    .or_default() += behind;
            }
        }
        Ok(lag)
    }
}

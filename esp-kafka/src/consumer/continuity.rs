//! Noticing that librdkafka has moved a partition to its earliest record.
//!
//! `auto.offset.reset=error` cannot do this job: it does not say which partition it means, and it
//! also stops one that merely has no offset yet. So librdkafka resets, and no record that follows
//! is delivered until we have compared the log with where we should be.

use std::sync::Arc;
use std::time::Duration;

use esp_core::{Error, ErrorKind};
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::{Offset, TopicPartitionList};
use tracing::{error, warn};

use super::assignment::Account;
use super::loss::{Expected, Loss};
use super::rebalance::Client;
use crate::client::lock;

const TIMEOUT: Duration = Duration::from_secs(5);

enum Setback {
    Lost(Error),
    Unanswered(KafkaError),
}

impl From<KafkaError> for Setback {
    fn from(error: KafkaError) -> Self {
        Self::Unanswered(error)
    }
}

pub(super) struct Continuity<'a> {
    pub(super) client: &'a Client,
    pub(super) skips: bool,
}

impl Continuity<'_> {
    /// The account under which to deliver the record at `offset`. With none, the cluster could not
    /// say whether anything before it is lost, and the record will be fetched again.
    pub(super) fn admit(
        &self,
        account: Arc<Account>,
        offset: i64,
    ) -> Result<Option<Arc<Account>>, Error> {
        self.note_resets();
        let Some(admitted) = answered(self.check(&account, offset))? else {
            // The client's position is now past a record that we have not delivered.
            lock(&account.place).distrust_position();
            let (topic, partition) = (&account.topic, account.partition);
            let sought = (self.client).seek(topic, partition, Offset::Offset(offset), TIMEOUT);
            return sought.map(|()| None).map_err(|cause| {
                Error::new(ErrorKind::Unavailable, "cannot fetch a record again").caused_by(cause)
            });
        };
        lock(&admitted.place).expected = Expected::Next(offset.saturating_add(1));
        Ok(Some(admitted))
    }

    /// Does the same for partitions on which no record comes.
    pub(super) fn survey(&self) -> Result<(), Error> {
        self.note_resets();
        for account in self.accounts() {
            let was_reset = lock(&account.place).was_reset;
            if was_reset && answered(self.audit(&account))?.is_none() {
                return Ok(());
            }
        }
        if let Err(error) = self.pass_markers() {
            warn!("cannot read the consumer's position: {error}");
        }
        Ok(())
    }

    fn check(&self, account: &Arc<Account>, offset: i64) -> Result<Arc<Account>, Setback> {
        self.look_up_start(account)?;
        if lock(&account.place).admits(offset) {
            return Ok(account.clone());
        }
        self.audit(account)
    }

    /// Compares an account with its log, and returns it or the one that has taken its place.
    fn audit(&self, account: &Arc<Account>) -> Result<Arc<Account>, Setback> {
        self.look_up_start(account)?;
        let (topic, partition) = (&*account.topic, account.partition);
        let expected = lock(&account.place).expected;
        if let Expected::Start(offset) | Expected::Next(offset) = expected {
            let (start, end) = self.client.fetch_watermarks(topic, partition, TIMEOUT)?;
            match Loss::of(offset, &(start..end)) {
                None => {}
                Some(loss) if !self.skips => {
                    return Err(Setback::Lost(loss.error(topic, partition)));
                }
                Some(loss) => {
                    let account = self.skip(account, &loss, start)?;
                    let lost = loss.describe(topic, partition);
                    error!("{lost}; going on from offset {start}");
                    return Ok(account);
                }
            }
        }
        lock(&account.place).was_reset = false;
        Ok(account.clone())
    }

    fn skip(&self, account: &Arc<Account>, loss: &Loss, start: i64) -> KafkaResult<Arc<Account>> {
        let mut account = account.clone();
        if let Loss::BeyondEnd { .. } = loss {
            // Neither an account nor librdkafka's own commits ever go backwards.
            let mut at = TopicPartitionList::new();
            at.add_partition_offset(&account.topic, account.partition, Offset::Offset(start))?;
            self.client.store_offsets(&at)?;
            self.client.commit(&at, CommitMode::Sync)?;
            account = lock(&self.client.context().state).assign(&account.topic, account.partition);
        }
        account.pass_to(start);
        let mut place = lock(&account.place);
        (place.expected, place.was_reset) = (Expected::Start(start), false);
        drop(place);
        Ok(account)
    }

    /// One request serves every partition that was assigned along with this one.
    fn look_up_start(&self, account: &Account) -> KafkaResult<()> {
        let is_unknown = |account: &Account| lock(&account.place).expected == Expected::Unknown;
        if !is_unknown(account) {
            return Ok(());
        }
        let mut unknown = TopicPartitionList::new();
        for account in self.accounts().iter().filter(|it| is_unknown(it)) {
            unknown.add_partition(&account.topic, account.partition);
        }
        let committed = self.client.committed_offsets(unknown, TIMEOUT)?;
        let assignment = lock(&self.client.context().state);
        let mut result = Ok(());
        for entry in committed.elements() {
            let Some(found) = assignment.account(entry.topic(), entry.partition()) else {
                continue;
            };
            match (entry.error(), entry.offset()) {
                (Ok(()), Offset::Offset(at)) => lock(&found.place).expected = Expected::Start(at),
                (Ok(()), _) => lock(&found.place).expected = Expected::Anything,
                (failed, _) if std::ptr::eq(&*found, account) => result = failed,
                _ => {}
            }
        }
        result
    }

    /// Moves offsets over the transaction markers that end a partition. A group that stopped short
    /// of one would seem to have lost it once retention had emptied the log.
    fn pass_markers(&self) -> KafkaResult<()> {
        let positions = self.client.position()?;
        let assignment = lock(&self.client.context().state);
        for entry in positions.elements() {
            let Some(account) = assignment.account(entry.topic(), entry.partition()) else {
                continue;
            };
            let mut place = lock(&account.place);
            if let (Expected::Next(next), Offset::Offset(at)) = (place.expected, entry.offset())
                && at > next
            {
                place.expected = Expected::Next(at);
                account.pass_to(at);
            }
        }
        Ok(())
    }

    fn note_resets(&self) {
        for line in self.client.context().take_resets() {
            for account in self.accounts() {
                if line.contains(&format!("{} [{}]", account.topic, account.partition)) {
                    lock(&account.place).was_reset = true;
                }
            }
        }
    }

    fn accounts(&self) -> Vec<Arc<Account>> {
        let assignment = lock(&self.client.context().state);
        assignment.accounts().cloned().collect()
    }
}

fn answered<T>(result: Result<T, Setback>) -> Result<Option<T>, Error> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(Setback::Lost(error)) => Err(error),
        Err(Setback::Unanswered(error)) => {
            warn!("cannot yet tell whether a partition's offset is still in its log: {error}");
            Ok(None)
        }
    }
}

//! Noticing that a partition's log no longer goes on from where this group stands in it.
//!
//! `auto.offset.reset=error` cannot do this job: it does not say which partition it means, and it
//! also stops one that merely has no offset yet. So librdkafka resets, and no record that follows
//! is delivered until we have compared the log with where we should be.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use esp_core::__private::positions::Anchor;
use esp_core::transport::Progress;
use esp_core::{Error, ErrorKind};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::{Offset, TopicPartitionList};
use tracing::{error, warn};

use super::assignment::Account;
use super::loss::{Expected, Loss};
use super::rebalance::{self, Client};
use crate::client::{Upset, lock};

pub(super) const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) enum Setback {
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
    /// Whether a keeper says where each partition starts.
    pub(super) is_kept: bool,
}

impl Continuity<'_> {
    /// Whether to deliver this record. If the cluster could not say whether anything before it is
    /// lost, it will be fetched again.
    pub(super) fn admit(&self, account: &Account, record: Anchor) -> Result<bool, Error> {
        self.note_upsets();
        let offset = record.offset;
        let Some(is_admitted) = answered(self.check(account, record))? else {
            // The client's position is now past a record that we have not delivered.
            lock(&account.place).distrust_position();
            let (topic, partition) = (&account.topic, account.partition);
            let sought = (self.client).seek(topic, partition, Offset::Offset(offset), TIMEOUT);
            return sought.map(|()| false).map_err(|cause| {
                Error::new(ErrorKind::Unavailable, "cannot fetch a record again").caused_by(cause)
            });
        };
        if is_admitted {
            let mut place = lock(&account.place);
            place.expected = Expected::Next(offset.saturating_add(1));
            (place.last_admitted, place.is_unknown_to_kafka) = (Some(record), false);
        }
        Ok(is_admitted)
    }

    /// Does the same for partitions on which no record comes.
    pub(super) fn survey(&self) -> Result<(), Error> {
        self.note_upsets();
        for account in self.accounts() {
            let was_reset = lock(&account.place).was_reset;
            if was_reset && !self.is_waiting(&account) && answered(self.audit(&account))?.is_none()
            {
                return Ok(());
            }
        }
        if let Err(error) = self.pass_markers() {
            warn!("cannot read the consumer's position: {error}");
        }
        Ok(())
    }

    /// Whether the keeper has yet to say where the partition goes on.
    pub(super) fn is_waiting(&self, account: &Account) -> bool {
        self.is_kept && (account.is_revoked() || account.server_start().is_none())
    }

    fn check(&self, account: &Account, record: Anchor) -> Result<bool, Setback> {
        self.look_up_start(account)?;
        let mut place = lock(&account.place);
        if let Some(wanted) = place.inspect(record) {
            drop(place);
            if self.audit(account)? {
                (self.client).seek(
                    &account.topic,
                    account.partition,
                    Offset::Offset(wanted),
                    TIMEOUT,
                )?;
            }
            return Ok(false);
        }
        // Reading starts a little early, to see the anchor.
        let is_early = matches!(place.expected, Expected::Start(start) if record.offset < start);
        if is_early && place.loss.is_none() {
            account.pass_over(record);
            return Ok(false);
        }
        let is_in_order = place.admits(record.offset);
        drop(place);
        Ok(is_in_order || self.audit(account)?)
    }

    /// Compares an account with its log, and says whether reading goes on from where it is.
    fn audit(&self, account: &Account) -> Result<bool, Setback> {
        self.look_up_start(account)?;
        let expected = lock(&account.place).expected;
        if let Expected::Start(offset) | Expected::Next(offset) = expected
            && self.log_with(account, offset)?.is_none()
        {
            return Ok(false);
        }
        lock(&account.place).was_reset = false;
        Ok(true)
    }

    /// The log's offsets, if it goes on from `offset`. If not, the partition begins anew or the
    /// consumer ends.
    pub(super) fn log_with(
        &self,
        account: &Account,
        offset: i64,
    ) -> Result<Option<Range<i64>>, Setback> {
        let (topic, partition) = (&*account.topic, account.partition);
        let (start, end) = self.client.fetch_watermarks(topic, partition, TIMEOUT)?;
        let mut place = lock(&account.place);
        let loss = match place.loss.clone().or(Loss::of(offset, &(start..end))) {
            None => return Ok(Some(start..end)),
            Some(Loss::BeyondEnd { .. } | Loss::Rewritten { .. }) if place.is_unknown_to_kafka => {
                Loss::Remade
            }
            Some(loss) => loss,
        };
        // A new topic is read from its first offset, so nothing in it is skipped, and the keeper
        // has the loss of the old one reported.
        let from = match loss {
            Loss::Remade if self.is_kept => 0,
            _ if self.skips => start,
            _ => return Err(Setback::Lost(loss.error(topic, partition))),
        };
        let news = format!(
            "{}; going on from offset {from}",
            loss.describe(topic, partition)
        );
        if self.is_kept {
            place.restart = Some((from, news));
            account.start_over();
        } else {
            drop(place);
            self.skip(account, &loss, from)?;
            error!("{news}");
        }
        Ok(None)
    }

    fn skip(&self, account: &Account, loss: &Loss, start: i64) -> KafkaResult<()> {
        let (topic, partition) = (&*account.topic, account.partition);
        (self.client).seek(topic, partition, Offset::Offset(start), TIMEOUT)?;
        let mut successor = None;
        if !matches!(loss, Loss::Removed(_)) {
            let mut at = TopicPartitionList::new();
            at.add_partition_offset(topic, partition, Offset::Offset(start))?;
            rebalance::commit_now(self.client, &at)?;
            // An account never goes backwards.
            let mut assignment = lock(&self.client.context().state);
            successor = Some(assignment.assign(topic, partition));
            rebalance::resume_revoked(self.client, &mut assignment);
        }
        let account = successor.as_deref().unwrap_or(account);
        account.pass_to(start);
        let mut place = lock(&account.place);
        (place.expected, place.anchor, place.was_reset) = (Expected::Start(start), None, false);
        Ok(())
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

    fn note_upsets(&self) {
        for upset in self.client.context().take_upsets() {
            for account in self.accounts() {
                let (topic, mut place) = (&*account.topic, lock(&account.place));
                let has_read = matches!(place.expected, Expected::Start(1..) | Expected::Next(_));
                match &upset {
                    Upset::Reset(line) => {
                        place.was_reset |=
                            line.contains(&format!("{topic} [{}]", account.partition));
                    }
                    Upset::Remade(name) if name == topic && has_read => {
                        (place.was_reset, place.loss) = (true, Some(Loss::Remade));
                    }
                    Upset::Remade(_) => {}
                }
            }
        }
    }

    fn accounts(&self) -> Vec<Arc<Account>> {
        let assignment = lock(&self.client.context().state);
        assignment.accounts().cloned().collect()
    }
}

pub(super) fn answered<T>(result: Result<T, Setback>) -> Result<Option<T>, Error> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(Setback::Lost(error)) => Err(error),
        Err(Setback::Unanswered(error)) => {
            warn!("cannot yet tell whether a partition's offset is still in its log: {error}");
            Ok(None)
        }
    }
}

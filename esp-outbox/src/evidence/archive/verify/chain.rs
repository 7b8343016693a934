//! Walking the chain.

use esp_core::Error;

use super::{Damage, Finding, Verification};
use crate::evidence::archive::window::ROWS;
use crate::evidence::archive::{Archive, Head};
use crate::store::database::{Database, Row, Sql, sql};

impl<Db: Database> Archive<Db> {
    /// After a fault it goes on from what is stored, so that one fault is one finding.
    pub(super) async fn verify_chain(
        &self,
        exported: &[Head],
        report: &mut Verification,
    ) -> Result<(), Error> {
        const CHAIN: Sql = sql!(
            "SELECT chain_position, chain_digest, id, digest, source, event_id FROM esp_archive"
            "WHERE chain_position >= $1 ORDER BY chain_position LIMIT $2"
        );
        let mut exported = exported.to_vec();
        exported.retain(|head| *head != Head::EMPTY);
        exported.sort_by_key(|head| head.length);
        let (mut exported, mut from) = (exported.into_iter().peekable(), Some(i64::MIN));
        let read = |mut row: Row<Db>| {
            let head = Head::read(&mut row)?;
            Ok((head, row.get()?, row.get::<Vec<u8>>()?, row.event()?))
        };
        while let Some(first) = from {
            let args = [first.into(), ROWS.into()];
            let page = CHAIN.list(&self.pool, &args, read).await?;
            let last = page.last().filter(|_| page.len() == ROWS);
            from = last.and_then(|(head, ..)| head.length.checked_add(1));
            for (head, id, digest, event) in page {
                let expected = report.head.then(id, &digest);
                if head.length > expected.length {
                    report.find(Finding::at(expected.length, Damage::EntryRemoved));
                } else if head != expected {
                    report.find(Finding {
                        entry: Some(id),
                        event,
                        ..Finding::at(head.length, Damage::ChainBroken)
                    });
                }
                while let Some(theirs) = exported.next_if(|it| it.length <= head.length) {
                    if theirs.length == head.length && theirs != head {
                        report.find(Finding::at(head.length, Damage::ChainRewritten));
                    }
                }
                if head.length > 0 {
                    report.head = head;
                }
            }
        }
        if exported.next().is_some() {
            report.find(Finding::at(report.head.length + 1, Damage::TailRemoved));
        }
        Ok(())
    }
}

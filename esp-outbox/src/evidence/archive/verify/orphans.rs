//! Bodies and links that belong to no entry, and that no digest therefore covers.

use esp_core::Error;

use super::{Damage, Finding, Verification};
use crate::evidence::archive::Archive;
use crate::evidence::archive::window::ROWS;
use crate::store::database::{Database, Row, Sql, sql};

impl<Db: Database> Archive<Db> {
    /// An entry commits together with its body and its links, so a writer never looks like this.
    pub(super) async fn find_orphans(&self, report: &mut Verification) -> Result<(), Error> {
        const OWNERS: Sql = sql!(
            "SELECT entry, (SELECT count(*) FROM esp_archive WHERE id = kept.entry) = 0 FROM ("
            "SELECT entry FROM (SELECT entry FROM esp_archive_bodies WHERE entry >= $1 ORDER BY entry LIMIT $2) b UNION"
            "SELECT entry FROM (SELECT DISTINCT entry FROM esp_archive_links WHERE entry >= $1 ORDER BY entry LIMIT $2) l"
            ") kept ORDER BY entry LIMIT $2"
        );
        let read = |mut row: Row<Db>| Ok((row.get::<i64>()?, row.get::<bool>()?));
        let mut from = Some(i64::MIN);
        while let Some(first) = from {
            let args = [first.into(), ROWS.into()];
            let page = OWNERS.list(&self.pool, &args, read).await?;
            let last = page.last().filter(|_| page.len() == ROWS);
            from = last.and_then(|(id, _)| id.checked_add(1));
            for (id, _) in page.into_iter().filter(|(_, is_orphan)| *is_orphan) {
                report.find(Finding {
                    damage: Damage::BodyOrphaned,
                    entry: Some(id),
                    event: None,
                    position: None,
                });
            }
        }
        Ok(())
    }
}

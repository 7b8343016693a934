//! A subject's timers. They have no column for it, so it is looked for in their records.

use esp_core::Error;

use super::request::Scope;
use crate::govern::ruler::assess::DISMISS_ERASED;
use crate::govern::ruler::handle::RULER_KIND;
use crate::publish::timers::table::{OURS, new_token, unpack};
use crate::store::database::{Database, Sql, sql};

#[derive(Default)]
pub(super) struct Timers {
    /// The application's own.
    pub(super) cancelled: usize,
    /// A ruler's, which are now due. Deleting one would leave its proposal with no end.
    pub(super) dismissed: usize,
    /// A gate's, which were left.
    pub(super) calls: usize,
}

pub(super) async fn remove<Db: Database>(
    conn: &mut Db::Connection,
    scope: &Scope,
    subject: &str,
) -> Result<Timers, Error> {
    const CANDIDATES: Sql = sql!(
        "SELECT id, token, kind, records FROM esp_timers WHERE id > $1 AND"
        ["position($2 IN records)" | "instr(records, $2)"] "> 0 ORDER BY id LIMIT 100"
    );
    const CANCEL: Sql = sql!("DELETE FROM esp_timers WHERE id = $1 AND token = $2 RETURNING 1");
    const DISMISS: Sql = sql!(
        "UPDATE esp_timers SET purpose = $2, token = $3, failure = NULL, due_at =" NOW ", next_at =" NOW "WHERE id = $1 RETURNING 1"
    );
    let (mut timers, mut after) = (Timers::default(), 0_i64);
    loop {
        let page = CANDIDATES
            .rows::<Db>(conn, &[after.into(), subject.as_bytes().into()])
            .await?;
        if page.is_empty() {
            return Ok(timers);
        }
        for mut row in page {
            after = row.get()?;
            let (token, kind, records) = (
                row.get::<String>()?,
                row.get::<String>()?,
                row.parse(unpack)?,
            );
            if !records
                .iter()
                .any(|it| it.key() == Some(subject.as_bytes()) && scope.covers_topic(it.topic()))
            {
                continue;
            }
            match kind.strip_prefix(OURS) {
                None => {
                    timers.cancelled += CANCEL
                        .rows::<Db>(conn, &[after.into(), token.as_str().into()])
                        .await?
                        .len()
                }
                Some(kind) if kind.starts_with(RULER_KIND) => {
                    let token = new_token();
                    let args = [after.into(), DISMISS_ERASED.into(), token.as_str().into()];
                    timers.dismissed += DISMISS.rows::<Db>(conn, &args).await?.len();
                }
                Some(_) => timers.calls += 1,
            }
        }
    }
}

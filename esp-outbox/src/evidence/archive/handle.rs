//! The handle through which an archive is used.

use std::fmt;

use sqlx::Pool;

use crate::publish::outbox::Outbox;
use crate::store::database::Database;

/// A handle on the archive in a service's database. It is cheap to clone.
///
/// ```
/// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/doctests.rs"));
/// # #[tokio::main] async fn main() -> Done {
/// # let (mut sandbox, outbox, deployment) = sandbox().await?;
/// use esp_outbox::archive::{Archive, Policy};
///
/// sandbox.add(&Consumer::builder("archive", &outbox, &deployment).archive::<Orders>(Policy::all()).build()?);
/// sandbox.given([OrderPlaced { order_id: 7, cents: 4990 }]).await?;
///
/// let archive = Archive::new(&outbox);
/// let head = archive.seal().await?;
/// let verified = archive.verify(&[head]).await?;
/// assert_eq!((verified.entries, verified.findings.len()), (1, 0));
/// # Ok(()) }
/// ```
pub struct Archive<Db: Database> {
    pub(super) pool: Pool<Db>,
}

impl<Db: Database> Archive<Db> {
    /// The archive in the database of `outbox`.
    pub fn new(outbox: &Outbox<Db>) -> Self {
        Self {
            pool: outbox.pool().clone(),
        }
    }
}

impl<Db: Database> Clone for Archive<Db> {
    fn clone(&self) -> Self {
        Self {
            pool: self.pool.clone(),
        }
    }
}

impl<Db: Database> fmt::Debug for Archive<Db> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Archive")
            .field("database", &Db::NAME)
            .finish_non_exhaustive()
    }
}

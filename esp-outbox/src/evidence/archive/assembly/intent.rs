//! Assembling evidence.

use std::fmt;
use std::sync::Arc;

use chrono::{DateTime, SubsecRound, Utc};
use esp_core::__private::check_text;
use esp_core::{Error, ErrorKind};

use super::wants::IntentState;
use super::{Assembled, select};
use crate::store::database::Database;

/// What somebody needs to know of a subject before they decide something. It is cheap to clone.
///
/// [`Archive::intent`](crate::archive::Archive::intent) starts to describe one.
pub struct Intent<Db: Database> {
    pub(super) shared: Arc<IntentState<Db>>,
}

impl<Db: Database> Intent<Db> {
    /// Selects and qualifies the events about `subject` that had been recorded by `as_of`, with
    /// the revisions that had. Each is verified afresh.
    ///
    /// The newest event has the highest epoch and sequence. One with no sequence ranks with the highest archived
    /// before it. Revisions rank by sequence, then by recording time, then by archiving.
    ///
    /// # Errors
    ///
    /// [`Invalid`](ErrorKind::Invalid) if no event could have this subject, and otherwise
    /// if the database or the keyring is unavailable. What cannot be had for any other reason is
    /// [missing](Assembled::missing).
    pub async fn assemble(&self, subject: &str, as_of: DateTime<Utc>) -> Result<Assembled, Error> {
        check_text("subject", subject).map_err(|why| Error::new(ErrorKind::Invalid, why))?;
        let (intent, as_of) = (&*self.shared, as_of.trunc_subsecs(6));
        let mut context = Assembled::new(&intent.name, subject, as_of);
        for want in &intent.wants {
            let selecting = select::select(intent, want, subject, as_of).await;
            let during = |error: Error| error.during(format_args!("assembling {}", intent.name));
            context.add(want, selecting.map_err(during)?);
        }
        Ok(context)
    }
}

impl<Db: Database> Clone for Intent<Db> {
    fn clone(&self) -> Self {
        Self {
            shared: Arc::clone(&self.shared),
        }
    }
}

impl<Db: Database> fmt::Debug for Intent<Db> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Intent")
            .field("name", &self.shared.name)
            .finish_non_exhaustive()
    }
}

//! Context assembly: the archived events that matter for one subject and one intent.

mod assembled;
mod builder;
mod evaluator;
mod listing;
mod need;
mod order;
mod select;

use std::any::{Any, TypeId};
use std::fmt;
use std::sync::Arc;

use chrono::{DateTime, SubsecRound, Utc};
use esp_core::__private::{Opener, check_text};
use esp_core::{Error, ErrorKind, EventContract, Metadata};

pub use assembled::{Assembled, Lack, Missing, Qualified};
pub use builder::IntentBuilder;
pub use evaluator::ContextEvaluator;
pub use need::Need;

use super::Archive;
use crate::store::database::Database;

/// What somebody needs to know of a subject before they decide something. It is cheap to clone.
///
/// [`Archive::intent`] starts to describe one.
pub struct Intent<Db: Database> {
    shared: Arc<Shared<Db>>,
}

struct Shared<Db: Database> {
    name: String,
    archive: Archive<Db>,
    opener: Opener,
    purpose: Option<String>,
    wants: Vec<Want>,
    /// By the opener's route.
    views: Vec<View>,
}

/// A [`Need`] for one type of event.
struct Want {
    rust_type: TypeId,
    contract: EventContract,
    need: Need,
}

/// Sees into an opened event or revision: its envelope, and what it says, unless it retracts.
type View = for<'a> fn(&'a dyn Any) -> Option<(&'a Metadata, Option<&'a dyn Any>)>;

impl<Db: Database> Intent<Db> {
    /// Selects and qualifies the events about `subject` that had been recorded by `as_of`, with
    /// the revisions that had. Each is verified afresh.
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

//! Moving every key to a new master key.

use std::time::Instant;

use esp_core::{Error, ErrorKind};
use futures_util::{StreamExt, stream};

use super::handle::Keys;
use super::lookup::{PARALLEL_CALLS, STORE, in_time};
use super::store::StoredKey;

const PAGE: usize = 500;

impl Keys {
    /// Has the first master key wrap every key that [another](Self::also_unwrap_with) wraps, and says how many that
    /// was. No event changes, and services can run meanwhile. If it is cut off, call it again.
    ///
    /// # Errors
    ///
    /// If the store or a master key fails, or the first is among the others. A damaged key is reported once the others are done.
    pub async fn rewrap(&self) -> Result<u64, Error> {
        let (master, mut after) = (self.0.master()?.id(), String::new());
        if self.0.masters.iter().skip(1).any(|it| it.id() == master) {
            let message = "the new master key is the same as an old one";
            return Err(Error::new(ErrorKind::Config, message));
        }
        let (mut count, mut damaged, mut first_damage) = (0, 0, None);
        loop {
            let page = in_time(STORE, self.store().not_wrapped_by(master, &after, PAGE)).await?;
            let Some(last) = page.last() else { break };
            after.clone_from(&last.id);
            let mut results = stream::iter(page)
                .map(|it| self.rewrap_one(it))
                .buffer_unordered(PARALLEL_CALLS);
            while let Some(result) = results.next().await {
                match result {
                    Ok(()) => count += 1,
                    Err(error) if error.is_retryable() => {
                        return Err(error.during(format_args!("stopped after {count} keys")));
                    }
                    Err(error) => {
                        (damaged, first_damage) = (damaged + 1, first_damage.or(Some(error)))
                    }
                }
            }
        }
        first_damage.map_or(Ok(count), |error| {
            Err(error.during(format_args!(
                "{count} keys were wrapped again, and {damaged} cannot be"
            )))
        })
    }

    async fn rewrap_one(&self, stored: StoredKey) -> Result<(), Error> {
        let key = self.0.unwrap(stored, Instant::now()).await?;
        let Some(secret) = &key.secret else {
            return Ok(());
        };
        let wrapped = self
            .0
            .wrap(key.id.clone(), key.person.clone(), secret)
            .await?;
        in_time(STORE, self.store().rewrap(&wrapped)).await
    }
}

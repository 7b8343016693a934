//! Carrying an erasure out, and carrying it out again.

use std::fmt;

use esp_core::{Error, ErrorKind};
use sha2::{Digest, Sha256};

use super::report::{ErasureReport, KeyWas, Reapplied};
use super::request::{ErasureRequest, Scope};
use super::rows;
use crate::evidence::archive::people;
use crate::keys::handle::Keys;
use crate::keys::store::StoredKey;
use crate::publish::outbox::Outbox;
use crate::store::database::{Database, Row, Session, Sql, sql};
use crate::store::intervention::Authorisation;
use crate::store::wiping::{empty_the_wal, overwrite_deleted};

const PAGE: usize = 100;

/// Erases people from a key store and from one service's database.
///
/// The [module](crate::personal) has an example.
pub struct Eraser<Db: Database> {
    outbox: Outbox<Db>,
    keys: Option<Keys>,
}

/// What the key store has for a person.
struct Found {
    key_was: KeyWas,
    /// Of the key, or of the tombstone that there is or is to be.
    id: String,
    has_tombstone: bool,
}

#[derive(Clone, Copy)]
enum Run<'a> {
    Preview,
    First(&'a Authorisation),
    /// It is recorded only if it finds something.
    Again(&'a Authorisation),
}

impl<Db: Database> Eraser<Db> {
    /// An eraser for the database of `outbox`, and for `keys`. Give `None` only if nothing is encrypted.
    pub fn new(outbox: &Outbox<Db>, keys: Option<&Keys>) -> Self {
        Self {
            outbox: outbox.clone(),
            keys: keys.cloned(),
        }
    }

    /// Destroys the person's key, and removes the subjects' bytes from esp's tables. It is safe to repeat.
    ///
    /// # Errors
    ///
    /// [`Forbidden`](ErrorKind::Forbidden) under a legal hold, and [`Conflict`](ErrorKind::Conflict) while a subject
    /// has something that is still to be published, handled or settled. [`NotFound`](ErrorKind::NotFound) if
    /// [`only_if_known`](ErasureRequest::only_if_known) refuses the person. Nothing is then erased. After an outage
    /// the key may be gone and the rows not, so call it again.
    pub async fn erase(
        &self,
        erasure: &ErasureRequest,
        by: &Authorisation,
    ) -> Result<ErasureReport, Error> {
        self.run(erasure, Run::First(by)).await
    }

    /// Says what [`erase`](Self::erase) would do, and does nothing.
    ///
    /// # Errors
    ///
    /// As that.
    pub async fn preview(&self, erasure: &ErasureRequest) -> Result<ErasureReport, Error> {
        self.run(erasure, Run::Preview).await
    }

    /// Repeats every erasure that this database or the key store remembers. Call it after restoring either, and
    /// after rewinding a consumer. One that is refused does not stop the others.
    ///
    /// # Errors
    ///
    /// If the database or the key store fails. Call it again.
    pub async fn erase_again(&self, by: &Authorisation) -> Result<Reapplied, Error> {
        const OWN: Sql =
            sql!("SELECT id, person, scope FROM esp_erasures WHERE id > $1 ORDER BY id LIMIT $2");
        const IS_OWN: Sql = sql!("SELECT 1 FROM esp_erasures WHERE person = $1 AND scope = $2");
        by.check()?;
        let (mut done, mut after) = (Reapplied::default(), 0_i64);
        loop {
            let read = |mut row: Row<Db>| Ok((row.get()?, row.get()?, row.get::<String>()?));
            let page = OWN
                .list(self.outbox.pool(), &[after.into(), PAGE.into()], read)
                .await?;
            if page.is_empty() {
                break;
            }
            for (id, person, scope) in page {
                let erasure = ErasureRequest::within(person, Scope::from_json(&scope)?);
                self.repeat(erasure, by, &mut done).await?;
                after = id;
            }
        }
        let Some(keys) = &self.keys else {
            return Ok(done);
        };
        let (database, mut after) = (self.database_name().await?, 0);
        loop {
            let page = keys.store().erasures(after, PAGE).await?;
            if page.is_empty() {
                return Ok(done);
            }
            for entry in page {
                let scope = Scope::from_json(&entry.scope)?;
                let args = [entry.person.as_str().into(), entry.scope.as_str().into()];
                if scope.database != database {
                    done.elsewhere += u64::from(!scope.subjects.is_empty());
                } else if IS_OWN
                    .list(self.outbox.pool(), &args, |_| Ok(()))
                    .await?
                    .is_empty()
                {
                    let erasure = ErasureRequest::within(entry.person, scope);
                    self.repeat(erasure, by, &mut done).await?;
                }
                after = entry.number;
            }
        }
    }

    async fn repeat(
        &self,
        erasure: ErasureRequest,
        by: &Authorisation,
        done: &mut Reapplied,
    ) -> Result<(), Error> {
        // What a subject has under way must not keep the person's key alive.
        let mut parts = vec![erasure];
        while let Some(part) = parts.pop() {
            match self.run(&part, Run::Again(by)).await {
                Ok(report) => {
                    done.keys += u64::from(report.key_was == Some(KeyWas::Present));
                    done.rows += report.rows();
                }
                Err(error)
                    if matches!(error.kind(), ErrorKind::Forbidden | ErrorKind::Conflict) =>
                {
                    if done.refused.len() < PAGE {
                        done.refused
                            .entry(part.person.clone())
                            .or_insert_with(|| format!("{error:#}"));
                    }
                    if part.scope.erases_key && !part.scope.subjects.is_empty() {
                        let mut key_alone = ErasureRequest::of(part.person);
                        key_alone.scope.erases_key = true;
                        parts.push(key_alone);
                    }
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn database_name(&self) -> Result<String, Error> {
        const NAME: Sql = sql!("SELECT name FROM esp_identity");
        Ok(NAME
            .list(self.outbox.pool(), &[], |mut row| row.get())
            .await?
            .pop()
            .unwrap_or_default())
    }

    /// The rows go in a transaction that commits only once the key is gone, so a refusal by either leaves both.
    async fn run(&self, erasure: &ErasureRequest, run: Run<'_>) -> Result<ErasureReport, Error> {
        const REMEMBER: Sql = sql!(
            "INSERT INTO esp_erasures (person, scope) SELECT $1, $2"
            "WHERE NOT EXISTS (SELECT 1 FROM esp_erasures WHERE person = $1 AND scope = $2)"
        );
        erasure.check()?;
        let (person, subjects) = (
            erasure.person.as_str(),
            Vec::from_iter(erasure.scope.subjects.iter().map(String::as_str)),
        );
        // One that left the key alone does so again, but is still subject to the key store's holds.
        let keys = self
            .keys
            .as_ref()
            .filter(|_| erasure.scope.erases_key || !matches!(run, Run::Again(_)));
        let found = match keys {
            Some(keys) => Some(look_up(keys, person).await?),
            None => None,
        };
        let key_was = found.as_ref().map(|it| it.key_was);
        if erasure.needs_a_key && key_was == Some(KeyWas::Absent) {
            return Err(Error::new(
                ErrorKind::NotFound,
                "nothing was erased, because this id never had a key",
            ));
        }
        let mut report = ErasureReport {
            key_was,
            ..ErasureReport::default()
        };
        if key_was.is_none() && subjects.is_empty() && !matches!(run, Run::Again(_)) {
            return Err(Error::new(
                ErrorKind::Invalid,
                "with no key store and no subject, there is nothing to erase",
            ));
        }
        let scope = Scope {
            database: self.database_name().await?,
            erases_key: keys.is_some(),
            ..erasure.scope.clone()
        };

        let mut session = Session::open(self.outbox.pool()).await?;
        let mut tx = session.begin().await?;
        overwrite_deleted::<Db>(&mut tx).await?;
        let dismissed = rows::remove::<Db>(&mut tx, &scope, &mut report).await?;
        let changes_anything = !report.removed.is_empty()
            || dismissed > 0
            || found.as_ref().is_some_and(|it| !it.has_tombstone);
        if changes_anything {
            let key = found.as_ref().filter(|it| it.key_was == KeyWas::Present);
            let key_id = key.map(|it| &*it.id);
            people::refuse_if_held::<Db>(&mut tx, &[&subjects[..], &[person]].concat(), key_id)
                .await?;
            self.refuse_if_held(person).await?;
        }
        report.out_of_reach = self.out_of_reach(
            &subjects,
            dismissed,
            people::count_bodies::<Db>(&mut tx, &subjects).await?,
        );
        if !subjects.is_empty() && rows::has_unattributed_denials::<Db>(&mut tx).await? {
            let place = "Denials that release 0.1.0 wrote name no subject, and keep their details unless their business key led to them.";
            report.out_of_reach.push(place.into());
        }
        let by = match run {
            Run::Preview => return Ok(report),
            Run::First(by) | Run::Again(by) => by,
        };
        if changes_anything || matches!(run, Run::First(_)) {
            let target = format!(
                "person {person}, with the subjects {subjects:?}: {:?}",
                report.removed
            );
            by.record::<Db>(&mut tx, "erase", &target).await?;
        }
        let scope = scope.to_json()?;
        REMEMBER
            .run::<Db>(&mut tx, &[person.into(), scope.as_str().into()])
            .await?;
        if let Some((keys, found)) = keys.zip(found) {
            let tombstone = StoredKey::tombstone(found.id, person.into());
            let erased = keys.store().erase(&tombstone, &scope, by).await;
            keys.clear_cache();
            match erased {
                // A hold that was placed after the erasure has nothing to keep.
                Err(error) if error.kind() == ErrorKind::Forbidden && !changes_anything => {}
                erased => erased.map_err(|error| error.during("the key store"))?,
            }
        }
        tx.commit()
            .await
            .map_err(|error| error.during("the erasure is unfinished, so run it again"))?;
        if !report.removed.is_empty() {
            empty_the_wal::<Db>(session.conn()?).await?;
        }
        Ok(report)
    }

    async fn refuse_if_held(&self, person: &str) -> Result<(), Error> {
        match &self.keys {
            Some(keys) if keys.store().is_held(person).await? => Err(Error::new(
                ErrorKind::Forbidden,
                "nothing was erased, because the key store has a legal hold on the person: see `esp key-store holds`",
            )),
            _ => Ok(()),
        }
    }

    fn out_of_reach(
        &self,
        subjects: &[&str],
        dismissed: usize,
        archived: Vec<(String, i64)>,
    ) -> Vec<String> {
        let mut places = Vec::new();
        if dismissed > 0 {
            places.push(format!("Proposals that were waiting ({dismissed}) stay until their ruler has dismissed them. Erase again after that."));
        }
        places.extend(archived.into_iter().map(|(source, count)| {
            format!("The archive keeps the subjects' events from {source} ({count}). If they have fields that are not encrypted, use `esp archive erase`.")
        }));
        let always: &[&str] = match self.keys {
            Some(_) => &[
                "Running services can open the person's data until their cache ages, by default for a minute.",
                "Backups of the key store have the key, for as long as they and the master key that wrapped it exist.",
            ],
            None => &[
                "Encrypted fields can still be opened, because no key store was given.",
                "Only this database remembers the erasure, so repeat it yourself after restoring an earlier backup.",
            ],
        };
        places.extend(always.iter().copied().map(String::from));
        if subjects.is_empty() {
            places.push(
                "Fields that are not encrypted stay in esp's tables, because no subject was given."
                    .into(),
            );
        } else {
            places.push("The database's files and log can have older copies of the rows, until that space is vacuumed or reused.".into());
        }
        places.push("Fields that are not encrypted, subjects and business keys stay in Kafka, exports, backups and other services' databases.".into());
        places.push(
            "What a service has opened and stored stays, unless its consumer has `on_erasure`."
                .into(),
        );
        places
    }
}

async fn look_up(keys: &Keys, person: &str) -> Result<Found, Error> {
    // The tombstone of somebody who never had a key is known by its id, so a misspelling is reported every time.
    let keyless = hex::encode(
        &Sha256::new_with_prefix("no key for ")
            .chain_update(person)
            .finalize()[..16],
    );
    let stored = keys.store().of_person(person).await;
    let stored = stored.map_err(|error| error.during("the key store"))?;
    let key_was = match &stored {
        Some(key) if key.wrapped().is_some() => KeyWas::Present,
        Some(tombstone) if tombstone.id() != keyless => KeyWas::Erased,
        _ => KeyWas::Absent,
    };
    Ok(Found {
        key_was,
        has_tombstone: stored.is_some() && key_was != KeyWas::Present,
        id: stored.map_or(keyless, |it| it.id().into()),
    })
}

impl<Db: Database> fmt::Debug for Eraser<Db> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Eraser")
            .field("keys", &self.keys)
            .finish_non_exhaustive()
    }
}

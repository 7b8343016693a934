//! `esp key-store`.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use esp_outbox::personal::{Hold, KeyDatabase, KeyStore, Keys};
use esp_outbox::{Authorisation, Database, Page};
use serde_json::json;
use sqlx::Pool;

use super::flags::{KEY_STORE, KeyStoreFlags, with_masters};
use crate::operate::database::{Kind, postgres, sqlite};
use crate::operate::intervention::{Paging, Warrant, more};
use crate::operate::table::{table, time};
use crate::output::{Output, Verdict, progress};

const EXAMPLES: &str = "\
Examples:
  esp key-store create --key-store postgres://keys@db/keys
  esp key-store hold customer-7 --by counsel --why 'Case 88'
  esp key-store rewrap --to kms:alias/personal-data --from master.key

Exit status 1 says that a new hold is on a person who has no key.";

/// Create the key store of personal data, hold people in it, or rotate its master key
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Command {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    key_store: KeyStoreFlags,
}

#[derive(Subcommand)]
enum Action {
    /// Make its tables, if they are missing
    Create,
    /// Bar a person's erasure
    Hold {
        /// The person's id
        person: String,
        #[command(flatten)]
        warrant: Warrant,
    },
    /// List the holds that are in force
    Holds(Paging),
    /// End holds
    Release {
        /// Their ids
        #[arg(required = true)]
        ids: Vec<i64>,
        #[command(flatten)]
        warrant: Warrant,
    },
    /// List who has been erased
    Erasures(Paging),
    /// Wrap every key with a new master key, which every service must have already
    Rewrap {
        /// The new master key: a file, or kms:KEY
        #[arg(long, value_name = "FILE")]
        to: String,
        /// A master key that wraps keys now
        #[arg(long, value_name = "FILE", required = true)]
        from: Vec<String>,
    },
}

impl Command {
    pub(crate) async fn run(self, output: Output) -> Result<Verdict> {
        let creates = matches!(self.action, Action::Create);
        match self.key_store.url()? {
            (Kind::Postgres, url) => {
                self.action
                    .run(postgres(url, KEY_STORE).await?, output)
                    .await
            }
            (Kind::Sqlite, url) => {
                self.action
                    .run(sqlite(url, KEY_STORE, creates).await?, output)
                    .await
            }
        }
    }
}

impl Action {
    async fn run<Db: Database>(self, pool: Pool<Db>, output: Output) -> Result<Verdict> {
        let store = match self {
            Self::Create => KeyDatabase::create(pool).await?,
            _ => KeyDatabase::open(pool).await?,
        };
        match self {
            Self::Create => output.report(&json!({ "ready": true }), "The key store is ready.")?,
            Self::Hold { person, warrant } => return hold(&store, &person, &warrant, output).await,
            Self::Holds(paging) => list_holds(&store, paging, output).await?,
            Self::Release { ids, warrant } => {
                let release = async |id, by: &Authorisation| store.release(id, by).await;
                return warrant.apply("released", &ids, release, output).await;
            }
            Self::Erasures(paging) => list_erasures(&store, paging, output).await?,
            Self::Rewrap { to, from } => return rewrap(store, &to, from, output).await,
        }
        Ok(Verdict::Clean)
    }
}

async fn rewrap(
    store: KeyDatabase<impl Database>,
    to: &str,
    from: Vec<String>,
    output: Output,
) -> Result<Verdict> {
    let has_keys = !store.not_wrapped_by("", "", 1).await?.is_empty();
    ensure!(
        has_keys,
        "this key store has no keys: is it the one that the services use?"
    );
    let keys = with_masters(
        Keys::without_master_key(store),
        &[vec![to.into()], from].concat(),
    )
    .await?;
    let wrapping = progress("Wrapping", None);
    let count = keys.rewrap().await?;
    drop(wrapping);
    output.report(
        &json!({ "rewrapped": count }),
        format_args!("Wrapped again: {count} keys. Every key is now under {to}, so KEEP THAT ONE."),
    )?;
    Ok(Verdict::Clean)
}

async fn hold(
    store: &KeyDatabase<impl Database>,
    person: &str,
    warrant: &Warrant,
    output: Output,
) -> Result<Verdict> {
    let id = store.hold(person, &warrant.authorisation()).await?;
    let has_key = store
        .holds(Page::first(1).after(id - 1))
        .await?
        .iter()
        .any(|it| it.has_key);
    let doubt = if has_key {
        ""
    } else {
        " That person has NO KEY: is the id spelt right, or are they erased?"
    };
    output.report(
        &json!({ "hold": id, "has_key": has_key }),
        format_args!("Placed hold {id}.{doubt}"),
    )?;
    Ok(Verdict::findings_if(!has_key))
}

async fn list_holds(
    store: &KeyDatabase<impl Database>,
    paging: Paging,
    output: Output,
) -> Result<()> {
    let mut holds = paging
        .read(async |page| store.holds(page).await, |it| it.id, Some)
        .await?;
    let after = paging.cut(&mut holds, |it| it.id);
    let cells = |it: &Hold| {
        [
            it.id.to_string(),
            time(it.placed_at),
            it.person.clone(),
            it.actor.clone(),
            it.reason.clone(),
        ]
    };
    let text = table(
        ["ID", "PLACED", "PERSON", "BY", "REASON"],
        holds.iter().map(cells),
        "No hold is in force.",
    );
    output.report(
        &json!({ "holds": holds, "more_after": after }),
        text + &more(after),
    )
}

async fn list_erasures(store: &impl KeyStore, paging: Paging, output: Output) -> Result<()> {
    let mut erasures = store.erasures(paging.after(), paging.limit() + 1).await?;
    let after = paging.cut(&mut erasures, |it| it.number);
    let rows = erasures
        .iter()
        .map(|it| [it.number.to_string(), time(it.erased_at), it.person.clone()]);
    let text = table(["ID", "ERASED", "PERSON"], rows, "Nobody has been erased.");
    output.report(
        &json!({ "erasures": erasures, "more_after": after }),
        text + &more(after),
    )
}

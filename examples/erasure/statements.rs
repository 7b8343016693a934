//! Another team's projection. It stores emails in the clear, so it must hear of erasures.

use esp_core::{Deployment, Envelope, Error};
use esp_outbox::personal::{ErasedPerson, Keys};
use esp_outbox::{Consumer, HandlerError, Outbox, Projection};
use sqlx::Sqlite;

use crate::contracts::TransferMade;

pub(crate) const TABLE: &str = "CREATE TABLE statements (customer TEXT, email TEXT, euros INTEGER)";

pub(crate) fn consumer(
    outbox: &Outbox<Sqlite>,
    deployment: &Deployment,
    keys: &Keys,
) -> Result<Consumer<Sqlite>, Error> {
    Consumer::builder("statements", outbox, deployment)
        .state(keys.clone())
        .project(add_lines)
        .on_erasure(keys, forget)
        .build()
}

/// The money is booked whether or not its people are erased.
async fn add_lines(
    event: &Envelope<TransferMade>,
    mut cx: Projection<'_, Sqlite, Keys>,
) -> Result<(), HandlerError> {
    let transfer = event.data();
    for (party, euros) in [
        (&transfer.payer, -transfer.euros),
        (&transfer.payee, transfer.euros),
    ] {
        let email: Option<String> = cx.state().open(&party.email).await?.value();
        let insert = sqlx::query("INSERT INTO statements VALUES ($1, $2, $3)");
        insert
            .bind(&party.customer)
            .bind(email)
            .bind(euros)
            .execute(cx.db())
            .await?;
    }
    Ok(())
}

async fn forget(
    erased: &ErasedPerson,
    mut cx: Projection<'_, Sqlite, Keys>,
) -> Result<(), HandlerError> {
    let clear = sqlx::query("UPDATE statements SET email = NULL WHERE customer = $1");
    clear.bind(&erased.person).execute(cx.db()).await?;
    Ok(())
}

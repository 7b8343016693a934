//! Consent Management: the one owner of consent. Some of it still arrives on the legacy topic.

use anyhow::Result;
use esp_core::{Actor, Foreign, Producer};
use esp_outbox::reconciliation::State;
use esp_outbox::{HandlerError, Outbox, Translation};
use futures_util::Stream;
use sqlx::Pool;

use super::{Db, states};
use crate::contracts::*;

pub(super) const TABLES: &str =
    "CREATE TABLE consents (customer text PRIMARY KEY, marketing boolean, version bigint)";

/// Only the digital channel asks customers. What the CRM says of consent is a copy of any age.
pub(super) async fn translate(
    record: &Foreign<CustomerUpdate>,
    mut cx: Translation<'_, Db, Producer<ConsentManagement>>,
) -> Result<(), HandlerError> {
    let update = record.data();
    let (System::Digital, Some(marketing)) = (update.system, update.marketing) else {
        return Ok(());
    };
    let keep = "INSERT INTO consents VALUES ($1, $2, $3) ON CONFLICT (customer)
        DO UPDATE SET marketing = $2, version = $3 WHERE consents.version < $3";
    let keep = sqlx::query(keep).bind(&update.customer).bind(marketing);
    let kept = keep
        .bind(i64::try_from(update.version)?)
        .execute(cx.db())
        .await?;
    // The owner has this version or a later one, and says nothing that it does not hold.
    if kept.rows_affected() == 0 {
        return Ok(());
    }

    let customer = update.customer.clone();
    let changed = cx.state().event(ConsentChanged {
        customer,
        marketing,
    });
    cx.emit(changed.sequence(update.version));
    Ok(())
}

/// The way that the bridge leads to: the owner publishes with its own transaction.
pub(super) async fn withdraw(
    outbox: &Outbox<Db>,
    producer: &Producer<ConsentManagement>,
    customer: &str,
) -> Result<()> {
    let mut tx = outbox.pool().begin().await?;
    let withdraw = "UPDATE consents SET marketing = false, version = version + 1
        WHERE customer = $1 RETURNING version";
    let withdraw = sqlx::query_scalar(withdraw).bind(customer);
    let version: i64 = withdraw.fetch_one(&mut *tx).await?;

    let changed = producer.event(ConsentChanged {
        customer: customer.into(),
        marketing: false,
    });
    let changed = changed.actor(Actor::human(customer));
    outbox
        .enqueue(&mut tx, changed.sequence(version.try_into()?))
        .await?;
    Ok(tx.commit().await?)
}

pub(super) fn consents(pool: &Pool<Db>) -> impl Stream<Item = sqlx::Result<State>> {
    states(
        pool,
        "SELECT customer, marketing FROM consents ORDER BY customer",
    )
}

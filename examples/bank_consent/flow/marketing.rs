//! Marketing: its list of whom it may write to, made in the old way and in the new.

use esp_core::{Envelope, Foreign};
use esp_outbox::reconciliation::State;
use esp_outbox::{HandlerError, Projection};
use futures_util::Stream;
use sqlx::Pool;

use super::{Db, states};
use crate::contracts::*;

pub(super) const TABLES: &str = "
    CREATE TABLE old_audience (customer text PRIMARY KEY, marketing boolean);
    CREATE TABLE audience (customer text PRIMARY KEY, marketing boolean, standing text);
    CREATE TABLE addresses (customer text PRIMARY KEY, email text)";

/// The old way believes whoever spoke last.
pub(super) async fn follow_legacy(
    record: &Foreign<CustomerUpdate>,
    mut cx: Projection<'_, Db>,
) -> Result<(), HandlerError> {
    let keep = "INSERT INTO old_audience VALUES ($1, $2)
        ON CONFLICT (customer) DO UPDATE SET marketing = coalesce($2, old_audience.marketing)";
    let keep = sqlx::query(keep).bind(record.subject());
    keep.bind(record.data().marketing).execute(cx.db()).await?;
    Ok(())
}

/// This needs no check of versions, because its consumer reads the product in sequence.
pub(super) async fn follow_consent(
    changed: &Envelope<ConsentChanged>,
    mut cx: Projection<'_, Db>,
) -> Result<(), HandlerError> {
    let (consent, standing) = (changed.data(), changed.metadata().authority());
    let keep = "INSERT INTO audience VALUES ($1, $2, $3)
        ON CONFLICT (customer) DO UPDATE SET marketing = $2, standing = $3";
    let keep = sqlx::query(keep)
        .bind(&consent.customer)
        .bind(consent.marketing);
    keep.bind(standing.as_str()).execute(cx.db()).await?;
    Ok(())
}

pub(super) async fn follow_profile(
    changed: &Envelope<EmailChanged>,
    mut cx: Projection<'_, Db>,
) -> Result<(), HandlerError> {
    let EmailChanged { customer, email } = changed.data();
    let keep =
        "INSERT INTO addresses VALUES ($1, $2) ON CONFLICT (customer) DO UPDATE SET email = $2";
    sqlx::query(keep)
        .bind(customer)
        .bind(email)
        .execute(cx.db())
        .await?;
    Ok(())
}

pub(super) fn old_audience(pool: &Pool<Db>) -> impl Stream<Item = sqlx::Result<State>> {
    states(
        pool,
        "SELECT customer, marketing FROM old_audience ORDER BY customer",
    )
}

pub(super) fn audience(pool: &Pool<Db>) -> impl Stream<Item = sqlx::Result<State>> {
    states(
        pool,
        "SELECT customer, marketing FROM audience ORDER BY customer",
    )
}

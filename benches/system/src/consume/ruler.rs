//! A ruler with Cedar policies, beside one whose evaluator does nothing.
//!
//! The proposals are signed. Each policy is in scope, and has a condition.

use std::fmt::Write;

use anyhow::Result;
use esp_cedar::Policies;
use tempfile::TempDir;

use super::{filled, time};
use crate::Bench;
use crate::bookings::{AdmitAll, Book, Parties};
use crate::figure::{Figure, Goal};
use crate::orders::SUBJECTS;
use crate::rounds::alternate;
use crate::store::Store;

/// A hundred policies, none of which its scope rules out. They admit every sample.
pub(crate) async fn policies() -> Result<(Policies<Book>, TempDir)> {
    let mut text = String::new();
    for number in 0..100 {
        let (effect, condition) = match number % 4 {
            0 => (
                "permit",
                format!(
                    "context.action.placed.currency == \"EUR\" && context.action.placed.total_cents >= {number} * 500"
                ),
            ),
            1 => (
                "forbid",
                format!(
                    "[\"blocked-{number}\", \"closed-{number}\"].contains(context.action.placed.customer_id)"
                ),
            ),
            2 => (
                "forbid",
                format!(
                    "context.action.placed has coupon && context.action.placed.coupon like \"STAFF-{number}-*\""
                ),
            ),
            _ => (
                "forbid",
                format!(
                    "context.action.placed.channel == Channel::\"Web\" && context.action.placed.total_cents > {number}000000"
                ),
            ),
        };
        writeln!(
            text,
            "@id(\"rule-{number}\") {effect} (principal in Signer::\"agent\", action, resource) when {{ {condition} }};"
        )?;
    }
    let folder = TempDir::new()?;
    std::fs::write(folder.path().join("sales.cedar"), text)?;
    Ok((Policies::load(folder.path()).await?, folder))
}

#[derive(Debug, Clone, Copy)]
enum Side {
    Cedar,
    Rust,
}

pub(crate) async fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let (events, (mut topics, _)) = (bench.events(SUBJECTS), filled(bench, 0).await?);
    let (parties, (policies, _folder)) = (Parties::new(&mut topics).await?, policies().await?);
    parties.propose(&topics, events).await?;
    let run = async |side| {
        let store: Store = Store::create().await?;
        store.settle().await?;
        let ruler = match side {
            Side::Cedar => parties.ruler(&store, policies.clone())?,
            Side::Rust => parties.ruler(&store, AdmitAll)?,
        };
        let sample = time(&bench.stack, ruler, events).await?;
        store
            .check_count("SELECT count(*) FROM esp_outbox", events)
            .await?;
        store.remove().await.map(|()| sample)
    };
    let [cedar, rust] = alternate(5, [Side::Cedar, Side::Rust], run).await?;
    topics.remove().await?;
    let figure = Figure::new(
        "ruler-cedar",
        &cedar.values,
        "a Rust evaluator",
        &rust.values,
    );
    Ok(vec![figure.goal(Goal::AtLeast(0.5))])
}

//! What a contract's terms do at run time: quality rules, deprecation and the sunset.

use esp_core::{Actor, ErrorKind, Event, EventRef, Producer, Product, Revision};
use esp_outbox::Effect;

use super::captured::log_of;
use crate::contracts::Accounts;
use crate::log::{deliver, record_of};
use crate::records::RecordExt;
use crate::sqlite::store::world::*;

/// Balances, worked out from the movements.
#[derive(Product)]
#[product(owner = Accounts, topic = "balances", ordered_by = "account")]
#[product(retention = "compacted", classification = internal)]
struct Balances;

/// An account's balance, split by what can be spent.
#[derive(Event)]
#[event(product = Balances, class = Observation, name = "test.balance", version = "2.0")]
#[event(rule("Nothing negative is held.", self.held >= 0))]
#[event(rule("No more is held than is there.", self.held <= self.total))]
struct Balance {
    #[event(subject)]
    account: String,
    total: i64,
    held: i64,
}

/// An account's balance.
#[derive(Event)]
#[event(product = Balances, class = Observation, name = "test.balance", version = "1.0")]
#[event(rule("It is under a million.", self.total < 1_000_000))]
struct OldBalance {
    #[event(subject)]
    account: String,
    total: i64,
}

/// A balance was wrong.
#[derive(Event)]
#[event(product = Balances, class = Revision, name = "test.balance-revised", version = "1.0")]
struct BalanceRevised(Revision<Balance>);

fn balance(total: i64, held: i64) -> Balance {
    let account = "a".into();
    Balance {
        account,
        total,
        held,
    }
}

#[tokio::test]
async fn an_event_that_breaks_a_quality_rule_is_not_enqueued_in_any_form() {
    let world = World::new().await;
    let producer = Producer::<Accounts>::builder(&world.deployment, Actor::service("accounts"))
        .publishes::<Balance>()
        .also_as(|new: &Balance| OldBalance {
            account: new.account.clone(),
            total: new.total,
        })
        .publishes::<BalanceRevised>();
    let producer = producer.start().await.unwrap();
    let original = EventRef::new(Balances::CONTRACT.source(), "1");
    let correction = Revision::correct(original, balance(5, -7), "a typo", &Actor::human("clerk"));

    let mut tx = world.pool.begin().await.unwrap();
    for (draft, rule) in [
        (
            producer.event(balance(5, -7)).erase(),
            "Nothing negative is held.",
        ),
        (
            producer.event(balance(5, 7)).erase(),
            "No more is held than is there.",
        ),
        (
            producer.event(balance(1_000_000, 7)).erase(),
            "It is under a million.",
        ),
        (
            producer.event(BalanceRevised(correction)).erase(),
            "Nothing negative is held.",
        ),
    ] {
        let error = world.outbox.enqueue(&mut tx, draft).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(error.to_string().contains(rule), "{error}");
    }
    let sound = producer.event(balance(5, 5));
    world.outbox.enqueue(&mut tx, sound).await.unwrap();
    tx.commit().await.unwrap();
    assert_eq!(
        world.pending().await,
        2,
        "only the sound event, in both majors"
    );
}

/// One product at a time in its life.
macro_rules! statements {
    ($module:ident: $($terms:tt)*) => {
        mod $module {
            use super::*;

            /// Statements that were sent.
            #[derive(Product)]
            #[product(owner = Accounts, topic = "statements", ordered_by = "account")]
            #[product(retention = "30d", classification = internal, $($terms)*)]
            pub struct Statements;

            /// A statement was sent.
            #[derive(Event)]
            #[event(product = Statements, class = StateChange, name = "test.sent", version = "1.0")]
            pub struct Sent {
                #[event(subject)]
                pub account: String,
            }
        }
    };
}
statements!(current:);
statements!(deprecated: deprecated = "Use letters.", sunset = "2999-06-30");
statements!(ended: deprecated = "Use letters.", sunset = "2020-06-30");

/// A statement was not sent after all.
#[derive(Event)]
#[event(product = ended::Statements, class = Revision, name = "test.unsent", version = "1.0")]
struct Unsent(Revision<ended::Sent>);

#[tokio::test]
async fn a_product_past_its_sunset_refuses_new_events_and_still_takes_a_revision() {
    let world = World::new().await;
    let producer = Producer::<Accounts>::builder(&world.deployment, Actor::service("accounts"))
        .publishes::<ended::Sent>()
        .publishes::<Unsent>();
    let producer = producer.start().await.unwrap();

    let mut tx = world.pool.begin().await.unwrap();
    // To backdate it does not help.
    let sent = producer.event(ended::Sent {
        account: "a".into(),
    });
    let sent = sent.occurred_at("2019-01-01T00:00:00Z".parse().unwrap());
    let error = world.outbox.enqueue(&mut tx, sent).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Forbidden);
    assert!(
        error.to_string().contains("2020-06-30: Use letters."),
        "{error}"
    );

    let original = EventRef::new(ended::Statements::CONTRACT.source(), "1");
    let unsent = Unsent(Revision::retract(
        original,
        "a",
        "lost",
        &Actor::human("clerk"),
    ));
    world
        .outbox
        .enqueue(&mut tx, producer.event(unsent))
        .await
        .unwrap();
    tx.commit().await.unwrap();
    assert_eq!(world.pending().await, 1);
}

#[tokio::test]
async fn a_consumer_is_warned_of_a_sunset_once_even_if_it_was_built_before_the_deprecation() {
    let world = World::new().await;
    let producer = Producer::<Accounts>::builder(&world.deployment, Actor::service("accounts"));
    let producer = producer
        .publishes::<deprecated::Sent>()
        .start()
        .await
        .unwrap();
    let sent = || {
        record_of(producer.event(deprecated::Sent {
            account: "a".into(),
        }))
    };
    let records = [sent().await, sent().await];
    assert_eq!(records[0].header("ce_deprecated"), Some("true"));
    assert_eq!(
        records[0].header("ce_deprecationsunset"),
        Some("2999-06-30T00:00:00Z")
    );
    let warning = "is deprecated, and takes no events from 2999-06-30";

    let handle = async |_: &Envelope<current::Sent>, _: Effect<'_>| Ok(());
    let unaware = world.consumer("unaware").effect(handle).build().unwrap();
    let log = log_of(deliver(&unaware, records)).await;
    assert_eq!(log.matches(warning).count(), 1, "{log}");
    assert_eq!(unaware.counts().handled, 2);

    // This one knows from its contract, on a topic that says nothing.
    let quiet = sent().await.without("ce_deprecated");
    let handle = async |_: &Envelope<deprecated::Sent>, _: Effect<'_>| Ok(());
    let aware = world.consumer("aware").effect(handle).build().unwrap();
    let log = log_of(deliver(&aware, [quiet])).await;
    assert!(log.contains(&format!("{warning}: Use letters.")), "{log}");
}

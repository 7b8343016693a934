//! The generated copies read what the owners' own types publish.

use esp_avro::{Limits, Schema};
use esp_core::__private::{Settlement, Subscriptions, Unopened};
use esp_core::signing::{Key, Keyring, PrivateKey, Signer};
use esp_core::transport::{Position, Record};
use esp_core::{Access, Actor, ActorKind, Classification, Data, Deployment, Draft, Envelope};
use esp_core::{Event, EventRef, ExecutionStatus, Input, Product, ProposedAction, Retraction};
use esp_core::{Revision, Ruling, Verdict};
use esp_testkit::Stack;
use serde_json::json;
use uuid::Uuid;

use super::{bank, copies, rulings};

const ID: Uuid = Uuid::from_u128(7);

fn schema_of<T: Data>(_: &T) -> Schema {
    Schema::of::<T>().unwrap()
}

pub(super) async fn open<I: Input>(
    deployment: &Deployment,
    record: &Record,
    at: Position,
) -> Result<I, Unopened> {
    let mut subscriptions = Subscriptions::new(deployment);
    subscriptions.access(Access::new("audit", Classification::Confidential));
    subscriptions.add::<I>();
    let opened = subscriptions.finish().unwrap().open(record, at).await?;
    Ok(opened.into_input().unwrap())
}

async fn deliver<E: Event>(deployment: &Deployment, draft: Draft<impl Event>) -> Envelope<E> {
    let record = draft.seal().await.unwrap().into_newest();
    open(deployment, &record, Position::new(0, 0))
        .await
        .unwrap()
}

pub(super) fn datum(value: &impl Data) -> Vec<u8> {
    let mut bytes = Vec::new();
    esp_avro::encode(value, &mut bytes, 1 << 16, &Limits::default()).unwrap();
    bytes
}

fn money() -> bank::Money {
    bank::Money {
        amount: "12.50".parse().unwrap(),
        currency: "CHF".into(),
    }
}

fn method() -> bank::Method {
    let card = bank::Method::Card {
        number: "4111".into(),
    };
    bank::Method::Split(
        Box::new(card),
        Box::new(bank::Method::Voucher("v-1".into())),
    )
}

fn made() -> bank::Made {
    let hop = |bank: &str, next| bank::Hop {
        bank: bank.into(),
        next,
        branches: Vec::new(),
    };
    bank::Made {
        id: ID,
        total: money(),
        r#type: bank::Channel::InBranch,
        method: method(),
        fallback: Some(bank::Method::Cash),
        route: hop("a", Some(Box::new(hop("b", None)))),
        rates: [("USD".into(), vec!["1.0825".parse().unwrap()])].into(),
        digest: [1, 2, 3, 255],
        token: b"secret".into(),
        at: "2024-02-29T12:00:00.25Z".parse().unwrap(),
        local: "2024-02-29T13:00:00".parse().unwrap(),
        day: "2024-03-01".parse().unwrap(),
        cut_off: "17:30:00".parse().unwrap(),
        order: EventRef::new("urn:esp:shop:orders", "o-1"),
        settles_in: None,
        tags: [].into(),
        limit: 5,
    }
}

#[test]
fn a_copy_has_its_originals_schema_and_terms() {
    fn alike<Own: Event, Copy: Event>() {
        let schemas = [Schema::of::<Own>().unwrap(), Schema::of::<Copy>().unwrap()];
        assert_eq!(schemas[0].fingerprint(), schemas[1].fingerprint());
        let (own, copy) = (Own::CONTRACT, Copy::CONTRACT);
        assert_eq!(
            (own.name(), own.version(), own.class()),
            (copy.name(), copy.version(), copy.class())
        );
        assert_eq!(
            (own.meaning(), own.action()),
            (copy.meaning(), copy.action())
        );
        assert_eq!(own.terms().gloss, copy.terms().gloss);
        assert_eq!(own.is_signed(), copy.is_signed());
        assert_eq!(own.product().source(), copy.product().source());
    }
    alike::<bank::Made, copies::PaymentMade>();
    alike::<bank::MadeV2, copies::PaymentMadeV2>();
    alike::<bank::MadeRevised, copies::PaymentMadeRevised>();
    alike::<bank::Used, copies::TerminalUsed>();
    alike::<bank::Proposed, copies::RefundProposed>();
    alike::<bank::Withdrawn, copies::RefundWithdrawn>();
    alike::<bank::Ruled, copies::RefundRuled>();
    alike::<bank::Settled, copies::RefundSettled>();
    // With docs, defaults, aliases, units and sensitive marks.
    assert_eq!(
        Schema::of::<bank::Made>().unwrap().json(),
        Schema::of::<copies::PaymentMade>().unwrap().json()
    );
    assert_eq!(bank::Steps::CONTRACT, copies::PaymentsProduct::CONTRACT);
    assert_eq!(
        bank::Terminals::CONTRACT,
        copies::PaymentsTerminals::CONTRACT
    );
}

#[tokio::test]
async fn copies_read_facts_and_their_revisions() {
    let stack = Stack::embedded().await.unwrap();
    let deployment = Deployment::new().registry(stack.registry());
    let payments = bank::payments(&deployment).start().await.unwrap();

    let first = deliver::<copies::PaymentMade>(&deployment, payments.event(made())).await;
    assert_eq!(datum(first.data()), datum(&made()));
    assert_eq!(first.data().total.amount.to_string(), "12.50");
    assert_eq!(first.data().r#type, copies::Channel::InBranch);
    let shown = format!("{:?}", first.data());
    assert!(
        shown.contains("v-1") && shown.contains("token: <sensitive>") && !shown.contains("4111"),
        "{shown}"
    );

    let second = bank::MadeV2 {
        id: ID,
        net: bank::Cents { cents: 1200 },
        method: method(),
    };
    let second = deliver::<copies::PaymentMadeV2>(&deployment, payments.event(second)).await;
    assert_eq!(second.data().net.cents, 1200);
    // One Rust type serves both majors.
    assert_eq!(second.data().method, first.data().method);

    let revision = Revision::correct(
        first.metadata().identity().clone(),
        made(),
        "typo",
        &Actor::human("clerk"),
    );
    let revision = payments.event(bank::MadeRevised(revision));
    let revision = deliver::<copies::PaymentMadeRevised>(&deployment, revision).await;
    assert_eq!(revision.data().0.corrected(), Some(first.data()));
}

#[tokio::test]
async fn a_copy_reads_json_with_the_schemas_aliases_and_defaults() {
    let stack = Stack::embedded().await.unwrap();
    let deployment = Deployment::new().registry(stack.registry());
    let payments = bank::payments(&deployment).start().await.unwrap();
    let used = bank::Used {
        terminal: 9,
        total: money(),
        channel: bank::Channel::Online,
        methods: vec![bank::Method::Cash, method()],
        at: Some(made().at),
    };
    let read = deliver::<copies::TerminalUsed>(&deployment, payments.event(used.clone())).await;
    assert_eq!(json!(read.data()), json!(used));

    let older =
        json!({ "terminalId": 1, "total": { "amount": "1" }, "channel": "DRONE", "methods": [] });
    let older: copies::TerminalUsed = serde_json::from_value(older).unwrap();
    assert_eq!(
        (&*older.total.currency, older.channel, older.at),
        ("EUR", copies::Channel::Other, None)
    );
    let renamed: copies::Money =
        serde_json::from_value(json!({ "amount": "1", "ccy": "GBP" })).unwrap();
    assert_eq!(renamed.currency, "GBP");
}

#[tokio::test]
async fn copies_read_a_proposal_and_all_that_follows_it() {
    let stack = Stack::embedded().await.unwrap();
    let [proposer, ruler] = [(); 2].map(|()| PrivateKey::generate_ed25519().unwrap());
    let listed = |key: &PrivateKey, name| {
        Key::new(key.public_key().clone(), name, name, [ActorKind::Service])
    };
    let keyring = Keyring::new(vec![listed(&proposer, "support"), listed(&ruler, "risk")]);
    let deployment = Deployment::new()
        .registry(stack.registry())
        .keyring(keyring);
    let support = bank::support(&deployment)
        .signer(proposer)
        .start()
        .await
        .unwrap();
    let risk = bank::risk(&deployment).signer(ruler).start().await.unwrap();
    let payments = bank::payments(&deployment).start().await.unwrap();

    let refund = bank::Refund {
        payment: ID,
        line: 2,
        amount: money(),
    };
    let propose = || support.event(bank::Proposed(ProposedAction::new(refund.clone(), "late")));
    let proposed = deliver::<copies::RefundProposed>(&deployment, propose()).await;
    let action = proposed.data().0.action();
    assert_eq!(
        esp_core::Action::key(action),
        esp_core::Action::key(&refund)
    );

    let proposal = deliver::<bank::Proposed>(&deployment, propose()).await;
    let ruling: Draft<bank::Ruled> = risk.ruling(&proposal, Ruling::escalate("policy", "large"));
    let ruled = deliver::<copies::RefundRuled>(&deployment, ruling).await;
    assert_eq!(ruled.data().0.verdict(), Verdict::Escalate);
    assert!(ruled.data().0.evaluated(action, &schema_of(action)));
    // Generated from the ruler's catalog alone, which lacks the action's fields.
    let by_key =
        open::<Envelope<rulings::RefundRuled>>(&deployment, ruled.record(), ruled.position());
    assert_eq!(by_key.await.unwrap().data().0.reason(), "large");

    let original = proposal.metadata().identity();
    let retraction = Retraction::new(original.clone(), ID, "found", &Actor::human("clerk"));
    let withdrawn =
        deliver::<copies::RefundWithdrawn>(&deployment, support.event(bank::Withdrawn(retraction)))
            .await;
    assert_eq!(withdrawn.data().0.original(), original);

    let settlement = Settlement {
        subject: ID.into(),
        business_key: esp_core::Action::key(&refund),
        proposal: original.clone(),
        ruling: ruled.metadata().identity().clone(),
        status: ExecutionStatus::Failed,
        detail: String::new(),
    };
    let outcome: Draft<bank::Settled> = settlement.draft(&payments);
    let settled = deliver::<copies::RefundSettled>(&deployment, outcome).await;
    assert_eq!(
        settled.data().0.business_key(),
        esp_core::Action::key(action)
    );
}

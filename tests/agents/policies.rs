//! Cedar policies: their rulings, their mistakes, their changes, and what a change would do.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use chrono::NaiveDate;
use esp_cedar::{NoFacts, Policies, compare};
use esp_core::transport::Range;
use esp_core::{Actor, Data, Envelope, ErrorKind, ProposedAction, Quorum, Reason, Ruling, Verdict};
use esp_outbox::archive::{Archive, Assembled, ContextEvaluator, Need, Policy};
use esp_outbox::{Consumer, HandlerError};
use esp_testkit::{Sandbox, Settled as Followed};
use sqlx::{Sqlite, SqliteConnection};
use tempfile::TempDir;

use crate::bank::POLICIES;
use crate::contracts::*;
use crate::wait::until;

const ALL: &str = "@id(\"all\") permit (principal, action, resource);\n";

fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, bytes) in files {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    folder
}

async fn load<F: Data>(text: &str) -> (Policies<Refund, F>, TempDir) {
    let folder = folder(&[("a.cedar", text.as_bytes())]);
    (Policies::load(folder.path()).await.unwrap(), folder)
}

fn refund(amount: &str) -> Refund {
    Refund {
        payment: format!("payment-{amount}"),
        ticket: format!("ticket-{amount}"),
        amount: amount.parse().unwrap(),
        ground: Ground::Lost,
        to: None,
        order: None,
        paid_at: None,
    }
}

/// Signed by `support`, for `agent-1`.
async fn propose(
    sandbox: &mut Sandbox,
    refunds: impl IntoIterator<Item = Refund>,
    person: Option<&str>,
) -> Followed {
    let support = sandbox
        .producer(Actor::service("support"))
        .unwrap()
        .publishes::<Proposed>()
        .start()
        .await
        .unwrap();
    let drafts = refunds.into_iter().map(|refund| {
        let draft = support
            .event(Proposed(ProposedAction::new(refund, "It was lost.")))
            .actor(Actor::ai_agent("agent-1"));
        person
            .map(Actor::human)
            .iter()
            .fold(draft, |draft, person| draft.on_behalf_of(person))
    });
    let mut tx = sandbox.outbox().pool().begin().await.unwrap();
    sandbox.outbox().enqueue_all(&mut tx, drafts).await.unwrap();
    tx.commit().await.unwrap();
    sandbox.settle().await.unwrap()
}

async fn proposal(refund: Refund, person: Option<&str>) -> Envelope<Proposed> {
    propose(&mut Sandbox::new().await.unwrap(), [refund], person)
        .await
        .events()
        .unwrap()
        .remove(0)
}

async fn ruled_by(evaluator: impl esp_outbox::Evaluator<Proposed, Sqlite>, sandbox: &mut Sandbox) {
    let ruler = sandbox
        .ruler::<Ruled, Proposed>(Actor::service("risk"), evaluator)
        .unwrap();
    let consumer = Consumer::builder("risk", sandbox.outbox(), sandbox.deployment())
        .assess::<Envelope<Proposed>>(ruler);
    sandbox.add(&consumer.build().unwrap());
}

#[tokio::test]
async fn nothing_is_permitted_by_default_a_forbid_wins_and_the_strictest_terms_hold() {
    let above = |amount: u8| {
        format!(
            r#"(principal, action, resource) when {{ context.action.amount.greaterThan(decimal("{amount}.0")) }};"#
        )
    };
    let text = [
        format!(
            r#"@id("a") @valid_for("1h") @reason("Small.") permit {}"#,
            above(1)
        ),
        format!(r#"@id("b") @valid_for("5m") permit {}"#, above(2)),
        format!(
            r#"@id("c") @escalate("officer") @reason("Large.") @decide_within("2h") permit {}"#,
            above(3)
        ),
        format!(
            r#"@id("d") @escalate("officer") @quorum("3") permit {}"#,
            above(4)
        ),
        format!(r#"@id("e") @reason("Too large.") forbid {}"#, above(5)),
    ];
    let ((policies, _folder), mut sandbox) = (
        load::<NoFacts>(&text.join("\n")).await,
        Sandbox::new().await.unwrap(),
    );
    ruled_by(policies.clone(), &mut sandbox).await;
    for (amount, verdict, names, reason, minutes) in [
        (
            "1",
            Verdict::NotAdmissible,
            "",
            "No policy permits it.",
            None,
        ),
        ("1.0001", Verdict::Admissible, "a", "Small.", Some(60)),
        (
            "3",
            Verdict::Admissible,
            "a, b",
            "Small. The policy b permits it.",
            Some(5),
        ),
        ("4", Verdict::Escalate, "a, b, c", "Large.", None),
        (
            "5",
            Verdict::Escalate,
            "a, b, c, d",
            "Large. The policy d asks for approval.",
            None,
        ),
        ("6", Verdict::NotAdmissible, "e", "Too large.", None),
    ] {
        let ruled = propose(&mut sandbox, [refund(amount)], None)
            .await
            .events::<Ruled>()
            .unwrap()
            .remove(0);
        let ruling = &ruled.data().0;
        assert_eq!(
            (
                ruling.verdict(),
                &*ruling.context()["cedar.policies"],
                ruling.reason()
            ),
            (verdict, names, reason)
        );
        assert_eq!(ruling.context()["cedar.digest"], policies.health().digest());
        let life = ruled
            .metadata()
            .expires_at()
            .map(|it| ((it - ruling.evaluated_at()).num_seconds() + 1) / 60);
        assert_eq!(life, minutes);
    }
    let three = policies
        .rule(&proposal(refund("5"), None).await, &NoFacts::default())
        .unwrap();
    assert_eq!(three.quorum(), Some(&Quorum::new(3, "officer")));
    sandbox
        .advance(Duration::from_secs(2 * 3600 + 1))
        .await
        .unwrap();
    assert_eq!(
        sandbox
            .settle()
            .await
            .unwrap()
            .events::<Ruled>()
            .unwrap()
            .len(),
        2,
        "both escalations have expired"
    );
}

#[derive(Data)]
#[data(name = "test.Facts")]
struct Facts {
    score: f64,
    refunds: i64,
    opened: NaiveDate,
    flags: Vec<String>,
    limits: BTreeMap<String, i64>,
}

fn facts(score: f64, refunds: i64) -> Facts {
    Facts {
        score,
        refunds,
        opened: "2020-02-29".parse().unwrap(),
        flags: vec!["vip".into()],
        limits: [("EUR".into(), 5)].into(),
    }
}

#[tokio::test]
async fn a_policy_reads_every_kind_of_field_the_facts_the_agent_and_the_person() {
    let conditions = [
        r#"principal == Agent::"agent-1" && principal in Signer::"support""#,
        r#"action == Action::"test.refund.send" && resource == Subject::"payment-12.5""#,
        r#"context has on_behalf_of && context.on_behalf_of == Person::"clerk-1""#,
        r#"context.proposed_at > datetime("2020-01-01")"#,
        r#"context.action.amount == decimal("12.50") && context.action.ground == Ground::"Lost""#,
        r#"context.action has to.Account && context.action.to.Account.iban like "DE*" && !(context.action.to has Card)"#,
        r#"context.action has paid_at && context.action.paid_at == datetime("2026-03-31T12:30:00.123Z")"#,
        r#"!(context.action has order)"#,
        r#"context.facts.score == decimal("0.25") && context.facts.refunds == 9223372036854775807"#,
        r#"context.facts.opened == datetime("2020-02-29") && context.facts.flags.contains("vip")"#,
        r#"context.facts.limits.contains({ key: "EUR", value: 5 })"#,
    ];
    let text = conditions.iter().zip('a'..).map(|(it, id)| {
        format!("@id(\"{id}\") permit (principal, action, resource) when {{ {it} }};\n")
    });
    let (policies, _folder) = load::<Facts>(&text.collect::<String>()).await;
    let refund = Refund {
        to: Some(Destination::Account {
            iban: "DE00".into(),
        }),
        paid_at: Some("2026-03-31T14:30:00.123999+02:00".parse().unwrap()),
        ..refund("12.5")
    };
    let ruling = policies
        .rule(
            &proposal(refund, Some("clerk-1")).await,
            &facts(0.25, i64::MAX),
        )
        .unwrap();
    assert_eq!(
        ruling.reason().matches("permits it").count(),
        conditions.len(),
        "{}",
        ruling.reason()
    );
    assert!(
        Policies::<Refund, Facts>::schema()
            .unwrap()
            .contains(r#"entity Ground enum ["Lost", "Goodwill"]"#)
    );
}

#[tokio::test]
async fn a_policy_that_fails_or_a_number_that_does_not_fit_gives_no_verdict() {
    let more = r#"@id("overflow") forbid (principal, action, resource) when { context.facts.refunds + 1 > 5 };
        @id("x") @escalate("fraud") permit (principal, action, resource) when { context.facts.refunds == 1 };
        @id("y") @escalate("credit") permit (principal, action, resource) when { context.facts.refunds == 1 };"#;
    let (policies, _folder) = load::<Facts>(&format!("{ALL}{more}")).await;
    for (amount, facts, words) in [
        ("1", facts(0.0, i64::MAX), "a.cedar:2 cannot be evaluated"),
        ("1", facts(0.0, 1), "different roles"),
        (
            "1.00001",
            facts(0.0, 0),
            "cannot hold `context.action.amount` exactly",
        ),
        (
            "922337203685477.5808",
            facts(0.0, 0),
            "cannot hold `context.action.amount` exactly",
        ),
        (
            "1",
            facts(0.1 + 0.2, 0),
            "cannot hold `context.facts.score` exactly",
        ),
        (
            "1",
            facts(1e-7, 0),
            "cannot hold `context.facts.score` exactly",
        ),
        (
            "1",
            facts(f64::NAN, 0),
            "cannot hold `context.facts.score` exactly",
        ),
    ] {
        let error = policies
            .rule(&proposal(refund(amount), None).await, &facts)
            .unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
    for amount in ["922337203685477.5807", "-922337203685477.5808", "-0.000100"] {
        assert!(
            policies
                .rule(&proposal(refund(amount), None).await, &facts(0.0, 0))
                .is_ok(),
            "{amount}"
        );
    }

    let mut sandbox = Sandbox::new().await.unwrap();
    let overflow = r#"@id("o") forbid (principal, action, resource) when { context.proposed_at.toTime().toMilliseconds() + 9223372036854775807 + 1 > 0 };"#;
    let (policies, _folder) = load::<NoFacts>(&format!("{ALL}{overflow}")).await;
    ruled_by(policies, &mut sandbox).await;
    let followed = propose(&mut sandbox, [refund("1")], None).await;
    assert!(followed.events::<Ruled>().unwrap().is_empty());
    assert_eq!(
        followed.dead_letters()[0].refusal.reason(),
        Reason::Rejected
    );
}

#[tokio::test]
async fn a_mistake_is_refused_with_its_file_and_line() {
    let when = |condition: &str| {
        format!("@id(\"b\") forbid (principal, action, resource) when {{ {condition} }};")
    };
    let annotated =
        |annotations: &str| format!("{annotations} permit (principal, action, resource);");
    for (policy, words) in [
        (when("context.action.amuont == 1"), "did you mean `amount`"),
        (when("context.action.amount > 1"), "decimal"),
        (
            when("context.action.ground == Ground::\"Godwill\""),
            "Godwill",
        ),
        (when("context.action has iban"), "impossible"),
        (when("context.on_behalf_of == Person::\"x\""), "has"),
        (when("context.action.amount == decimal(\"1\")"), "decimal"),
        (when("context.action.ticket == 1"), "not compatible"),
        (when("1 +"), "unexpected token"),
        (
            when(&vec!["true"; 5000].join(" || ")),
            "write a long list as",
        ),
        (annotated("@id(“b”)"), "'“' is no plain quote"),
        (
            when(&format!("{}true{}", "(".repeat(5000), ")".repeat(5000))),
            "depth",
        ),
        (
            "@id(\"b\") permit (principal == ?principal, action, resource);".into(),
            "template",
        ),
        (
            "@id(\"b\") @escalate(\"x\") forbid (principal, action, resource);".into(),
            "is for a `permit`",
        ),
        (annotated(""), "needs a name"),
        (annotated("@id(\"all\")"), "a.cedar:1"),
        (
            annotated("@id(\"b\") @escalte(\"officer\")"),
            "`@escalte` is none of",
        ),
        (annotated("@id(\"b\") @escalate"), "needs some text"),
        (annotated("@id(\"b\") @quorum(\"2\")"), "need a role"),
        (
            annotated("@id(\"b\") @escalate(\"x\") @quorum(\"0\")"),
            "from 1 to 32",
        ),
        (annotated("@id(\"b\") @valid_for(\"10\")"), "needs a time"),
        (annotated("@id(\"b\") @valid_for(\"10M\")"), "needs a time"),
    ] {
        let folder = folder(&[
            ("a.cedar", ALL.as_bytes()),
            ("b.cedar", format!("// One.\r\n\r\n{policy}\r\n").as_bytes()),
        ]);
        let error = Policies::<Refund>::load(folder.path()).await.unwrap_err();
        let message = error.to_string();
        assert!(
            error.kind() == ErrorKind::Config
                && message.contains("b.cedar:3: ")
                && message.contains(words)
                && !message.contains("policy0"),
            "{words}: {message}"
        );
    }
}

#[tokio::test]
async fn the_deepest_policy_that_is_allowed_is_evaluated() {
    let nested = format!(
        "{}context.action.ticket == \"x\"{}",
        "(".repeat(55),
        ")".repeat(55)
    );
    let chained = vec!["context.action.ticket == \"x\""; 55].join(" || ");
    for condition in [nested, chained] {
        let (policies, _folder) = load(&format!(
            "{ALL}@id(\"b\") forbid (principal, action, resource) when {{ {condition} }};"
        ))
        .await;
        assert_eq!(
            policies
                .rule(&proposal(refund("1"), None).await, &NoFacts::default())
                .unwrap()
                .verdict(),
            Verdict::Admissible
        );
    }
}

#[tokio::test]
async fn files_are_read_as_editors_save_them_and_none_is_passed_over() {
    let text = "// Note\r\n@id(\"all\")\r\n@reason(\"Für\r\n  alle.\")\r\npermit (principal, action, resource);\r\n";
    let utf16 = Vec::from_iter(
        format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes),
    );
    let proposal = proposal(refund("1"), None).await;
    for (name, bytes) in [
        ("a.cedar", text.into()),
        ("A.CEDAR", format!("\u{feff}{text}").into_bytes()),
        ("a.cedar", utf16),
    ] {
        let folder = folder(&[
            (name, &bytes),
            (".a.cedar.swp", b"\0"),
            ("a.cedar~", b"old"),
            ("README.md", b""),
        ]);
        let policies = Policies::<Refund>::load(folder.path()).await.unwrap();
        assert_eq!(
            policies
                .rule(&proposal, &NoFacts::default())
                .unwrap()
                .reason(),
            "Für alle."
        );
    }
    for (name, bytes, words) in [
        (
            "b.cedar",
            b"\n// F\xfcr".to_vec(),
            "b.cedar:2: it is not UTF-8",
        ),
        ("b.cedar", Vec::new(), "b.cedar: it is empty"),
        ("b.cedar", vec![b' '; 1 << 20], "over 1 MiB"),
        ("b.cedar.txt", ALL.into(), "must end in `.cedar`"),
        ("b.ceder", ALL.into(), "must end in `.cedar`"),
        ("a.cedar", b"// Nothing.".to_vec(), "no policy at all"),
    ] {
        let folder = folder(&[("a.cedar", ALL.as_bytes()), (name, &bytes)]);
        let error = Policies::<Refund>::load(folder.path()).await.unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[tokio::test]
async fn a_changed_file_is_taken_up_and_a_bad_one_keeps_the_old_set_and_shows_in_health() {
    let ((policies, folder), proposal) = (
        load::<NoFacts>(ALL).await,
        proposal(refund("1"), None).await,
    );
    let verdict = || {
        policies
            .rule(&proposal, &NoFacts::default())
            .unwrap()
            .verdict()
    };
    // From `sha256sum a.cedar | sha256sum`.
    let first = "sha256:4565c22d9ed46b28cf6d72a65c891f86d9ee499cbe5f7c472d46507c1895137c";
    assert_eq!(policies.health().digest(), first);

    fs::write(
        folder.path().join("b.cedar"),
        "\n@id(\"stop\") forbid (principal, action, resource)",
    )
    .unwrap();
    until("the mistake", async || !policies.health().is_current()).await;
    let health = policies.health();
    assert!(
        health.digest() == first && health.to_string().contains("b.cedar:2: "),
        "{health}"
    );
    assert_eq!(verdict(), Verdict::Admissible);

    fs::write(
        folder.path().join("b.cedar"),
        "\n@id(\"stop\") forbid (principal, action, resource);",
    )
    .unwrap();
    until("the new set", async || policies.health().is_current()).await;
    assert_eq!(verdict(), Verdict::NotAdmissible);

    folder.close().unwrap();
    until("the loss", async || !policies.health().is_current()).await;
    assert_eq!(verdict(), Verdict::NotAdmissible);
}

#[tokio::test]
async fn a_type_that_cedar_cannot_hold_is_refused_by_name() {
    #[derive(Data)]
    #[data(name = "test.Tree")]
    struct Tree {
        branches: Vec<Tree>,
    }
    let error = Policies::<Refund, Tree>::schema().unwrap_err();
    assert!(
        error
            .to_string()
            .contains("`context.facts.branches`, because it holds itself"),
        "{error}"
    );
}

/// What customers have said of their payments.
#[derive(esp_core::Product)]
#[product(owner = Bank, topic = "disputes", ordered_by = "payment")]
#[product(retention = "30d", classification = internal)]
struct Disputes;

/// The customer disputes a payment.
#[derive(esp_core::Event)]
#[event(product = Disputes, class = Observation, name = "test.disputed", version = "1.0")]
struct Disputed {
    #[event(subject)]
    payment: String,
}

#[derive(Data)]
#[data(name = "test.Earlier")]
struct Earlier {
    disputes: i64,
}

struct Informed(Policies<Refund, Earlier>);

impl ContextEvaluator<Proposed, Sqlite> for Informed {
    async fn evaluate(
        &self,
        proposal: &Envelope<Proposed>,
        context: &Assembled,
        _: &mut SqliteConnection,
    ) -> Result<Ruling, HandlerError> {
        self.0.rule(
            proposal,
            &Earlier {
                disputes: context.events::<Disputed>().count() as i64,
            },
        )
    }
}

#[tokio::test]
async fn a_candidate_is_compared_over_the_archive_with_its_evidence_and_nothing_follows() {
    let mut sandbox = Sandbox::new().await.unwrap();
    let (outbox, deployment) = (sandbox.outbox().clone(), sandbox.deployment().clone());
    let consumer = |name| Consumer::builder(name, &outbox, &deployment);
    sandbox.add(
        &consumer("archive")
            .archive::<Proposals>(Policy::all())
            .archive::<Disputes>(Policy::all())
            .build()
            .unwrap(),
    );
    propose(
        &mut sandbox,
        ["10", "20", "20", "600", "1.00001"].map(refund),
        None,
    )
    .await;

    sandbox
        .given([Disputed {
            payment: "payment-20".into(),
        }])
        .await
        .unwrap();

    let disputed = r#"@id("disputed") @reason("It is in dispute.") forbid (principal, action, resource) when { context.facts.disputes > 0 };"#;
    let (candidate, _folder) = load(
        &(fs::read_to_string(POLICIES)
            .unwrap()
            .replace("@quorum(\"2\")", "")
            + disputed),
    )
    .await;
    let archive = Archive::new(&outbox);
    let intent = archive
        .intent("refund", &deployment)
        .needs::<Disputed>(Need::optional().newest(5))
        .build()
        .unwrap();
    let (current, candidate) = (
        Policies::load(POLICIES).await.unwrap(),
        intent.evaluator(Informed(candidate)),
    );
    let found = compare(
        consumer("risk"),
        &archive.history(&deployment),
        Range::all(),
        current,
        candidate,
    )
    .await
    .unwrap();

    let mut keys = Vec::from_iter(found.differences.iter().map(|it| &*it.business_key));
    keys.sort();
    assert_eq!(
        keys,
        ["ticket-1.00001", "ticket-20", "ticket-20", "ticket-600"]
    );
    let report = found.to_string();
    for words in [
        "current    ADMISSIBLE: Agents may refund.\n    candidate  NOT_ADMISSIBLE: It is in dispute.",
        "candidate  ESCALATE to 1 of \"officer\"",
        "no verdict: Cedar cannot hold",
        "payment: \"payment-600\"",
        "4 of 5 proposals",
    ] {
        assert!(report.contains(words), "{report}");
    }
    assert_eq!(sandbox.settle().await.unwrap().records().count(), 0);
    assert!(outbox.status().await.unwrap().escalations.is_empty());
}

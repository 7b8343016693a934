//! Traces, metrics and health.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use esp_core::transport::Range;
use esp_core::{Actor, Error, ErrorKind, Event, Producer, Product};
use esp_outbox::gate::OutsidePermit;
use esp_outbox::reconciliation::{State, reconcile};
use esp_outbox::{Consumer, Evaluator, HandlerError, Projection, Reaction, Ruler};
use futures_util::stream;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use opentelemetry::trace::{SpanId, SpanKind, Status, TracerProvider};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use tracing::Instrument;
use tracing_subscriber::layer::SubscriberExt;

use crate::log::{Fate, Tampering};
use crate::postgres::store::gate::bank::*;
use crate::records::RecordExt;
use crate::wait::until;

#[derive(Debug, Clone, Default)]
struct Spans(Arc<Mutex<Vec<SpanData>>>);

impl SpanExporter for Spans {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.0.lock().unwrap().extend(batch);
        Ok(())
    }
}

impl Spans {
    /// Collects this thread's spans, which are all of a test's if its runtime has no other.
    fn collect() -> (Self, impl Sized) {
        let spans = Self::default();
        let provider = SdkTracerProvider::builder()
            .with_simple_exporter(spans.clone())
            .build();
        let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
        // With one subscriber alive, tracing lets another test's thread switch a callsite off.
        let second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
        let guard = tracing::subscriber::set_default(tracing_subscriber::registry().with(layer));
        (spans, (guard, second, provider))
    }

    fn named(&self, name: &str) -> Vec<SpanData> {
        let spans = self.0.lock().unwrap();
        spans.iter().filter(|it| it.name == name).cloned().collect()
    }

    async fn only(&self, name: &str) -> SpanData {
        until(name, async || !self.named(name).is_empty()).await;
        let [span] = self.named(name).try_into().unwrap();
        span
    }
}

fn attribute(span: &SpanData, name: &str) -> String {
    let found = span.attributes.iter().find(|it| it.key.as_str() == name);
    found
        .unwrap_or_else(|| panic!("{} has no {name}", span.name))
        .value
        .to_string()
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn one_trace_leads_from_the_transaction_to_the_handler_and_what_it_emits() {
    let world = World::new().await;
    let (movements, signals) = (world.name("movements"), world.create_topic("signals").await);
    let (spans, _collecting) = Spans::collect();
    let score = async |event: &Envelope<Deposited>,
                       mut cx: Reaction<'_, Db, Producer<Accounts>>| {
        cx.emit(cx.state().event(scored(&event.data().account, 0.5)));
        Ok::<_, HandlerError>(())
    };
    let reject = async |_: &Envelope<Scored>, _: Projection<'_, Db>| {
        Err::<(), _>(HandlerError::reject("no"))
    };
    let consumer = world
        .consumer("c")
        .state(world.accounts.clone())
        .react(score)
        .state(());
    let consumer = consumer.project(reject).build().unwrap();
    let running = (world.relay(), world.consume(&consumer));
    (world
        .commit([deposited("a", 1)])
        .instrument(tracing::info_span!("deposit")))
    .await;

    let mut parent = spans.only("deposit").await;
    let trace = parent.span_context.trace_id();
    for topic in [&movements, &signals] {
        let create = spans.only(&format!("create {topic}")).await;
        let send = spans.only(&format!("send {topic}")).await;
        let process = spans.only(&format!("process {topic}")).await;
        for (span, parent, kind) in [
            (&create, &parent, SpanKind::Producer),
            (&send, &create, SpanKind::Client),
            (&process, &create, SpanKind::Consumer),
        ] {
            assert_eq!(
                (span.span_context.trace_id(), span.parent_span_id),
                (trace, parent.span_context.span_id()),
                "{}",
                span.name
            );
            assert_eq!(span.span_kind, kind);
            assert_eq!(&attribute(span, "messaging.destination.name"), topic);
            assert_eq!(attribute(span, "messaging.system"), "kafka");
            assert_eq!(
                attribute(span, "messaging.message.id"),
                attribute(&create, "messaging.message.id")
            );
        }
        for place in [
            "messaging.destination.partition.id",
            "messaging.kafka.offset",
        ] {
            assert_eq!(attribute(&send, place), attribute(&process, place));
        }
        assert_eq!(
            attribute(&process, "messaging.consumer.group.name"),
            world.name("c")
        );
        assert_eq!(
            matches!(process.status, Status::Error { .. }),
            *topic == signals
        );
        parent = process;
    }
    assert_eq!(attribute(&parent, "error.type"), "Reject");
    running.1.stop().await;

    spans.0.lock().unwrap().clear();
    let (analyst, kafka) = (
        world.consumer("analyst").project(journal_deposit),
        world.stack.kafka(),
    );
    analyst
        .build()
        .unwrap()
        .replay(&kafka, Range::all())
        .analyse("r")
        .await
        .unwrap();
    let replayed = spans.only(&format!("process {movements}")).await;
    assert_eq!(replayed.parent_span_id, SpanId::INVALID);
    assert_eq!(replayed.links.links[0].span_context.trace_id(), trace);
}

/// The process's, so other tests add series of their own.
static METRICS: LazyLock<PrometheusHandle> =
    LazyLock::new(|| PrometheusBuilder::new().install_recorder().unwrap());

/// Waits until a series of this name, with all of these labels, has a value that passes.
async fn shows(name: &str, labels: &[&str], passes: impl Fn(f64) -> bool) {
    let is_it = |line: &str| {
        let (series, value) = line.rsplit_once(' ').unwrap_or_default();
        series.split('{').next() == Some(name)
            && labels
                .iter()
                .all(|label| series.contains(&format!("=\"{label}\"")))
            && passes(value.parse().unwrap())
    };
    until(&format!("{name} {labels:?}"), async || {
        METRICS.render().lines().any(is_it)
    })
    .await;
}

/// What must be known at once.
#[derive(Product)]
#[product(owner = Accounts, topic = "alarms", ordered_by = "account", format = json)]
#[product(retention = "1h", classification = internal, max_lag = "1s")]
struct Alarms;

/// Something is wrong with an account.
#[derive(Event, serde::Serialize, serde::Deserialize)]
#[event(product = Alarms, class = Observation, name = "test.alarmed", version = "1.0")]
struct Alarmed {
    #[event(subject)]
    account: String,
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn a_relay_shows_its_backlog_its_lag_and_an_outage() {
    LazyLock::force(&METRICS);
    let world = World::new().await;
    let topic = world.create_topic("alarms").await;
    let alarms = Producer::builder(&world.deployment, Actor::service("accounts"));
    let alarms = alarms.publishes::<Alarmed>().start().await.unwrap();
    let mut tx = world.pool.begin().await.unwrap();
    let drafts = ["a", "refused"].map(|account| {
        alarms.event(Alarmed {
            account: account.into(),
        })
    });
    world.outbox.enqueue_all(&mut tx, drafts).await.unwrap();
    tx.commit().await.unwrap();

    let is_down = Arc::new(AtomicBool::new(true));
    let outage = is_down.clone();
    let publisher = Tampering(
        world.stack.kafka().publisher().unwrap(),
        move |record: &esp_core::transport::Record| match (
            outage.load(SeqCst),
            record.key() == Some(b"refused"),
        ) {
            (true, _) => Fate::Fail(Error::new(ErrorKind::Unavailable, "down")),
            (_, true) => Fate::Fail(Error::new(ErrorKind::Invalid, "too large")),
            _ => Fate::Pass,
        },
    );
    let relay = world.outbox.relay(publisher);
    let health = relay.health();
    assert_eq!((health.is_live(), health.is_ready()), (true, false));
    let running = Running::spawn(|stop| relay.run(stop));
    until("the outage", async || health.to_string().contains("Kafka")).await;
    assert_eq!((health.is_live(), health.is_ready()), (true, false));
    shows("esp_outbox_backlog_rows", &[&topic], |it| it == 2.0).await;
    shows("esp_outbox_backlog_age_seconds", &[&topic], |it| it >= 1.0).await;
    shows("esp_slo_max_lag_seconds", &[&topic], |it| it == 1.0).await;

    is_down.store(false, SeqCst);
    until("its end", async || health.is_ready()).await;
    shows("esp_publish_lag_seconds_sum", &[&topic], |it| it >= 1.0).await;
    shows("esp_slo_breaches_total", &[&topic], |it| it == 1.0).await;
    shows("esp_outbox_parked_rows", &[&topic], |it| it == 1.0).await;
    shows("esp_outbox_backlog_rows", &[&topic], |it| it == 0.0).await;
    running.kill().await;
    assert_eq!((health.is_live(), &*health.to_string()), (false, "stopped"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn a_consumer_shows_its_endings_its_lag_and_a_pause() {
    LazyLock::force(&METRICS);
    let world = World::new().await;
    let (name, is_down) = (world.name("c"), Arc::new(AtomicBool::new(true)));
    let outage = is_down.clone();
    let handler =
        async move |event: &Envelope<Deposited>, _: Projection<'_, Db>| match event.data().cents {
            _ if outage.load(SeqCst) => Err(HandlerError::pause("down")),
            0 => Err(HandlerError::reject("nothing")),
            _ => Ok(()),
        };
    let consumer = world.consumer("c").project(handler).build().unwrap();
    let (health, running) = (consumer.health(), world.consume(&consumer));
    until("readiness", async || health.is_ready()).await;

    let [one, zero] = world
        .sealed([deposited("a", 1), deposited("a", 0)])
        .await
        .try_into()
        .unwrap();
    world.send([one.clone(), one.clone(), zero]).await;
    until("the pause", async || {
        health.to_string().starts_with("paused")
    })
    .await;
    shows("esp_consumer_lag_records", &[&name], |it| it == 3.0).await;
    is_down.store(false, SeqCst);
    world.send([one.with("ce_espclass", "decision")]).await;
    until("its end", async || {
        health.is_ready() && consumer.counts().dead_letters == 2
    })
    .await;

    for (ending, count) in [("handled", 1.0), ("duplicate", 1.0), ("dead-letter", 2.0)] {
        shows("esp_consumer_records_total", &[&name, ending], |it| {
            it == count
        })
        .await;
    }
    shows("esp_dead_letters_total", &[&name, "rejected"], |it| {
        it == 1.0
    })
    .await;
    shows(
        "esp_contract_violations_total",
        &[&name, "wrong-class"],
        |it| it == 1.0,
    )
    .await;
    let text = METRICS.render();
    assert_eq!(
        text.lines()
            .filter(|it| it.starts_with("esp_contract_v") && it.contains(&name))
            .count(),
        1
    );
    shows("esp_dead_letter_rows", &[&name], |it| it == 2.0).await;

    consumer
        .replay(&world.stack.kafka(), Range::all())
        .simulate()
        .await
        .unwrap();
    shows("esp_replays_total", &[&name, "simulation"], |it| it == 1.0).await;
    shows("esp_replayed_records_total", &[&name, "duplicate"], |it| {
        it == 1.0
    })
    .await;
    shows("esp_consumer_records_total", &[&name, "duplicate"], |it| {
        it == 1.0
    })
    .await;
    running.stop().await;
    assert!(!health.is_live());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_consumer_is_not_ready_while_kafka_is_down() {
    let world = crate::sqlite::store::world::World::new().await;
    let consumer = Consumer::builder("c", &world.outbox, &world.deployment);
    let consumer = consumer
        .project(crate::sqlite::store::world::journal_deposit)
        .build()
        .unwrap();
    let (health, cluster) = (consumer.health(), world.stack.test_cluster().unwrap());
    let _running = world.consume(&consumer);
    until("readiness", async || health.is_ready()).await;
    cluster.go_down().unwrap();
    until("the outage", async || health.to_string().contains("Kafka")).await;
    assert!(health.is_live());
    cluster.come_up().unwrap();
    until("its end", async || health.is_ready()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn a_consumer_is_not_ready_while_one_of_its_topics_is_missing() {
    LazyLock::force(&METRICS);
    let world = World::new().await;
    let ignore = async |_: &Envelope<Scored>, _: Projection<'_, Db>| Ok::<_, HandlerError>(());
    let consumer = world.consumer("c").project(journal_deposit).project(ignore);
    let consumer = consumer.build().unwrap();
    let (health, _running) = (consumer.health(), world.consume(&consumer));
    shows("esp_consumer_lag_records", &[&world.name("c")], |it| {
        it == 0.0
    })
    .await;
    world.send(world.sealed([deposited("a", 1)]).await).await;
    world.journal_reaches(1).await;
    assert_eq!(health.to_string(), "waiting for Kafka or for a topic");
    world.create_topic("signals").await;
    until("readiness", async || health.is_ready()).await;
}

struct Yes;

impl Evaluator<CreditProposed, Db> for Yes {
    async fn evaluate(
        &self,
        _: &Envelope<CreditProposed>,
        _: &mut Connection,
    ) -> Result<esp_core::Ruling, HandlerError> {
        Ok(admissible())
    }
}

/// Other tests have the same action, so this one has a recorder of its own.
#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn verdicts_executions_and_discrepancies_are_counted() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let silent = async |_: OutsidePermit<'_, Credit>| {
        Err::<esp_outbox::gate::Outcome, _>(HandlerError::retry("no answer"))
    };
    let bank = Bank::with(World::new().await, |gate| gate.outside(silent).unwrap()).await;
    let ruler =
        Ruler::new::<CreditRuled>(&bank.world.outbox, &bank.risk, Default::default(), Yes).unwrap();
    let ruling = ruler.rule_on(&bank.propose("case", 5).await).await.unwrap();
    for _ in 0..2 {
        bank.submit(&ruling).await;
    }
    let mut outdated = bank
        .gate
        .unsettled(esp_outbox::Page::first(9))
        .await
        .unwrap()
        .remove(0);
    outdated.state = esp_outbox::gate::ExecutionState::Pending;
    let failed = esp_outbox::gate::Outcome::failed("never came");
    bank.gate
        .settle(&outdated, failed, &operator())
        .await
        .unwrap_err();
    let side = |subjects: &[&str]| {
        stream::iter(Vec::from_iter(
            subjects.iter().map(|it| Ok::<_, Error>(State::new(*it, 1))),
        ))
    };
    let comparison = reconcile(side(&["a", "b"]), side(&[]), Duration::ZERO).named("balances");
    comparison.summary().await.unwrap();

    let _relay = bank.world.relay();
    let handle = recorder.handle();
    until("the gauges", async || {
        handle.render().contains("esp_relays 1")
    })
    .await;
    for series in [
        r#"esp_verdicts_total{action="test.credit",verdict="ADMISSIBLE"} 1"#,
        r#"esp_executions_total{action="test.credit",state="in-doubt"} 1"#,
        r#"esp_denials_total{action="test.credit",denial="already-executed"} 1"#,
        r#"esp_denials_total{action="test.credit",denial="conflict"} 1"#,
        r#"esp_executions_in_doubt{action="test.credit"} 1"#,
        r#"esp_reconciliation_discrepancies{reconciliation="balances",difference="missing"} 2"#,
        "# HELP esp_verdicts_total Rulings",
    ] {
        assert!(
            handle.render().contains(series),
            "{series} in {}",
            handle.render()
        );
    }
}

#[test]
fn the_manual_lists_every_metric_and_the_alerts_use_no_other() {
    let names = |text: &'static str| -> BTreeSet<_> {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        words
            .filter(|it| {
                it.starts_with("esp_") && !["esp_avro", "esp_core", "esp_outbox"].contains(it)
            })
            .collect()
    };
    let mut emitted = names(include_str!("../../esp-outbox/src/telemetry/names.rs"));
    emitted.extend(names(include_str!("../../esp-kafka/src/consumer/watch.rs")));
    emitted.extend(names(include_str!(
        "../../integrations/esp-cedar/src/watch.rs"
    )));
    emitted.extend(names(include_str!(
        "../../integrations/esp-mcp/src/http.rs"
    )));
    emitted.extend(names(include_str!(
        "../../integrations/esp-mcp/src/offer.rs"
    )));
    emitted.extend(names(include_str!(
        "../../integrations/esp-oauth/src/keys.rs"
    )));
    assert_eq!(
        names(include_str!("../../docs/operations/observability.md")),
        emitted
    );
    let alerted = names(include_str!("../../docs/operations/alerts.yml"));
    assert!(
        alerted.len() > 9 && alerted.is_subset(&emitted),
        "{alerted:?}"
    );
}

//! The console, on real Kafka and PostgreSQL and under a path prefix.

mod browser;
mod people;
mod requests;

use std::sync::Arc;
use std::sync::Mutex;

use esp_console::{Console, SignIn};
use esp_core::signing::PrivateKey;
use esp_core::{Actor, Draft, Envelope, Event, Producer, Product, ProposedAction};
use esp_outbox::gate::{Execution, ExecutionState};
use esp_outbox::{HandlerError, Page, Projection};
use sqlx::Postgres;
use tokio::net::TcpListener;

use crate::clients::World;
use crate::contracts::*;
use crate::wait::{REGISTRY, until};

/// What customers are to be told.
#[derive(Product)]
#[product(owner = Support, topic = "notices", ordered_by = "customer")]
#[product(retention = "7d", classification = internal)]
struct Notices;

/// A customer is due a notice.
#[derive(Event)]
#[event(product = Notices, class = StateChange, name = "test.notice", version = "1.0")]
struct Notice {
    #[event(subject)]
    customer: i64,
    number: i64,
    #[event(sensitive)]
    email: String,
}

/// What the mailer has sent. While it is `None`, the mailer rejects everything.
type Sent = Arc<Mutex<Option<Vec<(i64, i64)>>>>;

async fn mail(
    notice: &Envelope<Notice>,
    cx: Projection<'_, Postgres, Sent>,
) -> Result<(), HandlerError> {
    let mut sent = cx.state().lock().unwrap();
    sent.as_mut()
        .ok_or_else(|| HandlerError::reject("there is no template"))?
        .push((notice.data().customer, notice.data().number));
    Ok(())
}

struct Service {
    world: World,
    agent: Producer<Support>,
    notices: Producer<Support>,
    sent: Sent,
    url: String,
}

impl Service {
    async fn start(sign_in: impl AsyncFnOnce(&World) -> SignIn) -> Self {
        let (world, sent) = (World::new().await, Sent::default());
        world
            .stack
            .create_topic(&world.deployment.topic_of::<Notices>(), 2)
            .await
            .unwrap();
        let turn = REGISTRY.lock().await;
        let agent = Producer::builder(&world.deployment, Actor::ai_agent("agent-1"))
            .signer(PrivateKey::from_pem(&world.keys[0]).unwrap());
        let agent = agent.publishes::<Proposed>().start().await.unwrap();
        let notices = Producer::builder(&world.deployment, Actor::service("support"))
            .publishes::<Notice>()
            .start()
            .await
            .unwrap();
        drop(turn);
        world.start_gate();
        let mailer = esp_outbox::Consumer::builder(
            format!("{}.mailer", world.name),
            &world.outbox,
            &world.deployment,
        );
        tokio::spawn(world.stack.kafka().consume(
            mailer.state(sent.clone()).project(mail).build().unwrap(),
            std::future::pending(),
        ));

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/ops/console", listener.local_addr().unwrap());
        let console = Console::new("Bank", &world.outbox, &world.deployment)
            .ruler(&world.office.ruler, "officer")
            .gate(&world.office.gate);
        let router = console
            .kafka(&world.stack.kafka())
            .router(&url, sign_in(&world).await)
            .unwrap();
        tokio::spawn(axum::serve(listener, router).into_future());
        Self {
            world,
            agent,
            notices,
            sent,
            url,
        }
    }

    fn refund(&self, ticket: &str, euros: i64, rationale: &str) -> Draft<Proposed> {
        let to = Some(Destination::Account {
            iban: "DE00-SECRET".into(),
        });
        let refund = Refund {
            payment: format!("payment-{ticket}"),
            ticket: ticket.into(),
            amount: euros.into(),
            ground: Ground::Lost,
            to,
            order: None,
            paid_at: None,
        };
        self.agent
            .event(Proposed(ProposedAction::new(refund, rationale)))
            .on_behalf_of(&Actor::human("officer-clerk"))
    }

    fn notice(&self, customer: i64, number: i64) -> Draft<Notice> {
        self.notices.event(Notice {
            customer,
            number,
            email: "SECRET@example.com".into(),
        })
    }

    async fn enqueue<E>(&self, drafts: impl IntoIterator<Item = Draft<E>>) {
        let mut tx = self.world.outbox.pool().begin().await.unwrap();
        self.world
            .outbox
            .enqueue_all(&mut tx, drafts)
            .await
            .unwrap();
        tx.commit().await.unwrap();
    }

    /// Gives the path of its page. No other may be waiting.
    async fn escalate(&self, refund: Draft<Proposed>) -> String {
        self.enqueue([refund]).await;
        let waiting = async || {
            self.world
                .office
                .ruler
                .escalations(Page::first(1))
                .await
                .unwrap()
                .pop()
        };
        until("the escalation", async || waiting().await.is_some()).await;
        format!("/approvals/{}", waiting().await.unwrap().id)
    }

    async fn execution(&self, key: &str, state: ExecutionState) -> Execution {
        let found = async || {
            self.world
                .office
                .gate
                .executions(key)
                .await
                .unwrap()
                .pop()
                .filter(|it| it.state == state)
        };
        until(key, async || found().await.is_some()).await;
        found().await.unwrap()
    }

    /// A call whose answer was lost, and whose deadline has passed.
    async fn doubt(&self, key: &str) -> Execution {
        self.enqueue([self.refund(key, 20, "It was lost.")]).await;
        let execution = self.execution(key, ExecutionState::InDoubt).await;
        self.world
            .outbox
            .age_executions(std::time::Duration::from_secs(3600))
            .await
            .unwrap();
        execution
    }

    async fn await_dead_letters(&self, count: i64) {
        let found = async || {
            self.world
                .outbox
                .status()
                .await
                .unwrap()
                .dead_letters
                .iter()
                .map(|it| it.count)
                .sum::<i64>()
        };
        until("the dead letters", async || found().await == count).await;
    }

    /// Who did it, and to what.
    async fn interventions(&self, operation: &str) -> Vec<(String, String)> {
        let all = self
            .world
            .outbox
            .interventions(Page::first(9999))
            .await
            .unwrap()
            .into_iter();
        all.filter(|it| it.operation == operation)
            .map(|it| (it.actor, it.target))
            .collect()
    }
}

#[track_caller]
fn assert_has(page: &str, words: &str) {
    assert!(page.contains(words), "it lacks {words:?}: {page}");
}

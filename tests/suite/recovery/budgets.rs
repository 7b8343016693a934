//! Budgets, reservations and the keys of tries, through kills and a restore.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use esp_core::{Actor, End};
use esp_outbox::gate::{
    Check, Denial, Execution, ExecutionState, Outcome, OutsidePermit, Resolver, Settling,
};
use esp_outbox::{Consumer, HandlerError, Outbox, Page};
use futures_util::future::join_all;
use sqlx::Pool;

use super::super::store::gate::desk::{CreditEnded, Scripted, daily, desk};
use super::super::store::gate::reservations::{reserved, reserving};
use super::stage::*;
use crate::log::record_of;

going_back![
    with_groups:
    three_replicas_with_kills_pay_no_more_than_the_budget,
    three_replicas_with_kills_pay_no_more_than_the_budget_across_a_restore,
    a_reservation_and_the_key_of_a_try_are_rebuilt_from_the_outcomes,
    a_call_that_waited_to_be_sent_and_was_forgotten_is_not_made_again,
    forgotten_rulings_under_a_taken_key_all_end,
    a_hook_that_fails_in_a_recovery_is_a_conflict_and_the_gate_opens,
    a_stored_action_that_cannot_be_read_in_a_recovery_is_a_conflict_and_the_gate_opens,
];

/// It pays whatever it is asked to, and never answers a third of the calls.
#[derive(Clone, Default)]
struct Till(Arc<Mutex<Vec<String>>>);

impl Till {
    fn paid(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    async fn pay(self, permit: OutsidePermit<'_, Credit>) -> Result<Outcome, HandlerError> {
        self.0.lock().unwrap().push(permit.action().case.clone());
        if self.paid().len() % 3 == 1 {
            std::future::pending::<()>().await;
        }
        Ok(Outcome::committed("paid"))
    }
}

impl Resolver for Till {
    async fn resolve(&self, execution: &Execution) -> Result<Option<Outcome>, HandlerError> {
        Ok(Some(match self.paid().contains(&execution.business_key) {
            true => Outcome::committed("It was paid."),
            false => Outcome::failed("It never arrived."),
        }))
    }
}

struct Fleet {
    bank: Bank,
    till: Till,
}

impl Fleet {
    async fn open(mut world: World) -> Self {
        let topic = world.name("many-rulings");
        world.stack.create_topic(&topic, 6).await.unwrap();
        world.create_topic("ends").await;
        world.deployment = world.deployment.clone().rename_topic("rulings", topic);
        let bank = desk(world, |gate| {
            Scripted::default().behind(gate.budget(daily(1000)))
        })
        .await;
        Self {
            bank,
            till: Till::default(),
        }
    }

    /// A process with a pool and a memory of its own.
    async fn replica(&self) -> Running {
        let (world, till) = (&self.bank.world, self.till.clone());
        let pool = Pool::<Db>::connect_with((*world.pool.connect_options()).clone()).await;
        let outbox = Outbox::open(pool.unwrap()).await.unwrap();
        let gate = esp_outbox::gate::Gate::builder::<CreditSettled>(&outbox, &self.bank.executor)
            .proposals::<CreditProposed>()
            .rulings::<CreditRuled>(["risk"])
            .recheck(async |_: &Credit, _: Check<'_, Credit, Db>| Ok(()))
            .ends::<CreditEnded>()
            .budget(daily(1000))
            .share_transactions()
            .deadline(Duration::from_secs(3))
            .outside(async move |permit: OutsidePermit<'_, Credit>| till.pay(permit).await);
        let consumer = Consumer::builder(world.name("executor"), &outbox, &world.deployment)
            .execute(gate.unwrap());
        // One that is killed in a rebalance may not leave the group, which then waits this long.
        let kafka = world.stack.kafka().set("session.timeout.ms", "6000");
        consume_on(
            &kafka.set("heartbeat.interval.ms", "500"),
            consumer.max_effects(2).build().unwrap(),
        )
    }

    async fn propose(&self, cases: std::ops::Range<usize>) {
        let admit = async |case: usize| {
            let draft = self.bank.world.support.event(proposed(
                &format!("s{case}"),
                &case.to_string(),
                100,
            ));
            self.bank.rule(&record_of(draft).await, admissible()).await
        };
        self.bank.world.send(join_all(cases.map(admit)).await).await;
    }

    /// Each step has the whole patience, for a crowded machine makes the budget's lock slow to pass on.
    async fn caught_up(&self) {
        let spent = async || {
            self.bank
                .world
                .count("SELECT count(*) FROM esp_used_up")
                .await
        };
        for rulings in [50, 100, 150] {
            until("more rulings", async || spent().await >= rulings).await;
        }
        Group::of(&self.bank.world, "executor", "many-rulings")
            .await
            .caught_up()
            .await;
    }

    /// Runs 200 proposals on three replicas, of which each is killed while calls are under way.
    async fn run_with_kills(&self) -> Vec<Running> {
        let mut replicas = vec![
            self.replica().await,
            self.replica().await,
            self.replica().await,
        ];
        self.propose(0..200).await;
        for calls in 1..=3 {
            until("a call", async || self.till.paid().len() >= calls).await;
            replicas.remove(0).kill().await;
            replicas.push(self.replica().await);
        }
        self.caught_up().await;
        replicas
    }

    async fn assert_every_unit_is_accounted_for(&self) {
        let bank = &self.bank;
        let unsettled =
            "SELECT count(*) FROM esp_executions WHERE state IN ('running', 'in-doubt')";
        until("the doubts", async || {
            bank.gate
                .resolve(&self.till, &Actor::service("resolver"))
                .await
                .is_ok()
                && bank.world.count(unsettled).await == 0
        })
        .await;
        let paid = self.till.paid();
        assert!((3..=10).contains(&paid.len()), "{paid:?}");
        assert_eq!(bank.used().await, 100 * paid.len() as i64);
        let mut ledger = bank
            .world
            .outbox
            .ledger(&Default::default(), Page::first(999))
            .await
            .unwrap();
        ledger.retain(|it| it.state == ExecutionState::Committed);
        assert_eq!(
            BTreeSet::from_iter(ledger.into_iter().map(|it| it.business_key)),
            BTreeSet::from_iter(paid)
        );
    }

    async fn ended_proposals(&self) -> usize {
        let mut ended = std::collections::HashSet::new();
        for record in self.bank.enqueued::<CreditEnded>().await {
            ended.insert(
                self.bank
                    .read::<CreditEnded>(&record)
                    .await
                    .data()
                    .0
                    .proposal()
                    .clone(),
            );
        }
        ended.len()
    }
}

async fn three_replicas_with_kills_pay_no_more_than_the_budget(world: World, _server: Server) {
    let fleet = Fleet::open(world).await;

    let _replicas = fleet.run_with_kills().await;

    fleet.assert_every_unit_is_accounted_for().await;
    assert_eq!(fleet.ended_proposals().await, 200);
}

async fn three_replicas_with_kills_pay_no_more_than_the_budget_across_a_restore(
    world: World,
    mut server: Server,
) {
    let fleet = Fleet::open(world).await;
    let first = fleet.replica().await;
    until("a stored position", async || {
        fleet
            .bank
            .world
            .count("SELECT count(*) FROM esp_positions")
            .await
            == 6
    })
    .await;
    first.stop().await;
    let backup = server.backup();
    join_all(fleet.run_with_kills().await.into_iter().map(Running::kill)).await;

    server.go_back(backup);
    let _replicas = [
        fleet.replica().await,
        fleet.replica().await,
        fleet.replica().await,
    ];
    fleet.propose(200..230).await;
    fleet.caught_up().await;

    fleet.assert_every_unit_is_accounted_for().await;
    assert_eq!(fleet.ended_proposals().await, 230);
}

async fn admit(bank: &Bank, case: &str, cents: i64) {
    bank.world.send([bank.admitted(case, cents).await]).await;
    Group::of(&bank.world, "executor", "rulings")
        .await
        .caught_up()
        .await;
}

/// Leaves the bank with the gate and the consumer of a new process, and runs that.
async fn replace(bank: &mut Bank, provider: &Scripted) -> Running {
    reopen(&mut bank.world).await;
    bank.gate = provider.behind(reserving(bank.builder()).budget(daily(5000)));
    let consumer = bank.world.consumer("executor").execute(bank.gate.clone());
    bank.world.consume(&consumer.build().unwrap())
}

async fn with_one_credit_paid(world: World) -> (Bank, Scripted, Running) {
    let provider = Scripted::default();
    world.create_topic("ends").await;
    let mut bank = desk(world, |gate| provider.behind(gate)).await;
    let consuming = replace(&mut bank, &provider).await;
    admit(&bank, "kept", 1).await;
    (bank, provider, consuming)
}

async fn until_the_gate_opens_with_conflicts(bank: &Bank, count: i64) {
    let conflicts = "SELECT count(*) FROM esp_attempts WHERE denial = 'conflict'";
    until("the conflicts", async || {
        bank.world.count(conflicts).await == count
    })
    .await;
    let is_open = "SELECT count(*) FROM esp_gates WHERE NOT has_lost";
    until("the recovery", async || {
        bank.world.count(is_open).await == 1
    })
    .await;
}

async fn a_reservation_and_the_key_of_a_try_are_rebuilt_from_the_outcomes(
    world: World,
    mut server: Server,
) {
    let (mut bank, provider, consuming) = with_one_credit_paid(world).await;
    let backup = server.backup();
    provider.will([Some(Outcome::failed("declined"))]);
    admit(&bank, "declined", 666).await;
    admit(&bank, "forgotten", 900).await;
    bank.outcomes().await;
    consuming.stop().await;

    server.go_back(backup);
    let _consuming = replace(&mut bank, &provider).await;
    let is_open =
        "SELECT count(*) FROM esp_gates WHERE NOT has_lost AND (SELECT count(*) FROM journal) > 3";
    until("the recovery", async || {
        bank.world.count(is_open).await == 1
    })
    .await;
    admit(&bank, "too much", 100).await;
    admit(&bank, "declined", 60).await;

    assert_eq!((reserved(&bank).await, bank.used().await), (961, 961));
    let [_, declined, _, second_try] = provider.try_keys().try_into().unwrap();
    assert_ne!(second_try, declined);
}

async fn a_call_that_waited_to_be_sent_and_was_forgotten_is_not_made_again(
    world: World,
    mut server: Server,
) {
    let provider = Scripted::default();
    world.create_topic("ends").await;
    let mut bank = desk(world, |gate| provider.behind(gate)).await;
    provider.will(vec![Some(Outcome::not_sent("down")); 999]);
    let consuming = bank.world.consume(&bank.consumer);
    admit(&bank, "waiting", 50).await;
    consuming.stop().await;
    let (backup, provider) = (server.backup(), Scripted::default());
    let consuming = replace(&mut bank, &provider).await;
    admit(&bank, "later", 1).await;
    until("both calls", async || provider.try_keys().len() == 2).await;
    consuming.stop().await;

    server.go_back(backup);
    let _consuming = replace(&mut bank, &provider).await;
    until("the timer", async || {
        bank.world
            .outbox
            .timers(Page::first(1))
            .await
            .unwrap()
            .is_empty()
    })
    .await;

    assert_eq!(provider.try_keys().len(), 2);
    assert_eq!(
        super::provider::states(&bank, "waiting").await,
        [ExecutionState::InDoubt]
    );
}

async fn forgotten_rulings_under_a_taken_key_all_end(world: World, mut server: Server) {
    let (mut bank, provider, consuming) = with_one_credit_paid(world).await;
    let backup = server.backup();
    provider.will([Some(Outcome::failed("declined"))]);
    for (case, cents) in [("kept", 2), ("forgotten", 3), ("forgotten", 4)] {
        admit(&bank, case, cents).await;
    }
    consuming.stop().await;

    server.go_back(backup);
    let _consuming = replace(&mut bank, &provider).await;
    until("the ends", async || {
        bank.enqueued::<CreditEnded>().await.len() == 3
    })
    .await;

    let mut ends = bank.ends().await;
    ends.sort_by_key(|it| it.2);
    let denied = |denial, cents| (End::Denied, Some(denial), Some(cents));
    assert_eq!(
        ends[1..],
        [
            denied(Denial::AlreadyExecuted, 2),
            denied(Denial::Conflict, 4)
        ]
    );
    assert_eq!(
        super::provider::states(&bank, "forgotten").await,
        [ExecutionState::InDoubt]
    );
}

async fn a_hook_that_fails_in_a_recovery_is_a_conflict_and_the_gate_opens(
    world: World,
    mut server: Server,
) {
    let (mut bank, provider, consuming) = with_one_credit_paid(world).await;
    let backup = server.backup();
    for case in ["cannot reserve", "cannot settle"] {
        admit(&bank, case, 2).await;
    }
    bank.outcomes().await;
    consuming.stop().await;

    server.go_back(backup);
    reopen(&mut bank.world).await;
    let reserve = async |credit: &Credit, mut cx: Check<'_, Credit, Db>| {
        if credit.case == "cannot reserve" {
            sqlx::query("SELECT * FROM missing")
                .execute(cx.db())
                .await?;
        }
        Ok(())
    };
    let settle = async |credit: &Credit, _: Settling<'_, Db>| match &*credit.case {
        "cannot settle" => Err(HandlerError::retry("its row is gone")),
        _ => Ok(()),
    };
    bank.gate = provider.behind(bank.builder().reserve(reserve, settle));
    let consumer = bank.world.consumer("executor").execute(bank.gate.clone());
    let _consuming = bank.world.consume(&consumer.build().unwrap());

    until_the_gate_opens_with_conflicts(&bank, 2).await;
    admit(&bank, "new", 3).await;
    assert_eq!(provider.try_keys().len(), 4);
}

async fn a_stored_action_that_cannot_be_read_in_a_recovery_is_a_conflict_and_the_gate_opens(
    world: World,
    mut server: Server,
) {
    let (mut bank, provider, consuming) = with_one_credit_paid(world).await;
    provider.will([Some(Outcome::pending("accepted"))]);
    admit(&bank, "damaged", 2).await;
    bank.sql("UPDATE esp_executions SET value = headers WHERE business_key = 'damaged'")
        .await;
    let backup = server.backup();
    // So that it can be settled in the time that is lost.
    bank.sql("UPDATE esp_executions SET is_reserved = false")
        .await;
    let [pending] = bank
        .gate
        .unsettled(Page::first(9))
        .await
        .unwrap()
        .try_into()
        .unwrap();
    bank.gate
        .settle(&pending, Outcome::committed("paid"), &operator())
        .await
        .unwrap();
    bank.outcomes().await;
    consuming.stop().await;

    server.go_back(backup);
    let _consuming = replace(&mut bank, &provider).await;

    until_the_gate_opens_with_conflicts(&bank, 1).await;
    admit(&bank, "new", 3).await;
    assert_eq!(provider.try_keys().len(), 3);
}

//! A gate whose ledger has forgotten executions.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use esp_outbox::gate::ExecutionState::{Committed, Failed, InDoubt};
use esp_outbox::gate::Permit;
use esp_outbox::{HandlerError, Page};
use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use super::provider::*;
use super::stage::*;

going_back![
    with_groups:
    a_new_process_retakes_forgotten_keys_from_their_outcomes,
    a_new_process_retakes_forgotten_keys_after_a_rewind_by_hand,
    a_new_process_puts_forgotten_calls_with_no_outcome_in_doubt,
    a_surviving_process_retakes_forgotten_keys_whose_outcomes_were_published,
    a_surviving_process_records_the_answers_that_only_it_knows,
    an_ordinary_restart_puts_nothing_in_doubt,
    a_gate_that_a_consumer_feeds_waits_for_that_consumer_even_if_it_was_given_the_log,
    a_running_gate_runs_a_forgotten_action_in_the_database_again_once,
    a_stopped_gate_runs_a_forgotten_action_in_the_database_again_once,
    a_redriven_ruling_stays_if_what_a_gate_on_another_pool_wrote_is_forgotten,
    a_running_gate_puts_a_forgotten_action_in_doubt_if_its_recheck_now_refuses,
    a_stopped_gate_puts_a_forgotten_action_in_doubt_if_its_recheck_now_refuses,
];

/// Sends a new proposal's ruling for each case, and waits until the gate has dealt with them all.
async fn admit(bank: &Bank, cases: &[&str]) {
    for case in cases {
        bank.world.send([bank.admitted(case, 50).await]).await;
    }
    rulings(bank).await.caught_up().await;
}

async fn rulings(bank: &Bank) -> Group {
    Group::of(&bank.world, "executor", "rulings").await
}

async fn publish_outcomes(bank: &Bank) {
    let relay = bank.world.relay();
    bank.world.drained().await;
    relay.stop().await;
}

/// An executor that has made three calls since its backup.
struct Executor {
    bank: Bank,
    provider: Provider,
    consuming: Running,
}

impl Executor {
    async fn past_its_backup(world: World, server: &Server) -> (Self, Backup) {
        let (bank, provider) = Provider::behind(world).await;
        let consuming = bank.world.consume(&bank.consumer);
        admit(&bank, &["kept"]).await;
        let backup = server.backup();
        admit(&bank, &["paid", "declined", "repeated"]).await;
        let executor = Self {
            bank,
            provider,
            consuming,
        };
        (executor, backup)
    }

    async fn replaced(self, meanwhile: impl AsyncFnOnce(&Bank)) -> Self {
        let (mut bank, provider) = (self.bank, self.provider);
        self.consuming.stop().await;
        meanwhile(&bank).await;
        reopen_bank(&mut bank, |gate| provider.gate(gate)).await;
        Self {
            consuming: bank.world.consume(&bank.consumer),
            bank,
            provider,
        }
    }

    /// Proposes one forgotten action again, and then a new one.
    async fn assert_calls_only_for_what_is_new(&self) {
        admit(&self.bank, &["repeated", "new"]).await;
        self.provider.is_called_for("new").await;
        let once = ["kept", "paid", "declined", "repeated", "new"];
        assert_eq!(self.provider.calls(), once);
        assert_answered(&self.bank, "kept", Committed).await;
    }

    async fn assert_knows_every_answer(&self) {
        self.assert_calls_only_for_what_is_new().await;
        assert_answered(&self.bank, "paid", Committed).await;
        assert_answered(&self.bank, "declined", Failed).await;
        assert_answered(&self.bank, "repeated", Committed).await;
        assert_nothing_is_unsettled(&self.bank).await;
    }
}

async fn assert_nothing_is_unsettled(bank: &Bank) {
    let unsettled = bank.gate.unsettled(Page::first(10)).await.unwrap();
    let unsettled = Vec::from_iter(unsettled.iter().map(|it| (&it.business_key, it.state)));
    assert_eq!(unsettled, []);
}

async fn a_new_process_retakes_forgotten_keys_from_their_outcomes(
    world: World,
    mut server: Server,
) {
    let (executor, backup) = Executor::past_its_backup(world, &server).await;
    publish_outcomes(&executor.bank).await;

    let executor = executor.replaced(async |_| server.go_back(backup)).await;

    executor.assert_knows_every_answer().await;
}

async fn a_new_process_retakes_forgotten_keys_after_a_rewind_by_hand(
    world: World,
    mut server: Server,
) {
    let (executor, backup) = Executor::past_its_backup(world, &server).await;
    publish_outcomes(&executor.bank).await;

    let restore_and_rewind = async |bank: &Bank| {
        server.go_back(backup);
        rulings(bank).await.reset_to_earliest().await;
    };
    let executor = executor.replaced(restore_and_rewind).await;

    executor.assert_knows_every_answer().await;
}

async fn a_new_process_puts_forgotten_calls_with_no_outcome_in_doubt(
    world: World,
    mut server: Server,
) {
    let (executor, backup) = Executor::past_its_backup(world, &server).await;

    let executor = executor.replaced(async |_| server.go_back(backup)).await;

    executor.assert_calls_only_for_what_is_new().await;
    for case in ["paid", "declined", "repeated"] {
        assert_eq!(states(&executor.bank, case).await, [InDoubt], "{case}");
    }
    let status = executor.bank.world.outbox.status().await.unwrap();
    assert_eq!(status.in_doubt[0].count, 3);
}

async fn a_surviving_process_retakes_forgotten_keys_whose_outcomes_were_published(
    world: World,
    mut server: Server,
) {
    let (executor, backup) = Executor::past_its_backup(world, &server).await;
    publish_outcomes(&executor.bank).await;

    server.go_back(backup);

    executor.assert_knows_every_answer().await;
}

async fn a_surviving_process_records_the_answers_that_only_it_knows(
    world: World,
    mut server: Server,
) {
    let (executor, backup) = Executor::past_its_backup(world, &server).await;

    server.go_back(backup);

    executor.assert_knows_every_answer().await;
    let outcomes = executor.bank.outcomes().await;
    let mut announced = Vec::from_iter(outcomes.iter().map(|it| it.data().0.business_key()));
    announced.sort();
    assert_eq!(announced, ["declined", "kept", "new", "paid", "repeated"]);
}

async fn an_ordinary_restart_puts_nothing_in_doubt(world: World, mut server: Server) {
    let (mut bank, provider) = Provider::behind(world).await;
    let consuming = bank.world.consume(&bank.consumer);
    admit(&bank, &["before"]).await;
    let held = provider.hold("in-flight");
    for case in ["in-flight", "behind-it"] {
        bank.world.send([bank.admitted(case, 50).await]).await;
    }
    provider.is_called_for("in-flight").await;

    server.restart();
    drop(held);
    admit(&bank, &["after"]).await;

    consuming.stop().await;
    bank.world
        .send([bank.admitted("meanwhile", 50).await])
        .await;
    server.restart();
    reopen_bank(&mut bank, |gate| provider.gate(gate)).await;
    let _consuming = bank.world.consume(&bank.consumer);
    admit(&bank, &["last"]).await;

    let cases = [
        "before",
        "in-flight",
        "behind-it",
        "after",
        "meanwhile",
        "last",
    ];
    assert_eq!(provider.calls(), cases);
    for case in cases {
        assert_answered(&bank, case, Committed).await;
    }
}

/// Pays the case `forgotten` in the database, announces that, and goes back to before it.
async fn forget_a_payment(
    world: World,
    server: &mut Server,
    service: Service,
    is_closed_in_the_backup: bool,
) -> (Bank, Running) {
    let mut bank = Bank::open(world).await;
    let mut consuming = bank.world.consume(&bank.consumer);
    admit(&bank, &["kept"]).await;
    if is_closed_in_the_backup {
        (bank.sql("INSERT INTO journal (entry) VALUES ('closed a')")).await;
    }
    let backup = server.backup();
    (bank.sql("DELETE FROM journal WHERE entry = 'closed a'")).await;
    admit(&bank, &["forgotten"]).await;
    publish_outcomes(&bank).await;

    if service == Service::Stopped {
        consuming.stop().await;
        server.go_back(backup);
        reopen_bank(&mut bank, |gate| gate.in_database(pay).unwrap()).await;
        consuming = bank.world.consume(&bank.consumer);
    } else {
        server.go_back(backup);
    }
    (bank, consuming)
}

async fn runs_again_once(world: World, mut server: Server, service: Service) {
    let (bank, _consuming) = forget_a_payment(world, &mut server, service, false).await;

    admit(&bank, &["new", "forgotten"]).await;

    let once = ["paid kept 50", "paid forgotten 50", "paid new 50"];
    assert_eq!(bank.paid().await, once);
    assert_eq!(states(&bank, "forgotten").await, [Committed]);
}

async fn a_running_gate_runs_a_forgotten_action_in_the_database_again_once(
    world: World,
    server: Server,
) {
    runs_again_once(world, server, Service::KeptRunning).await;
}

async fn a_stopped_gate_runs_a_forgotten_action_in_the_database_again_once(
    world: World,
    server: Server,
) {
    runs_again_once(world, server, Service::Stopped).await;
}

async fn a_redriven_ruling_stays_if_what_a_gate_on_another_pool_wrote_is_forgotten(
    world: World,
    mut server: Server,
) {
    let (runs, go_on) = (Arc::new(AtomicUsize::new(0)), CancellationToken::new());
    let (counted, held) = (runs.clone(), go_on.clone());
    let action = async move |permit: Permit<'_, Credit, Db>| {
        if counted.fetch_add(1, SeqCst) == 0 {
            return Err(HandlerError::retry("it is broken"));
        }
        held.cancelled().await;
        pay(permit).await
    };
    let mut bank = Bank::with(world, |gate| {
        gate.deadline(HOUR).in_database(action).unwrap()
    })
    .await;
    reopen(&mut bank.world).await;
    let consumer = bank.world.consumer("executor").execute(bank.gate.clone());
    let consumer = consumer.retries(1, SOON).build().unwrap();
    let consuming = bank.world.consume(&consumer);
    admit(&bank, &["redriven"]).await;
    consuming.stop().await;
    let letter = bank.world.letters("executor").await.remove(0);
    bank.world
        .outbox
        .redrive_dead_letter(&bank.world.name("executor"), letter.id, &operator())
        .await
        .unwrap();
    let backup = server.backup();

    let _consuming = bank.world.consume(&consumer);
    until("the second run", async || runs.load(SeqCst) == 2).await;
    // With no connection, the consumer cannot remove the letter before the database goes back.
    let pool = &bank.world.pool;
    let hogged = join_all((0..pool.options().get_max_connections()).map(|_| pool.acquire()));
    let hogged = within("every connection", hogged).await;
    go_on.cancel();
    until("the payment", async || {
        states(&bank, "redriven").await == [Committed]
    })
    .await;
    server.go_back(backup);
    drop(hogged);

    until("the letter's end", async || {
        bank.world
            .outbox
            .dead_letters(&bank.world.name("executor"), Page::first(1))
            .await
            .is_ok_and(|it| it.is_empty())
    })
    .await;
    assert_eq!(bank.paid().await, ["paid redriven 50"]);
}

async fn is_in_doubt_if_refused(world: World, mut server: Server, service: Service) {
    let (bank, _consuming) = forget_a_payment(world, &mut server, service, true).await;

    admit(&bank, &["new"]).await;

    assert_eq!(states(&bank, "forgotten").await, [InDoubt]);
    assert_eq!(states(&bank, "new").await, [], "it is simply denied");
    assert_eq!(bank.paid().await, ["paid kept 50"]);
}

async fn a_running_gate_puts_a_forgotten_action_in_doubt_if_its_recheck_now_refuses(
    world: World,
    server: Server,
) {
    is_in_doubt_if_refused(world, server, Service::KeptRunning).await;
}

async fn a_stopped_gate_puts_a_forgotten_action_in_doubt_if_its_recheck_now_refuses(
    world: World,
    server: Server,
) {
    is_in_doubt_if_refused(world, server, Service::Stopped).await;
}

async fn a_gate_that_a_consumer_feeds_waits_for_that_consumer_even_if_it_was_given_the_log(
    world: World,
    mut server: Server,
) {
    let (executor, backup) = Executor::past_its_backup(world, &server).await;
    let api = (executor.provider).gate(gate_of(&executor.bank.world, &executor.bank.executor));

    let submit_meanwhile = async |bank: &Bank| {
        server.go_back(backup);
        until("its own recovery", async || {
            api.recover(bank.world.stack.kafka()).await.is_ok()
        })
        .await;
        let refused = api
            .submit(&bank.admitted("paid", 50).await)
            .await
            .unwrap_err();
        assert!(
            refused.to_string().contains(&bank.world.name("executor")),
            "{refused}"
        );
    };
    let executor = executor.replaced(submit_meanwhile).await;

    executor.assert_calls_only_for_what_is_new().await;
}

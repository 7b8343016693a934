//! An execution, an escalation or a dead letter is not taken for the one that had its id before.

use std::sync::{Arc, Mutex};

use esp_core::{Actor, ErrorKind, Ruling};
use esp_outbox::gate::ExecutionState::{Committed, Failed, Pending};
use esp_outbox::gate::{Denial, Outcome};
use esp_outbox::{Effect, HandlerError, Page};
use tokio_util::sync::CancellationToken;

use super::emissions::ruler_that_says;
use super::provider::*;
use super::stage::*;
use crate::log::deliver;

going_back![
    an_answer_lands_on_its_own_execution_and_not_on_one_that_reuses_its_id,
    settling_a_forgotten_execution_leaves_the_one_that_reuses_its_id,
    settling_a_forgotten_execution_in_a_new_process_leaves_the_one_that_reuses_its_id,
    deciding_a_forgotten_escalation_rules_on_no_other_proposal,
    deciding_a_forgotten_escalation_in_a_new_process_rules_on_no_other_proposal,
    finishing_a_forgotten_dead_letter_leaves_the_one_that_reuses_its_id,
];

async fn an_answer_lands_on_its_own_execution_and_not_on_one_that_reuses_its_id(
    world: World,
    mut server: Server,
) {
    let (bank, provider) = Provider::behind(world).await;
    let held = [provider.hold("declined"), provider.hold("paid")];
    let backup = server.backup();
    let first = submit(&bank, bank.admitted("declined", 50).await);
    provider.is_called_for("declined").await;

    server.go_back(backup);
    let second = submit(&bank, bank.admitted("paid", 50).await);
    provider.is_called_for("paid").await;
    for (held, call) in held.into_iter().zip([first, second]) {
        drop(held);
        within("the answer", call).await.unwrap();
    }

    assert_answered(&bank, "paid", Committed).await;
    assert_answered(&bank, "declined", Failed).await;
    let again = bank.submit(&bank.admitted("paid", 50).await).await;
    assert_eq!(again, Some(Denial::AlreadyExecuted));
    assert_eq!(provider.calls(), ["declined", "paid"]);
}

async fn settles_no_other(world: World, mut server: Server, service: Service) {
    let (mut bank, provider) = Provider::behind(world).await;
    let backup = server.backup();
    bank.submit(&bank.admitted("queued-1", 50).await).await;
    let seen = bank.gate.executions("queued-1").await.unwrap().remove(0);

    server.go_back(backup);
    if service == Service::Stopped {
        reopen_bank(&mut bank, |gate| provider.gate(gate)).await;
    }
    let second = submit(&bank, bank.admitted("queued-2", 50).await);
    within("the answer", second).await.unwrap();
    let (bounced, by) = (Outcome::failed("it bounced"), operator());
    let settled = bank.gate.settle(&seen, bounced, &by).await;

    assert_answered(&bank, "queued-2", Pending).await;
    // A process that remembers the call may have put its execution back.
    if let Ok(settled) = settled {
        assert_eq!(settled.business_key, "queued-1");
    }
}

async fn settling_a_forgotten_execution_leaves_the_one_that_reuses_its_id(
    world: World,
    server: Server,
) {
    settles_no_other(world, server, Service::KeptRunning).await;
}

async fn settling_a_forgotten_execution_in_a_new_process_leaves_the_one_that_reuses_its_id(
    world: World,
    server: Server,
) {
    settles_no_other(world, server, Service::Stopped).await;
}

async fn decides_no_other(world: World, mut server: Server, service: Service) {
    let escalate = || Ruling::escalate("credit policy 3", "over the automatic limit");
    let mut bank = Bank::open(world).await;
    let mut ruler = ruler_that_says(&bank, escalate);
    let backup = server.backup();
    let small = bank.propose("small", 500).await;
    ruler.rule_on(&small).await.unwrap();
    let seen = ruler.escalations(Page::first(10)).await.unwrap()[0].id;

    server.go_back(backup);
    if service == Service::Stopped {
        reopen(&mut bank.world).await;
        ruler = ruler_that_says(&bank, escalate);
    }
    let huge = bank.propose("huge", 5_000_000).await;
    ruler.rule_on(&huge).await.unwrap();
    let officer = Actor::human("officer");
    let decided = ruler.decide(seen, admissible(), &officer).await;
    let dismissed = ruler.dismiss(seen, &operator()).await;

    let decided = decided.map(|_| "a ruling").map_err(|it| it.kind());
    assert_eq!(decided, Err(ErrorKind::NotFound));
    assert_eq!(dismissed.unwrap_err().kind(), ErrorKind::NotFound);
    let waiting = ruler.escalations(Page::first(10)).await.unwrap();
    assert_eq!(waiting.len(), 1);
    let decided = ruler
        .decide(waiting[0].id, not_admissible(), &officer)
        .await;
    let ruling = bank.read::<CreditRuled>(&decided.unwrap()).await;
    assert_eq!(ruling.data().0.proposal(), &identity(&huge));
}

async fn deciding_a_forgotten_escalation_rules_on_no_other_proposal(world: World, server: Server) {
    decides_no_other(world, server, Service::KeptRunning).await;
}

async fn deciding_a_forgotten_escalation_in_a_new_process_rules_on_no_other_proposal(
    world: World,
    server: Server,
) {
    decides_no_other(world, server, Service::Stopped).await;
}

async fn finishing_a_forgotten_dead_letter_leaves_the_one_that_reuses_its_id(
    world: World,
    mut server: Server,
) {
    let (mailed, released) = (Arc::new(Mutex::new(Vec::new())), CancellationToken::new());
    let shared = (mailed.clone(), released.clone());
    let mail = async move |event: &Envelope<Deposited>, _: Effect<'_>| {
        shared.0.lock().unwrap().push(line(event.data()));
        shared.1.cancelled().await;
        Ok::<_, HandlerError>(())
    };
    let mended = world.consumer("c").handler_deadline(HOUR).effect(mail);
    let backup = server.backup();
    reject_and_redrive(&world, deposited("a", 1)).await;
    let redriving = world.idle(&mended.build().unwrap());
    until("the redrive", async || !mailed.lock().unwrap().is_empty()).await;

    server.go_back(backup);
    reject_and_redrive(&world, deposited("b", 1)).await;
    released.cancel();
    until("no dead letter", async || {
        world.letters("c").await.is_empty()
    })
    .await;
    redriving.stop().await;

    assert_eq!(*mailed.lock().unwrap(), ["a 1", "b 1"]);
}

async fn reject_and_redrive(world: &World, event: Deposited) {
    let reject = async |_: &Envelope<Deposited>, _: Effect<'_>| {
        Err::<(), _>(HandlerError::reject("there is no template"))
    };
    let broken = world.consumer("c").effect(reject).build().unwrap();
    deliver(&broken, world.sealed([event]).await).await;
    let (name, id, by) = (world.name("c"), world.letters("c").await[0].id, operator());
    (world.outbox.redrive_dead_letter(&name, id, &by).await).unwrap();
}

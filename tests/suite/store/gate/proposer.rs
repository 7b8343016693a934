//! Proposing once, and hearing how it ended.

use esp_core::{Actor, End, ErrorKind, Ruling};
use esp_outbox::proposer::{Caller, Proposal, ProposalRequest, Proposed, Proposer, State};
use futures_util::future::join_all;

use super::super::super::backend::AGE_THE_PROPOSALS;
use super::desk::*;
use crate::log::deliver;
use crate::wait::until;

tests![
    replicas_that_race_make_one_proposal_and_keep_to_the_limit,
    an_end_stands_though_its_ruling_comes_later,
    only_a_proposal_that_had_no_effect_is_replaced_and_only_once,
    an_unanswered_proposal_shows_in_status_and_only_an_old_end_is_forgotten,
];

fn proposer(bank: &Bank) -> Proposer<Credit, Db> {
    Proposer::new::<CreditProposed, CreditRuled, CreditEnded>(
        &bank.world.outbox,
        &bank.world.support,
    )
    .unwrap()
}

async fn open(world: World) -> (Bank, Proposer<Credit, Db>) {
    let bank = desk(world, |gate| gate.in_database(pay).unwrap()).await;
    let proposer = proposer(&bank);
    (bank, proposer)
}

fn agent() -> Caller {
    Caller::new(Actor::ai_agent("a-1"), Some(Actor::human("clerk")))
}

async fn propose(
    by: &Proposer<Credit, Db>,
    case: &str,
    cents: i64,
    replaces: Option<&str>,
) -> Proposed<Credit> {
    let credit = Credit {
        account: case.into(),
        case: case.into(),
        cents,
    };
    let request = replaces.into_iter().fold(
        ProposalRequest::new(credit, "goodwill"),
        ProposalRequest::replaces,
    );
    by.propose(&agent(), request).await.unwrap()
}

fn new(proposed: Proposed<Credit>) -> Proposal<Credit> {
    let Proposed::New(proposal) = proposed else {
        panic!("{proposed:?}")
    };
    proposal
}

/// Rules on the newest proposal, and lets the proposer hear of every end.
async fn end(bank: &Bank, proposer: &Proposer<Credit, Db>, ruling: Ruling) {
    let proposal = bank.enqueued::<CreditProposed>().await.pop().unwrap();
    bank.submit(&bank.rule(&proposal, ruling).await).await;
    deliver(
        &bank
            .world
            .consumer("follower")
            .follow(proposer)
            .build()
            .unwrap(),
        bank.enqueued::<CreditEnded>().await,
    )
    .await;
}

async fn replicas_that_race_make_one_proposal_and_keep_to_the_limit(world: World) {
    let (bank, _) = open(world).await;
    let replicas = [(); 2].map(|()| proposer(&bank).max_open(5));
    let same = join_all((0..12).map(|n| propose(&replicas[n % 2], "same", 1, None))).await;
    assert_eq!(
        same.iter()
            .filter(|it| matches!(it, Proposed::Repeat(_)))
            .count(),
        11
    );

    let cases = Vec::from_iter((0..12).map(|n| n.to_string()));
    let others = join_all(
        cases
            .iter()
            .zip(replicas.iter().cycle())
            .map(|(case, by)| propose(by, case, 1, None)),
    )
    .await;
    assert_eq!(
        others
            .iter()
            .filter(|it| matches!(it, Proposed::TooManyOpen { limit: 5 }))
            .count(),
        8
    );
    let proposals = bank.enqueued::<CreditProposed>().await;
    let first = bank.read::<CreditProposed>(&proposals[0]).await;
    assert_eq!(
        (
            proposals.len(),
            first.metadata().actor(),
            first.metadata().on_behalf_of()
        ),
        (5, agent().actor(), Some(Actor::human("clerk")))
    );

    let keyless = Credit {
        account: "a".into(),
        case: String::new(),
        cents: 1,
    };
    assert_eq!(
        replicas[0]
            .propose(&agent(), ProposalRequest::new(keyless, ""))
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Invalid
    );
    assert!(replicas[0].find(&agent(), "a\0b").await.unwrap().is_none());
}

async fn an_end_stands_though_its_ruling_comes_later(world: World) {
    let (bank, proposer) = open(world).await;
    let proposal = new(propose(&proposer, "c", 5, None).await);
    let (id, caller, other_replica) = (proposal.id.clone(), agent(), self::proposer(&bank));
    let escalation = bank
        .rule(
            &bank.enqueued::<CreditProposed>().await[0],
            Ruling::escalate("policy", "Look."),
        )
        .await;

    let (heard, ()) = tokio::join!(
        other_replica.wait(&caller, proposal, HOUR),
        end(&bank, &proposer, admissible())
    );
    assert_eq!(
        (heard.state, heard.action.unwrap().cents),
        (State::Ended(End::Executed), 5)
    );
    deliver(
        &bank
            .world
            .consumer("follower")
            .follow(&proposer)
            .build()
            .unwrap(),
        [escalation],
    )
    .await;
    assert_eq!(
        proposer.find(&caller, &id).await.unwrap().unwrap().state,
        heard.state
    );
}

async fn only_a_proposal_that_had_no_effect_is_replaced_and_only_once(world: World) {
    let (bank, proposer) = open(world).await;
    let first = new(propose(&proposer, "c", 9, None).await).id;
    assert!(
        matches!(
            propose(&proposer, "c", 5, Some(&first)).await,
            Proposed::Conflict(_)
        ),
        "it is still open"
    );
    end(&bank, &proposer, not_admissible()).await;
    assert!(
        matches!(propose(&proposer, "c", 9, None).await, Proposed::Repeat(it) if it.state == State::Ended(End::Refused))
    );

    let second = new(propose(&proposer, "c", 5, Some(&first)).await).id;
    assert!(
        matches!(propose(&proposer, "c", 5, Some(&first)).await, Proposed::Repeat(it) if it.id == second)
    );
    end(&bank, &proposer, admissible()).await;
    assert!(
        matches!(propose(&proposer, "c", 5, Some(&second)).await, Proposed::Repeat(it) if it.id == second)
    );
    assert_eq!(
        proposer
            .find(&agent(), &first)
            .await
            .unwrap()
            .unwrap()
            .state,
        State::Ended(End::Refused)
    );
    assert_eq!(bank.enqueued::<CreditProposed>().await.len(), 2);
}

async fn an_unanswered_proposal_shows_in_status_and_only_an_old_end_is_forgotten(world: World) {
    let (bank, proposer) = open(world).await;
    let unanswered = new(propose(&proposer, "open", 1, None).await).id;
    let old = new(propose(&proposer, "old", 1, None).await).id;
    end(&bank, &proposer, admissible()).await;
    assert_eq!(bank.world.outbox.status().await.unwrap().unanswered, []);
    bank.sql(AGE_THE_PROPOSALS).await;
    let tally = bank
        .world
        .outbox
        .status()
        .await
        .unwrap()
        .unanswered
        .remove(0);
    assert_eq!((&*tally.name, tally.count), ("test.credit", 1));

    let recent = new(propose(&proposer, "recent", 1, None).await).id;
    end(&bank, &proposer, admissible()).await;
    let _running = bank.world.idle(
        &bank
            .world
            .consumer("follower")
            .follow(&proposer)
            .build()
            .unwrap(),
    );
    let is_known = async |id| proposer.find(&agent(), id).await.unwrap().is_some();
    until("the purge", async || !is_known(&old).await).await;
    assert!(is_known(&unanswered).await && is_known(&recent).await);
}

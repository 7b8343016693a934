//! What a handler emits again, after its first run was forgotten, is a copy downstream.

use std::collections::HashSet;

use esp_core::transport::Record;
use esp_core::{Access, Classification, EventRef, Producer, Ruling};
use esp_outbox::{Consumer, Evaluator, HandlerError, Reaction, Ruler};

use super::stage::*;
use crate::log::deliver;

going_back![
    what_a_reaction_emits_again_has_the_same_ids,
    a_ruling_that_is_made_again_has_the_same_id_unless_it_says_something_else,
];

struct Always(fn() -> Ruling);

impl Evaluator<CreditProposed, Db> for Always {
    async fn evaluate(
        &self,
        _: &Envelope<CreditProposed>,
        _: &mut Connection,
    ) -> Result<Ruling, HandlerError> {
        Ok(self.0())
    }
}

pub fn ruler_that_says(bank: &Bank, ruling: fn() -> Ruling) -> Ruler<CreditProposed, Db> {
    let access = Access::new("risk", Classification::Restricted);
    Ruler::new::<CreditRuled>(&bank.world.outbox, &bank.risk, access, Always(ruling)).unwrap()
}

/// Handles the records and publishes what that emits. The database then forgets both.
async fn handle_and_forget(
    world: &mut World,
    server: &mut Server,
    consumer: Consumer<Db>,
    records: &[Record],
) {
    let backup = server.backup();
    deliver(&consumer, records.to_vec()).await;
    let relay = world.relay();
    world.drained().await;
    relay.stop().await;
    server.go_back(backup);
    reopen(world).await;
}

async fn published(world: &World, topic: &str) -> Vec<EventRef> {
    world.records(topic).await.iter().map(identity).collect()
}

async fn freeze_twice(
    event: &Envelope<Deposited>,
    mut cx: Reaction<'_, Db, Producer<Accounts>>,
) -> Result<(), HandlerError> {
    for _ in 0..2 {
        let account = event.data().account.clone();
        cx.emit(cx.state().event(Frozen { account }));
    }
    Ok(())
}

async fn what_a_reaction_emits_again_has_the_same_ids(mut world: World, mut server: Server) {
    let causes = world.sealed([deposited("a", 1), deposited("a", 1)]).await;
    for name in ["c", "c", "another"] {
        let consumer = world.consumer(name).state(world.accounts.clone());
        let consumer = consumer.react(freeze_twice).build().unwrap();
        handle_and_forget(&mut world, &mut server, consumer, &causes).await;
    }

    let ids = published(&world, "movements").await;
    assert_eq!(ids[..4], ids[4..8]);
    let distinct = HashSet::<_>::from_iter(&ids).len();
    assert_eq!(distinct, 8, "one for each consumer, cause and emission");
}

async fn a_ruling_that_is_made_again_has_the_same_id_unless_it_says_something_else(
    world: World,
    mut server: Server,
) {
    let mut bank = Bank::open(world).await;
    let proposal = [bank.propose("case", 50).await];
    let minds: [fn() -> Ruling; 5] = [
        admissible,
        admissible,
        not_admissible,
        || admissible().on_condition(&AtMost { cents: 100 }),
        || admissible().on_condition(&AtMost { cents: 60 }),
    ];
    for mind in minds {
        let risk = bank.world.consumer("risk");
        let risk = risk.assess(ruler_that_says(&bank, mind)).build().unwrap();
        handle_and_forget(&mut bank.world, &mut server, risk, &proposal).await;
    }

    let ids = published(&bank.world, "rulings").await;
    assert_eq!(ids[0], ids[1]);
    assert_eq!(HashSet::<_>::from_iter(&ids).len(), 4, "{ids:?}");
}

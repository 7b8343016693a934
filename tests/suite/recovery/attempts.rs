//! A gate that is fed garbage.

use esp_outbox::Page;
use esp_outbox::gate::{Denial, Ending};

use super::stage::*;
use crate::records::bare;

tests![garbage_keeps_only_its_newest_attempts_and_displaces_no_genuine_one];

async fn garbage_keeps_only_its_newest_attempts_and_displaces_no_genuine_one(world: World) {
    const KEPT: usize = 1000;
    /// They need not be trimmed one at a time.
    const SLACK: usize = 200;
    let bank = Bank::open(world).await;
    let refusal = (bank.rule(&bank.propose("case", 50).await, not_admissible())).await;
    assert_eq!(bank.submit(&refusal).await, Some(Denial::NotAdmissible));

    let mut newest = None;
    for n in 0..KEPT + 3 * SLACK {
        let garbage = bare(&bank.world.name("rulings"), n.to_string());
        if let Ending::Denied(attempt) = bank.gate.submit(&garbage).await.unwrap() {
            newest = Some(attempt.id);
        }
    }

    let stored = bank.world.count("SELECT count(*) FROM esp_attempts").await as usize;
    assert!(
        (KEPT..=KEPT + SLACK).contains(&(stored - 1)),
        "{stored} attempts are stored"
    );
    let first = bank.gate.attempts(Page::first(1)).await.unwrap();
    assert_eq!(first[0].denial, Denial::NotAdmissible);
    let last = Page::first(1).after(newest.unwrap() - 1);
    assert_eq!(bank.gate.attempts(last).await.unwrap().len(), 1);
}

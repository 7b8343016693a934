//! Rotation, revocation and reloading.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::*;

const SECOND: Duration = Duration::from_secs(1);

/// It is down while it has no list, and hangs while it is stalled.
#[derive(Default)]
struct Source {
    keys: Mutex<Option<Vec<Key>>>,
    stalled: AtomicBool,
    loads: AtomicUsize,
}

impl Source {
    fn listing(keys: Vec<Key>) -> (Arc<Self>, Keyring) {
        let source = Arc::new(Self::default());
        source.set(Some(keys));
        (Arc::clone(&source), Keyring::new(source))
    }

    fn set(&self, keys: Option<Vec<Key>>) {
        *self.keys.lock().unwrap() = keys;
    }

    fn loads(&self) -> usize {
        AtomicUsize::load(&self.loads, SeqCst)
    }
}

#[async_trait]
impl KeySource for Source {
    async fn load(&self) -> Result<Vec<Key>, Error> {
        self.loads.fetch_add(1, SeqCst);
        std::future::poll_fn(|_| match self.stalled.load(SeqCst) {
            true => Poll::Pending,
            false => Poll::Ready(()),
        })
        .await;
        let keys = self.keys.lock().unwrap().clone();
        keys.ok_or_else(|| Error::config("a typo"))
    }
}

#[test]
fn after_a_rotation_both_keys_verify() {
    let [old, new] = both_algorithms();
    let (source, keyring) = Source::listing(vec![entry(&old)]);
    let (before, after) = (signed(full(), &old), signed(full(), &new));
    assert_eq!(refusal(&after, &keyring).reason(), Reason::UnknownKey);
    assert_eq!(source.loads(), 1);

    source.set(Some(vec![entry(&old).retired(), entry(&new)]));
    keyring.age(SECOND);
    assert_eq!(verified(&after, &keyring).unwrap().key, entry(&new));
    assert_eq!(
        verified(&before, &keyring).unwrap().key.status(),
        KeyStatus::Retired
    );
    assert_eq!(source.loads(), 2);
}

#[test]
fn a_revocation_holds_after_the_interval_or_a_reload() {
    let key = ed25519();
    let record = signed(full(), &key);
    let (source, keyring) = Source::listing(vec![entry(&key)]);
    verified(&record, &keyring).unwrap();

    source.set(Some(vec![entry(&key).compromised()]));
    keyring.age(10 * SECOND);
    verified(&record, &keyring).unwrap();
    keyring.age(21 * SECOND);
    assert_eq!(refusal(&record, &keyring).reason(), Reason::CompromisedKey);

    source.set(Some(vec![]));
    now(keyring.clone().reload()).unwrap();
    assert_eq!(refusal(&record, &keyring).reason(), Reason::UnknownKey);
}

#[test]
fn with_no_interval_every_lookup_reloads() {
    let key = ed25519();
    let (source, keyring) = Source::listing(vec![entry(&key)]);
    let keyring = keyring.refresh_interval(Duration::ZERO);
    verified(&signed(full(), &key), &keyring).unwrap();
    source.set(Some(vec![entry(&key).compromised()]));
    assert_eq!(
        refusal(&signed(full(), &key), &keyring).reason(),
        Reason::CompromisedKey
    );
}

#[test]
fn a_failed_reload_pauses_and_neither_trusts_nor_refuses() {
    let key = ed25519();
    let (known, unknown) = (signed(full(), &key), signed(full(), &ed25519()));
    let (source, keyring) = Source::listing(vec![entry(&key)]);
    let assert_paused = |record| match verified(record, &keyring) {
        Err(Unverified::Unavailable(error)) => {
            assert_eq!(error.kind(), ErrorKind::Unavailable);
            assert_eq!(error.to_string(), "loading the keyring: a typo");
        }
        other => panic!("{other:?}"),
    };
    verified(&known, &keyring).unwrap();

    source.set(None);
    keyring.age(SECOND);
    assert_paused(&unknown);
    verified(&known, &keyring).unwrap();
    keyring.age(30 * SECOND);
    assert_paused(&known);
    assert_paused(&known);
    assert_config(now(check_signer(&key, Some(&keyring), PATIENCE)), "a typo");

    source.set(Some(vec![entry(&key)]));
    keyring.age(SECOND);
    verified(&known, &keyring).unwrap();
}

#[test]
fn a_flood_of_unknown_ids_loads_four_times_a_second_at_most() {
    for keys in [Some(vec![]), None] {
        let (source, keyring) = Source::listing(vec![]);
        source.set(keys);
        let began = Instant::now();
        for id in 0..1000 {
            assert!(!matches!(now(keyring.find(&id.to_string())), Ok(Some(_))));
        }
        assert!(source.loads() as f64 <= 1.0 + 4.0 * began.elapsed().as_secs_f64());
    }
}

#[test]
fn lookups_share_a_load_survive_its_cancellation_and_do_not_wait_for_known_keys() {
    let (old, new) = (entry(&ed25519()), entry(&ed25519()));
    let (source, keyring) = Source::listing(vec![old.clone()]);
    now(keyring.reload()).unwrap();
    keyring.age(SECOND);
    source.set(Some(vec![new.clone()]));
    source.stalled.store(true, SeqCst);

    let mut lookups = [(); 3].map(|()| Box::pin(keyring.find(new.id())));
    assert!(
        lookups
            .iter_mut()
            .all(|lookup| lookup.now_or_never().is_none())
    );
    assert_eq!(now(keyring.find(old.id())).unwrap(), Some(old));

    let [cancelled, second, third] = lookups;
    drop(cancelled);
    source.stalled.store(false, SeqCst);
    assert_eq!(now(second).unwrap().as_ref(), Some(&new));
    assert_eq!(now(third).unwrap().as_ref(), Some(&new));
    assert_eq!(source.loads(), 3);
}

#[test]
fn a_key_listed_twice_must_agree_unless_it_is_compromised() {
    use ActorKind::{Human, Service};
    let signer = ed25519();
    let bound = |principal, context, kinds: &[ActorKind]| {
        Key::new(
            signer.public_key().clone(),
            principal,
            context,
            kinds.to_vec(),
        )
    };
    let key = bound("till", "billing", &[Service, Human]);
    let status =
        |keys: Vec<Key>| now(Keyring::new(keys).find(key.id())).map(|k| k.unwrap().status());

    let same = bound("till", "billing", &[Human, Service, Human]).retired();
    assert_eq!(status(vec![key.clone(), same]).unwrap(), KeyStatus::Retired);
    for other in [
        bound("agent", "billing", &[Service, Human]),
        bound("till", "support", &[Service, Human]),
        bound("till", "billing", &[Service]),
    ] {
        assert_config(status(vec![key.clone(), other.clone()]), "listed twice");
        for at in 0..3 {
            let mut keys = vec![key.clone(), other.clone()];
            keys.insert(at, key.clone().compromised().retired());
            assert_eq!(status(keys).unwrap(), KeyStatus::Compromised);
        }
    }
    assert_config(
        status(vec![bound("till ", "billing", &[Human])]),
        "with a space",
    );
    assert_config(
        status(vec![bound("zoe\u{308}", "billing", &[Human])]),
        "ASCII",
    );
    assert_config(
        status(vec![bound("till", "", &[Human])]),
        "`context` is empty",
    );
}

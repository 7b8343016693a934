//! Unwrapped keys, bounded in number and in age.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hashlink::LinkedHashMap;

use super::cipher::Secret;

/// A person's key, ready for use.
pub(super) struct Key {
    pub(super) id: String,
    pub(super) person: String,
    /// `None` if the person is erased.
    pub(super) secret: Option<Secret>,
    /// From before the store was asked, so an erasure that the answer missed came later.
    pub(super) asked_at: Instant,
}

pub(super) struct Cache {
    pub(super) max_age: Duration,
    pub(super) max_keys: usize,
    entries: Mutex<Entries>,
}

/// Each map has its oldest key first. Use does not renew one, or an erasure would never reach a busy person.
#[derive(Default)]
struct Entries {
    by_id: LinkedHashMap<String, Arc<Key>>,
    by_person: LinkedHashMap<String, Arc<Key>>,
    cleared_at: Option<Instant>,
}

impl Cache {
    pub(super) fn new(max_keys: usize, max_age: Duration) -> Self {
        Self {
            max_age,
            max_keys,
            entries: Mutex::default(),
        }
    }

    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_fresh(&self, key: &Key) -> bool {
        key.asked_at.elapsed() < self.max_age
    }

    pub(super) fn by_id(&self, id: &str) -> Option<Arc<Key>> {
        self.entries()
            .by_id
            .get(id)
            .filter(|it| self.is_fresh(it))
            .cloned()
    }

    pub(super) fn by_person(&self, person: &str) -> Option<Arc<Key>> {
        self.entries()
            .by_person
            .get(person)
            .filter(|it| self.is_fresh(it))
            .cloned()
    }

    /// Only a writer looks a key up by its person.
    pub(super) fn add(&self, key: &Arc<Key>, is_for_writing: bool) {
        let entries = &mut *self.entries();
        if entries.cleared_at >= Some(key.asked_at) {
            return;
        }
        entries.by_id.insert(key.id.clone(), Arc::clone(key));
        if is_for_writing {
            entries
                .by_person
                .insert(key.person.clone(), Arc::clone(key));
        }
        for map in [&mut entries.by_id, &mut entries.by_person] {
            while map.len() > self.max_keys || map.front().is_some_and(|it| !self.is_fresh(it.1)) {
                map.pop_front();
            }
        }
    }

    /// Also keeps out the answers that are on their way.
    pub(super) fn clear(&self) {
        let empty = Entries {
            cleared_at: Some(Instant::now()),
            ..Entries::default()
        };
        let _dropped_after_the_lock = std::mem::replace(&mut *self.entries(), empty);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(name: &str, age: Duration) -> Arc<Key> {
        let asked_at = Instant::now().checked_sub(age).unwrap();
        Arc::new(Key {
            id: name.into(),
            person: name.into(),
            secret: None,
            asked_at,
        })
    }

    #[test]
    fn it_keeps_only_the_newest_keys_and_none_past_its_age() {
        let cache = Cache::new(2, Duration::from_secs(5));
        for name in ["a", "b", "c"] {
            cache.add(&key(name, Duration::ZERO), true);
        }
        assert!(cache.by_id("a").is_none() && cache.by_person("a").is_none());
        assert!(cache.by_id("b").is_some() && cache.by_person("c").is_some());
        cache.add(&key("old", Duration::from_secs(5)), true);
        assert!(cache.by_id("old").is_none() && cache.by_person("old").is_none());
    }

    #[test]
    fn an_answer_from_before_a_clearing_is_not_kept() {
        let (cache, early) = (Cache::new(2, Duration::MAX), key("a", Duration::ZERO));
        cache.clear();
        cache.add(&early, false);
        assert!(cache.by_id("a").is_none());
    }
}

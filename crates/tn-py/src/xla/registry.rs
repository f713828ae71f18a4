//! Objects that compiled programs name by a string.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

/// Finds objects that something else keeps alive.
pub(super) struct Registry<T>(Mutex<BTreeMap<String, Weak<T>>>);

impl<T> Registry<T> {
    pub(super) const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    /// Enters an object, and forgets those that have gone.
    pub(super) fn insert(&self, key: String, object: &Arc<T>) {
        let mut entries = self.entries();
        entries.retain(|_, entry| entry.strong_count() > 0);
        entries.insert(key, Arc::downgrade(object));
    }

    pub(super) fn get(&self, key: &str) -> Option<Arc<T>> {
        self.entries().get(key)?.upgrade()
    }

    fn entries(&self) -> MutexGuard<'_, BTreeMap<String, Weak<T>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

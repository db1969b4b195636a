//! A map that remembers which of its rows may have changed, so that only those are stored.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent, bound(deserialize = "K: Ord + Deserialize<'de>, V: Deserialize<'de>"))]
pub(crate) struct Table<K, V> {
    rows: BTreeMap<K, V>,
    #[serde(skip, default = "BTreeSet::new")]
    touched: BTreeSet<K>,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { rows: BTreeMap::new(), touched: BTreeSet::new() }
    }
}

impl<K: Ord + Clone, V> Table<K, V> {
    pub(crate) fn edit(&mut self, key: &K) -> Option<&mut V> {
        self.rows.get_mut(key).inspect(|_| _ = self.touched.insert(key.clone()))
    }

    /// For a change that is often none. `change` returns whether it was one.
    pub(crate) fn update(&mut self, key: &K, change: impl FnOnce(&mut V) -> bool) {
        if self.rows.get_mut(key).is_some_and(change) {
            self.touched.insert(key.clone());
        }
    }

    pub(crate) fn edit_or(&mut self, key: &K, new: impl FnOnce() -> V) -> &mut V {
        self.touched.insert(key.clone());
        self.rows.entry(key.clone()).or_insert_with(new)
    }

    pub(crate) fn insert(&mut self, key: K, row: V) {
        self.touched.insert(key.clone());
        self.rows.insert(key, row);
    }

    /// Adds a row that need not be stored.
    pub(crate) fn insert_stored(&mut self, key: K, row: V) {
        self.rows.insert(key, row);
    }

    /// Makes a change that need not be stored.
    pub(crate) fn edit_stored(&mut self, key: &K, change: impl FnOnce(&mut V)) {
        self.rows.get_mut(key).map(change);
    }

    pub(crate) fn remove(&mut self, key: &K) -> Option<V> {
        self.rows.remove(key).inspect(|_| _ = self.touched.insert(key.clone()))
    }

    pub(crate) fn touch_all(&mut self) {
        self.touched.extend(self.rows.keys().cloned());
    }

    pub(crate) fn is_touched(&self) -> bool {
        !self.touched.is_empty()
    }

    /// The keys of the rows that were edited, added or removed since this was last called.
    pub(crate) fn take_touched(&mut self) -> BTreeSet<K> {
        std::mem::take(&mut self.touched)
    }
}

impl<K, V> Deref for Table<K, V> {
    type Target = BTreeMap<K, V>;

    fn deref(&self) -> &Self::Target {
        &self.rows
    }
}

//! What an object's metadata tells: whether it exists, whose it is, and whether it has changed.

use std::collections::BTreeMap;

use atoll_protocol::Digest;
use serde::Deserialize;
use serde_json::Value;

use crate::ownership::{self, Marks};

/// One look at one object.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sighting {
    /// The resourceVersion at which this was true. Of two sightings, the higher is the later.
    pub(crate) version: u64,
    /// `None` if it does not exist.
    pub(crate) found: Option<Found>,
}

/// An object that exists.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Found {
    pub(crate) uid: String,
    pub(crate) generation: Option<i64>,
    pub(crate) deleting: bool,
    /// It is annotated to survive pruning.
    pub(crate) keep: bool,
    pub(crate) marks: Marks,
    /// Of the set of fields that Atoll manages. Whoever edits or removes a field takes it out of that
    /// set, so while this stays the same there is no drift.
    pub(crate) fields: Option<Digest>,
    /// One of Atoll's applies holds all the fields that any release has set.
    pub(crate) has_one_applier: bool,
}

/// An object as a list or a watch of metadata gives it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Partial {
    pub(super) metadata: Metadata,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub(super) name: String,
    pub(super) namespace: Option<String>,
    pub(super) resource_version: String,
    #[serde(rename = "continue")]
    pub(super) next_page: Option<String>,
    uid: String,
    generation: Option<i64>,
    deletion_timestamp: Option<String>,
    annotations: BTreeMap<String, String>,
    managed_fields: Vec<Managed>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Managed {
    manager: String,
    operation: String,
    fields_v1: Value,
}

impl Sighting {
    /// Of a whole object, as the API server returned it.
    pub(crate) fn of(live: &Value) -> Self {
        Metadata::deserialize(&live["metadata"]).unwrap_or_default().present()
    }

    pub(crate) fn is_before(&self, other: &Self) -> bool {
        self.version < other.version
    }

    /// Of an object that a GET did not find. The answer has no version, so any other sighting is later.
    pub(crate) fn absent() -> Self {
        Self { version: 0, found: None }
    }
}

impl Metadata {
    pub(super) fn present(&self) -> Sighting {
        let ours = self.managed_fields.iter().filter(|entry| ownership::is_atoll_manager(&entry.manager));
        let ours: Vec<_> = ours.map(|entry| &entry.fields_v1).collect();
        let releases: Vec<_> =
            self.managed_fields.iter().filter(|it| ownership::is_release_manager(&it.manager)).collect();
        let found = Found {
            has_one_applier: matches!(releases[..], [only] if only.operation == "Apply" && ours.len() == 1),
            uid: self.uid.clone(),
            generation: self.generation,
            deleting: self.deletion_timestamp.is_some(),
            keep: ownership::says_keep(self.annotations.get(ownership::RESOURCE_POLICY).map(String::as_str)),
            marks: Marks::read(&self.annotations, &ours),
            fields: (!ours.is_empty()).then(|| Digest::of_document(&ours)),
        };
        Sighting { found: Some(found), ..self.absent() }
    }

    pub(super) fn absent(&self) -> Sighting {
        Sighting { version: self.resource_version.parse().unwrap_or(0), found: None }
    }
}

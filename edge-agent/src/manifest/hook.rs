//! Helm's hook annotations.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Object, ObjectId};

/// An object that is created around an install, upgrade, rollback or removal, and never maintained.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Hook {
    pub(crate) object: Object,
    /// Never empty.
    pub(crate) events: BTreeSet<HookEvent>,
    /// Lower weights run first.
    pub(crate) weight: i32,
    /// With Helm's default filled in.
    pub(crate) delete: BTreeSet<DeletePolicy>,
}

/// When a hook runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum HookEvent {
    PreInstall,
    PostInstall,
    PreUpgrade,
    PostUpgrade,
    PreRollback,
    PostRollback,
    PreDelete,
    PostDelete,
}

/// When a hook's object is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum DeletePolicy {
    #[serde(rename = "before-hook-creation")]
    BeforeCreation,
    #[serde(rename = "hook-succeeded")]
    Succeeded,
    #[serde(rename = "hook-failed")]
    Failed,
}

impl HookEvent {
    const ALL: [Self; 8] = [
        Self::PreInstall,
        Self::PostInstall,
        Self::PreUpgrade,
        Self::PostUpgrade,
        Self::PreRollback,
        Self::PostRollback,
        Self::PreDelete,
        Self::PostDelete,
    ];

    /// As Helm spells it.
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::PreInstall => "pre-install",
            Self::PostInstall => "post-install",
            Self::PreUpgrade => "pre-upgrade",
            Self::PostUpgrade => "post-upgrade",
            Self::PreRollback => "pre-rollback",
            Self::PostRollback => "post-rollback",
            Self::PreDelete => "pre-delete",
            Self::PostDelete => "post-delete",
        }
    }
}

impl DeletePolicy {
    const ALL: [Self; 3] = [Self::BeforeCreation, Self::Succeeded, Self::Failed];

    /// As Helm spells it.
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::BeforeCreation => "before-hook-creation",
            Self::Succeeded => "hook-succeeded",
            Self::Failed => "hook-failed",
        }
    }
}

/// What an object's annotations make of it.
pub(super) enum Role {
    Plain(Object),
    Hook(Hook),
    /// Only `helm test` would run it.
    Test,
    /// Helm drops an object that names an event that it does not know.
    Unknown {
        id: ObjectId,
        event: String,
    },
}

impl Role {
    pub(super) fn of(object: Object) -> Self {
        let Some(names) = object.annotation("helm.sh/hook") else { return Self::Plain(object) };
        let mut events = BTreeSet::new();
        for name in words(names).filter(|name| name != "test" && name != "test-success") {
            match HookEvent::ALL.into_iter().find(|event| event.as_str() == name) {
                Some(event) => events.insert(event),
                None => return Self::Unknown { id: object.id(), event: name },
            };
        }
        if events.is_empty() {
            return Self::Test;
        }
        // Helm reads an unquoted weight too, and takes what is no number for 0.
        let weight = &object.value()["metadata"]["annotations"]["helm.sh/hook-weight"];
        let weight = weight.as_str().map_or_else(|| weight.to_string(), str::to_owned).parse().unwrap_or(0);
        let delete = match object.annotation("helm.sh/hook-delete-policy") {
            Some(names) => words(names)
                .filter_map(|name| DeletePolicy::ALL.into_iter().find(|policy| policy.as_str() == name))
                .collect(),
            None => BTreeSet::from([DeletePolicy::BeforeCreation]),
        };
        Self::Hook(Hook { object, events, weight, delete })
    }
}

fn words(list: &str) -> impl Iterator<Item = String> {
    list.split(',').map(|word| word.trim().to_lowercase())
}

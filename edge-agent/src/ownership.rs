//! Who an object belongs to, and the marks that say so.
//!
//! Each bundle applies under a field manager of its own and names itself in an annotation. So a
//! second bundle's apply conflicts on that annotation, even if all the rest agrees.

use std::collections::BTreeMap;

use atoll_protocol::BundleName;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::manifest::Object;

/// Names the bundle. Empty on what Atoll made and no bundle holds, which any bundle may take.
pub(crate) const OWNER: &str = "atoll/owner";
/// The manager of writes that must not count as a bundle's desired state.
pub(crate) const HOUSEKEEPER: &str = "atoll";
/// Helm's annotation by which an object survives pruning and removal.
pub(crate) const RESOURCE_POLICY: &str = "helm.sh/resource-policy";

const MANAGER_PREFIX: &str = "atoll/";
const MAX_MANAGER_BYTES: usize = 128;
const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";

/// A Helm release's identity.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Release {
    pub(crate) name: String,
    pub(crate) namespace: String,
}

/// A bundle, as the writer of objects.
#[derive(Clone, Debug)]
pub(crate) struct Claimant {
    pub(crate) bundle: BundleName,
    pub(crate) release: Release,
}

/// The marks on a live object.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Marks {
    owner: Option<String>,
    /// The release that the object names, unless Atoll wrote that.
    helm: Option<Release>,
}

/// Whose a live object is, as one bundle sees it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Owner {
    Us,
    /// Atoll made it, and no bundle holds it.
    Vacant,
    Bundle(String),
    Helm(Release),
    /// It has no marks.
    Unknown,
}

pub(crate) fn says_keep(resource_policy: Option<&str>) -> bool {
    resource_policy.is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
}

pub(crate) fn is_atoll_manager(manager: &str) -> bool {
    manager.starts_with(MANAGER_PREFIX)
}

/// Whether a manager's fields came from a release, and so pass to whoever takes the object over.
pub(crate) fn is_release_manager(manager: &str) -> bool {
    is_atoll_manager(manager) || matches!(manager, "helm" | "fleetagent")
}

impl Claimant {
    pub(crate) fn manager(&self) -> String {
        let mut manager = format!("{MANAGER_PREFIX}{}", self.bundle);
        manager.truncate(MAX_MANAGER_BYTES);
        manager
    }

    /// Marks top-level metadata only, so no pod restarts for it. Helm's marks keep the way out open.
    pub(crate) fn mark(&self, object: &mut Object) {
        object.annotate(OWNER, self.bundle.as_str());
        object.annotate(RELEASE_NAME, &self.release.name);
        object.annotate(RELEASE_NAMESPACE, &self.release.namespace);
        object.label("app.kubernetes.io/managed-by", "Helm");
    }

    pub(crate) fn owner_of(&self, marks: &Marks) -> Owner {
        // Helm and Fleet leave our annotation in place when they take an object, so theirs counts first.
        let foreign = marks.helm.as_ref().filter(|release| **release != self.release);
        match (marks.owner.as_deref(), foreign, &marks.helm) {
            (_, Some(release), _) | (None, _, Some(release)) => Owner::Helm(release.clone()),
            (Some(""), ..) => Owner::Vacant,
            (Some(bundle), ..) if bundle == self.bundle.as_str() => Owner::Us,
            (Some(bundle), ..) => Owner::Bundle(bundle.to_owned()),
            (None, ..) => Owner::Unknown,
        }
    }
}

impl Marks {
    /// `ours` are the field sets of Atoll's managers.
    pub(crate) fn read(annotations: &BTreeMap<String, String>, ours: &[&Value]) -> Self {
        let helm = annotations.get(RELEASE_NAME).map(|name| Release {
            name: name.clone(),
            namespace: annotations.get(RELEASE_NAMESPACE).cloned().unwrap_or_default(),
        });
        let we_wrote = |key: &str| {
            ours.iter().any(|fields| fields["f:metadata"]["f:annotations"].get(format!("f:{key}")).is_some())
        };
        let helm = helm.filter(|_| !(we_wrote(RELEASE_NAME) && we_wrote(RELEASE_NAMESPACE)));
        Self { owner: annotations.get(OWNER).cloned(), helm }
    }
}

impl Owner {
    /// For a status.
    pub(crate) fn name(&self) -> Option<String> {
        match self {
            Self::Bundle(bundle) => Some(bundle.clone()),
            Self::Helm(Release { name, namespace }) => Some(format!("Helm release {namespace}/{name}")),
            Self::Us | Self::Vacant | Self::Unknown => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn release(name: &str) -> Release {
        Release { name: name.into(), namespace: "apps".into() }
    }

    fn owner(bundle: Option<&str>, helm: Option<&str>, we_wrote_it: bool) -> Owner {
        let annotations =
            [(OWNER, bundle), (RELEASE_NAME, helm), (RELEASE_NAMESPACE, helm.and(Some("apps")))];
        let annotations =
            annotations.into_iter().filter_map(|(key, value)| Some((key.into(), value?.into())));
        let keys = json!({format!("f:{RELEASE_NAME}"): {}, format!("f:{RELEASE_NAMESPACE}"): {}});
        let fields = if we_wrote_it { json!({"f:metadata": {"f:annotations": keys}}) } else { json!({}) };
        let shop = Claimant { bundle: "shop".parse().unwrap(), release: release("shop") };
        shop.owner_of(&Marks::read(&annotations.collect(), &[&fields]))
    }

    #[test]
    fn the_annotation_names_the_owner() {
        assert_eq!(owner(Some("shop"), Some("shop"), true), Owner::Us);
        assert_eq!(owner(Some("billing"), Some("billing"), true), Owner::Bundle("billing".into()));
        assert_eq!(owner(Some(""), None, false), Owner::Vacant);
        assert_eq!(owner(None, None, false), Owner::Unknown);
    }

    #[test]
    fn helm_taking_an_object_shows_though_our_annotation_stays() {
        assert_eq!(owner(Some("shop"), Some("theirs"), false), Owner::Helm(release("theirs")));
    }

    #[test]
    fn a_renamed_release_and_a_restored_object_are_still_ours() {
        assert_eq!(owner(Some("shop"), Some("former-name"), true), Owner::Us);
        assert_eq!(owner(Some("shop"), Some("shop"), false), Owner::Us);
    }

    #[test]
    fn a_helm_release_of_the_same_name_is_not_ours_until_it_is_taken() {
        assert_eq!(owner(None, Some("shop"), false), Owner::Helm(release("shop")));
    }
}

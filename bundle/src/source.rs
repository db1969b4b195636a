//! What is said about a repository from outside it: where to look, whom it is for, and what it may do.

use atoll_protocol::{Labels, Selector, SourceName, Workspace};
use serde::{Deserialize, Serialize};

use crate::{CorrectDrift, Matcher, Target};

/// A folder of bundles, as a GitRepo or the command line describes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// The start of its bundles' derived names.
    pub name: SourceName,
    /// Where its bundles and their clusters are.
    #[serde(default)]
    pub workspace: Workspace,
    /// Given to each bundle, beneath the bundle's own.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// Globs of the folders to search for bundles. None means the root.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    /// Bundles named one by one. With any, `paths` is not used.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bundles: Vec<BundlePath>,
    /// The clusters that it is for. None means the group `default`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<Target>,
    /// A bundle's `overrideTargets` may select clusters that `targets` does not.
    #[serde(default)]
    pub allow_override_targets: bool,
    /// Takes the place of `namespace` in every bundle and customization.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_namespace: Option<String>,
    /// Takes the place of `serviceAccount` in every bundle and customization.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service_account: Option<String>,
    /// Pauses every bundle.
    #[serde(default)]
    pub paused: bool,
    /// Turns `keepResources` on in every bundle.
    #[serde(default)]
    pub keep_resources: bool,
    /// Turns `deleteNamespace` on in every bundle.
    #[serde(default)]
    pub delete_namespace: bool,
    /// If enabled, it replaces each bundle's. Otherwise it counts where a bundle does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub correct_drift: Option<CorrectDrift>,
    /// A change redeploys every bundle.
    #[serde(default)]
    pub force_sync_generation: i64,
    /// A Secret on each cluster with credentials for charts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub helm_secret_name: Option<String>,
    /// The same, with credentials by bundle folder. It wins over `helm_secret_name`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub helm_secret_name_for_paths: Option<String>,
    /// The chart addresses that may be sent those credentials. Without it, none may.
    #[serde(default, rename = "helmRepoURLRegex", skip_serializing_if = "Option::is_none")]
    pub helm_repo_url_regex: Option<String>,
}

/// One bundle, named by its folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BundlePath {
    /// The folder, from the source's root.
    pub base: String,
    /// A file to read in place of `fleet.yaml`, from `base`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub options: Option<String>,
}

impl Source {
    /// A source that is searched from its root, is for every cluster, and imposes nothing.
    pub fn new(name: SourceName, workspace: Workspace) -> Self {
        Self {
            name,
            workspace,
            labels: Labels::new(),
            paths: Vec::new(),
            bundles: Vec::new(),
            targets: targets_for(Selector::default()),
            allow_override_targets: false,
            target_namespace: None,
            service_account: None,
            paused: false,
            keep_resources: false,
            delete_namespace: false,
            correct_drift: None,
            force_sync_generation: 0,
            helm_secret_name: None,
            helm_secret_name_for_paths: None,
            helm_repo_url_regex: None,
        }
    }

    /// Makes it a source for exactly the clusters whose labels match.
    pub fn select(&mut self, selector: Selector) {
        self.targets = targets_for(selector);
    }

    pub(crate) fn targets_every_cluster(&self) -> bool {
        self.targets.iter().any(|target| target.matcher == Matcher::selecting(Selector::default()))
    }
}

fn targets_for(selector: Selector) -> Vec<Target> {
    vec![Target { name: String::new(), matcher: Matcher::selecting(selector) }]
}

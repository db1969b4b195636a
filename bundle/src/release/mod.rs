//! A bundle at one moment, with everything read from disk and nothing yet chosen for any cluster.

mod explain;
mod layout;
mod select;
mod spec;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use atoll_protocol::spec::{Dependency, HelmSecret};
use atoll_protocol::{BlobRef, BundleName, Digest, Files, Labels, SourceName, Workspace};
use serde::{Deserialize, Serialize};

pub use explain::{CustomizationVerdict, Explanation, Setting, Verdict};
pub(crate) use layout::{Layout, Variant};
pub use spec::{Placement, SpecError};

use crate::definition::{Customization, Definition, Mode};
use crate::options::Options;
use crate::{RolloutStrategy, Source, Target};

/// One version of a bundle. Equal inputs give equal releases: the commit, comments and the order of
/// keys are no part of it.
///
/// It holds every cluster's values and overlays, so it must never be sent to a cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    version: FormatVersion,
    /// The bundle's name.
    pub name: BundleName,
    /// Only clusters of this workspace can get it.
    pub workspace: Workspace,
    /// What yielded it.
    pub source: SourceName,
    /// The bundle's folder, from the source's root. The root itself is `""`.
    pub path: String,
    /// The bundle or its source asks that changes be held back.
    pub paused: bool,
    /// How it spreads.
    pub rollout: RolloutStrategy,
    /// The files that all of its clusters share, if it needs any.
    pub files: Option<BlobRef>,
    pub(crate) labels: Labels,
    pub(crate) depends_on: Vec<Dependency>,
    /// The source's, unless the bundle is free of them.
    targets: Option<Vec<Target>>,
    /// If it is present and empty, the customizations select.
    override_targets: Option<Vec<Target>>,
    mode: Mode,
    options: Options,
    customizations: Vec<Customization>,
    pub(crate) layout: Layout,
    /// By name. They are kept out of `files`, so that a cluster gets only its own.
    pub(crate) overlays: BTreeMap<String, Files>,
    /// By the chart address that each may be sent to.
    pub(crate) helm_secrets: BTreeMap<String, HelmSecret>,
    pub(crate) insecure_skip_tls_verify: bool,
    pub(crate) poll_interval: Option<Duration>,
}

/// Refuses to be read from a later format, whose meaning this version could get wrong.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "u32")]
struct FormatVersion(u32);

impl FormatVersion {
    const CURRENT: Self = Self(1);
}

impl TryFrom<u32> for FormatVersion {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        if version > Self::CURRENT.0 {
            return Err(format!(
                "the release is in format {version}, which a later Atoll wrote; upgrade this one"
            ));
        }
        Ok(Self(version))
    }
}

impl Release {
    /// Identifies it. Two scans that would deploy the same give the same digest.
    pub fn digest(&self) -> Digest {
        Digest::of_document(self)
    }

    /// A release with no files, of a definition as it stands.
    pub(crate) fn new(name: BundleName, source: &Source, definition: &Definition) -> Self {
        let free = source.allow_override_targets && definition.override_targets.is_some();
        let mut release = Self {
            version: FormatVersion::CURRENT,
            name,
            workspace: source.workspace.clone(),
            source: source.name.clone(),
            path: String::new(),
            paused: definition.paused || source.paused,
            rollout: definition.rollout.clone(),
            files: None,
            labels: source.labels.clone().into_iter().chain(definition.labels.clone()).collect(),
            depends_on: definition.depends_on.clone(),
            targets: (!free).then(|| source.targets.clone()),
            override_targets: definition.override_targets.clone(),
            mode: definition.mode,
            options: definition.options.clone(),
            customizations: definition.customizations.clone(),
            layout: Layout::default(),
            overlays: BTreeMap::new(),
            helm_secrets: BTreeMap::new(),
            insecure_skip_tls_verify: false,
            poll_interval: None,
        };
        if release.customizations_select() {
            release.mode = Mode::FirstMatch;
        }
        release
    }

    /// Lets the chart addresses that pass the test be sent the credentials in a Secret.
    pub(crate) fn trust(&mut self, secret: &HelmSecret, trusted: impl Fn(&str) -> bool) {
        let addresses: BTreeSet<_> = self.blocks().filter_map(|options| options.helm.address()).collect();
        let trusted = addresses.into_iter().filter(|address| trusted(address));
        self.helm_secrets = trusted.map(|address| (address.to_owned(), secret.clone())).collect();
    }

    fn blocks(&self) -> impl Iterator<Item = &Options> {
        std::iter::once(&self.options)
            .chain(self.customizations.iter().map(|customization| &customization.options))
    }
}

//! Whether a cluster gets a release, and with which customizations.

use atoll_protocol::Cluster;

use super::Release;
use crate::definition::{Customization, Mode};
use crate::options::Options;
use crate::{ClusterGroup, Target, template};

/// What selected a cluster, or kept it out.
pub(super) enum Selection<'a> {
    BySource(Target),
    ByOverride(Target),
    ByCustomization(&'a Customization),
    OtherWorkspace,
    OutsideSource,
    OutsideBundle,
}

impl Release {
    /// Whether the cluster is among its targets, even if `doNotDeploy` then skips it.
    pub fn selects(&self, cluster: &Cluster, groups: &[ClusterGroup]) -> bool {
        use Selection::{ByCustomization, ByOverride, BySource};
        matches!(self.selection(cluster, groups), BySource(_) | ByOverride(_) | ByCustomization(_))
    }

    /// Which customizations a cluster gets, unless it is not selected. Clusters with the same answer get the
    /// same spec, if the release [is not templated](Self::is_templated).
    pub fn treatment(&self, cluster: &Cluster, groups: &[ClusterGroup]) -> Option<Vec<usize>> {
        let numbered = self.customizations.iter().enumerate();
        let matching = numbered.filter(|(_, entry)| entry.matcher.matches(cluster, groups));
        self.selects(cluster, groups).then(|| matching.map(|(at, _)| at).collect())
    }

    /// Whether any of its values may depend on a cluster's name, labels or other particulars.
    pub fn is_templated(&self) -> bool {
        self.blocks()
            .any(|options| template::is_used(&options.helm.all_values(), &options.helm.template_values))
    }

    pub(super) fn selection(&self, cluster: &Cluster, groups: &[ClusterGroup]) -> Selection<'_> {
        let first_of = |targets: &[Target]| {
            let default = targets.is_empty().then(Target::default_group);
            targets.iter().chain(&default).find(|target| target.matcher.matches(cluster, groups)).cloned()
        };
        if cluster.workspace != self.workspace {
            return Selection::OtherWorkspace;
        }
        let by_source = match self.targets.as_deref().map(first_of) {
            Some(None) => return Selection::OutsideSource,
            allowed => allowed.flatten(),
        };
        let selected = match &self.override_targets {
            None => by_source.map(Selection::BySource),
            Some(_) if self.customizations_select() => {
                self.matching(cluster, groups).next().map(Selection::ByCustomization)
            }
            Some(targets) => first_of(targets).map(Selection::ByOverride),
        };
        selected.unwrap_or(Selection::OutsideBundle)
    }

    pub(super) fn customizations_select(&self) -> bool {
        self.override_targets.as_ref().is_some_and(Vec::is_empty) && !self.customizations.is_empty()
    }

    fn matching(&self, cluster: &Cluster, groups: &[ClusterGroup]) -> impl Iterator<Item = &Customization> {
        self.customizations.iter().filter(|entry| entry.matcher.matches(cluster, groups))
    }

    /// The customizations that apply, in order.
    pub(super) fn applied(&self, cluster: &Cluster, groups: &[ClusterGroup]) -> Vec<&Customization> {
        let count = match self.mode {
            Mode::FirstMatch => 1,
            Mode::AllMatches => usize::MAX,
        };
        self.matching(cluster, groups).take(count).collect()
    }

    /// Customizations are merged with each other first, and only then onto the top block.
    pub(super) fn merged(&self, applied: &[&Customization]) -> Options {
        let mut options = self.options.clone();
        if let [first, rest @ ..] = applied {
            let mut together = first.options.clone();
            rest.iter().for_each(|next| together.merge(&next.options));
            options.merge(&together);
        }
        options
    }
}

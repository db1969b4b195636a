//! Which clusters an entry means: Fleet's four matchers, and the groups that two of them name.

use std::fmt;

use atoll_protocol::{Cluster, Labels, Selector, Workspace};
use serde::{Deserialize, Serialize};

use crate::read::{Cursor, Fields, Read};

/// Rancher generates its clusters' names, and keeps the ones that people see in this label.
const DISPLAY_NAME: &str = "management.cattle.io/cluster-display-name";

/// Matches a cluster if it has at least one criterion, and all that it has hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Matcher {
    /// The cluster's name, or its display name in Rancher.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_name: Option<String>,
    /// Tests the cluster's labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_selector: Option<Selector>,
    /// The name of a group that the cluster is in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_group: Option<String>,
    /// Tests the labels of a group that the cluster is in: the same group, if one is also named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_group_selector: Option<Selector>,
}

/// A [`Matcher`] in a list that selects clusters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    /// For people. It may be empty.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Which clusters it selects.
    #[serde(flatten)]
    pub matcher: Matcher,
}

/// A named set of the clusters of one workspace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterGroup {
    /// Unique in a workspace.
    pub name: String,
    /// Where its members are.
    pub workspace: Workspace,
    /// What `clusterGroupSelector` tests.
    #[serde(default)]
    pub labels: Labels,
    /// Chooses the members. Without one there are none.
    #[serde(default)]
    pub selector: Option<Selector>,
}

impl ClusterGroup {
    /// Whether the cluster is a member.
    pub fn contains(&self, cluster: &Cluster) -> bool {
        self.workspace == cluster.workspace
            && self.selector.as_ref().is_some_and(|selector| selector.matches(&cluster.labels))
    }
}

impl Matcher {
    /// Whether it means this cluster. `groups` may hold any groups; membership is tested here.
    pub fn matches(&self, cluster: &Cluster, groups: &[ClusterGroup]) -> bool {
        let is_named =
            |name: &String| cluster.name.as_str() == name || cluster.labels.get(DISPLAY_NAME) == Some(name);
        !self.is_empty()
            && self.cluster_name.as_ref().is_none_or(is_named)
            && self.cluster_selector.as_ref().is_none_or(|selector| selector.matches(&cluster.labels))
            && self.matches_a_group(cluster, groups)
    }

    /// A cluster in no group is tested as if in one without a name or labels.
    fn matches_a_group(&self, cluster: &Cluster, groups: &[ClusterGroup]) -> bool {
        let holds = |name: &str, labels: &Labels| {
            self.cluster_group.as_ref().is_none_or(|wanted| wanted == name)
                && self.cluster_group_selector.as_ref().is_none_or(|selector| selector.matches(labels))
        };
        let mut own = groups.iter().filter(|group| group.contains(cluster)).peekable();
        match own.peek() {
            Some(_) => own.any(|group| holds(&group.name, &group.labels)),
            None => holds("", &Labels::new()),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn selecting(selector: Selector) -> Self {
        Self { cluster_selector: Some(selector), ..Self::default() }
    }

    pub(crate) fn read(fields: &mut Fields<'_>) -> Self {
        Self {
            cluster_name: fields.text("clusterName"),
            cluster_selector: fields.optional("clusterSelector"),
            cluster_group: fields.text("clusterGroup"),
            cluster_group_selector: fields.optional("clusterGroupSelector"),
        }
    }
}

impl fmt::Display for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labelled = |noun: &str, selector: &Selector| match selector.to_string() {
            terms if terms.is_empty() => format!("any {noun}"),
            terms => format!("{noun} labels {terms}"),
        };
        let criteria = [
            self.cluster_name.as_ref().map(|name| format!("cluster {name}")),
            self.cluster_selector.as_ref().map(|selector| labelled("cluster", selector)),
            self.cluster_group.as_ref().map(|name| format!("group {name}")),
            self.cluster_group_selector.as_ref().map(|selector| labelled("group", selector)),
        ];
        let criteria: Vec<_> = criteria.into_iter().flatten().collect();
        if criteria.is_empty() { f.write_str("no cluster") } else { f.write_str(&criteria.join(" and ")) }
    }
}

impl Target {
    /// What an empty list of targets stands for.
    pub(crate) fn default_group() -> Self {
        Self {
            name: String::new(),
            matcher: Matcher { cluster_group: Some("default".into()), ..Matcher::default() },
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.name.is_empty() { self.matcher.fmt(f) } else { write!(f, "{} ({})", self.name, self.matcher) }
    }
}

impl Read for Target {
    fn read(at: Cursor<'_>) -> Option<Self> {
        at.fields(|fields| {
            fields.loosely(|fields| Self { name: fields.get("name"), matcher: Matcher::read(fields) })
        })
    }
}

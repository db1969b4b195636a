//! Previews: the hub says which specs would change, and both sides are rendered and compared here.

pub(crate) mod compare;

use std::collections::{BTreeMap, BTreeSet};

use atoll_edge_agent::preview::{Preview, Previewer};
use atoll_protocol::api::{Change, FleetStatus};
use atoll_protocol::{Blob, BlobRef, BundleName, ClusterName, Files, Spec, causes};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

pub(crate) use self::compare::{Difference, Verb};
use crate::client::{CallError, Client};

const PREVIEWS_AT_ONCE: usize = 2;

#[derive(Serialize)]
pub(crate) struct Plan {
    pub(crate) changes: Vec<Group>,
    /// The removals would wait for approval.
    pub(crate) held: bool,
    /// What is wrong with the source.
    pub(crate) errors: Vec<String>,
}

/// Clusters on which one bundle would change alike.
#[derive(PartialEq, Serialize)]
pub(crate) struct Group {
    pub(crate) bundle: BundleName,
    pub(crate) action: Action,
    pub(crate) clusters: BTreeSet<ClusterName>,
    pub(crate) objects: Vec<Difference>,
    /// A diff of the options and, where objects cannot be shown, of the chart reference and the values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) settings: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Action {
    Install,
    Update,
    Uninstall,
    Fail,
}

/// What a chart's range of versions would stand for after the change.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ranges {
    /// What it does now, since the release is the same.
    Pinned,
    Afresh,
}

pub(crate) struct Previews<'a> {
    hub: &'a Client,
    previewer: Previewer,
    /// Files that the hub does not have yet.
    local: BTreeMap<BlobRef, Blob>,
    ranges: Ranges,
}

/// One side of a change.
enum Side {
    Rendered(Preview),
    /// Its chart cannot be fetched from here, for this cause.
    Unreachable(String),
    Broken(String),
}

impl Plan {
    pub(crate) fn deployments(&self, action: Action) -> usize {
        self.changes.iter().filter(|group| group.action == action).map(|group| group.clusters.len()).sum()
    }
}

impl<'a> Previews<'a> {
    pub(crate) fn new(
        hub: &'a Client,
        kube_version: Option<String>,
        local: impl IntoIterator<Item = Blob>,
        ranges: Ranges,
    ) -> Self {
        let local = local.into_iter().map(|blob| (blob.reference(), blob)).collect();
        Self { hub, previewer: Previewer::new(kube_version), local, ranges }
    }

    /// `status` says which chart versions run now.
    pub(crate) async fn plan(&self, changes: Vec<Change>, status: &FleetStatus) -> Result<Plan, CallError> {
        let charts = status
            .deployments
            .iter()
            .filter_map(|it| Some(((&it.bundle, &it.cluster), &*it.chart.as_ref()?.version)));
        let charts: BTreeMap<_, _> = charts.collect();
        let mut alike = BTreeMap::<_, BTreeSet<_>>::new();
        for it in &changes {
            let running = charts.get(&(&it.bundle, &it.cluster)).copied();
            alike
                .entry((&it.bundle, it.before, it.after, &it.error, running))
                .or_default()
                .insert(it.cluster.clone());
        }
        let previews =
            alike.into_iter().map(|((bundle, before, after, error, running), clusters)| async move {
                let (objects, settings, notes) = Default::default();
                let mut group = Group {
                    bundle: bundle.clone(),
                    action: Action::Fail,
                    clusters,
                    objects,
                    settings,
                    notes,
                    error: error.clone(),
                };
                if error.is_none() {
                    self.fill(&mut group, before, after, running).await?;
                }
                Ok::<_, CallError>(group)
            });
        let groups = stream::iter(previews).buffered(PREVIEWS_AT_ONCE).try_collect::<Vec<_>>().await;
        Ok(Plan { changes: merged(groups?), held: false, errors: Vec::new() })
    }

    async fn fill(
        &self,
        group: &mut Group,
        before: Option<BlobRef>,
        after: Option<BlobRef>,
        running: Option<&str>,
    ) -> Result<(), CallError> {
        let (old, new) = (self.spec(before).await?, self.spec(after).await?);
        group.action = match (&old, &new) {
            (None, _) => Action::Install,
            (_, None) => Action::Uninstall,
            _ => Action::Update,
        };
        let keeps_version = self.ranges == Ranges::Pinned
            || old.as_ref().map(|it| &it.content) == new.as_ref().map(|it| &it.content);
        let was = self.side(&group.bundle, old.as_ref(), running).await?;
        let will_be = self.side(&group.bundle, new.as_ref(), running.filter(|_| keeps_version)).await?;
        let shows_objects = matches!((&was, &will_be), (Side::Rendered(_), Side::Rendered(_)));
        match (was, will_be) {
            (_, Side::Broken(why)) => (group.action, group.error) = (Action::Fail, Some(why)),
            (Side::Rendered(was), Side::Rendered(will_be)) => {
                group.objects = compare::objects(
                    old.as_ref().map(|spec| (spec, &was)),
                    new.as_ref().map(|spec| (spec, &will_be)),
                );
                group.notes = will_be.warnings;
            }
            (_, Side::Unreachable(why)) | (Side::Unreachable(why), _) => {
                group.notes.push(format!("the chart cannot be fetched from here, so only its reference and values are compared: {why}"));
            }
            (Side::Broken(why), _) => group
                .notes
                .push(format!("what is assigned now does not render, so only settings are compared: {why}")),
        }
        if group.action == Action::Update || (group.action == Action::Install && !shows_objects) {
            group.settings = compare::settings(old.as_ref(), new.as_ref(), !shows_objects);
        }
        Ok(())
    }

    async fn spec(&self, blob: Option<BlobRef>) -> Result<Option<Spec>, CallError> {
        match blob {
            Some(blob) => self.hub.download(blob).await.map(Some),
            None => Ok(None),
        }
    }

    async fn side(
        &self,
        bundle: &BundleName,
        spec: Option<&Spec>,
        pin: Option<&str>,
    ) -> Result<Side, CallError> {
        let Some(spec) = spec else { return Ok(Side::Rendered(Preview::default())) };
        let files: Files = match spec.content.files.map(|blob| (blob, self.local.get(&blob))) {
            Some((_, Some(local))) => local.unpack().map_err(CallError::unreadable)?,
            Some((blob, None)) => self.hub.download(blob).await?,
            None => Files::new(),
        };
        let render = || self.previewer.preview(bundle, spec, &files, pin);
        Ok(match render().await {
            // A chart that makes up passwords or certificates differs from itself, and that is no change.
            Ok(first) if spec.content.chart.is_some() => match render().await {
                Ok(second) => Side::Rendered(compare::without_chance(first, &second)),
                Err(_) => Side::Rendered(first),
            },
            Ok(only) => Side::Rendered(only),
            Err(error) if error.is_fetch() => Side::Unreachable(causes(&error)),
            Err(error) => Side::Broken(causes(&error)),
        })
    }
}

/// Clusters whose specs differ may still see the same change.
fn merged(groups: Vec<Group>) -> Vec<Group> {
    let mut merged: Vec<(Group, BTreeSet<_>)> = Vec::new();
    for mut group in groups {
        let mut clusters = std::mem::take(&mut group.clusters);
        match merged.iter_mut().find(|(known, _)| *known == group) {
            Some((_, known)) => known.append(&mut clusters),
            None => merged.push((group, clusters)),
        }
    }
    merged.sort_by(|(a, of_a), (b, of_b)| (&a.bundle, of_a).cmp(&(&b.bundle, of_b)));
    merged.into_iter().map(|(group, clusters)| Group { clusters, ..group }).collect()
}

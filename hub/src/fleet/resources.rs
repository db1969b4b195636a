//! Fleet's own resources, as `atoll apply -f` gives them.

use std::sync::Arc;

use atoll_bundle::Source;
use atoll_bundle::resource::{self, Object, Resource, Schedule};
use atoll_protocol::Cluster;
use atoll_protocol::api::{self, Outcome, SourceKind};
use atoll_protocol::window::Window;
use serde::Deserialize;

use super::records::{ClusterRecord, Manifest, Origin, ResourceKey, Scoped};
use super::sources::Findings;
use super::{Fleet, conflict, done, invalid, not_found};
use crate::git::GitSpec;

const KINDS: [&str; 7] = ["Cluster", "ClusterGroup", "ConfigMap", "GitRepo", "HelmOp", "Schedule", "Secret"];

impl Fleet {
    /// Takes all of the resources, or none.
    pub(crate) fn apply_resources(
        &mut self,
        request: api::ApplyResources,
    ) -> Result<api::AppliedResources, api::Error> {
        let workspace = request.workspace.unwrap_or_default();
        let (mut objects, mut warnings) = (Vec::new(), Vec::new());
        // The diagnostics count lines of a text that nobody wrote.
        let unlocated = |diagnostic| atoll_bundle::Diagnostic { line: None, ..diagnostic }.to_string();
        for manifest in &request.resources {
            let parsed = resource::parse(manifest.to_string().as_bytes(), &workspace)
                .map_err(|why| invalid(unlocated(why)))?;
            warnings.extend(parsed.warnings.into_iter().map(unlocated));
            objects.extend(parsed.objects);
        }
        for object in &objects {
            self.check(object)?;
            if let Resource::GitRepo(repo) = &object.resource {
                warnings.extend(self.cautions(&repo.source, &objects));
            }
        }

        let mut resources = Vec::new();
        for object in objects {
            let (kind, workspace, name) =
                (object.kind().to_owned(), object.workspace().clone(), object.name().to_owned());
            resources.push(api::AppliedResource {
                kind,
                workspace,
                name,
                outcome: self.take_resource(object),
            });
        }
        if resources.iter().any(|resource| resource.outcome != Outcome::Unchanged) {
            self.index_resources();
        }
        let held_before = self.holds().count();
        self.settle();
        if self.holds().count() > held_before {
            warnings.extend(self.tables.sources.keys().filter_map(|source| self.held_in(source)));
        }
        Ok(api::AppliedResources { resources, warnings })
    }

    pub(crate) fn delete_resource(&mut self, request: &api::DeleteResource) -> Result<api::Done, api::Error> {
        let (kind, name, workspace) =
            (Self::kind_named(&request.kind)?, &request.name, request.workspace.as_ref());
        let missing = || not_found(format!("there is no {kind} {name}; `atoll get` lists what there is"));
        if kind == "Cluster" {
            return self.remove_cluster(&name.parse().map_err(invalid)?);
        }
        if matches!(kind, "GitRepo" | "HelmOp") {
            let source = self.find_source(workspace, name)?;
            let is_that_kind = format!("{:?}", self.tables.sources[&source].origin.kind()) == kind;
            return if is_that_kind { Ok(self.delete_source(&source)) } else { Err(missing()) };
        }
        let key = ResourceKey {
            kind: kind.to_owned(),
            workspace: workspace.cloned().unwrap_or_default(),
            name: name.clone(),
        };
        self.tables.resources.remove(&key).ok_or_else(missing)?;
        self.index_resources();
        Ok(done(true, format!("Deleted {kind} {name}.")))
    }

    /// The kind that a word stands for, in any case, singular or plural.
    pub(crate) fn kind_named(word: &str) -> Result<&'static str, api::Error> {
        let singular = word.strip_suffix(['s', 'S']).unwrap_or(word);
        let kind = KINDS.into_iter().find(|kind| kind.eq_ignore_ascii_case(singular));
        kind.ok_or_else(|| {
            invalid(format!("{word:?} is not a kind of resource; use one of {}", KINDS.join(", ")))
        })
    }

    /// Groups, data and Schedules can bear on any cluster, so all are looked at again.
    pub(super) fn index_resources(&mut self) {
        let (mut groups, mut data) = (Vec::new(), Vec::new());
        for Manifest(object) in self.tables.resources.values() {
            match &object.resource {
                Resource::ClusterGroup(group) => groups.push(group.clone()),
                Resource::Data(object) => data.push(object.clone()),
                _ => {}
            }
        }
        if groups != self.groups || data != self.data {
            (self.groups, self.data) = (groups, data);
            self.placements.clear();
            self.replan_all();
        }
        self.tables
            .clusters
            .keys()
            .cloned()
            .collect::<Vec<_>>()
            .iter()
            .for_each(|cluster| self.update_windows(cluster));
    }

    pub(super) fn windows_of(&self, cluster: &Cluster) -> Vec<Window> {
        let schedules =
            self.tables.resources.values().filter_map(|Manifest(object)| match &object.resource {
                Resource::Schedule(schedule) if schedule.workspace == cluster.workspace => Some(schedule),
                _ => None,
            });
        schedules
            .filter(|it| it.targets.iter().any(|target| target.matcher.matches(cluster, &self.groups)))
            .map(window)
            .collect()
    }

    fn check(&self, object: &Object) -> Result<(), api::Error> {
        let refuse =
            |why: &dyn std::fmt::Display| invalid(format!("{} {}: {why}", object.kind(), object.name()));
        let (key, kind, scan) = match &object.resource {
            Resource::Schedule(schedule) => return window(schedule).check().map_err(|why| refuse(&why)),
            Resource::GitRepo(repo) => {
                GitSpec::deserialize(&object.manifest["spec"]).map_err(|why| refuse(&why))?;
                (
                    Scoped::new(&repo.source.workspace, &repo.source.name),
                    SourceKind::GitRepo,
                    Some(&repo.source),
                )
            }
            Resource::HelmOp(release) => {
                (Scoped::new(&release.workspace, &release.source), SourceKind::HelmOp, None)
            }
            _ => return Ok(()),
        };
        let Some(rival) = self.live_kind(&key).filter(|rival| *rival != kind) else { return Ok(()) };
        let remedy = match (&self.tables.sources[&key].origin, scan) {
            // A directory that has moved into Git. One with other paths more likely just has the same name.
            (Origin::Directory(old), Some(new))
                if (&old.paths, &old.bundles) == (&new.paths, &new.bundles) =>
            {
                return Ok(());
            }
            (Origin::Directory(_), Some(_)) => "choose another, or take it over by giving the same `paths`",
            _ => "choose another",
        };
        Err(conflict(format!("{} is the name of a {rival:?} source; {remedy}", key.name)))
    }

    /// What the author of a GitRepo may not expect of it.
    fn cautions(&self, source: &Source, others: &[Object]) -> impl Iterator<Item = String> {
        let (workspace, name) = (&source.workspace, &source.name);
        let takes_over = self.live_kind(&Scoped::new(workspace, name)) == Some(SourceKind::Directory);
        let new_groups = others.iter().filter_map(|object| match &object.resource {
            Resource::ClusterGroup(group) => Some(group),
            _ => None,
        });
        let has_default =
            self.groups.iter().chain(new_groups).any(|it| it.workspace == *workspace && it.name == "default");
        [
            takes_over.then_some("takes over the directory source of that name, and its bundles"),
            (source.targets.is_empty() && !has_default)
                .then_some("is for no cluster: it has no `targets`, and there is no ClusterGroup `default`"),
        ]
        .into_iter()
        .flatten()
        .map(move |caution| format!("GitRepo {name} {caution}"))
    }

    fn take_resource(&mut self, object: Object) -> Outcome {
        match object.resource.clone() {
            Resource::GitRepo(repo) => self.set_origin(
                &Scoped::new(&repo.source.workspace, &repo.source.name),
                Origin::Resource(Manifest(object)),
            ),
            Resource::HelmOp(release) => {
                let key = Scoped::new(&release.workspace, &release.source);
                let outcome = self.set_origin(&key, Origin::Resource(Manifest(object)));
                let bundles = [(release.name.clone(), Ok(Arc::from(release)))].into();
                self.take_scan(&key, Findings { bundles, ..Findings::default() });
                outcome
            }
            Resource::Cluster { cluster, paused } => {
                let outcome = match self.tables.clusters.get(&cluster.name) {
                    Some(known) if known.cluster == cluster && known.paused == paused => {
                        return Outcome::Unchanged;
                    }
                    Some(_) => Outcome::Changed,
                    None => Outcome::Created,
                };
                self.tables.clusters.edit_or(&cluster.name, || ClusterRecord::new(cluster.clone())).paused =
                    paused;
                self.describe_cluster(cluster);
                outcome
            }
            _ => {
                let (kind, workspace, name) =
                    (object.kind().to_owned(), object.workspace().clone(), object.name().to_owned());
                let (key, manifest) = (ResourceKey { kind, workspace, name }, Manifest(object));
                let outcome = match self.tables.resources.get(&key) {
                    Some(known) if *known == manifest => return Outcome::Unchanged,
                    Some(_) => Outcome::Changed,
                    None => Outcome::Created,
                };
                self.tables.resources.insert(key, manifest);
                outcome
            }
        }
    }
}

fn window(schedule: &Schedule) -> Window {
    let Schedule { schedule, duration, location, .. } = schedule.clone();
    Window { schedule, duration_seconds: duration.as_secs(), location }
}

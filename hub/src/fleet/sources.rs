//! Taking in a scan of a source: new releases, bundles that do not load, and bundles that are gone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use atoll_bundle::{Release, Scan, Source};
use atoll_protocol::api::{self, Outcome, SourceKind};
use atoll_protocol::event::{Data, Kind};
use atoll_protocol::{BundleName, causes};

use super::records::{BundleKey, Edition, Lineage, Origin, Scoped, SourceKey, SourceRecord};
use super::{Fleet, conflict, done, invalid};

/// How many of a bundle's releases are kept, besides those that are still of use.
const HISTORY: usize = 10;

/// What a scan found.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) bundles: BTreeMap<BundleName, Result<Arc<Release>, String>>,
    /// Whatever else went wrong.
    pub(super) problems: Vec<String>,
    pub(super) commit: Option<String>,
}

impl Fleet {
    pub(crate) fn apply_source(&mut self, request: api::ApplySource) -> Result<api::Applied, api::Error> {
        let (key, source, findings) = self.read_submission(request)?;
        for files in findings.bundles.values().flatten().filter_map(|release| release.files) {
            self.blobs.get(files)?;
        }
        if let Some(kind) = self.live_kind(&key).filter(|kind| *kind != SourceKind::Directory) {
            return Err(conflict(format!(
                "{} is a {kind:?}; change that, or choose another --name",
                key.name
            )));
        }
        self.set_origin(&key, Origin::Directory(Box::new(source)));
        let outcomes = self.take_scan(&key, findings);
        self.settle();
        let describe = |(name, outcome): (BundleName, _)| {
            let bundle = Scoped::new(&key.workspace, &name);
            let is_ours = self.owners.get(&bundle) == Some(&key.name);

            api::AppliedBundle {
                release: self.lineage(&bundle).filter(|_| is_ours).map(|lineage| lineage.latest().0),
                clusters: if is_ours { self.wanted_on(&bundle).count() } else { 0 },
                error: self.tables.sources[&key].broken.get(&name).map(|(why, _)| why.clone()),
                name,
                outcome,
            }
        };
        Ok(api::Applied { bundles: outcomes.into_iter().map(describe).collect(), held: self.held_in(&key) })
    }

    /// What [`Fleet::apply_source`] would change in the end.
    pub(crate) fn plan_source(&mut self, request: api::ApplySource) -> Result<Vec<api::Change>, api::Error> {
        let (key, _, findings) = self.read_submission(request)?;
        let mut names: BTreeSet<_> = findings.bundles.keys().cloned().collect();
        names.extend(
            self.tables.sources.get(&key).into_iter().flat_map(|record| record.bundles.keys().cloned()),
        );
        let clusters: Vec<_> = self.tables.clusters.values().map(|record| record.cluster.clone()).collect();
        let mut changes = Vec::new();
        for name in names {
            let bundle = Scoped::new(&key.workspace, &name);
            let release = match (findings.bundles.get(&name), self.rival(&key, &bundle)) {
                (Some(Ok(_)), Some(why)) => {
                    return Err(conflict(format!("bundle {name} would not load: {why}")));
                }
                (Some(Err(_)), _) => continue,
                (found, _) => found.and_then(|found| found.as_deref().ok()),
            };
            // A bundle that has not changed stays rolled back.
            let unchanged =
                self.lineage(&bundle).filter(|it| Some(&*it.latest().1.release) == release).cloned();
            for cluster in &clusters {
                let kept = unchanged
                    .as_ref()
                    .and_then(|it| it.releases.get(&self.current_release(&bundle, cluster)?));
                changes.extend(self.preview(&bundle, kept.map(|it| &*it.release).or(release), cluster));
            }
        }
        Ok(changes)
    }

    /// Takes in a commit of a GitRepo, or the failure to get one, which changes nothing else.
    pub(crate) fn take_fetch(&mut self, key: &SourceKey, fetched: Result<(String, Scan), String>) {
        let Some(record) = self.tables.sources.edit(key) else { return };
        record.pending = false;
        let (commit, scan) = match fetched {
            Ok(fetched) => fetched,
            Err(why) => return self.note_errors(key, |record| record.fetch_error = Some(why)),
        };
        let mut findings = Findings { commit: Some(commit), ..Findings::default() };
        findings.problems.extend(scan.errors.iter().map(ToString::to_string));
        findings
            .problems
            .extend(scan.unmatched.iter().map(|path| format!("the path {path:?} matches no bundle")));
        for name in scan.empty.into_iter().filter(|name| record.bundles.contains_key(name)) {
            findings.bundles.insert(
                name,
                Err("it has no files left; delete its fleet.yaml too, to remove it".to_owned()),
            );
        }
        for bundle in scan.bundles {
            let loaded = bundle.outcome.map_err(|error| error.to_string()).map(|loaded| {
                loaded.files.into_iter().for_each(|files| _ = self.blobs.add(files, self.now));
                Arc::new(loaded.release)
            });
            findings.bundles.insert(bundle.name, loaded);
        }
        self.take_scan(key, findings);
    }

    pub(crate) fn delete_source(&mut self, key: &SourceKey) -> api::Done {
        let scan = self.turn.id;
        let Some(record) = self.tables.sources.edit(key).filter(|record| !record.deleted) else {
            return done(false, format!("Source {} is already being deleted.", key.name));
        };
        let (origin, bundles, outbox) =
            (record.origin.clone(), std::mem::take(&mut record.bundles), record.outbox.clone());
        let broken = std::mem::take(&mut record.broken);
        *record = SourceRecord { deleted: true, bundles, outbox, ..SourceRecord::new(origin) };
        record.bundles.values_mut().for_each(|lineage| _ = lineage.retired.get_or_insert(scan));
        self.turn
            .bundles
            .extend(record.bundles.keys().chain(broken.keys()).map(|name| Scoped::new(&key.workspace, name)));
        self.settle();
        done(
            true,
            match self.held_in(key) {
                Some(held) => format!("Deleted source {}. {held}.", key.name),
                None => format!("Deleted source {}. Its bundles are being uninstalled.", key.name),
            },
        )
    }

    pub(super) fn live_kind(&self, key: &SourceKey) -> Option<SourceKind> {
        self.tables.sources.get(key).filter(|record| !record.deleted).map(|record| record.origin.kind())
    }

    /// Creates a source, or says anew where its bundles come from.
    pub(super) fn set_origin(&mut self, key: &SourceKey, origin: Origin) -> Outcome {
        let outcome = match self.tables.sources.get(key).filter(|record| !record.deleted) {
            Some(record) if record.origin == origin => return Outcome::Unchanged,
            Some(_) => Outcome::Changed,
            None => Outcome::Created,
        };
        let record = self.tables.sources.edit_or(key, || SourceRecord::new(origin.clone()));
        (record.pending, record.deleted, record.origin) =
            (origin.kind() == SourceKind::GitRepo, false, origin);
        outcome
    }

    pub(super) fn take_scan(
        &mut self,
        key: &SourceKey,
        mut findings: Findings,
    ) -> BTreeMap<BundleName, Outcome> {
        if findings.bundles.is_empty() && findings.problems.is_empty() {
            findings.problems.push("it holds no bundle".to_owned());
        }
        let (scan, known) = (self.turn.id, self.tables.sources[key].clone());
        let (mut outcomes, mut broken) = (BTreeMap::new(), BTreeMap::new());
        for (name, found) in findings.bundles {
            let bundle = Scoped::new(&key.workspace, &name);
            let outcome = match found.and_then(|release| self.rival(key, &bundle).map_or(Ok(release), Err)) {
                Ok(release) => self.release(
                    key,
                    &bundle,
                    Edition { release, created: self.now, commit: findings.commit.clone(), scan },
                ),
                Err(why) => {
                    let began = known
                        .broken
                        .get(&name)
                        .filter(|(known, _)| *known == why)
                        .map_or(scan, |(_, began)| *began);
                    broken.insert(name.clone(), (why, began));
                    Outcome::Failed
                }
            };
            outcomes.insert(name, outcome);
        }
        self.note_errors(key, |record| {
            for (_, lineage) in record.bundles.iter_mut().filter(|(name, _)| !outcomes.contains_key(*name)) {
                lineage.retired.get_or_insert(scan);
            }
            (record.problems, record.broken, record.commit, record.fetch_error) =
                (findings.problems, broken, findings.commit, None);
        });
        for name in known.bundles.keys() {
            outcomes.entry(name.clone()).or_insert(Outcome::Removed);
        }
        let holds = self.tables.holds.get(&key.workspace);
        let is_as_before = |name: &BundleName| {
            outcomes[name] == Outcome::Unchanged
                && known.bundles.get(name).is_some_and(|lineage| lineage.retired.is_none())
                && holds.is_none_or(|holds| !holds.held.contains_key(name))
        };
        let touched = outcomes.keys().filter(|name| !is_as_before(name)).chain(known.broken.keys());
        self.turn.bundles.extend(touched.map(|name| Scoped::new(&key.workspace, name)));
        self.turn.scanned.insert(key.clone());
        outcomes
    }

    /// Adds a release, unless the latest is the same.
    fn release(&mut self, key: &SourceKey, bundle: &BundleKey, edition: Edition) -> Outcome {
        // A bundle that another source has given up brings its history along.
        let earlier = self
            .source_of(bundle)
            .and_then(|owner| self.tables.sources.edit(&owner)?.bundles.remove(&bundle.name));
        let mut lineage = Lineage { retired: None, ..earlier.unwrap_or_default() };
        let outcome = match lineage.releases.last_key_value() {
            Some((_, latest)) if latest.release == edition.release => Outcome::Unchanged,
            Some(_) => Outcome::Changed,
            None => Outcome::Created,
        };
        if outcome != Outcome::Unchanged {
            let number = lineage.releases.last_key_value().map_or(1, |(latest, _)| latest + 1);
            lineage.releases.insert(number, edition);
            let in_use = self.releases_in_use(bundle);
            lineage.releases.retain(|old, _| number - old < HISTORY as u64 || in_use.contains(old));
        }
        self.owners.insert(bundle.clone(), key.name.clone());
        self.tables
            .sources
            .edit(key)
            .into_iter()
            .for_each(|record| drop(record.bundles.insert(bundle.name.clone(), lineage.clone())));
        outcome
    }

    fn releases_in_use(&self, bundle: &BundleKey) -> BTreeSet<u64> {
        let assigned = self
            .tables
            .clusters
            .values()
            .filter_map(|record| record.deploy(bundle))
            .map(|deploy| deploy.release);
        assigned.chain(self.tables.rollouts.get(bundle).and_then(|rollout| rollout.last_good())).collect()
    }

    /// Why a source cannot have a bundle of this name, if another has one.
    fn rival(&self, key: &SourceKey, bundle: &BundleKey) -> Option<String> {
        let is_live = self.lineage(bundle)?.retired.is_none();
        let owner = self.owners.get(bundle).filter(|owner| is_live && **owner != key.name)?;
        Some(format!("source {owner} has a bundle of that name; give one of them another `name`"))
    }

    /// Changes a source's record, and announces the errors that are new.
    fn note_errors(&mut self, key: &SourceKey, change: impl FnOnce(&mut SourceRecord)) {
        let Some(record) = self.tables.sources.edit(key) else { return };
        let known = record.errors();
        change(record);
        let errors = record.errors();
        record.failing_since = (!errors.is_empty()).then(|| record.failing_since.unwrap_or(self.now));
        if let Some(error) = errors.into_iter().find(|error| !known.contains(error)) {
            let summary = format!("source {} failed: {error}", key.name);
            let (workspace, source) = (key.workspace.clone(), Some(key.name.clone()));
            let data = Data { workspace, source, message: Some(error), ..Data::default() };
            record.outbox.push(format!("/atoll/sources/{key}"), Kind::SourceFailed, &summary, data, self.now);
        }
    }

    fn read_submission(
        &self,
        request: api::ApplySource,
    ) -> Result<(SourceKey, Source, Findings), api::Error> {
        let source: Source = serde_json::from_value(request.source)
            .map_err(|why| invalid(format!("`source` is not valid: {why}")))?;
        let mut findings = Findings { problems: request.problems, ..Findings::default() };
        for api::ScannedBundle { name, release, error } in request.bundles {
            let found = match (release, error) {
                (Some(blob), None) => {
                    let release: Release =
                        self.blobs.get(blob)?.unpack().map_err(|why| invalid(causes(&why)))?;
                    if (&release.name, &release.workspace, &release.source)
                        != (&name, &source.workspace, &source.name)
                    {
                        return Err(invalid(format!(
                            "the release given for {name} is of another bundle or source"
                        )));
                    }
                    Ok(Arc::new(release))
                }
                (None, Some(why)) => Err(why),
                _ => return Err(invalid(format!("bundle {name} needs either `release` or `error`"))),
            };
            findings.bundles.insert(name, found);
        }
        Ok((Scoped::new(&source.workspace, &source.name), source, findings))
    }
}

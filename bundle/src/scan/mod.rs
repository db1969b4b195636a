//! Reads a source's folder into releases. Each bundle loads or fails alone.

mod contents;
mod discover;
mod glob;
mod ignore;
mod listing;
mod load;
mod tree;
mod vendor;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use atoll_protocol::{Blob, BundleName};

use discover::FLEET_FILES;
pub(crate) use listing::Listing;
pub(crate) use load::{Attempt, Bundle};
pub(crate) use tree::Tree;

use crate::diagnostic::{Diagnostic, Report};
use crate::{Release, Source, path};

/// What a source's folder holds.
#[derive(Clone, Debug, Default)]
pub struct Scan {
    /// In order of name, and no two with one name.
    pub bundles: Vec<ScannedBundle>,
    /// The source's paths that lead to no bundle.
    pub unmatched: Vec<String>,
    /// Definitions with no files left to deploy. They are not bundles, and yet not gone: one that is
    /// already deployed must be left as it is.
    pub empty: Vec<BundleName>,
    /// What kept folders from being searched.
    pub errors: Vec<Diagnostic>,
    /// Warnings that belong to none of `bundles`.
    pub warnings: Vec<Diagnostic>,
}

/// One bundle of a [`Scan`].
#[derive(Clone, Debug)]
pub struct ScannedBundle {
    /// If its definition does not parse, this is the name that its folder would give it.
    pub name: BundleName,
    /// Its folder, from the source's root.
    pub path: String,
    /// The bundle, or the first thing wrong with it.
    pub outcome: Result<Loaded, Diagnostic>,
    /// By file and line.
    pub warnings: Vec<Diagnostic>,
}

/// A release, and the blob that it points at.
#[derive(Clone, Debug)]
pub struct Loaded {
    /// The bundle as it is now.
    pub release: Release,
    /// Of [`atoll_protocol::Files`]. A bundle with only remote charts has none.
    pub files: Option<Blob>,
}

impl Scan {
    /// Whether everything was found and read. Only then does a bundle's absence mean that it is gone.
    pub fn is_complete(&self) -> bool {
        self.errors.is_empty()
            && self.unmatched.is_empty()
            && self.bundles.iter().all(|bundle| bundle.outcome.is_ok())
    }
}

/// Reads the bundles under `root`. It blocks on the disk, and reads nothing outside `root`.
pub fn scan(root: &Path, source: &Source) -> Scan {
    let tree = match Tree::open(root) {
        Ok(tree) => tree,
        Err(fault) => return Scan { errors: vec![*fault], ..Scan::default() },
    };
    let Survey { attempts, unmatched, errors } = survey(&tree, source, |bundle, _| pack(bundle));
    let mut scan = Scan { unmatched, errors, ..Scan::default() };
    for attempt in attempts {
        let is_bundle = attempt.is_bundle();
        let Attempt { site, name, bundle, report } = attempt;
        if !is_bundle {
            scan.empty.extend(site.definition.map(|_| name));
            scan.warnings.extend(report.findings);
        } else if scan.bundles.last().is_none_or(|last| last.name != name) {
            let (outcome, warnings) = report.conclude(bundle);
            scan.bundles.push(ScannedBundle { name, path: site.folder, outcome, warnings });
        }
    }
    scan
}

fn pack(Bundle { mut release, files, .. }: Bundle) -> Loaded {
    let files = (!files.is_empty()).then(|| Blob::pack(&files));
    release.files = files.as_ref().map(Blob::reference);
    Loaded { release, files }
}

pub(crate) struct Survey<T> {
    /// In order of name.
    pub(crate) attempts: Vec<Attempt<T>>,
    pub(crate) unmatched: Vec<String>,
    pub(crate) errors: Vec<Diagnostic>,
}

/// Loads each bundle and hands it to `digest`, so that only one's files are in memory at a time.
pub(crate) fn survey<T>(
    tree: &Tree,
    source: &Source,
    digest: impl Fn(Bundle, &mut Report) -> T,
) -> Survey<T> {
    let found = discover::discover(tree, source);
    let mut attempts: Vec<_> = (found.sites.into_iter())
        .map(|site| {
            let Attempt { site, name, bundle, mut report } = load::load(tree, source, site);
            Attempt { site, name, bundle: bundle.map(|bundle| digest(bundle, &mut report)), report }
        })
        .collect();
    attempts.sort_by(|a, b| a.name.cmp(&b.name));
    refuse_shared_names(&mut attempts);

    let counts = |attempt: &Attempt<T>| attempt.site.definition.is_some() || attempt.is_bundle();
    let fruitful: BTreeSet<_> =
        attempts.iter().filter(|attempt| counts(attempt)).map(|attempt| &attempt.site.folder).collect();
    let barren = found
        .paths
        .into_iter()
        .filter(|(_, folders)| !folders.iter().any(|folder| fruitful.contains(folder)));
    Survey { unmatched: barren.map(|(path, _)| path).collect(), attempts, errors: found.errors }
}

/// Neither of two bundles with one name loads, since either choice would be a guess.
fn refuse_shared_names<T>(attempts: &mut [Attempt<T>]) {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for attempt in attempts.iter_mut().filter(|attempt| attempt.is_bundle()) {
        by_name.entry(attempt.name.clone()).or_default().push(attempt);
    }
    for (name, rivals) in by_name.into_iter().filter(|(_, rivals)| rivals.len() > 1) {
        let places: Vec<_> = rivals.iter().map(|rival| path::shown(&rival.site.folder).to_owned()).collect();
        let message = format!("the bundles in {} have the same name, {name}", places.join(" and "));
        for rival in rivals {
            rival.report.error("duplicate-name", 0, &message, "give each its own `name`");
        }
    }
}

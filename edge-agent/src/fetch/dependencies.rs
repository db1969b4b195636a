//! Puts the dependencies that a chart has not vendored into its `charts/` folder.

use std::collections::BTreeSet;

use atoll_protocol::spec::RemoteChart;
use atoll_protocol::{Files, redact_url};
use futures::FutureExt;
use futures::future::BoxFuture;

use super::metadata::{Dependency, Metadata};
use super::session::Session;
use super::tree::{Place, Tally, below};
use super::{FetchError, archive, blocking, choice, oci};

/// How deep local charts may lie in one another.
const MAX_DEPTH: usize = 8;

/// A dependency to fetch. Two aliases of one chart and version are one need.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Need {
    name: String,
    repository: String,
    /// From the lock file if that has it, or else the constraint.
    version: String,
}

/// The chart's files, complete with its dependencies and those of the local charts that it holds.
pub(super) async fn vendor(session: &Session<'_>, chart: Place) -> Result<Files, FetchError> {
    vendor_at(session, chart, 0).await
}

fn vendor_at<'a>(
    session: &'a Session<'_>,
    chart: Place,
    depth: usize,
) -> BoxFuture<'a, Result<Files, FetchError>> {
    async move {
        if depth > MAX_DEPTH {
            return Err(FetchError::TooDeep(MAX_DEPTH));
        }
        let place = chart.clone();
        let (mut files, needs) = crate::computing(move || {
            let files = place.files()?;
            if !files.contains_key("Chart.yaml") {
                return Err(FetchError::NoChartFile(place.folder().to_owned()));
            }
            needs(&files).map(|needs| (files, needs))
        })
        .await?;

        for folder in subchart_folders(&files) {
            let subchart = vendor_at(session, chart.join(&folder)?, depth + 1).await;
            graft(&mut files, &folder, subchart.map_err(|error| error.during(&folder))?)?;
        }
        for (number, need) in needs.iter().enumerate() {
            let subchart = obtain(session, &chart, need, depth).await;
            let subchart = subchart.map_err(|error| error.during(format!("dependency {}", need.name)))?;
            // Helm knows a subchart by its Chart.yaml, so the folder's name need not hold anyone's text.
            graft(&mut files, &format!("charts/fetched-dependency-{number}"), subchart)?;
        }
        Ok(files)
    }
    .boxed()
}

async fn obtain(
    session: &Session<'_>,
    parent: &Place,
    need: &Need,
    depth: usize,
) -> Result<Files, FetchError> {
    let Need { name, repository, version } = need;
    if let Some(path) = repository.strip_prefix("file://") {
        let files = vendor_at(session, parent.join(path)?, depth + 1).await?;
        let found = Metadata::read(&files, "Chart.yaml")?.and_then(|chart| chart.version).unwrap_or_default();
        let fits = version.is_empty() || choice::satisfies(&found, version);
        return if fits {
            Ok(files)
        } else {
            Err(FetchError::NoSuchVersion(version.clone()).during(repository))
        };
    }
    let remote = if oci::is_address(repository) {
        RemoteChart::Oci { url: format!("{repository}/{name}"), version: version.clone() }
    } else if repository.starts_with("http://") || repository.starts_with("https://") {
        RemoteChart::Repository { url: repository.clone(), name: name.clone(), version: version.clone() }
    } else {
        return Err(FetchError::UnknownRepository(redact_url(repository)));
    };
    let place = session.fetch(&remote).await?.place;
    blocking(move || place.files()).await
}

/// What the chart declares and has not vendored. As in Helm, any vendored version of a name will do.
fn needs(files: &Files) -> Result<BTreeSet<Need>, FetchError> {
    let declared = listed(files, ["requirements.yaml", "Chart.yaml"])?;
    let mut missing: Vec<_> = declared.into_iter().map(Need::from).collect();
    missing.retain(|need| !need.repository.is_empty());
    if missing.is_empty() {
        return Ok(BTreeSet::new());
    }
    let vendored = vendored_names(files)?;
    missing.retain(|need| !vendored.contains(&need.name));

    let locked: Vec<_> =
        listed(files, ["Chart.lock", "requirements.lock"])?.into_iter().map(Need::from).collect();
    // A local dependency has only one version, whatever the lock remembers.
    for need in missing.iter_mut().filter(|need| !need.repository.starts_with("file://")) {
        let same = locked.iter().filter(|lock| lock.name == need.name && lock.repository == need.repository);
        match choice::choose(&same.collect::<Vec<_>>(), |lock| &lock.version, &need.version) {
            Ok(lock) => need.version.clone_from(&lock.version),
            Err(_) if locked.is_empty() => {}
            Err(_) => tracing::warn!(dependency = need.name, "the chart's lock file is out of date"),
        }
    }
    Ok(missing.into_iter().collect())
}

impl From<Dependency> for Need {
    fn from(Dependency { name, version, repository }: Dependency) -> Self {
        let repository = repository.unwrap_or_default().trim_end_matches('/').to_owned();
        Self { name, repository, version: version.unwrap_or_default() }
    }
}

/// The dependencies in the first of these files that lists any.
fn listed(files: &Files, paths: [&str; 2]) -> Result<Vec<Dependency>, FetchError> {
    for path in paths {
        if let Some(Metadata { dependencies: Some(dependencies), .. }) = Metadata::read(files, path)? {
            return Ok(dependencies);
        }
    }
    Ok(Vec::new())
}

/// The names of the charts in `charts/`, be they folders or packages.
fn vendored_names(files: &Files) -> Result<BTreeSet<String>, FetchError> {
    let mut names = BTreeSet::new();
    for folder in subchart_folders(files) {
        names.extend(Metadata::read(files, &format!("{folder}/Chart.yaml"))?.and_then(|chart| chart.name));
    }
    for (path, bytes) in
        subchart_files(files).filter(|(path, _)| path.ends_with(".tgz") && !path.contains('/'))
    {
        let chart = archive::unpack(bytes, archive::PACKAGE).and_then(|tree| {
            let folder = tree.find_chart("")?;
            Metadata::read(&tree.at(&folder).files()?, "Chart.yaml")
        });
        names.extend(
            chart.map_err(|error| error.during(format!("charts/{path}")))?.and_then(|chart| chart.name),
        );
    }
    Ok(names)
}

fn subchart_folders(files: &Files) -> Vec<String> {
    let folders = subchart_files(files).filter_map(|(path, _)| path.strip_suffix("/Chart.yaml"));
    folders.filter(|folder| !folder.contains('/')).map(|folder| format!("charts/{folder}")).collect()
}

/// What is in `charts/`, less the names that Helm passes over.
fn subchart_files(files: &Files) -> impl Iterator<Item = (&str, &bytes::Bytes)> {
    below(files, "charts").filter(|(path, _)| !path.starts_with(['_', '.']))
}

/// Puts a subchart in its folder. The limits hold for the chart as a whole.
fn graft(files: &mut Files, folder: &str, subchart: Files) -> Result<(), FetchError> {
    files.extend(subchart.into_iter().map(|(path, content)| (format!("{folder}/{path}"), content)));
    let mut tally = Tally::default();
    files.iter().try_for_each(|(path, content)| tally.add(path, content.len()))
}

#[cfg(test)]
mod tests {
    use atoll_protocol::spec::{Chart, Content};

    use super::*;
    use crate::fetch::Fetcher;

    fn files(entries: &[(&str, &str)]) -> Files {
        entries.iter().map(|&(path, text)| (path.to_owned(), text.to_owned().into())).collect()
    }

    fn wanted(entries: &[(&str, &str)]) -> Vec<String> {
        needs(&files(entries)).unwrap().iter().map(|need| format!("{} {}", need.name, need.version)).collect()
    }

    #[test]
    fn the_lock_decides_unless_it_no_longer_fits() {
        let declared = "dependencies:
  - {name: db, version: 1.x, repository: 'https://a.example/'}
  - {name: db, version: 1.x, repository: 'https://a.example', alias: twin}
  - {name: db, version: 2.x, repository: 'https://a.example', alias: next}
  - {name: moved, version: 1.x, repository: 'https://b.example'}
  - {name: raised, version: 1.10, repository: 'https://a.example'}";
        let lock = "dependencies:
  - {name: db, version: 1.2.3, repository: 'https://a.example'}
  - {name: db, version: 2.0.1, repository: 'https://a.example'}
  - {name: moved, version: 1.0.0, repository: 'https://a.example'}
  - {name: raised, version: 1.9.0, repository: 'https://a.example'}";
        let expected = ["db 1.2.3", "db 2.0.1", "moved 1.x", "raised 1.10"];
        assert_eq!(wanted(&[("Chart.yaml", declared), ("Chart.lock", lock)]), expected);
        assert_eq!(wanted(&[("requirements.yaml", declared), ("requirements.lock", lock)]), expected);
    }

    #[test]
    fn what_is_vendored_is_not_needed() {
        let declared =
            "\u{feff}dependencies:\r\n- {name: db, repository: '@a'}\r\n- {name: web, repository: '@a'}";
        let vendored = [("charts/any-name/Chart.yaml", "name: db"), ("charts/_off/Chart.yaml", "name: web")];
        assert_eq!(wanted(&[("Chart.yaml", declared), vendored[0], vendored[1]]), ["web "]);
    }

    async fn vendored(dependency: &str, library: &str) -> Result<Files, String> {
        let chart = format!("dependencies: [{{name: lib, {dependency}}}]");
        let bundle = files(&[("app/Chart.yaml", &chart), ("lib/Chart.yaml", library)]);
        let content = Content { chart: Some(Chart::Local("app".into())), ..Content::default() };
        let fetched = Fetcher::standalone().chart(&content, &bundle, None).await;
        fetched.map(|chart| chart.unwrap().files).map_err(|error| error.to_string())
    }

    #[tokio::test]
    async fn a_local_dependency_must_lie_in_the_bundle_and_fit() {
        let library = "{name: lib, version: 1.0.0}";
        let files = vendored("repository: 'file://../lib/', version: 1.x", library).await.unwrap();
        assert_eq!(files["charts/fetched-dependency-0/Chart.yaml"], library);

        let circular = "dependencies: [{name: app, repository: 'file://../app'}]";
        let refusals = [
            ("repository: 'file://../../lib'", library, "leads outside"),
            ("repository: 'file:///lib'", library, "leads outside"),
            ("repository: 'file://../gone'", library, "no Chart.yaml in \"gone\""),
            ("repository: 'file://../lib', version: 2.x", library, "no version matches \"2.x\""),
            ("repository: 'file://../lib'", circular, "a circle"),
            ("repository: '@stable'", library, "write the repository's"),
        ];
        for (dependency, library, expected) in refusals {
            let error = vendored(dependency, library).await.unwrap_err();
            assert!(error.starts_with("dependency lib: ") && error.contains(expected), "{error}");
        }
    }
}

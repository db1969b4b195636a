//! Helm charts, built in memory.

use std::collections::BTreeMap;

use flate2::Compression;
use flate2::write::GzEncoder;

const GREETER: &str = "\
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  version: {{ .Chart.Version | quote }}
  greeting: {{ .Values.greeting | quote }}
";

/// A chart's files.
#[derive(Clone, Debug)]
pub struct Chart {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) files: BTreeMap<String, Vec<u8>>,
}

impl Chart {
    /// A chart with nothing but its `Chart.yaml`.
    pub fn new(name: &str, version: &str) -> Self {
        let chart = Self { name: name.to_owned(), version: version.to_owned(), files: BTreeMap::new() };
        chart.file("Chart.yaml", format!("apiVersion: v2\nname: {name}\nversion: {version}\n"))
    }

    /// A chart of one ConfigMap, named after the release, that holds the chart's `version` and the
    /// value `greeting` (by default `hello`).
    pub fn greeter(name: &str, version: &str) -> Self {
        Self::new(name, version)
            .file("values.yaml", "greeting: hello\n")
            .file("templates/greeting.yaml", GREETER)
    }

    /// Adds or replaces a file.
    #[must_use]
    pub fn file(mut self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.files.insert(path.to_owned(), content.as_ref().to_vec());
        self
    }

    /// The `.tgz`, laid out as `helm package` does. The same files give the same bytes.
    pub fn pack(&self) -> Vec<u8> {
        let pack = || {
            let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
            for (path, content) in &self.files {
                let mut header = tar::Header::new_gnu();
                header.set_size(content.len() as u64);
                header.set_mode(0o644);
                archive.append_data(&mut header, format!("{}/{path}", self.name), content.as_slice())?;
            }
            archive.into_inner()?.finish()
        };
        pack().unwrap_or_else(|error| panic!("cannot pack the chart {}: {error}", self.name))
    }

    pub(crate) fn archive_name(&self) -> String {
        format!("{}-{}.tgz", self.name, self.version)
    }
}

//! The little that fetching needs from a chart's own files. Helm checks the rest.

use atoll_protocol::Files;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, Options};

use super::FetchError;

/// A `Chart.yaml`, `Chart.lock`, `requirements.yaml` or `requirements.lock`.
#[derive(Debug, Default, Deserialize)]
pub(super) struct Metadata {
    pub(super) name: Option<String>,
    pub(super) version: Option<String>,
    pub(super) dependencies: Option<Vec<Dependency>>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Dependency {
    pub(super) name: String,
    pub(super) version: Option<String>,
    pub(super) repository: Option<String>,
}

impl Metadata {
    /// Reads one of a chart's files, if it is there.
    pub(super) fn read(files: &Files, path: &str) -> Result<Option<Self>, FetchError> {
        let parsed = files.get(path).map(|bytes| from_yaml::<Option<Self>>(bytes)).transpose();
        Ok(parsed.map_err(|error| FetchError::malformed(path, error))?.map(Option::unwrap_or_default))
    }
}

/// Reads YAML straight into a type, so that a version `1.10` or a password `0123` stays as it was written.
pub(super) fn from_yaml<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, serde_saphyr::Error> {
    let mut options = yaml_options();
    options.duplicate_keys = DuplicateKeyPolicy::LastWins;
    serde_saphyr::from_slice_with_options(bytes, options)
}

/// Errors fit on a line, and an unquoted commit such as `123e4567` is no overflowing number.
pub(super) fn yaml_options() -> Options {
    let mut options = Options::default();
    options.with_snippet = false;
    options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
    options
}

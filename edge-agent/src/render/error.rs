//! Why a render failed.

use atoll_protocol::limits;

/// A failed render. Its text names files by their place in the bundle, never in a temporary folder.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RenderError {
    #[error("{0} is not on PATH; install {remedy}", remedy = if *.0 == "helm" { "Helm 4" } else { "kustomize 5" })]
    NotInstalled(&'static str),
    #[error("helm is version {0}; install Helm 4")]
    HelmVersion(String),
    #[error("cannot use the temporary folder: {0}")]
    Disk(std::io::ErrorKind),
    #[error("{tool} was killed, perhaps for want of memory")]
    Killed { tool: &'static str },
    #[error("{tool}: {said}")]
    Refused { tool: &'static str, said: String },
    /// A `lookup` failed, which is about the cluster and not about the chart.
    #[error("helm: {0}")]
    Lookup(String),
    #[error("helm cannot reach the API server")]
    Unreachable,
    #[error("{file}: {fault}")]
    File { file: String, fault: String },
    #[error("the render is larger than the limit of {} MiB", limits::RENDER_BYTES >> 20)]
    TooLarge,
    #[error("the render took longer than the limit of {} minutes", limits::RENDER_TIME.as_secs() / 60)]
    TooSlow,
}

impl RenderError {
    /// Whether the same inputs may render later.
    pub(crate) fn is_transient(&self) -> bool {
        !matches!(self, Self::Refused { .. } | Self::File { .. } | Self::TooLarge)
    }

    pub(super) fn file(file: &str, fault: impl ToString) -> Self {
        Self::File { file: file.to_owned(), fault: fault.to_string() }
    }
}

impl From<std::io::Error> for RenderError {
    fn from(error: std::io::Error) -> Self {
        Self::Disk(error.kind())
    }
}

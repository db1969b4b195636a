//! Why a chart could not be fetched.

use atoll_bundle::version::InvalidConstraint;
use atoll_protocol::limits;
use reqwest::StatusCode;

use super::git::GitError;
use super::http::NetworkError;

/// A failed fetch. Its text tells the whole story, and is the same each time the same thing goes wrong.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FetchError {
    /// `step` says what was being done, and holds only redacted URLs.
    #[error("{step}: {cause}")]
    During { step: String, cause: Box<FetchError> },
    #[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))]
    Mirrors(Vec<FetchError>),
    /// Settings that were meant to apply could not be used, which may be the real reason.
    #[error("{cause} ({remarks})")]
    Remarked { cause: Box<FetchError>, remarks: String },
    #[error("{0}")]
    Settings(String),

    #[error("the address is not valid: {0}")]
    Address(String),
    #[error(transparent)]
    Network(#[from] NetworkError),
    #[error("the server answered {0}")]
    Status(StatusCode),
    #[error("the server answered {0}; give this host's credentials in a Secret labelled atoll/registry")]
    CredentialsNeeded(StatusCode),
    #[error("the server answered {0}; check the credentials for this host")]
    CredentialsRefused(StatusCode),
    #[error("the token service is not on HTTPS, so it is not sent the credentials")]
    InsecureTokenService,
    #[error(transparent)]
    Git(#[from] GitError),

    #[error("cannot read {what}: {why}")]
    Malformed { what: String, why: String },
    #[error("{what} is larger than the limit of {} MiB", .limit >> 20)]
    TooLarge { what: &'static str, limit: usize },
    #[error("the chart has more than the limit of {} files", limits::BUNDLE_FILES)]
    TooManyFiles,
    #[error("the download does not have the checksum {0}")]
    Mismatch(String),
    #[error("{0:?} is not a checksum; write md5, sha1, sha256 or sha512, a colon and the hex digits")]
    InvalidChecksum(String),

    #[error(transparent)]
    Constraint(#[from] InvalidConstraint),
    #[error("the repository lists no chart named {0:?}")]
    NoSuchChart(String),
    #[error("no version matches {0:?}")]
    NoSuchVersion(String),
    #[error("the artifact is not a Helm chart; push it with `helm push`")]
    NotAChart,

    #[error("{0:?} is not a kind of archive; use tgz, tar, tar.bz2, tar.xz, tar.zst or zip")]
    UnknownFormat(String),
    #[error("the path {0:?} leads outside its archive, repository or bundle")]
    Escape(String),
    #[error("the symbolic link {0:?} leads round in a circle")]
    LinkLoop(String),
    #[error("there is no Chart.yaml in {:?}", if .0.is_empty() { "." } else { .0 })]
    NoChartFile(String),
    #[error("it holds several charts, such as {0:?} and {1:?}; choose one by adding //FOLDER to the address")]
    SeveralCharts(String, String),

    #[error("{0:?} cannot be fetched from; write the repository's http(s)://, oci:// or file:// URL")]
    UnknownRepository(String),
    #[error("local dependencies are nested more than {0} deep; check whether they form a circle")]
    TooDeep(usize),
}

impl FetchError {
    /// Says what was being done.
    pub(super) fn during(self, step: impl Into<String>) -> Self {
        Self::During { step: step.into(), cause: Box::new(self) }
    }

    pub(super) fn malformed(what: impl Into<String>, why: impl ToString) -> Self {
        Self::Malformed { what: what.into(), why: why.to_string() }
    }

    /// Whether other credentials or CAs might mend it.
    pub(super) fn concerns_access(&self) -> bool {
        match self {
            Self::During { cause, .. } => cause.concerns_access(),
            Self::Mirrors(failures) => failures.iter().any(Self::concerns_access),
            Self::CredentialsNeeded(_) | Self::CredentialsRefused(_) | Self::Git(_) => true,
            Self::Network(error) => matches!(error, NetworkError::UnknownIssuer | NetworkError::NotTls),
            _ => false,
        }
    }
}

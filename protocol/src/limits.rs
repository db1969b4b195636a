//! Bounds on what Atoll accepts. Past each one it refuses quickly and names the limit.

const MIB: usize = 1 << 20;

/// The unpacked size of a bundle or a chart.
pub const BUNDLE_BYTES: usize = 256 * MIB;
/// The number of files in a bundle or a chart.
pub const BUNDLE_FILES: usize = 50_000;
/// The size of a `fleet.yaml` or a values file.
pub const OPTIONS_BYTES: usize = 8 * MIB;
/// How deep a `fleet.yaml` or a values file may nest.
pub const OPTIONS_DEPTH: usize = 128;
/// The size of a Helm repository's index.
pub const INDEX_BYTES: usize = 256 * MIB;
/// The size of one render's output.
pub const RENDER_BYTES: usize = 128 * MIB;
/// How long one render may take.
pub const RENDER_TIME: std::time::Duration = std::time::Duration::from_secs(5 * 60);
/// The number of bundles on one cluster.
pub const BUNDLES_PER_CLUSTER: usize = 1_000;
/// How many of a bundle's problems a status lists. The rest are counted.
pub const PROBLEMS_PER_BUNDLE: usize = 10;
/// The length of a message in a status.
pub const MESSAGE_BYTES: usize = 1024;
/// The compressed size of a status.
pub const STATUS_BYTES: usize = 512 * 1024;

/// What a blob may unpack to: a bundle's content, and room for its paths.
pub(crate) const BLOB_BYTES: usize = BUNDLE_BYTES + 32 * MIB;
/// What the body of a signed message may unpack to.
pub(crate) const DOCUMENT_BYTES: usize = 32 * MIB;

//! Reads Rancher Fleet repositories and turns them into Atoll releases and specs.
//!
//! There are two steps. [`scan`] reads a [`Source`]'s folder once, and yields a [`Release`] for each
//! bundle. [`Release::spec_for`] is then a pure function that says what one cluster gets. Neither
//! uses the network: a remote chart stays a reference, for the cluster's agent to fetch.
//!
//! Where a quirk of Fleet's decides which objects a repository renders, it is reproduced with a
//! warning. [`lint`] gathers those warnings, and [`Release::explain`] traces one cluster's result.

mod chart;
mod definition;
mod diagnostic;
mod lint;
mod name;
mod options;
mod path;
mod read;
mod release;
pub mod resource;
mod rollout;
mod scan;
pub mod sops;
mod source;
mod target;
mod template;
mod values;
pub mod version;
pub mod yaml;

pub use diagnostic::{Diagnostic, Severity};
pub use lint::{Lint, lint};
pub use options::CorrectDrift;
pub use release::{CustomizationVerdict, Explanation, Placement, Release, Setting, SpecError, Verdict};
pub use resource::data::{DataKind, DataObject};
pub use rollout::{Limit, OnFailure, Partition, RolloutStrategy};
pub use scan::{Loaded, Scan, ScannedBundle, scan};
pub use source::{BundlePath, Source};
pub use target::{ClusterGroup, Matcher, Target};
pub use values::merge_values;

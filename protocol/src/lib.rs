//! The words that Atoll's hub, agents and command line share: names, subjects, wire documents,
//! digests and signatures. Nothing here does I/O.
//!
//! A hub sends each cluster a signed [`Assignment`]. Its entries point at [`Spec`]s, and those at
//! [`Files`]; both travel as content-addressed [`Blob`]s. The agent answers with a signed [`Report`].
//!
//! Documents use named fields and ignore unknown ones, so a field can be added without a new
//! version as long as it has a default.

pub mod api;
mod assignment;
mod beat;
mod blob;
mod cluster;
mod codec;
mod counter;
mod digest;
pub mod event;
mod join;
pub mod limits;
mod name;
mod package;
mod sealed;
mod selector;
mod signed;
pub mod spec;
pub mod status;
pub mod subject;
mod text;
mod token;
pub mod window;

pub use assignment::{Assignment, Deploy, Entry, Generation, Order, ScanId};
pub use beat::{Beat, BeatReply, Standing};
pub use blob::{Blob, BlobError, BlobRef, Files};
pub use cluster::{Cluster, Labels};
pub use codec::{DecodeError, decode, encode};
pub use counter::next_counter;
pub use digest::{Digest, InvalidDigest};
pub use join::{JoinError, JoinFile, Tls};
pub use name::{BundleName, ClusterName, InvalidName, SourceName, Workspace};
pub use package::{Freight, Package, PackageError, Waybill};
pub use sealed::{SealError, seal, unseal};
pub use selector::{InvalidSelector, Operator, Requirement, Selector};
pub use signed::{Document, InvalidKey, PublicKey, Signed, SignedError, SigningKey};
pub use spec::Spec;
pub use status::{Report, Status};
pub use text::{causes, redact_url};
pub use token::{Enrol, InvalidToken, Token};

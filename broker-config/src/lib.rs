//! Keys, accounts, permissions, streams and `nats-server` configuration for Atoll. Nothing here does I/O.
//!
//! Everything derives from one set of [`Keys`], and the same keys always give the same text. So a
//! configuration or a credentials file that is lost can be written again.
//!
//! The broker has three accounts besides NATS's own system account: the hub with its streams and
//! administrators, the agents, and those who only watch. They are apart because permissions do not
//! cover reply subjects: in the streams' account, any client that may make one request could have the
//! answer sent to `$JS.API.STREAM.DELETE.<name>`.

mod accounts;
mod authority;
mod jwt;
mod keys;
mod server;
pub mod streams;
mod users;

pub use accounts::{Account, Revocations};
pub use authority::{BROKER_NAME, CertificateError, Certified};
pub use keys::{Keys, KeysError};
pub use server::{CertificateFiles, Membership, Server};
pub use users::NotAUserKey;

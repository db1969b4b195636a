//! The Atoll hub: decides what each cluster should run, and says so over NATS.
//!
//! All decisions are made in `fleet` and `rollout`, and all answers in `view`. None of the three does
//! I/O or reads a clock. The `engine` feeds them what happens, and stores and publishes what they change.

mod broker;
mod config;
mod engine;
mod fleet;
mod git;
mod http;
mod rollout;
mod store;
mod view;

pub use broker::{Backup, BrokerError, GivenCertificate, Setup, init};
pub use config::Config;
pub use engine::{Error, run};

//! Starts real local servers for Atoll's tests, demo and benchmarks.
//!
//! A [`World`] is a hub, its clusters and a repository. Hub and agents are the built `atoll`, and each
//! cluster is a real API server with its etcd. Everything listens on loopback, and no process or file
//! outlives the program that started it, even if that is killed.
//!
//! This is test equipment, so a failure is a panic. Hubs and agents print their logs as it unwinds.

mod agent;
pub mod bench;
mod brokers;
mod browser;
mod certificates;
mod chaos;
mod chart;
mod command;
mod git;
mod http;
mod hub;
mod plane;
mod port;
mod process;
mod proxy;
mod registry;
mod repo;
mod scratch;
mod service;
mod status;
mod wait;
mod world;

pub use agent::Agent;
pub use brokers::Brokers;
pub use browser::Browser;
pub use certificates::Certificates;
pub use chaos::{Tally, Transfer, chaos, transfer};
pub use chart::Chart;
pub use command::{Command, Output, atoll, atoll_binary};
pub use git::GitServer;
pub use http::{Fault, HttpServer, Request, http_client};
pub use hub::{Hub, HubOptions};
pub use plane::{AuditEntry, Background, ControlPlane, Trip, Tripwire};
pub use port::Port;
pub use process::Process;
pub use proxy::Proxy;
pub use registry::Registry;
pub use repo::{Repo, config_map, deployment};
pub use rustix::process::Signal;
pub use scratch::scratch;
pub use status::Status;
pub use wait::{wait_for, wait_until};
pub use world::{Cluster, World};

/// Locks a mutex even if a failed test held it, so that one failure does not cause others.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

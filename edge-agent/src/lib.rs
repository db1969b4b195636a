//! The Atoll agent: fetches, renders, stores, applies and heals one cluster's bundles.
//!
//! A supervisor stores each assignment and gives every bundle a worker of its own. A worker *resolves*
//! its order into a stored revision and, apart from that, *maintains* the current revision. Maintenance
//! reads nothing but the cluster, so it goes on without hub, broker or registry.

mod adopt;
mod agent;
mod backoff;
mod board;
mod call;
mod cargo;
pub mod checkup;
mod cluster;
mod deployment;
mod drift;
mod fetch;
mod health;
mod helm_record;
mod identity;
mod lease;
mod link;
mod maintain;
mod manifest;
mod ownership;
pub mod preview;
mod readiness;
mod render;
mod resolve;
mod revision;
#[cfg(feature = "simulation")]
pub mod simulation;
mod site;
mod store;
mod supervisor;
mod vault;
mod visit;

pub use adopt::{Adopter, Candidate};
pub use agent::{Config, Error, run};
pub use identity::Identity;
pub use visit::Visit;

/// [`blocking`] work that never waits, and that every bundle has at the same moment. It takes turns, since each
/// further thread would keep a heap of its own.
async fn computing<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    static TURNS: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(1);
    let _turn = TURNS.acquire().await;
    blocking(work).await
}

/// Runs parsing, hashing and disk work where it cannot hold up healing.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // Only a runtime that is shutting down cancels blocking work, and it drops this task next.
        Err(Err(_cancelled)) => std::future::pending().await,
    }
}

//! What changes a bundle's objects: applying, hooks, healing and pruning.
//!
//! Every call here is short, and safe to repeat or to drop halfway. Where something must be waited for,
//! it says so and returns, and the worker calls again.

pub(crate) mod apply;
mod fight;
pub(crate) mod hooks;
mod inspect;
mod monitor;
pub(crate) mod namespace;
pub(crate) mod prune;
mod writer;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};

pub(crate) use self::monitor::Monitor;
pub(crate) use self::writer::{Claim, Writer};
use crate::cluster::CONCURRENCY;

/// Runs requests a few at a time. The results are in the order given, so the first failure is always the same.
pub(crate) fn concurrently<'a, T: Send + 'a>(
    requests: impl IntoIterator<Item = impl Future<Output = T> + Send + 'a>,
) -> BoxFuture<'a, Vec<T>> {
    let requests: Vec<_> = requests.into_iter().map(FutureExt::boxed).collect();
    stream::iter(requests).buffered(CONCURRENCY).collect().boxed()
}

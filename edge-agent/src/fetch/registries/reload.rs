//! Keeps [`Registries`] in step with the cluster.

use std::fmt::Debug;
use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::runtime::reflector::{self, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::watch as channel;

use super::{CONFIG_MAP, Registries};

/// Follows the settings in `namespace`, and returns once they have been read. It writes nothing.
///
/// The value changes only when a setting does. While the API server is away it stays as it was. The
/// watch ends with the last receiver.
pub(crate) async fn watch(client: Client, namespace: &str) -> channel::Receiver<Arc<Registries>> {
    let by_name = watcher::Config::default().fields(&format!("metadata.name={CONFIG_MAP}"));
    let (config_maps, config_map_changes) =
        follow(Api::<ConfigMap>::namespaced(client.clone(), namespace), by_name);
    // A bundle may name any Secret, but stored revisions and Helm's records are large and hold no logins.
    let small = watcher::Config::default().labels("!atoll/vault").fields("type!=helm.sh/release.v1");
    let (secrets, secret_changes) = follow(Api::<Secret>::namespaced(client, namespace), small);

    let mut changes = futures::stream::select(config_map_changes, secret_changes);
    while !(is_loaded(&config_maps) && is_loaded(&secrets)) && changes.next().await.is_some() {}

    let snapshot = move || {
        Registries::new(config_maps.state().first().map(Arc::as_ref), secrets.state().iter().map(Arc::as_ref))
    };
    let (sender, receiver) = channel::channel(announce(snapshot()));
    tokio::spawn(async move {
        let reload = changes.for_each(|()| {
            let latest = snapshot();
            if **sender.borrow() != latest {
                sender.send_replace(announce(latest));
            }
            std::future::ready(())
        });
        tokio::select! {
            () = reload => {}
            () = sender.closed() => {}
        }
    });
    receiver
}

/// A copy of some objects, and a stream that keeps it fresh and yields after each event.
fn follow<K>(api: Api<K>, config: watcher::Config) -> (Store<K>, BoxStream<'static, ()>)
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
{
    let (store, writer) = reflector::store();
    let events = watcher(api, config).default_backoff().reflect(writer).map(|event| {
        if let Err(error) = event {
            tracing::warn!(kind = %K::kind(&()), %error, "cannot watch the registry settings; trying again");
        }
    });
    (store, events.boxed())
}

fn is_loaded<K: Resource<DynamicType = ()> + Clone>(store: &Store<K>) -> bool {
    store.wait_until_ready().now_or_never().is_some()
}

fn announce(registries: Registries) -> Arc<Registries> {
    tracing::info!(hosts = registries.hosts.len(), "loaded the registry settings");
    registries.broken.iter().chain(&registries.ignored).for_each(|problem| tracing::warn!("{problem}"));
    Arc::new(registries)
}

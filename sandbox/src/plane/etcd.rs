//! An etcd, and direct access to what an API server has stored in it.

use std::collections::BTreeMap;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Command, Port, Process, http_client};

pub(super) struct Etcd {
    process: Process,
    client: Port,
    _peer: Port,
}

/// Every stored object, by key.
pub(super) type Contents = BTreeMap<String, Entry>;

/// As etcd's JSON gateway gives it: bytes in base64 and numbers as text.
#[derive(Deserialize)]
pub(super) struct Entry {
    key: String,
    #[serde(default)]
    value: String,
    mod_revision: String,
}

impl Entry {
    /// The object's `resourceVersion`.
    pub(super) fn version(&self) -> u64 {
        self.mod_revision.parse().expect("etcd's revisions are numbers")
    }
}

impl Etcd {
    pub(super) async fn start(data: &Path) -> Self {
        let (client, peer) = (Port::reserve(), Port::reserve());
        let [client_url, peer_url] = [&client, &peer].map(|port| format!("http://{}", port.address()));
        let flags = format!(
            "--unsafe-no-fsync --log-level warn --heartbeat-interval 20 --election-timeout 100
             --listen-client-urls {client_url} --advertise-client-urls {client_url}
             --listen-peer-urls {peer_url} --initial-advertise-peer-urls {peer_url}
             --initial-cluster default={peer_url} --data-dir"
        );
        let process = Command::new("etcd", &flags).arg(data).spawn();
        let etcd = Self { process, client, _peer: peer };
        crate::wait_until("etcd to listen", async || {
            etcd.process.assert_running();
            etcd.client.is_open()
        })
        .await;
        etcd
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}", self.client.address())
    }

    /// Leaves out the lease that the API server keeps renewing.
    pub(super) async fn contents(&self) -> Contents {
        let everything = BASE64_STANDARD.encode([0]);
        let mut range = self.call("range", json!({"key": everything, "range_end": everything})).await;
        let entries: Vec<Entry> = serde_json::from_value(range["kvs"].take()).expect("etcd sent no keys");
        let named = entries.into_iter().map(|entry| {
            let key = BASE64_STANDARD.decode(&entry.key).expect("etcd's keys are base64");
            (String::from_utf8_lossy(&key).into_owned(), entry)
        });
        let is_object = |key: &str| key.starts_with("/registry/");
        named
            .filter(|(key, _)| is_object(key) && !key.starts_with("/registry/leases/kube-system/apiserver-"))
            .collect()
    }

    /// Undoes every change since `earlier`. The API server sees that as ordinary edits and deletions,
    /// but no finalizer or webhook can hold it up.
    pub(super) async fn restore(&self, earlier: &Contents) {
        let now = self.contents().await;
        for (_, added) in now.iter().filter(|(key, _)| !earlier.contains_key(*key)) {
            self.call("deleterange", json!({"key": added.key})).await;
        }
        for (key, was) in earlier {
            if now.get(key).is_none_or(|entry| entry.value != was.value) {
                self.call("put", json!({"key": was.key, "value": was.value})).await;
            }
        }
    }

    async fn call(&self, method: &str, request: Value) -> Value {
        let request = http_client().post(format!("{}/v3/kv/{method}", self.url())).json(&request);
        let reply = async { request.send().await?.error_for_status()?.json().await }.await;
        reply.unwrap_or_else(|error| panic!("etcd's {method} failed: {error:?}\n{}", self.process.log()))
    }
}

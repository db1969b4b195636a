//! An API server with its etcd, which can be put back as it was when new.

use std::path::PathBuf;
use std::sync::Mutex;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::json;
use tempfile::TempDir;

use super::etcd::{Contents, Etcd};
use crate::certificates::install_crypto;
use crate::{Certificates, Command, Port, Process, lock, scratch, wait_for};

/// Service addresses are on loopback too, so that a chart's webhook never makes the server dial out.
const FLAGS: &str = "
    --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none
    --service-cluster-ip-range 127.96.0.0/16
    --tls-cert-file tls.crt --tls-private-key-file tls.key --token-auth-file tokens.csv
    --authorization-mode RBAC --disable-admission-plugins ServiceAccount --enable-priority-and-fairness=false
    --service-account-key-file accounts.pub --service-account-signing-key-file accounts.key
    --service-account-issuer sandbox --audit-policy-file audit.json --audit-log-path audit.log";

/// What a new API server goes on creating after it says that it is ready.
const LATE_OBJECTS: [&str; 6] = [
    "/registry/configmaps/kube-system/kube-apiserver-legacy-service-account-token-tracking",
    "/registry/namespaces/default",
    "/registry/namespaces/kube-node-lease",
    "/registry/namespaces/kube-public",
    "/registry/namespaces/kube-system",
    "/registry/services/specs/default/kubernetes",
];

pub(super) struct Server {
    process: Mutex<Option<Process>>,
    pub(super) etcd: Etcd,
    pristine: Contents,
    port: Port,
    dir: TempDir,
}

impl Server {
    pub(super) async fn new() -> Self {
        let dir = scratch("plane");
        let etcd = Etcd::start(&dir.path().join("etcd")).await;
        let mut server =
            Self { process: Mutex::default(), etcd, pristine: Contents::new(), port: Port::reserve(), dir };
        server.configure();
        server.start().await;
        let binding = json!({
            "metadata": {"name": "agent"},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "User", "name": "agent"}],
        });
        let request = axum::http::Request::post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings");
        let request = request.body(binding.to_string().into_bytes()).expect("the request is well formed");
        server.client().await.request_text(request).await.expect("cannot give the agent its rights");
        server.pristine = wait_for("the API server's own objects", async || {
            let contents = server.etcd.contents().await;
            LATE_OBJECTS.into_iter().find(|key| !contents.contains_key(*key)).map_or(Ok(contents), Err)
        })
        .await;
        server
    }

    fn configure(&self) {
        let write = |name: &str, content: String| scratch::write(&self.file(name), content);
        let Certificates { ca_pem, cert_pem, key_pem } = Certificates::new();
        write("tls.crt", cert_pem);
        write("tls.key", key_pem);
        let accounts = rcgen::KeyPair::generate().expect("cannot make a key");
        write("accounts.key", accounts.serialize_pem());
        write("accounts.pub", accounts.public_key_pem());
        let rules = json!([{"level": "Metadata", "users": ["agent"]}, {"level": "None"}]);
        let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules});
        write("audit.json", policy.to_string());

        let [admin, agent] = ["admin", "agent"].map(|user| {
            let token = format!("{:032x}", fastrand::u128(..));
            let cluster = json!({
                "server": format!("https://{}", self.port.address()),
                "certificate-authority-data": BASE64_STANDARD.encode(&ca_pem),
            });
            let kubeconfig = json!({
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [{"name": "sandbox", "cluster": cluster}],
                "users": [{"name": user, "user": {"token": token}}],
                "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": user}}],
                "current-context": "sandbox",
            });
            write(&format!("{user}.kubeconfig"), kubeconfig.to_string());
            token
        });
        write("tokens.csv", format!("{admin},admin,1,system:masters\n{agent},agent,2\n"));
    }

    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(super) async fn client(&self) -> kube::Client {
        install_crypto();
        let kubeconfig =
            Kubeconfig::read_from(self.file("admin.kubeconfig")).expect("cannot read the kubeconfig");
        let config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
        let mut config = config.expect("the kubeconfig is invalid");
        config.proxy_url = None;
        config.try_into().expect("cannot make a Kubernetes client")
    }

    /// Starts the API server unless it is running, and waits until it is ready.
    pub(super) async fn start(&self) {
        let spawn = || {
            let command = Command::new("kube-apiserver", FLAGS).dir(self.dir.path());
            let command = command.args(["--etcd-servers", &self.etcd.url()]);
            command.args(["--secure-port", &self.port.number().to_string()]).spawn()
        };
        let process = lock(&self.process).get_or_insert_with(spawn).clone();
        let client = self.client().await;
        wait_for("the API server to be ready", async || {
            process.assert_running();
            let request = axum::http::Request::get("/readyz").body(Vec::new());
            client.request_text(request.expect("the request is well formed")).await
        })
        .await;
    }

    pub(super) fn signal(&self, signal: crate::Signal) {
        lock(&self.process).iter().for_each(|process| process.signal(signal));
    }

    pub(super) async fn stop(&self) {
        let process = lock(&self.process).take();
        if let Some(process) = process {
            process.kill().await;
        }
    }

    /// Makes it as it was when new.
    pub(super) async fn reset(&self) {
        self.etcd.restore(&self.pristine).await;
        self.start().await;
    }
}

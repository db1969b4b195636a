//! The configuration file of `nats-server`.

use crate::Keys;

/// One broker. Addresses are `HOST:PORT`.
#[derive(Clone, Debug, Default)]
pub struct Server {
    /// Where clients connect.
    pub listen: String,
    /// The folder for its data.
    pub data_dir: String,
    /// What it shows to clients, if it speaks TLS to them.
    pub tls: Option<CertificateFiles>,
    /// Where clients may also connect by WebSocket.
    pub websocket: Option<String>,
    /// Its place in a cluster.
    pub cluster: Option<Membership>,
}

/// The paths of a certificate and its key.
#[derive(Clone, Debug)]
pub struct CertificateFiles {
    /// In PEM, with any intermediates.
    pub certificate: String,
    /// In PEM.
    pub key: String,
}

/// Brokers trust each other by certificates of the hub's own authority, whatever they show to clients.
#[derive(Clone, Debug)]
pub struct Membership {
    /// Where each broker of the cluster listens for the others.
    pub routes: Vec<String>,
    /// Which of those is this one.
    pub index: usize,
    /// What it shows to the others.
    pub identity: CertificateFiles,
    /// The path of the authority's certificate.
    pub authority: String,
}

impl Keys {
    /// The configuration of one broker. It holds no private key.
    pub fn server_config(&self, server: &Server) -> String {
        let preload = self.accounts().map(|(id, token)| format!("  {id}: \"{token}\"")).join("\n");
        let tls = server.tls.as_ref().map(|files| format!("tls {{ {} }}\n", files.fields()));
        let websocket = server.websocket.iter().map(|listen| {
            format!(
                "websocket {{\n  listen: {}\n  {}}}\n",
                quoted(listen),
                tls.as_deref().unwrap_or("no_tls: true\n")
            )
        });
        let transports: String = tls
            .iter()
            .cloned()
            .chain(websocket)
            .chain(server.cluster.iter().map(Membership::block))
            .collect();
        format!(
            r#"# nats-server 2.10 or later, set up for Atoll.
listen: {listen}
{transports}
jetstream {{
  store_dir: {store_dir}
  # The hub acknowledges a change once the broker has, so the broker must have it on disk by then.
  sync_interval: always
}}

# After an outage a whole fleet logs in at once, some of it over slow links.
authorization {{ timeout: 30 }}
write_deadline: "60s"

operator: "{operator}"
system_account: {system}
resolver {{
  type: full
  dir: {accounts_dir}
}}
resolver_preload {{
{preload}
}}
"#,
            listen = quoted(&server.listen),
            store_dir = quoted(&server.data_dir),
            accounts_dir = quoted(&format!("{}/accounts", server.data_dir)),
            operator = self.operator_jwt,
            system = self.system_account.public_key(),
        )
    }
}

impl CertificateFiles {
    fn fields(&self) -> String {
        format!("cert_file: {}, key_file: {}, timeout: 30", quoted(&self.certificate), quoted(&self.key))
    }
}

impl Membership {
    fn block(&self) -> String {
        let routes: Vec<_> = self.routes.iter().map(|route| quoted(&format!("nats://{route}"))).collect();
        format!(
            "server_name: atoll-{number}\ncluster {{\n  name: atoll\n  listen: {listen}\n  routes: [{routes}]\n  \
             no_advertise: true\n  tls {{ {identity}, ca_file: {authority}, verify: true }}\n}}\n",
            number = self.index + 1,
            listen = self.routes.get(self.index).map(|own| quoted(own)).unwrap_or_default(),
            routes = routes.join(", "),
            identity = self.identity.fields(),
            authority = quoted(&self.authority),
        )
    }
}

/// Any text as a string of the configuration language.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

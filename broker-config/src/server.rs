//! The configuration file of `nats-server`.

use crate::Keys;

impl Keys {
    /// The configuration of one broker that listens on `listen` (`HOST:PORT`) and keeps its data in the
    /// folder `data_dir`. It holds no private key.
    pub fn server_config(&self, listen: &str, data_dir: &str) -> String {
        let preload = self.accounts().map(|(id, token)| format!("  {id}: \"{token}\"")).join("\n");
        format!(
            r#"# nats-server 2.10 or later, set up for Atoll.
listen: {listen}

jetstream {{
  store_dir: {store_dir}
  # The hub acknowledges a change once the broker has, so the broker must have it on disk by then.
  sync_interval: always
}}

# After an outage a whole fleet logs in at once, some of it over slow links.
authorization {{ timeout: 30 }}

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
            listen = quoted(listen),
            store_dir = quoted(data_dir),
            accounts_dir = quoted(&format!("{data_dir}/accounts")),
            operator = self.operator_jwt(),
            system = self.system_account.public_key(),
        )
    }
}

/// Any text as a string of the configuration language.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

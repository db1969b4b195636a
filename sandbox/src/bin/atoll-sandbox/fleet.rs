//! The example fleet: dev, prod and dr, each with a chart registry of its own.

use std::path::Path;

use atoll_sandbox::{Background, Chart, Command, Registry, World, atoll_binary};
use serde_json::{Value, json};

const SITES: [&str; 3] = ["dev", "prod", "dr"];
const VERSIONS: [&str; 2] = ["1.0.0", "2.0.0"];

pub(crate) struct Fleet {
    pub(crate) world: World,
    registries: [Registry; 3],
    /// There are no nodes, so workloads are marked ready instead.
    _kubelets: [Background; 3],
}

impl Fleet {
    /// Its repository is a copy of `examples/shop` that names these registries.
    pub(crate) async fn start(examples: &Path) -> Self {
        let world =
            World::with_clusters(&["dev env=dev provider.cattle.io=eks", "prod env=prod", "dr env=dr"]).await;
        let registries = SITES.map(|_| Registry::start());
        Command::new("cp", "-R").arg(examples.join("shop/.")).arg(world.repo.path()).await.ok();
        let mut definition = world.repo.read("web/fleet.yaml");
        for (site, registry) in SITES.iter().zip(&registries) {
            definition = definition.replace(&format!("https://charts.{site}.example.com"), &registry.url());
        }
        world.repo.write("web/fleet.yaml", definition);
        for version in VERSIONS {
            let package =
                Command::new("helm", "package --version").arg(version).arg(examples.join("charts/web"));
            package.arg("--destination").arg(world.dir()).await.ok();
            let archive =
                std::fs::read(world.dir().join(format!("web-{version}.tgz"))).expect("helm wrote no package");
            registries.iter().for_each(|registry| {
                drop(registry.publish_archive(&Chart::new("web", version), archive.clone()))
            });
        }
        let fleet = Self {
            _kubelets: SITES.map(|site| world.cluster(site).keep_workloads_ready()),
            world,
            registries,
        };
        fleet.write_kubeconfigs();
        fleet
    }

    pub(crate) fn registry(&self, site: &str) -> &Registry {
        &self.registries[SITES.iter().position(|it| *it == site).expect("there is no such site")]
    }

    /// A script for an operator, who has a `kubectl` context for each site.
    pub(crate) fn shell(&self, script: &str) -> Command {
        self.world.shell(script).envs(self.variables())
    }

    pub(crate) async fn stay_up(&self) {
        self.shell("atoll apply . --name shop --wait").await.ok();
        let tools = std::env::current_dir().unwrap_or_default().join(".tools/bin");
        println!(
            "\nThe fleet is up, with its dashboard at {}/. In another terminal:\n",
            self.world.hub.http_url()
        );
        println!("export PATH=\"{}:{}:$PATH\"", atoll_binary().with_file_name("").display(), tools.display());
        self.variables().iter().for_each(|(name, value)| println!("export {name}='{value}'"));
        println!("cd '{}'\n", self.world.repo.path().display());
        println!("atoll status\nnats sub 'atoll.event.>'\nkubectl --context prod -n shop get deployments\n");
        println!(
            "The registries have the chart in versions {}. Ctrl-C stops everything.",
            VERSIONS.join(" and ")
        );
        std::future::pending().await
    }

    fn variables(&self) -> Vec<(&'static str, String)> {
        let path = |file: &str| self.world.dir().join(file).display().to_string();
        vec![
            ("NATS_URL", self.world.hub.url()),
            ("NATS_CREDS", self.world.hub.creds().display().to_string()),
            ("KUBECONFIG", SITES.map(|site| path(&format!("{site}.kubeconfig"))).join(":")),
        ]
    }

    /// Every control plane calls its context the same, so each gets a copy under its site's name.
    fn write_kubeconfigs(&self) {
        for site in SITES {
            let original =
                std::fs::read(self.world.cluster(site).kubeconfig()).expect("cannot read a kubeconfig");
            let mut config: Value =
                serde_json::from_slice(&original).expect("the sandbox writes kubeconfigs as JSON");
            config["contexts"] = json!([{"name": site, "context": {"cluster": site, "user": site}}]);
            for name in ["/clusters/0/name", "/users/0/name", "/current-context"] {
                config.pointer_mut(name).into_iter().for_each(|name| *name = site.into());
            }
            let path = self.world.dir().join(format!("{site}.kubeconfig"));
            std::fs::write(path, config.to_string()).expect("cannot write a kubeconfig");
        }
    }
}

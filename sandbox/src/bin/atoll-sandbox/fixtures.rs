//! Writes one of each thing that users store, from a small fleet that is really run, for later versions to open.

use std::fs::File;
use std::path::Path;

use atoll_sandbox::{Chart, World, config_map, wait_until};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Map, json};

const RESOURCES: &str = "
apiVersion: fleet.cattle.io/v1alpha1
kind: ClusterGroup
metadata: {name: production}
spec: {selector: {matchLabels: {env: prod}}}
---
apiVersion: fleet.cattle.io/v1alpha1
kind: Cluster
metadata: {name: oslo, labels: {env: prod}}
spec: {templateValues: {town: Oslo}}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: not-a-secret}
";
/// A later version must give these answers again, and may add fields.
const QUESTIONS: [&str; 8] = [
    "status",
    "cluster list",
    "history shop-web",
    "get sources",
    "get clustergroups",
    "get secrets",
    "token list",
    "user list",
];

pub(crate) async fn write(out: &Path) {
    std::fs::create_dir(out).expect("the folder must be new: fixtures are never replaced");
    let out = out.canonicalize().expect("it has just been made");
    let put =
        |name: &str, content: &[u8]| std::fs::write(out.join(name), content).expect("cannot write a fixture");
    let world = World::with_clusters(&["oslo env=prod", "rig --air-gapped"]).await;
    let (oslo, rig) = (world.cluster("oslo"), world.cluster("rig"));
    world.atoll("apply -f -").stdin(RESOURCES).await.ok();
    world.register("gone").await;
    world.atoll("cluster remove gone").await.ok();
    world.atoll("user add auditor --role viewer --out").arg(out.join("viewer.creds")).await.ok();
    put(
        "stores.token",
        &world.atoll("token create --label env=store --uses 5 --ttl 36500d").await.ok().raw_stdout,
    );

    world.repo.write("map/fleet.yaml", "");
    world.repo.write("map/map.yaml", config_map("map", &[("v", "1")]));
    world.repo.write_chart("web", &Chart::greeter("web", "1.0.0"));
    for (release, greeting) in [(1, "first"), (2, "second")] {
        world
            .repo
            .write("web/fleet.yaml", format!("helm: {{releaseName: web, values: {{greeting: {greeting}}}}}"));
        world.apply("shop", &[]).await;
        world.wait_for_release("oslo", "shop-web", release, "Ready").await;
        world.wait_for_state("oslo", "shop-map", "Ready").await;
    }
    let at_site = |words: &str, file: &str| {
        world.atoll(words).arg(out.join(file)).arg("--kubeconfig").arg(rig.kubeconfig())
    };
    wait_until("the rig's agent", async || rig.agent.log().contains("in charge")).await;
    world.atoll("export --cluster rig --out").arg(out.join("rig.package")).await.ok();
    at_site("import", "rig.package").await.ok();
    at_site("receipt --out", "rig.receipt").await.ok();
    for cluster in [&oslo, &rig] {
        std::fs::copy(cluster.agent.join_file(), out.join(format!("{}.join", cluster.name)))
            .expect("cannot copy");
    }

    oslo.agent.stop().await;
    let mut secrets = oslo.list("secret atoll-system").await;
    for secret in &mut secrets {
        let (metadata, kept) =
            (secret["metadata"].as_object_mut(), ["name", "namespace", "labels", "annotations"]);
        metadata.into_iter().for_each(|it| it.retain(|key, _| kept.contains(&key.as_str())));
        (secret["apiVersion"], secret["kind"]) = ("v1".into(), "Secret".into());
    }
    put(
        "oslo.secrets.json",
        format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": secrets})).as_bytes(),
    );
    oslo.agent.start();

    world.atoll("backup --dir").arg(world.hub.dir()).arg("--out").arg(out.join("hub.backup")).await.ok();
    world.hub.stop().await;
    pack(world.hub.dir(), &out.join("hub.tar.gz")).expect("cannot pack the hub's folder");
    world.hub.start().await;

    world.atoll("receipt apply").arg(out.join("rig.receipt")).await.ok();
    let mut answers = Map::new();
    for question in QUESTIONS {
        answers.insert(question.to_owned(), world.atoll(&format!("{question} -o json")).await.ok().json());
    }
    answers["status"].as_object_mut().into_iter().for_each(|status| drop(status.remove("digest")));
    put("answers.json", format!("{:#}\n", json!(answers)).as_bytes());
}

/// The rest of the folder is written again at each start.
fn pack(hub: &Path, to: &Path) -> std::io::Result<()> {
    let mut archive = tar::Builder::new(GzEncoder::new(File::create(to)?, Compression::best()));
    archive.mode(tar::HeaderMode::Deterministic);
    archive.append_path_with_name(hub.join("keys.json"), "keys.json")?;
    archive.append_dir_all("broker", hub.join("broker"))?;
    archive.into_inner()?.finish().map(drop)
}

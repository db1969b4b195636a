//! Files that SOPS has encrypted.

use atoll_sandbox::{Chart, Cluster, World, config_map};

use crate::support::*;

async fn encrypt(world: &World, key: &str, path: &str, content: &str) {
    world.repo.write(path, content);
    let script = format!(
        "[ -f {key} ] || age-keygen -o {key}; sops encrypt --age $(age-keygen -y {key}) --in-place {path}"
    );
    world.shell(&script).await.ok();
}

async fn give_key(world: &World, cluster: &Cluster, key: &str) {
    let secret = serde_json::json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "atoll-sops", "namespace": "atoll-system"}, "stringData": {"key": world.repo.read(key)}});
    cluster.wait_until_exists("namespace atoll-system").await;
    cluster.apply(secret.to_string()).await;
}

#[tokio::test]
async fn encrypted_values_merge_in_their_turn_and_a_missing_key_falls_back() {
    let (world, edge) = one_cluster().await;
    let template =
        config_map("web", &[("all", "{{ .Values.kept }} {{ .Values.overridden }} {{ .Values.list }}")]);
    world.repo.write_chart("web", &Chart::new("web", "1.0.0").file("templates/a.yaml", template));
    world.repo.write("web/fleet.yaml", "helm: {values: {kept: a, overridden: b, list: c}}");
    deploy(&world).await;
    encrypt(
        &world,
        "key",
        "web/secret.yaml",
        "kept: hunter2\noverridden: secret\nlist:\n  # a comment\n  - 7\n",
    )
    .await;
    world.repo.write(
        "web/secret.yaml",
        format!("\u{feff}{}", world.repo.read("web/secret.yaml").replace('\n', "\r\n")),
    );
    world.repo.write("web/fleet.yaml", "helm: {chart: ., valuesFiles: [secret.yaml]}\ntargetCustomizations: [{clusterName: edge, helm: {values: {overridden: plain}}}]");
    world.apply("shop", &[]).await;
    assert_says(
        &world.wait_for_state("edge", "shop-web", "Fallback").await["message"],
        "atoll-system/atoll-sops does not exist",
    );
    assert_heals(&edge, "default/web", "all").await;

    give_key(&world, &edge, "key").await;
    wait_for_data(&edge, "default/web", "all", "hunter2 plain [7]").await;
    let seen = [world.atoll("explain edge shop-web").await.ok().stdout, edge.agent.log(), world.hub.log()];
    assert!(!seen.concat().contains("hunter2"));

    world.repo.write("raw/fleet.yaml", "");
    encrypt(
        &world,
        "key",
        "raw/a.yaml",
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, labels: {a: 'not a label'}}\n",
    )
    .await;
    world.repo.write("mistyped/fleet.yaml", "");
    world.repo.write(
        "mistyped/a.yaml",
        "{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {a: 'not base64'}}",
    );
    world.apply("shop", &[]).await;
    assert_says(
        &world.wait_for_state("edge", "shop-raw", "ErrApplied").await["message"],
        "Invalid value: \"(hidden)\"",
    );
    assert_eq!(world.wait_for_state("edge", "shop-mistyped", "ErrApplied").await["error"]["stage"], "check");
}

#[tokio::test]
async fn another_clusters_secret_in_a_kustomization_matters_only_if_it_is_built() {
    let (world, edge) = one_cluster().await;
    for site in ["ours", "theirs"] {
        world.repo.write(
            &format!("app/{site}/kustomization.yaml"),
            "configMapGenerator: [{name: login, envs: [login.env], options: {disableNameSuffixHash: true}}]",
        );
        encrypt(&world, site, &format!("app/{site}/login.env"), &format!("password={site}\n")).await;
    }
    give_key(&world, &edge, "ours").await;
    world.repo.write("app/fleet.yaml", "kustomize: {dir: ours}");
    deploy(&world).await;
    assert_eq!(data(&edge, "default/login", "password").await, "ours");

    world.repo.write("app/fleet.yaml", "kustomize: {dir: theirs}");
    world.apply("shop", &[]).await;
    assert_says(
        &world.wait_for_state("edge", "shop-app", "Fallback").await["message"],
        "cannot decrypt theirs/login.env: no key",
    );
}

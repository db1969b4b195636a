//! Fleet's own resources, and following Git.

use atoll_sandbox::{
    Certificates, Chart, Command, Fault, GitServer, Port, Registry, Repo, World, config_map, http_client,
    wait_for,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use crate::support::*;

fn git_repo(name: &str, mut spec: Value) -> Value {
    spec["targets"] = json!([{"clusterSelector": {}}]);
    spec["pollingInterval"] = "1s".into();
    resource("GitRepo", name, spec)
}

fn secret(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

async fn wait_for_source(world: &World, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
    wait_for(&format!("source {name}"), async || {
        let source = world.atoll("get sources -o json").arg(name).await.ok().json()["sources"][0].take();
        if holds(&source) { Ok(source) } else { Err(source) }
    })
    .await
}

async fn wait_for_commit(world: &World, name: &str, commit: &str) {
    wait_for_source(world, name, |source| source["commit"] == commit).await;
}

#[tokio::test]
async fn a_slip_in_a_resource_is_refused_and_a_key_from_another_version_is_mentioned_once() {
    let (world, closed) = (World::start().await, Port::reserve());
    let head = format!(
        "apiVersion: fleet.cattle.io/v1alpha1\nkind: GitRepo\nmetadata: {{name: shop}}\nspec:\n  repo: http://{}/shop\n",
        closed.address()
    );
    let apply = |rest: &str| world.atoll("apply -f -").stdin(format!("{head}{rest}"));
    let hidden = "---\n{apiVersion: v1, kind: Secret, metadata: {name: git}, data: {password: (hidden)}}";
    for (rest, line, remedy) in [
        ("targets: [{clusterName: a}]", "stdin:6", "indent it under `spec`"),
        ("  target: [{clusterName: a}]", "stdin:6", "did you mean `targets`?"),
        (&head, "stdin:7", "`---`"),
        (hidden, "stdin:7", "hides a Secret's values"),
    ] {
        let said = apply(rest).await.fails(1).stderr;
        assert_says(&said, line);
        assert_says(&said, remedy);
    }
    let said = apply("  somethingNew: true").await.ok().stderr;
    assert_eq!(said.matches("`somethingNew`").count(), 1, "{said}");
    assert_says(&said, "is for no cluster");
}

#[tokio::test]
async fn a_git_repo_takes_over_a_directory_source_only_if_it_has_the_same_paths() {
    let (world, closed) = (World::start().await, Port::reserve());
    world.repo.write("web/a.yaml", config_map("web", &[]));
    world.atoll("apply . --name shop --path web").await.ok();
    let apply = |path: &str| {
        let spec = json!({"repo": format!("http://{}/shop", closed.address()), "paths": [path]});
        world.atoll("apply -f -").stdin(git_repo("shop", spec).to_string())
    };
    assert_says(&apply("other").await.fails(1).stderr, "is the name of a Directory source");
    assert_says(&apply("web").await.ok().stderr, "takes over the directory source");
    assert_says(&world.atoll("history shop-web").await.ok().stdout, "1");
}

#[tokio::test]
async fn the_hub_follows_a_branch_and_only_real_changes_reach_a_cluster() {
    let ((world, edge), server, shared) = (one_cluster().await, GitServer::start(), Repo::new());
    shared.write("shared.yaml", config_map("shared", &[]));
    shared.commit("shared").await;
    for name in ["web", "db"] {
        world.repo.write(&format!("apps/{name}/fleet.yaml"), "");
        world.repo.write(&format!("apps/{name}/a.yaml"), config_map(name, &[("v", "1")]));
    }
    world.repo.commit("first").await;
    world.repo.git("submodule add").arg(server.serve("shared", &shared)).arg("apps/web/shared").await.ok();
    world.repo.commit("a submodule").await;
    let repo = git_repo(
        "shop",
        json!({"repo": server.serve("shop", &world.repo), "branch": "main", "paths": ["apps/*"]}),
    );
    world.atoll("apply -f - --wait").stdin(repo.to_string()).await.ok();
    edge.object("configmap default/shared").await;

    wait_for_event(&world, "--type rollout.completed --bundle shop-apps-web").await;
    wait_for_event(&world, "--type rollout.completed --bundle shop-apps-db").await;
    let sent = async || {
        world
            .hub
            .stream_sequences()
            .await
            .into_iter()
            .filter(|(name, _)| name != "ATOLL_STATE" && name != "ATOLL_LEAD")
            .collect::<Vec<_>>()
    };
    let before = sent().await;
    world.repo.write("README.md", "words");
    world.repo.write("apps/db/fleet.yaml", "# only a comment");
    wait_for_commit(&world, "shop", &world.repo.commit("no change").await).await;
    assert_eq!(sent().await, before);

    server.fail(Fault::Status(500)).await;
    assert_says(&wait_for_event(&world, "--type source.failed").await["summary"], "500");
    assert_eq!(world.status().await.json["notices"][0]["reason"], "SourceFailed");
    assert_eq!(world.status().await.state("edge", "shop-apps-web"), "Ready");
    server.mend().await;

    world.repo.write("apps/db/fleet.yaml", "helm: [");
    world.repo.write("apps/web/a.yaml", config_map("web", &[("v", "2")]));
    let commit = world.repo.commit("one broken").await;
    wait_for_data(&edge, "default/web", "v", "2").await;
    assert_says(
        &wait_for_source(&world, "shop", |it| it["commit"] == commit).await["errors"],
        "apps/db/fleet.yaml:1",
    );
    assert_eq!(
        world.atoll("history shop-apps-web -o json").await.ok().json()["releases"][0]["commit"],
        commit
    );

    world.repo.remove("apps/db");
    world.repo.commit("db goes").await;
    edge.wait_until_gone("configmap default/db").await;
}

#[tokio::test]
async fn a_tag_or_a_commit_is_kept_to_over_https_with_a_login() {
    let (world, certificates) = (World::start().await, Certificates::new());
    let server = GitServer::start_tls(&certificates);
    server.require_login("deploy", "hunter2");
    let mut commits = Vec::new();
    for version in ["1", "2", "3"] {
        world.repo.write("a.yaml", config_map("web", &[("v", version)]));
        commits.push(world.repo.commit(version).await);
        world.repo.git(&format!("tag -a v{version} -m tag")).await.ok();
    }
    let (url, ca) = (server.serve("shop", &world.repo), BASE64_STANDARD.encode(&certificates.ca_pem));
    let at = |name, revision: &str| {
        git_repo(
            name,
            json!({"repo": url, "revision": revision, "caBundle": ca, "clientSecretName": "login"}),
        )
    };
    let login = |password| secret("login", json!({"username": "deploy", "password": password}));
    let untrusted = git_repo("untrusted", json!({"repo": url, "clientSecretName": "login"}));
    apply_resources(&world, &[at("tag", "v2"), at("commit", &commits[0][..10]), untrusted, login("wrong")])
        .await;
    wait_for_source(&world, "tag", |it| it["errors"][0].is_string()).await;

    apply_resources(&world, &[login("hunter2")]).await;
    wait_for_commit(&world, "tag", &commits[1]).await;
    wait_for_commit(&world, "commit", &commits[0]).await;
    wait_for_source(&world, "untrusted", |it| says(&it["errors"], "certificate")).await;
    let shown = [world.atoll("get").await.ok().stdout, world.status().await.text, world.hub.log()].concat();
    assert!(
        shown.contains("kind: Secret")
            && !shown.contains("hunter2")
            && !shown.contains(&BASE64_STANDARD.encode("hunter2"))
    );
}

#[tokio::test]
async fn ssh_needs_the_key_and_a_known_host() {
    let (world, port) = (World::start().await, Port::reserve());
    world.repo.write("a.yaml", config_map("web", &[]));
    let commit = world.repo.commit("first").await;
    for key in ["host", "client", "impostor"] {
        Command::new("ssh-keygen", "-q -t ed25519 -f").arg(world.dir().join(key)).args(["-N", ""]).await.ok();
    }
    let read = |file: &str| std::fs::read_to_string(world.dir().join(file)).unwrap();
    let server = Command::new("gitsshd", &port.address()).args(["host", "client.pub"]).arg(world.repo.path());
    let _server = server.dir(world.dir()).spawn();
    port.wait_until_open().await;

    let url = format!("ssh://git@{}/shop.git", port.address());
    let keys = |host: &str| {
        secret(
            "keys",
            json!({"ssh-privatekey": read("client"), "known_hosts": format!("[127.0.0.1]:{} {}", port.number(), read(host))}),
        )
    };
    apply_resources(
        &world,
        &[git_repo("shop", json!({"repo": url, "clientSecretName": "keys"})), keys("impostor.pub")],
    )
    .await;
    wait_for_source(&world, "shop", |it| says(&it["errors"], "known_hosts")).await;
    apply_resources(&world, &[keys("host.pub")]).await;
    wait_for_commit(&world, "shop", &commit).await;
}

#[tokio::test]
async fn only_a_signed_webhook_announces_a_commit() {
    let (world, server) = (World::start().await, GitServer::start());
    world.repo.write("a.yaml", config_map("web", &[]));
    let first = world.repo.commit("first").await;
    let url = server.serve("shop", &world.repo);
    let hooks = secret("hooks", json!({"github": "one", "gitlab": "two", "gitea": "three"}));
    apply_resources(
        &world,
        &[git_repo("shop", json!({"repo": url, "disablePolling": true, "webhookSecret": "hooks"})), hooks],
    )
    .await;
    wait_for_commit(&world, "shop", &first).await;

    let body = json!({"repository": {"clone_url": url}, "project": {"git_http_url": url}}).to_string();
    let sign = |key: &str| {
        hex::encode(
            Hmac::<sha2::Sha256>::new_from_slice(key.as_bytes())
                .unwrap()
                .chain_update(&body)
                .finalize()
                .into_bytes(),
        )
    };
    let post = async |header: &str, proof: String| {
        let request = http_client()
            .post(format!("{}/webhook", world.hub.http_url()))
            .header(header, proof)
            .body(body.clone());
        request.send().await.unwrap().status().as_u16()
    };
    let proofs = [
        ("X-Hub-Signature-256", format!("sha256={}", sign("one"))),
        ("X-Gitlab-Token", "two".into()),
        ("X-Gitea-Signature", sign("three")),
    ];
    for (header, proof) in proofs {
        let (commit, asked) = (world.repo.commit(header).await, server.requests().len());
        assert_eq!((post(header, sign("guess")).await, server.requests().len()), (401, asked));
        assert_eq!(post(header, proof).await, 202);
        wait_for_commit(&world, "shop", &commit).await;
    }
}

#[tokio::test]
async fn an_export_from_fleet_is_taken_and_one_clusters_missing_label_holds_back_no_other() {
    let (world, plane) =
        clusters_on_one_plane(World::start().await, &["oslo", "bare env=prod", "other"]).await;
    let registry = Registry::start();
    registry.publish(&Chart::greeter("web", "1.0.0"));
    let export = format!(
        "
apiVersion: v1
kind: List
items:
- apiVersion: fleet.cattle.io/v1alpha1
  kind: Cluster
  metadata: {{name: oslo, namespace: fleet-default, uid: 1f, resourceVersion: '7', labels: {{env: prod, city: oslo}}, managedFields: [{{manager: fleet}}]}}
  spec: {{clientID: abc, templateValues: {{word: hei}}}}
  status: {{display: {{readyBundles: 1/1}}}}
- {{apiVersion: fleet.cattle.io/v1alpha1, kind: ClusterGroup, metadata: {{name: prod}}, spec: {{selector: {{matchLabels: {{env: prod}}}}}}}}
- {{apiVersion: v1, kind: Secret, metadata: {{name: pull}}, data: {{token: aHVudGVyMg==}}}}
- apiVersion: fleet.cattle.io/v1alpha1
  kind: HelmOp
  metadata: {{name: web}}
  spec:
    pollingInterval: 1s
    downstreamResources: [{{kind: Secret, name: pull}}]
    helm: {{repo: '{}', chart: web, version: 1.x, values: {{greeting: '${{ .ClusterLabels.city }} ${{ .ClusterValues.word | upper }}'}}}}
    targets: [{{clusterGroup: prod}}]",
        registry.url()
    );
    world.atoll("apply -f -").stdin(&export).await.ok();
    wait_for_data(&plane, "default/web", "greeting", "oslo HEI").await;
    assert_eq!(plane.object("secret default/pull").await["data"]["token"], "aHVudGVyMg==");
    let status = world.status().await;
    assert_eq!([status.state("bare", "web"), status.state("other", "web")], ["ErrApplied", ""]);
    assert_says(&status.deployment("bare", "web")["message"], r#"nothing named "city""#);

    let printed =
        world.atoll("get helmops").await.ok().stdout + &world.atoll("get clusters").await.ok().stdout;
    let again = world.atoll("apply -f - -o json").stdin(printed).await.ok().json();
    assert!(
        again["resources"].as_array().unwrap().iter().all(|resource| resource["outcome"] == "Unchanged"),
        "{again}"
    );

    registry.publish(&Chart::greeter("web", "1.1.0"));
    wait_for_data(&plane, "default/web", "version", "1.1.0").await;
    world.atoll("apply -f -").stdin(export.replace("aHVudGVyMg==", "bmV3")).await.ok();
    plane.wait_for_object("secret default/pull", |it| it["data"]["token"] == "bmV3").await;
    apply_resources(
        &world,
        &[resource("ClusterGroup", "prod", json!({"selector": {"matchLabels": {"env": "none"}}}))],
    )
    .await;
    plane.wait_until_gone("secret default/pull").await;
}

#[tokio::test]
async fn a_workspace_scopes_its_sources_to_its_clusters() {
    let world = World::start().await;
    world.register("ours --workspace=team").await;
    world.register("theirs").await;
    world.repo.write("a.yaml", config_map("web", &[]));
    world.atoll("apply . --name shop --workspace team").await.ok();
    let status = world.status().await;
    assert_eq!([status.state("ours", "shop"), status.state("theirs", "shop")], ["Pending", ""]);
    assert_eq!(
        world.atoll("status --workspace fleet-default -o json").await.ok().json()["bundles"],
        json!([])
    );
}

//! Charts over HTTP and Git, and the cluster's settings for fetching them.

use atoll_sandbox::{Certificates, Chart, Cluster, Fault, GitServer, Proxy, Registry, Repo, World};
use serde_json::{Value, json};

use crate::support::*;

pub(super) async fn configure(edge: &Cluster, settings: Value) {
    edge.wait_until_exists("namespace atoll-system").await;
    let metadata = json!({"name": "atoll-registries", "namespace": "atoll-system"});
    edge.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"registries.yaml": settings.to_string()}}).to_string()).await;
}

pub(super) async fn add_login(edge: &Cluster, data: Value) {
    edge.wait_until_exists("namespace atoll-system").await;
    let metadata =
        json!({"name": "login", "namespace": "atoll-system", "labels": {"atoll/registry": "true"}});
    edge.apply(
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}).to_string(),
    )
    .await;
}

pub(super) async fn fails_with(world: &World, bundle: &str, cause: &str) {
    world.wait_for_deployment("edge", bundle, cause, |it| says(&it["error"]["message"], cause)).await;
}

#[tokio::test]
async fn every_form_of_chart_is_fetched() {
    let ((world, edge), registry, git, charts) =
        (one_cluster().await, Registry::start(), GitServer::start(), Repo::new());
    for version in ["1.2.0", "1.2.9", "1.3.0", "2.0.0-rc.1"] {
        registry.publish(&Chart::greeter("web", version));
    }
    let archive = Chart::greeter("web", "1.3.0");
    let checksum = atoll_protocol::Digest::of(archive.pack());
    let odd_index = "entries:\n  web:\n  - {version: nonsense, urls: [x.tgz]}\n  - {version: 9.0.0}\n  - null\n  - {version: 1.2.0, urls: [../web-1.2.0.tgz]}";
    registry.put("/odd/index.yaml", odd_index);
    charts.write_chart("deep/web", &Chart::greeter("web", "7.0.0"));
    charts.commit("first").await;
    charts.git("tag v7").await.ok();
    charts.write_chart("deep/web", &Chart::greeter("web", "8.0.0"));
    charts.commit("second").await;

    let (repo, clone) = (registry.url(), git.serve("charts", &charts));
    let forms = [
        ("archive", format!("chart: '{}?checksum={checksum}'", registry.url_of(&archive)), "1.3.0"),
        // To Cargo this would be ^1.2.
        ("bare", format!("repo: '{repo}', chart: web, version: '1.2'"), "1.2.9"),
        ("latest", format!("repo: '{repo}', chart: web"), "1.3.0"),
        ("odd", format!("repo: '{repo}/odd', chart: web"), "1.2.0"),
        ("git", format!("chart: 'git::{clone}//deep/web?ref=v7'"), "7.0.0"),
        ("locked", String::new(), "1.2.0"),
    ];
    let dependency =
        |version| format!("dependencies: [{{name: web, version: '{version}', repository: '{repo}'}}]");
    world.repo.write(
        "locked/Chart.yaml",
        format!("apiVersion: v2\nname: parent\nversion: 1.0.0\n{}", dependency("1.x")),
    );
    world.repo.write("locked/Chart.lock", dependency("1.2.0"));
    forms.iter().for_each(|(name, helm, _)| {
        world.repo.write(&format!("{name}/fleet.yaml"), format!("helm: {{{helm}}}"))
    });
    deploy(&world).await;
    for (name, _, version) in forms {
        assert_eq!(data(&edge, &format!("default/shop-{name}"), "version").await, version, "{name}");
    }
    let pinned = json!({"name": "web", "version": "1.3.0", "digest": checksum});
    assert_eq!(world.status().await.deployment("edge", "shop-latest")["chart"], pinned);

    // With a checksum the cache is enough, until it is damaged.
    registry.fail(Fault::Refuse).await;
    world.atoll("resync shop-archive").await.ok();
    world
        .wait_for_deployment("edge", "shop-archive", "a new revision", |it| {
            it["revision"] == 2 && it["state"] == "Ready"
        })
        .await;
    atoll_sandbox::Command::new("find", "")
        .arg(edge.agent.cache_dir())
        .args(["-type", "f", "-exec", "truncate", "-s9", "{}", "+"])
        .await
        .ok();
    world.atoll("resync shop-archive").await.ok();
    fails_with(&world, "shop-archive", "connection refused").await;
}

#[tokio::test]
async fn downloads_that_are_wrong_or_stall_are_refused() {
    let ((world, _edge), registry, stalling) = (one_cluster().await, Registry::start(), Registry::start());
    let chart = Chart::greeter("web", "1.0.0");
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..15].copy_from_slice(b"web/../../x.txt");
    header.set_size(0);
    header.set_cksum();
    let mut escaping = tar::Builder::new(Vec::new());
    escaping.append(&header, &[][..]).unwrap();
    let crowded = (0..=50_000).fold(Chart::new("web", "2.0.0"), |chart, n| chart.file(&n.to_string(), ""));
    let cases = [
        (
            "checksum",
            format!("{}?checksum=sha256:{}", registry.publish(&chart), "0".repeat(64)),
            "does not have the checksum",
        ),
        ("escape", registry.put("/escape.tar", escaping.into_inner().unwrap()), "leads outside its archive"),
        ("crowded", registry.publish(&crowded), "limit of 50000 files"),
        ("stall", stalling.publish(&chart), "nothing"),
    ];
    stalling.fail(Fault::Stall).await;
    cases.iter().for_each(|(name, url, _)| {
        world.repo.write(&format!("{name}/fleet.yaml"), format!("helm: {{chart: '{url}'}}"))
    });
    world.apply("shop", &[]).await;
    for (name, _, cause) in cases {
        fails_with(&world, &format!("shop-{name}"), cause).await;
    }
}

#[tokio::test]
async fn a_ca_and_a_login_take_effect_at_once_and_the_login_follows_no_redirect() {
    let ((world, edge), certificates) = (one_cluster().await, Certificates::new());
    let (private, storage) = (Registry::start_tls(&certificates), Registry::start_tls(&certificates));
    let url = private.redirect("/web.tgz", storage.publish(&Chart::greeter("web", "1.0.0")));
    private.require_login("puller", "hunter2");
    world.repo.write("fleet.yaml", format!("helm: {{chart: '{url}'}}"));
    world.apply("shop", &[]).await;
    fails_with(&world, "shop", "certificate").await;
    let trusted = json!({"ca": certificates.ca_pem});
    configure(&edge, json!({"hosts": {private.host(): trusted, storage.host(): trusted}})).await;
    fails_with(&world, "shop", "give this host's credentials").await;
    add_login(&edge, json!({"host": private.host(), "username": "puller", "password": "wrong"})).await;
    fails_with(&world, "shop", "check the credentials").await;
    add_login(&edge, json!({"host": private.host(), "username": "puller", "password": "hunter2"})).await;
    world.wait_for_state("edge", "shop", "Ready").await;

    let redirected = storage.requests();
    assert!(
        !redirected.is_empty() && redirected.iter().all(|request| request.header("authorization").is_none())
    );
    assert!(!edge.agent.log().contains("hunter2"));
}

#[tokio::test]
async fn mirrors_are_tried_in_order_and_the_original_never() {
    let (world, edge) = one_cluster().await;
    let [original, broken, good, spare] = [(); 4].map(|()| Registry::start());
    for registry in [&original, &broken, &good, &spare] {
        registry.publish(&Chart::greeter("web", "1.0.0"));
    }
    broken.fail(Fault::Status(500)).await;
    configure(&edge, json!({"mirrors": {original.url(): [broken.url(), good.url(), spare.url()]}})).await;
    edge.agent.restart().await;
    world.repo.write("fleet.yaml", format!("helm: {{repo: '{}', chart: web}}", original.url()));
    deploy(&world).await;
    assert_eq!([original, broken, good, spare].map(|registry| registry.requests().len()), [0, 1, 2, 0]);
}

#[tokio::test]
async fn the_proxy_variables_are_followed() {
    let (world, proxy, closed) = (World::start().await, Registry::start(), Registry::start());
    let (edge, chart) = (world.prepare_cluster("edge").await, Chart::greeter("web", "1.0.0"));
    closed.fail(Fault::Refuse).await;
    proxy.publish(&chart);
    edge.agent.env("HTTP_PROXY", proxy.url()).env("NO_PROXY", "127.0.0.1").start();
    let url = closed.url_of(&chart).replace("127.0.0.1", "localhost");
    world.repo.write("fleet.yaml", format!("helm: {{chart: '{url}'}}"));
    deploy(&world).await;
    assert_eq!(proxy.requests()[0].path, url);
}

#[tokio::test]
async fn a_change_of_values_does_not_send_the_files_again() {
    let world = World::with_hub(Default::default()).await;
    let link = Proxy::to(world.hub.url().replace("nats://", "")).await;
    let edge = world.add_cluster(&format!("edge --advertise={}", link.url())).await;
    // 32 bytes of each digest cannot be compressed.
    let noise: String = (0..10_000).map(|n: u32| atoll_protocol::Digest::of(n.to_string()).hex()).collect();
    world.repo.write_chart(".", &Chart::greeter("shop", "1.0.0").file("noise.txt", noise));
    deploy(&world).await;
    let install = link.carried();
    assert!(install > 320_000, "{install}");

    world.repo.write("fleet.yaml", "helm: {values: {greeting: two}}");
    deploy(&world).await;
    assert_eq!(data(&edge, "default/shop", "greeting").await, "two");
    assert!(link.carried() - install < 160_000, "{} after {install}", link.carried());
}

//! The page in a real browser, on real fleets. `make test-dashboard` runs these.

use std::path::Path;

use atoll_sandbox::{Browser, Chart, ControlPlane, Fault, Registry, Signal, World, config_map};
use serde_json::json;

use super::token;
use crate::support::*;

const SITES: [&str; 8] = [
    "lab env=canary region=eu",
    "oslo env=prod region=eu",
    "lisbon env=prod region=eu",
    "denver env=prod region=us",
    "osaka env=prod region=asia",
    "rig-1 env=edge region=sea",
    "rig-2 env=edge region=sea",
    "ferry env=edge region=sea",
];
const RINGS: &str = "
rolloutStrategy:
  partitions:
    - {name: canary, clusterSelector: {matchLabels: {env: canary}}}
    - {name: production, clusterSelector: {matchLabels: {env: prod}}, manual: MANUAL}
    - {name: edge, clusterSelector: {matchLabels: {env: edge}}}";

/// Eight clusters on one control plane, each with a namespace of its own.
struct Shop {
    world: World,
    plane: ControlPlane,
    registry: Registry,
    at_sea: Registry,
}

impl Shop {
    async fn start() -> Self {
        let (world, plane) = clusters_on_one_plane(World::start().await, &SITES).await;
        let shop = Self { world, plane, registry: Registry::start(), at_sea: Registry::start() };
        for (name, options) in [("dns", ""), ("ingress", ""), ("flags", "correctDrift: {enabled: false}")] {
            shop.write(name, "1", options);
        }
        shop.write("search", "1", &RINGS.replace("MANUAL", "false"));
        shop.write_web("1.0.0");
        deploy(&shop.world).await;
        shop
    }

    fn write(&self, name: &str, value: &str, options: &str) {
        self.world.repo.write(&format!("{name}/map.yaml"), config_map(name, &[("v", value)]));
        self.write_definition(name, options, |_| String::new());
    }

    fn write_web(&self, version: &str) {
        for registry in [&self.registry, &self.at_sea] {
            registry.publish(&Chart::greeter("web", version));
        }
        let helm = format!("helm: {{repo: '{}', chart: web, version: {version}}}", self.registry.url());
        let at_sea = format!(", helm: {{repo: '{}'}}", self.at_sea.url());
        self.write_definition("web", &helm, |site| {
            if site.starts_with("rig") { at_sea.clone() } else { String::new() }
        });
    }

    fn write_definition(&self, name: &str, options: &str, own: impl Fn(&str) -> String) {
        let sites = SITES.map(|site| site.split(' ').next().unwrap());
        let sites =
            sites.map(|site| format!("- {{clusterName: {site}, defaultNamespace: {site}{}}}\n", own(site)));
        let definition = format!("{options}\ntargetCustomizations:\n{}", sites.concat());
        self.world.repo.write(&format!("{name}/fleet.yaml"), definition);
    }
}

/// Keeps a picture of each look, none of which may be wider than its window.
async fn photograph(browser: &Browser, page: &str) {
    for (form, width, height) in [("narrow", 390, 1900), ("wide", 1440, 1340)] {
        for scheme in ["dark", "light"] {
            browser.look(width, height, scheme).await;
            let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{page}-{form}-{scheme}.png"));
            std::fs::write(file, browser.screenshot().await).unwrap();
            assert_eq!(
                browser.evaluate("document.documentElement.scrollWidth").await,
                width,
                "{page} {form}"
            );
        }
    }
}

#[tokio::test]
async fn it_follows_a_fleet_through_its_troubles() {
    let (shop, browser) = tokio::join!(Shop::start(), Browser::start());
    let Shop { world, plane, at_sea, .. } = &shop;
    browser.open(&world.hub.http_url()).await;
    browser.wait_for_text("h1", "40 of 40 deployments Ready").await;
    browser.wait_for_text("#problems", "Nothing needs attention").await;

    at_sea.fail(Fault::Refuse).await;
    shop.write_web("2.0.0");
    shop.write("search", "2", &RINGS.replace("MANUAL", "true"));
    world.apply("shop", &[]).await;
    plane.patch("configmap lisbon/flags", json!({"data": {"v": "edited"}})).await;
    world.wait_for_release("ferry", "shop-web", 2, "Ready").await;
    world.cluster("ferry").agent.stop().await;

    // The page was loaded before any of this, and is not loaded again.
    let causes = [
        "shop-web is Fallback on 2 clusters",
        "shop-flags is Modified on 1 cluster",
        "shop-search is OutOfSync on 6 clusters",
        "1 cluster is Offline",
    ];
    browser.wait_for_texts(".cause h3", &causes).await;
    let shown = browser.texts(".cause .message").await;
    let why = world.atoll("why -o json").await.ok().json();
    assert_eq!(
        shown,
        why["causes"].as_array().unwrap().iter().map(|it| (&it["message"]).text()).collect::<Vec<_>>()
    );
    let partitions =
        ["canary done 1 ready", "production needs approval 4 waiting", "edge waiting 1 offline, 2 waiting"];
    browser.wait_for_texts(".rollout:first-child li", &partitions).await;
    browser.wait_for_text("#events li", "cluster.offline").await;
    let rows = [
        "env=edge 3 ? ? ? S F",
        "rig-1 ✓ ✓ ✓ S F",
        "rig-2 ✓ ✓ ✓ S F",
        "ferry ? ? ? ? ?",
        "env=prod 4 ✓ M ✓ S ✓",
        "lisbon ✓ M ✓ S ✓",
        "denver ✓ ✓ ✓ S ✓",
        "osaka ✓ ✓ ✓ S ✓",
        "oslo ✓ ✓ ✓ S ✓",
        "env=canary 1 ✓ ✓ ✓ ✓ ✓",
        "lab ✓ ✓ ✓ ✓ ✓",
    ];
    browser.wait_for_texts(".map tbody tr", &rows).await;
    photograph(&browser, "fleet").await;

    browser.click("#map option:last-child").await;
    browser.wait_for_text(".group", "region=sea").await;
    browser.type_into("#filter input", "region in (eu,us)\n").await;
    browser.wait_for_texts(".cluster th", &["lisbon", "oslo", "lab", "denver"]).await;
    let url = browser.evaluate("location.href").await;
    assert_says(&url, "?group=region&selector=region+in+%28eu%2Cus%29");
    browser.open(url.as_str().unwrap()).await;
    browser.wait_for_texts(".group a", &["region=eu", "region=us"]).await;
    browser.wait_for_texts(".cause h3", &[causes[1], "shop-search is OutOfSync on 3 clusters"]).await;

    browser.click(".cluster a").await;
    browser.wait_for_text("#objects tr", "ConfigMap lisbon/flags modified shop-flags").await;
    browser.wait_for_text("#deployments tr", "shop-search S OutOfSync release 2 release 1").await;
    browser.wait_for_text("#events li", "cluster.joined").await;
    assert!(browser.texts("#events li").await.iter().all(|event| event.contains("lisbon")));
    photograph(&browser, "cluster").await;

    let foreign =
        "performance.getEntriesByType('resource').filter(it => !it.name.startsWith(location.origin)).length";
    assert_eq!((browser.evaluate(foreign).await, browser.errors().await), (json!(0), Vec::new()));
}

#[tokio::test]
async fn it_says_when_it_has_lost_the_hub_and_finds_it_again() {
    let (world, browser) = tokio::join!(World::start(), Browser::start());
    world.register("edge").await;
    browser.open(&world.hub.http_url()).await;
    browser.wait_for_texts("#link", &["Live"]).await;

    world.hub.process().signal(Signal::STOP);
    browser.wait_for_text("#alert", "Lost the hub: it does not answer. What you see is from").await;
    assert_eq!(browser.texts(".cluster th").await, ["edge"]);
    photograph(&browser, "lost").await;
    world.hub.kill().await;
    world.hub.start().await;
    world.register("other").await;
    browser.wait_for_texts(".cluster th", &["edge", "other"]).await;
    assert_eq!(browser.texts("#link, #alert, #login").await, ["Live"]);

    browser.type_into("#filter input", "env in (\n").await;
    browser.wait_for_text("#alert", "env in (").await;
}

#[tokio::test]
async fn beyond_loopback_it_asks_for_the_token() {
    let (world, browser) = tokio::join!(World::start(), Browser::start());
    world.register("edge").await;
    browser.open(&world.hub.http_url().replace("127.0.0.1", Browser::OTHER_HOST)).await;
    browser.type_into("#login input", "wrong\n").await;
    browser.wait_for_text("#alert", "not this hub’s token").await;
    assert_eq!(browser.texts("main").await, [""]);
    photograph(&browser, "login").await;
    browser.type_into("#login input", &format!("{}\n", token(&world))).await;
    browser.wait_for_texts(".cluster th", &["edge"]).await;
    assert!(!says(&browser.evaluate("location.href").await, &token(&world)));
}

#[tokio::test]
async fn text_from_a_cluster_stays_text() {
    const MARKUP: &str = "<img src=x onerror=window.ran=1><b class=injected>bold</b>";
    let ((world, _edge), browser) = tokio::join!(one_cluster(), Browser::start());
    let chart = Chart::new("web", "1.0.0").file("templates/a.yaml", format!("{{{{ fail \"{MARKUP}\" }}}}"));
    world.repo.write_chart(".", &chart);
    world.apply("shop", &[]).await;
    for (query, places) in
        [("", &[".cause", "#events"][..]), ("?cluster=edge", &[".cause", "#deployments", "#events"])]
    {
        browser.open(&format!("{}/{query}", world.hub.http_url())).await;
        for place in places {
            browser.wait_for_text(place, MARKUP).await;
        }
        let harm = browser.evaluate("[window.ran, document.querySelector('.injected')]").await;
        assert_eq!((harm, browser.errors().await), (json!([null, null]), Vec::new()));
    }
}

#[tokio::test]
async fn ten_thousand_clusters_make_a_small_page_on_which_each_can_be_found() {
    let (world, browser) = tokio::join!(World::start(), Browser::start());
    let cluster = |number: usize| {
        let mut cluster = resource("Cluster", &format!("store-{number:05}"), json!({}));
        cluster["metadata"]["labels"] =
            json!({"region": format!("r{:02}", number % 20), "till": number.to_string()});
        cluster
    };
    for batch in (0..10_000).map(cluster).collect::<Vec<_>>().chunks(2_000) {
        apply_resources(&world, batch).await;
    }
    world.repo.write("map.yaml", config_map("map", &[]));
    world.apply("shop", &[]).await;
    for (group, first) in [("till", "till=0 1"), ("region", "region=r00 500")] {
        browser.open(&format!("{}/?group={group}", world.hub.http_url())).await;
        browser.wait_for_text("#figures", "10,000 clusters").await;
        assert_eq!(browser.texts(".group th").await[0], first);
        assert!(browser.evaluate("document.querySelectorAll('*').length").await.as_u64().unwrap() < 2_000);
    }
    photograph(&browser, "large").await;
    browser.click(".map .more").await;
    browser.wait_for_text(".cluster", "store-01000").await;
    browser.type_into("#map input", "09999").await;
    browser.wait_for_texts(".map tbody tr", &["region=r19 1 P", "store-09999 P"]).await;
}

//! Rollouts that wait, halt and undo themselves. The clusters share a control plane, and each runs the
//! bundle `shop` as a ConfigMap named after itself.

use atoll_sandbox::{Chart, ControlPlane, Fault, HubOptions, Registry, World, deployment, wait_for};
use serde_json::{Value, json};

use crate::support::*;

const RINGS: &str = "partitions: [{name: canary, clusterSelector: {matchLabels: {ring: canary}}}, {name: rest, clusterSelector: {}, manual: MANUAL}]";

struct Rings {
    world: World,
    plane: ControlPlane,
    registry: Registry,
    clusters: Vec<String>,
}

impl Rings {
    async fn start(clusters: &[&str]) -> Self {
        let world = World::with_hub(HubOptions { heartbeat: "2s", ..Default::default() }).await;
        let (world, plane) = clusters_on_one_plane(world, clusters).await;
        let clusters = clusters.iter().map(|cluster| cluster.split(' ').next().unwrap().to_owned()).collect();
        Self { world, plane, registry: Registry::start(), clusters }
    }

    fn chart(version: &str) -> Chart {
        let never_ready = format!(
            "{{{{ if eq .Values.greeting \"slow\" }}}}\n{}{{{{ end }}}}",
            deployment("{{ .Release.Name }}", "x")
        );
        Chart::greeter("web", version)
            .file(
                "templates/bad.yaml",
                r#"{{ if eq .Values.greeting "bad" }}{{ fail "a bad release" }}{{ end }}"#,
            )
            .file("templates/slow.yaml", never_ready)
    }

    async fn release(&self, greeting: &str, strategy: &str) {
        let url = self.registry.publish(&Self::chart("1.0.0"));
        self.release_with(&format!("chart: '{url}', values: {{greeting: {greeting}}}"), strategy).await;
    }

    async fn release_with(&self, helm: &str, strategy: &str) {
        let own = self
            .clusters
            .iter()
            .map(|name| format!("- {{clusterName: {name}, helm: {{releaseName: {name}}}}}\n"));
        let definition = format!(
            "helm: {{{helm}}}\nrolloutStrategy: {{{strategy}}}\ntargetCustomizations:\n{}",
            own.collect::<String>()
        );
        self.world.repo.write("fleet.yaml", definition);
        self.world.apply("shop", &[]).await;
    }

    async fn wait_for_rollout(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for(what, async || {
            let rollout = self.world.atoll("rollout shop -o json").await.ok().json();
            if holds(&rollout) { Ok(rollout) } else { Err(rollout) }
        })
        .await
    }

    async fn wait_for_phase(&self, phase: &str) -> Value {
        self.wait_for_rollout(phase, |rollout| rollout["phase"] == phase).await
    }

    async fn greetings(&self) -> Vec<String> {
        futures::future::join_all(
            self.clusters
                .iter()
                .map(async |name| data(&self.plane, &format!("default/{name}"), "greeting").await),
        )
        .await
    }
}

fn rings(options: &str, manual: bool) -> String {
    format!("{options}, {}", RINGS.replace("MANUAL", &manual.to_string()))
}

#[tokio::test]
async fn partitions_soak_and_wait_for_approval_across_a_restart_of_the_hub() {
    let it = Rings::start(&["a ring=canary", "b", "c"]).await;
    it.release("one", "").await;
    it.world.atoll("rollout shop --wait").await.ok();
    it.release("two", &rings("soak: 3s, maxUnavailable: 1", true)).await;
    let soaking =
        it.wait_for_rollout("a soak", |rollout| rollout["partitions"][0]["phase"] == "Soaking").await;
    it.world.hub.kill().await;
    it.world.hub.start().await;
    it.wait_for_phase("AwaitingApproval").await;
    let done = wait_for_event(&it.world, "--type rollout.partition-done").await;
    let time = |value: &Value| value.text().parse::<jiff::Timestamp>().unwrap();
    assert!(time(&done["time"]) >= time(&soaking["partitions"][0]["soakUntil"]));
    assert_eq!(it.greetings().await, ["two", "one", "one"]);
    assert_eq!(it.world.status().await.state("b", "shop"), "OutOfSync");
    assert_says(&it.world.atoll("why").await.ok().stdout, "atoll approve shop");

    it.world.atoll("approve shop").await.ok();
    it.world.atoll("rollout shop --wait").await.ok();
    assert_eq!(it.greetings().await, ["two"; 3]);
    let steps = [
        "started",
        "completed",
        "started",
        "partition-done",
        "awaiting-approval",
        "partition-done",
        "completed",
    ];
    assert_eq!(event_types(&it.world, "--type rollout").await, steps.map(|step| format!("rollout.{step}")));
}

#[tokio::test]
async fn a_bad_release_is_undone_everywhere_and_a_cluster_that_was_away_never_sees_it() {
    let it = Rings::start(&["a ring=canary", "away ring=canary", "c"]).await;
    let strategy = rings("progressDeadline: 3s, onFailure: rollback", false);
    it.release("one", "").await;
    it.world.atoll("rollout shop --wait").await.ok();
    it.world.cluster("away").agent.stop().await;
    assert_eq!(it.world.wait_for_state("away", "shop", "Offline").await["lastState"], "Ready");

    it.release("slow", &strategy).await;
    assert_says(
        &it.wait_for_phase("RolledBack").await["message"],
        "it failed on a: it was not ready within progressDeadline",
    );
    it.world.wait_for_release("a", "shop", 1, "Ready").await;
    assert_eq!(it.plane.get("deployment default/a").await, None);
    it.world.cluster("away").agent.start();
    assert_eq!(it.world.wait_for_release("away", "shop", 1, "Ready").await["revision"], 1);
    assert_says(&it.world.atoll("apply . --name shop --wait").await.fails(1).stderr, "rolled back to 1");
    assert_eq!(it.greetings().await, ["one"; 3]);
    assert_eq!(
        event_types(&it.world, "--cluster away --type cluster").await,
        ["cluster.joined", "cluster.offline", "cluster.online"]
    );
    assert_eq!(
        event_types(&it.world, "--type rollout").await[2..],
        ["rollout.started", "rollout.halted", "rollout.rolled-back"]
    );

    it.release("three", "").await;
    deploy(&it.world).await;
    let history = it.world.atoll("history shop -o json").await.ok().json();
    assert_eq!(
        [0, 1, 2].map(|at| &history["releases"][at]["phase"]),
        ["Completed", "RolledBack", "Completed"]
    );
}

#[tokio::test]
async fn a_failure_halts_a_rollout_and_neither_silence_nor_a_dead_registry_does() {
    let it = Rings::start(&["a ring=canary", "cut ring=canary", "c"]).await;
    it.release("one", "").await;
    it.world.atoll("rollout shop --wait").await.ok();
    it.release("bad", &rings("maxFailures: 1", false)).await;
    assert_says(
        &it.wait_for_phase("Halted").await["message"],
        "it failed on 2 clusters, such as a: cannot render",
    );
    let why = it.world.atoll("why -o json").await.ok().json()["causes"][0].take();
    assert_eq!((&why["clusters"], &why["running"]), (&json!(["a", "cut"]), &json!([1])));
    assert!(why["since"].is_string() && why["command"].is_string());
    assert_eq!(it.world.status().await.state("c", "shop"), "OutOfSync");

    let closed = Registry::start();
    closed.fail(Fault::Refuse).await;
    let settings = json!({"mirrors": {it.registry.url(): [closed.url()]}}).to_string();
    it.plane
        .kubectl("create configmap atoll-registries -n atoll-cut --from-literal")
        .arg(format!("registries.yaml={settings}"))
        .await
        .ok();
    it.world.cluster("cut").agent.restart().await;
    it.world.cluster("a").agent.stop().await;
    it.world.wait_for_state("a", "shop", "Offline").await;
    it.release("three", &rings("onFailure: halt", false)).await;
    it.wait_for_rollout("a partition with no success", |rollout| {
        says(&rollout["message"], "waits for one cluster to run the release")
    })
    .await;
    assert_eq!(it.greetings().await, ["one"; 3]);

    it.world.cluster("a").agent.start();
    it.wait_for_phase("Completed").await;
    assert_eq!(it.greetings().await, ["three", "one", "three"]);
    assert_eq!(it.world.status().await.state("cut", "shop"), "Fallback");
}

#[tokio::test]
async fn a_rollback_needs_no_registry_where_the_revision_is_stored_and_stays_until_resumed() {
    let it = Rings::start(&["a ring=canary", "b"]).await;
    for greeting in ["one", "two", "three"] {
        it.release(greeting, "").await;
        deploy(&it.world).await;
    }
    it.registry.fail(Fault::Refuse).await;
    it.world.atoll("rollback shop -l ring=canary").await.ok();
    it.world.wait_for_release("a", "shop", 2, "Ready").await;
    it.world.apply("shop", &[]).await;
    assert_eq!(it.greetings().await, ["two", "three"]);

    it.world.atoll("rollback shop --to 1").await.ok();
    it.world.wait_for_release("b", "shop", 1, "Fallback").await;
    it.registry.mend().await;
    for cluster in ["a", "b"] {
        it.world.wait_for_release(cluster, "shop", 1, "Ready").await;
    }
    assert_eq!(it.greetings().await, ["one"; 2]);
    it.world.atoll("rollback shop --to 9").await.fails(1);
    it.world.atoll("resume shop").await.ok();
    deploy(&it.world).await;
    assert_eq!(it.greetings().await, ["three"; 2]);
}

#[tokio::test]
async fn a_pause_of_bundle_source_or_cluster_holds_changes_and_not_healing() {
    let it = Rings::start(&["a"]).await;
    it.release("first", "").await;
    deploy(&it.world).await;
    for kind in ["bundle shop", "source shop", "cluster a"] {
        let (before, noun) = (it.greetings().await, kind.split(' ').next().unwrap());
        it.world.atoll(&format!("pause {kind}")).await.ok();
        it.release(noun, "").await;
        assert_says(&it.world.wait_for_state("a", "shop", "OutOfSync").await["message"], "is paused");
        assert_heals(&it.plane, "default/a", "greeting").await;
        assert_eq!(it.greetings().await, before);
        it.world.atoll(&format!("resume {kind}")).await.ok();
        wait_for_data(&it.plane, "default/a", "greeting", noun).await;
        deploy(&it.world).await;
    }
}

#[tokio::test]
async fn the_version_that_the_canary_ran_is_the_one_that_the_rest_get() {
    let it = Rings::start(&["a ring=canary", "b"]).await;
    it.registry.publish(&Rings::chart("1.0.0"));
    it.release_with(
        &format!("repo: '{}', chart: web, version: 1.x", it.registry.url()),
        &rings("maxFailures: 0", true),
    )
    .await;
    it.wait_for_phase("AwaitingApproval").await;
    it.registry.publish(&Rings::chart("1.1.0"));
    it.world.atoll("approve shop").await.ok();
    assert_eq!(it.world.wait_for_state("b", "shop", "Ready").await["chart"]["version"], "1.0.0");

    it.world.atoll("resync shop").await.ok();
    for cluster in ["default/a", "default/b"] {
        wait_for_data(&it.plane, cluster, "version", "1.1.0").await;
    }
}

#[tokio::test]
async fn an_agent_keeps_a_window_by_its_own_clock_fetches_ahead_and_heals_outside_it() {
    let it = Rings::start(&["a"]).await;
    it.release("one", "").await;
    deploy(&it.world).await;
    let schedule = |cron: String| {
        resource(
            "Schedule",
            "nights",
            json!({"schedule": cron, "duration": "10m", "targets": {"clusters": [{"clusterName": "a"}]}}),
        )
    };
    let opening_in = |seconds| {
        (jiff::Timestamp::now() + jiff::SignedDuration::from_secs(seconds))
            .strftime("%S %M %H * * ?")
            .to_string()
    };
    assert_says(
        &it.world.atoll("apply -f -").stdin(schedule("daily".into()).to_string()).await.fails(1).stderr,
        "six fields",
    );
    apply_resources(&it.world, &[schedule(opening_in(7200))]).await;
    let asked = it.registry.requests().len();
    it.release("two", "").await;
    it.world
        .wait_for_deployment("a", "shop", "the window", |it| says(&it["message"], "waiting for a window"))
        .await;
    assert_heals(&it.plane, "default/a", "greeting").await;
    assert_eq!((it.greetings().await, it.registry.requests().len()), (vec!["one".to_owned()], asked + 1));

    let stored = async || {
        it.plane
            .list("secrets atoll-a")
            .await
            .into_iter()
            .find(|it| says(&it["metadata"]["name"], "assignment"))
    };
    let before = stored().await;
    apply_resources(&it.world, &[schedule(opening_in(6))]).await;
    atoll_sandbox::wait_until("the agent to store the window", async || stored().await != before).await;
    it.world.hub.kill().await;
    it.registry.fail(Fault::Refuse).await;
    wait_for_data(&it.plane, "default/a", "greeting", "two").await;
}

#[tokio::test]
async fn a_chart_that_is_published_late_still_reaches_one_cluster_at_a_time() {
    let it = Rings::start(&["a", "b", "c"]).await;
    it.release("one", "").await;
    it.world.atoll("rollout shop --wait").await.ok();
    let late = Rings::chart("2.0.0");
    it.release_with(
        &format!("chart: '{}', values: {{greeting: slow}}", it.registry.url_of(&late)),
        "maxUnavailable: 1",
    )
    .await;
    it.wait_for_rollout("all to try", |rollout| rollout["partitions"][0]["unreachable"] == 3).await;
    it.registry.publish(&late);
    it.world
        .wait_for_status("one to apply it, and two to wait", |status| {
            let count =
                |text| it.clusters.iter().filter(|name| says(status.deployment(name, "shop"), text)).count();
            (count("NotReady"), count("its turn")) == (1, 2)
        })
        .await;
    assert_eq!(it.plane.list("deployments default").await.len(), 1);
}

#[tokio::test]
async fn a_renamed_bundle_keeps_to_max_unavailable() {
    let (world, _plane) = clusters_on_one_plane(World::start().await, &["a", "b"]).await;
    let own = ["a", "b"].map(|name| json!({"clusterName": name, "defaultNamespace": name}));
    world.repo.write(
        "old/fleet.yaml",
        json!({"rolloutStrategy": {"maxUnavailable": 1}, "targetCustomizations": own}).to_string(),
    );
    world.repo.write("old/map.yaml", atoll_sandbox::config_map("data", &[]));
    deploy(&world).await;
    world.repo.rename("old", "new");
    world.repo.write("new/never-ready.yaml", deployment("web", "x"));
    world.apply("shop", &[]).await;
    world.wait_for_state("a", "shop-new", "NotReady").await;
    assert_eq!(world.status().await.state("b", "shop-new"), "OutOfSync");
}

//! Before anything moves: `lint`, `plan`, `explain` and `render`.

use atoll_sandbox::{Chart, Fault, Registry, Repo, World, atoll, config_map, deployment};
use serde_json::{Value, json};

use crate::support::*;

async fn render(repo: &Repo, flags: &str) -> Vec<Value> {
    let mut rendered =
        atoll(&format!("render . --name r --cluster c -o json {flags}")).dir(repo.path()).await.ok().json();
    serde_json::from_value(rendered["bundles"].take()).unwrap()
}

#[tokio::test]
async fn plan_groups_clusters_calls_out_harm_hides_secrets_and_changes_nothing() {
    let world = World::start().await;
    for cluster in ["a env=prod", "b env=prod", "c env=dev"] {
        world.register(cluster).await;
    }
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: '{{ .Values.password }}'}}";
    let chart = Chart::new("web", "1.0.0")
        .file("templates/web.yaml", deployment("web", "web:{{ .Values.tag }}"))
        .file("templates/secret.yaml", secret)
        .file("templates/random.yaml", config_map("random", &[("salt", "{{ randAlphaNum 8 }}")]))
        .file("templates/old.yaml", config_map("old", &[]));
    world.repo.write_chart(".", &chart);
    let dev =
        "targetCustomizations: [{clusterSelector: {matchLabels: {env: dev}}, helm: {values: {tag: dev}}}]";
    world.repo.write("fleet.yaml", format!("helm: {{values: {{tag: 1, password: hunter2}}}}\n{dev}"));
    world.apply("shop", &[]).await;
    assert_says(&world.atoll("plan . --name shop").await.ok().stdout, "No cluster would change");
    let before = world.status().await.text;

    world.repo.write("fleet.yaml", format!("helm: {{values: {{tag: 2, password: hunter3}}}}\n{dev}"));
    world.repo.remove("templates/old.yaml");
    let plan = world.atoll("plan . --name shop").await.ok().stdout;
    let (prod, dev) = plan.split_once("update shop on 1 cluster: c").unwrap();
    for expected in [
        "update shop on 2 clusters: a, b",
        "~ Deployment default/web, and its pods would restart",
        "image: web:2",
    ] {
        assert!(prod.contains(expected) && !dev.contains(expected), "{expected}: {plan}");
    }
    for expected in [
        "- ConfigMap default/old would be deleted",
        "(hidden, changed)",
        "3 objects would be deleted",
        "2 workloads would restart",
    ] {
        assert_says(&plan, expected);
    }
    assert!(!plan.contains("hunter") && !plan.contains("random"), "{plan}");
    assert!(
        world
            .atoll("plan . --name shop")
            .env_remove("NO_COLOR")
            .env("CLICOLOR_FORCE", "1")
            .await
            .ok()
            .stdout
            .contains("\u{1b}[32m")
    );

    let relabel = world.atoll("cluster label c env=prod --dry-run -o json").await.ok().json();
    assert_eq!(relabel["changes"][0]["clusters"], json!(["c"]));
    assert_says(&relabel["changes"][0]["objects"][0]["diff"], "image: web:1");
    assert_eq!(world.status().await.text, before);
    assert_eq!(world.atoll("cluster list -l env=dev -o json").await.ok().json()["clusters"][0]["name"], "c");
}

#[tokio::test]
async fn plan_compares_reference_and_values_where_it_cannot_fetch_the_chart() {
    let (world, registry) = (World::start().await, Registry::start());
    world.register("edge").await;
    registry.fail(Fault::Refuse).await;
    let ask = |version, token| {
        format!(
            "helm: {{repo: '{}', chart: web, version: {version}, values: {{size: {version}, apiToken: {token}}}}}",
            registry.url()
        )
    };
    world.repo.write("fleet.yaml", ask("1.0.0", "hunter2"));
    world.apply("shop", &[]).await;
    world.repo.write("fleet.yaml", ask("2.0.0", "hunter3"));
    let plan = world.atoll("plan . --name shop").await.ok().stdout;
    for expected in
        ["cannot be fetched from here", "web 1.0.0", "web 2.0.0", r#"+   size: "2.0.0""#, "(hidden, changed)"]
    {
        assert_says(&plan, expected);
    }
    assert!(!plan.contains("hunter"), "{plan}");
}

#[tokio::test]
async fn explain_traces_targets_customizations_and_values() {
    let world = World::start().await;
    world.register("oslo env=prod city=oslo").await;
    world.repo.write_chart("chart", &Chart::greeter("web", "1.0.0"));
    world.repo.write("prod.yaml", "size: 3");
    let definition = "
helm: {chart: chart, values: {size: 1, city: '${ .ClusterLabels.city }', password: hunter2}}
targetCustomizations:
- {name: dev, clusterSelector: {matchLabels: {env: dev}}}
- {name: prod, clusterSelector: {matchLabels: {env: prod}}, helm: {valuesFiles: [prod.yaml]}}
- {name: late, clusterName: oslo}";
    world.repo.write("fleet.yaml", definition);
    world.atoll("apply . --name shop -l env=prod").await.ok();
    let explained = world.atoll("explain oslo shop").await.ok().stdout;
    let row = |start: &str| {
        explained
            .lines()
            .find(|line| line.starts_with(start))
            .unwrap_or_else(|| panic!("{explained}"))
            .to_owned()
    };
    for (start, expected) in [
        ("Selected by", "env=prod"),
        ("dev", "no match"),
        ("prod", "applied"),
        ("late", "shadowed"),
        ("size", "prod.yaml"),
        ("city", "\"oslo\""),
        ("password", "(hidden)"),
    ] {
        assert_says(&row(start), expected);
    }
}

#[tokio::test]
async fn lint_points_at_each_mistake_with_its_line() {
    let repo = Repo::new();
    repo.write("a/fleet.yaml", "defaultNamspace: web\ndependsOn: [{name: r-b}]\nyaml: {overlays: [absent]}\ntargetCustomizations:\n- name: nobody\nimageScans: [{image: x}]\n");
    repo.write("a/ok.yaml", config_map("a", &[]) + "---\nno: kind\n");
    repo.write("b/fleet.yaml", "dependsOn: [{name: r-a}]\n");
    repo.write(
        "b/ok.yaml",
        config_map("b", &[]) + "---\n{apiVersion: v1, kind: ConfigMap, Metadata: {name: c}}",
    );
    let linted = atoll("lint . --name r").dir(repo.path()).await.fails(1);
    for expected in [
        "--> a/fleet.yaml:1",
        "1 | defaultNamspace: web",
        "`defaultNamespace`",
        "never-matches",
        "absent",
        "dependency-cycle",
        "not-deployed",
        "imageScans",
        "this object has no `metadata.name`",
    ] {
        assert_says(&linted.stdout, expected);
    }
    repo.write("b/ok.yaml", config_map("b", &[]));
    repo.write("b/fleet.yaml", "");
    atoll("lint . --name r").dir(repo.path()).await.ok();
    atoll("lint . --name r --strict").dir(repo.path()).await.fails(1);
}

#[tokio::test]
async fn what_real_repositories_hold_all_loads() {
    let repo = Repo::new();
    let chart = Chart::greeter("web", "1.0.0");
    repo.write("common.yaml", "base: &base {greeting: merged}\n<<: *base\n");
    let definitions = [
        ("anchors", "x-shared: &shared {greeting: anchored}\nhelm: {values: *shared}", "anchored"),
        ("above", "helm: {chart: ., valuesFiles: [../../common.yaml]}", "merged"),
        ("case", "Helm: {VALUES: {greeting: cased}}\ndefaultnamespace: apps", "cased"),
        ("empty", "", "hello"),
        ("nulls", "namespace:\nhelm: {values: , version: }\ndependsOn: [{name: other, selector: }]", "hello"),
        ("twice", "helm: {values: {greeting: first}}\nhelm: {values: {greeting: last}}", "last"),
        ("windows", "\u{feff}helm:\r\n  values:\r\n    greeting: crlf", "crlf"),
        ("with space", "unknown: 1\nhelm: {values: {greeting: spaced}, targetCustomizations: []}", "spaced"),
    ];
    for (folder, definition, _) in definitions {
        repo.write_chart(&format!("apps/{folder}"), &chart);
        repo.write(&format!("apps/{folder}/fleet.yaml"), definition);
    }
    let mut expected = definitions.map(|(.., greeting)| greeting);
    expected.swap(0, 1);
    let bundles = render(&repo, "--path apps/*").await;
    assert_eq!(
        bundles.iter().map(|bundle| (&bundle["objects"][0]["data"]["greeting"]).text()).collect::<Vec<_>>(),
        expected
    );
    assert_eq!(bundles[2]["namespace"], "apps");
    assert_says(&bundles[4]["warnings"], "selector");

    let large = "x".repeat(900_000);
    (0..4).for_each(|n| {
        repo.write(&format!("raw/large{n}.yaml"), config_map(&format!("large{n}"), &[("x", &large)]))
    });
    repo.write("raw/a.yaml", "---\n# nothing\n---\n{apiVersion: v1, kind: Pod, metadata: {name: '{{ a }} ${ b }'}, spec: {mode: 0644}}\n---\n");
    repo.write("raw/package.json", r#"{"name": "not a manifest"}"#);
    repo.write("raw/values.yaml", "not: a manifest");
    std::fs::create_dir(repo.path().join("links")).unwrap();
    std::os::unix::fs::symlink("../raw", repo.path().join("links/site")).unwrap();
    let linked = render(&repo, "--path links/*").await.remove(0);
    let objects = linked["objects"].as_array().unwrap();
    assert_eq!((&linked["name"], objects.len()), (&json!("r-links-site"), 5));
    assert_eq!(
        (&objects[4]["metadata"]["name"], &objects[4]["spec"]["mode"]),
        (&json!("{{ a }} ${ b }"), &json!(0o644))
    );
}

#[tokio::test]
async fn overlays_patch_in_three_ways_and_kustomize_follows_helm() {
    let repo = Repo::new();
    repo.write("raw/fleet.yaml", "yaml: {overlays: [one]}");
    repo.write("raw/web.yaml", deployment("web", "web:1"));
    repo.write("raw/map.yaml", config_map("map", &[("a", "1")]));
    repo.write("raw/widget.yaml", "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, spec: {containers: [{name: a}], keep: 1}}");
    repo.write(
        "raw/overlays/one/web_patch.yaml",
        "spec: {template: {spec: {containers: [{name: app, args: [x]}]}}}",
    );
    repo.write("raw/overlays/one/map_patch.yaml", "[{op: move, from: /data/a, path: /data/b}]");
    repo.write("raw/overlays/one/widget_patch.yaml", "spec: {containers: [{name: b}]}");
    repo.write_chart(
        "both/chart",
        &Chart::greeter("web", "1.0.0")
            .file("crds/w.yaml", crd("Widget", ""))
            .file("templates/h.yaml", job("h", "helm.sh/hook: pre-install")),
    );
    repo.write("both/fleet.yaml", "helm: {chart: chart}\nkustomize: {dir: site}");
    repo.write("both/site/kustomization.yaml", "namePrefix: site-");
    let bundles = render(&repo, "").await;
    assert_eq!(
        [&bundles[0]["objects"][0], &bundles[0]["hooks"][0], &bundles[0]["crds"][0]]
            .map(|it| &it["metadata"]["name"]),
        ["site-r-both", "site-h", "widgets.example.com"]
    );
    let objects = &bundles[1]["objects"];
    assert_eq!(objects[0]["data"], json!({"b": "1"}));
    assert_eq!(
        objects[1]["spec"]["template"]["spec"]["containers"],
        json!([{"name": "app", "image": "web:1", "args": ["x"]}])
    );
    assert_eq!(objects[2]["spec"], json!({"containers": [{"name": "b"}], "keep": 1}));

    repo.write("raw/overlays/one/absent_patch.yaml", "a: 1");
    let partly = atoll("render . --name r --cluster c -o json").dir(repo.path()).await.fails(1).json();
    assert!(
        partly["bundles"][0]["objects"].is_array()
            && says(&partly["bundles"][1]["error"], "no absent.yaml to patch"),
        "{partly}"
    );
}

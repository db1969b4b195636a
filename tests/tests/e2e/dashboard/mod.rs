//! The dashboard: what the hub serves, and what a browser makes of it.

mod in_chromium;

use atoll_sandbox::{Chart, World, http_client};
use serde_json::{Value, json};

use crate::support::*;

async fn get(world: &World, path: &str, headers: &[(&str, &str)]) -> (u16, String) {
    let request = http_client().get(format!("{}{path}", world.hub.http_url()));
    let response = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let response = response.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

async fn read(world: &World, question: &str) -> Value {
    let (status, body) = get(world, &format!("/dashboard/data/{question}"), &[]).await;
    assert_eq!(status, 200, "{body}");
    serde_json::from_str(&body).unwrap()
}

fn token(world: &World) -> String {
    std::fs::read_to_string(world.hub.dir().join("dashboard.token")).unwrap().trim().to_owned()
}

#[tokio::test]
async fn its_data_needs_the_token_beyond_loopback_and_nothing_can_be_written() {
    let world = World::start().await;
    world.register("edge").await;
    let (far, bearer) = (("host", "hub.example"), format!("Bearer {}", token(&world)));
    for question in ["fleet", "cluster?cluster=edge", "events"] {
        let path = format!("/dashboard/data/{question}");
        assert_eq!(get(&world, &path, &[far]).await.0, 401);
        assert_eq!(get(&world, &path, &[far, ("authorization", &bearer)]).await.0, 200);
        let posted = http_client().post(format!("{}{path}", world.hub.http_url())).send().await.unwrap();
        assert_eq!(posted.status(), 405);
    }
    assert!(!world.hub.log().contains(&token(&world)));

    std::fs::write(world.hub.dir().join("dashboard.token"), "\u{feff}our-own\r\n").unwrap();
    world.hub.restart().await;
    assert_eq!(get(&world, "/dashboard/data/fleet", &[far, ("authorization", &bearer)]).await.0, 401);
    assert_eq!(
        get(&world, "/dashboard/data/fleet", &[far, ("authorization", "Bearer our-own")]).await.0,
        200
    );
}

#[tokio::test]
async fn its_data_holds_no_value_and_no_secret() {
    let (world, edge) = one_cluster().await;
    let mut cluster = resource("Cluster", "edge", json!({"templateValues": {"key": "hunter2"}}));
    cluster["metadata"]["annotations"] = json!({"key": "hunter2"});
    apply_resources(&world, &[cluster]).await;
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {key: hunter2}\n";
    world.repo.write_chart(".", &Chart::greeter("web", "1.0.0").file("templates/secret.yaml", secret));
    world.repo.write("fleet.yaml", "correctDrift: {enabled: false}\nhelm: {values: {greeting: hunter2}}");
    deploy(&world).await;
    edge.patch("secret default/login", json!({"stringData": {"key": "hunter2-edited"}})).await;
    edge.patch("configmap default/shop", json!({"data": {"greeting": "hunter2-edited"}})).await;
    world.wait_for_deployment("edge", "shop", "two problems", |it| it["problems"][1].is_object()).await;
    for question in ["fleet", "cluster?cluster=edge", "events"] {
        let data = read(&world, question).await;
        assert!(says(&data, "is modified") && !says(&data, "hunter2") && !says(&data, "aHVudGVyM"), "{data}");
    }
}

#[tokio::test]
async fn a_clusters_history_is_found_behind_thousands_of_other_events() {
    let (world, _edge) = one_cluster().await;
    let joined = wait_for_event(&world, "--type cluster.joined").await;
    let (client, mut other) = (world.hub.connect().await, joined.clone());
    other["data"]["cluster"] = "other".into();
    for number in 0..1500 {
        other["id"] = number.to_string().into();
        let subject = "atoll.event.cluster.joined.fleet-default._.other._._._";
        client.request(subject, other.to_string().into()).await.unwrap();
    }
    assert_eq!(read(&world, "events?cluster=edge").await["events"], json!([joined]));

    let latest = read(&world, "events").await;
    let ids: Vec<_> =
        latest["events"].as_array().unwrap().iter().map(|event| (&event["id"]).text()).collect();
    assert_eq!(ids, (1400..1500).map(|number: u32| number.to_string()).collect::<Vec<_>>());
    assert_eq!(
        read(&world, &format!("events?after={}", (&latest["last"]).text())).await["events"],
        json!([])
    );
}

//! Charts in a real OCI registry, filled by `helm push`.

use atoll_sandbox::{Chart, Command, HttpServer, Port, Process, World};
use axum::http::{HeaderMap, StatusCode};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use nkeys::KeyPair;
use serde_json::{Value, json};

use super::fetching::{add_login, configure, fails_with};
use crate::support::*;

/// Distribution, over the world's one store.
async fn registry(world: &World, auth: Value) -> (Process, Port) {
    let port = Port::reserve();
    let storage = json!({"filesystem": {"rootdirectory": world.dir().join("registry")}});
    let config = json!({"version": "0.1", "log": {"level": "error"}, "storage": storage, "http": {"addr": port.address()}, "auth": auth});
    let file = world.dir().join(format!("{}.yaml", port.number()));
    std::fs::write(&file, config.to_string()).unwrap();
    let process = Command::new("registry", "serve").arg(file).env("OTEL_TRACES_EXPORTER", "none").spawn();
    port.wait_until_open().await;
    (process, port)
}

/// Returns the digest.
async fn push(world: &World, host: &str, version: &str) -> String {
    let file = world.dir().join("chart.tgz");
    std::fs::write(&file, Chart::greeter("web", version).pack()).unwrap();
    let pushed =
        Command::new("helm", "push --plain-http").arg(file).arg(format!("oci://{host}/team")).await.ok();
    (pushed.stdout + &pushed.stderr)
        .split("Digest: ")
        .nth(1)
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap()
        .to_owned()
}

fn token_service(key: KeyPair) -> HttpServer {
    let issue = async move |headers: HeaderMap| {
        let login = format!("Basic {}", BASE64_STANDARD.encode("puller:hunter2"));
        if headers.get("authorization").is_none_or(|given| *given != login) {
            return Err(StatusCode::UNAUTHORIZED);
        }
        let access = json!([{"type": "repository", "name": "team/web", "actions": ["pull"]}]);
        let claims = json!({"iss": "tests", "aud": "registry", "exp": jiff::Timestamp::now().as_second() + 600, "access": access});
        let signed = [json!({"alg": "EdDSA", "kid": "key"}), claims]
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        let signature = key.sign(signed.as_bytes()).unwrap();
        Ok(Json(json!({"token": format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))})))
    };
    HttpServer::start(Router::new().fallback(issue))
}

#[tokio::test]
async fn charts_come_by_tag_range_and_digest_with_basic_and_token_auth() {
    let ((world, edge), key) = (one_cluster().await, KeyPair::new_user());
    let public = BASE64_URL_SAFE_NO_PAD.encode(nkeys::from_public_key(&key.public_key()).unwrap().1);
    let tokens = token_service(key);
    let (_open, open) = registry(&world, json!({})).await;
    let digest = push(&world, &open.address(), "1.0.0").await;
    for version in ["1.1.0+build.7", "2.0.0"] {
        push(&world, &open.address(), version).await;
    }
    let (passwords, keys) = (world.dir().join("htpasswd"), world.dir().join("keys.json"));
    world.repo.write_chart(
        "bcrypt",
        &Chart::new("c", "1.0.0").file("templates/a.yaml", "line: {{ htpasswd \"puller\" \"hunter2\" }}"),
    );
    let hashed = Command::new("helm", "template bcrypt").dir(world.repo.path()).await.ok().stdout;
    world.repo.remove("bcrypt");
    std::fs::write(&passwords, hashed.split("line: ").nth(1).unwrap()).unwrap();
    std::fs::write(
        &keys,
        json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": "key", "x": public}]}).to_string(),
    )
    .unwrap();
    let (_basic, basic) = registry(&world, json!({"htpasswd": {"realm": "tests", "path": passwords}})).await;
    let auth = json!({"realm": tokens.url(), "service": "registry", "issuer": "tests", "jwks": keys});
    let (_token, token) = registry(&world, json!({"token": auth})).await;

    let [open, basic, token] = [&open, &basic, &token].map(Port::address);
    let plain = json!({"plainHTTP": true});
    let mirror = format!("oci://{open}/team");
    let unused = atoll_sandbox::Registry::start();
    configure(
        &edge,
        json!({"hosts": {&open: plain, &basic: plain, &token: plain}, "mirrors": {unused.url(): [mirror]}}),
    )
    .await;
    edge.agent.restart().await;
    let forms = [
        ("digest", format!("repo: 'oci://{open}/team/web@{digest}'"), "1.0.0"),
        ("plus", format!("repo: 'oci://{open}/team/web', version: 1.1.0+build.7"), "1.1.0+build.7"),
        ("mirrored", format!("repo: '{}', chart: web, version: 2.0.0", unused.url()), "2.0.0"),
        ("basic", format!("repo: 'oci://{basic}/team/web', version: ^1"), "1.1.0+build.7"),
        ("token", format!("repo: 'oci://{token}/team/web'"), "2.0.0"),
    ];
    forms.iter().for_each(|(name, helm, _)| {
        world.repo.write(&format!("{name}/fleet.yaml"), format!("helm: {{{helm}}}"))
    });
    world.apply("shop", &[]).await;
    for bundle in ["shop-basic", "shop-token"] {
        fails_with(&world, bundle, "give this host's credentials").await;
    }
    let logins = json!({basic: {"auth": BASE64_STANDARD.encode("puller:hunter2")}, token: {"username": "puller", "password": "hunter2"}});
    add_login(&edge, json!({".dockerconfigjson": json!({"auths": logins}).to_string()})).await;
    for (name, _, version) in forms {
        assert_eq!(
            world.wait_for_state("edge", &format!("shop-{name}"), "Ready").await["chart"]["version"],
            version
        );
        assert_eq!(data(&edge, &format!("default/shop-{name}"), "version").await, version);
    }
}

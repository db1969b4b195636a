//! Input past a limit is refused in words, by a process that may use far less memory than the input needs.

use atoll_sandbox::{Chart, Command, Registry, Repo};

use crate::support::*;

async fn assert_refused(repo: &Repo, megabytes: usize, limit: &str) {
    let script = format!("ulimit -d {}; exec atoll render . --name shop --cluster edge", megabytes * 1024);
    let output = Command::new("sh", "-c").arg(script).dir(repo.path()).await.fails(1);
    assert_says(&output.stderr, limit);
}

fn repo_with(definition: impl AsRef<[u8]>) -> Repo {
    let repo = Repo::new();
    repo.write("fleet.yaml", definition);
    repo
}

fn sparse_gigabyte(repo: &Repo, path: &str) {
    std::fs::File::create(repo.path().join(path)).unwrap().set_len(1 << 30).unwrap();
}

#[tokio::test]
async fn a_huge_bundle_definition_or_values_file() {
    for (path, limit) in [("ballast.yaml", "256 MiB"), ("fleet.yaml", "8 MiB"), ("values.yaml", "8 MiB")] {
        let repo = repo_with(if path == "values.yaml" {
            "helm: {chart: ., valuesFiles: [values.yaml]}"
        } else {
            ""
        });
        sparse_gigabyte(&repo, path);
        assert_refused(&repo, 200, limit).await;
    }
}

#[tokio::test]
async fn deep_nesting_and_an_explosion_of_aliases() {
    assert_refused(&repo_with(format!("helm: {{values: {}", "[".repeat(1_000_000))), 200, "limit").await;
    let levels =
        (1..30).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9)));
    assert_refused(&repo_with(format!("a0: &a0 x\n{}", levels.collect::<String>())), 512, "alias").await;
}

#[tokio::test]
async fn a_chart_of_too_many_files_or_too_many_bytes() {
    let registry = Registry::start();
    let crowded =
        (0..=50_000).fold(Chart::new("web", "1.0.0"), |chart, number| chart.file(&number.to_string(), ""));
    assert_refused(&repo_with(format!("helm: {{chart: '{}'}}", registry.publish(&crowded))), 200, "50000")
        .await;

    let bomb = Repo::new();
    bomb.write("web/Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0\n");
    std::fs::File::create(bomb.path().join("web/zeros")).unwrap().set_len(300 << 20).unwrap();
    let archive = Command::new("tar", "--create --gzip web").dir(bomb.path()).await.ok().raw_stdout;
    assert_refused(
        &repo_with(format!("helm: {{chart: '{}'}}", registry.put("/bomb.tgz", archive))),
        200,
        "256 MiB",
    )
    .await;
}

#[tokio::test]
async fn an_index_of_a_gigabyte() {
    let comments =
        || futures::stream::repeat_with(|| Ok::<_, std::io::Error>(format!("# {}\n", "x".repeat(60_000))));
    let server = atoll_sandbox::HttpServer::start(axum::Router::new().fallback(move || async move {
        ([("content-length", 1 << 30)], axum::body::Body::from_stream(comments()))
    }));
    assert_refused(&repo_with(format!("helm: {{repo: '{}', chart: web}}", server.url())), 200, "256 MiB")
        .await;
}

#[tokio::test]
async fn a_render_that_is_too_large() {
    let repo = repo_with("");
    let template =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: NAME}, data: {a: {{ repeat 10000000 \"x\" }} }}";
    let files = (0..14)
        .map(|number| (format!("templates/{number}.yaml"), template.replace("NAME", &format!("n{number}"))));
    repo.write_chart(
        ".",
        &files.fold(Chart::new("web", "1.0.0"), |chart, (path, text)| chart.file(&path, text)),
    );
    // Helm itself holds all of its output, several times over.
    assert_refused(&repo, 2048, "128 MiB").await;
}

//! Every parser and decoder, given valid input that has been damaged. None may panic, and none that
//! carries a signature or a digest may take a change for the original.

use std::str::FromStr;

use atoll_protocol::*;
use atoll_sandbox::{Chart, Registry, Repo, World, atoll};
use fastrand::Rng;

use super::write_bundle;

const SPLINTERS: [&[u8]; 10] = [
    b"\xff",
    b"\0",
    b"\r",
    b"[{",
    b"${",
    b"*a",
    b"'",
    b"\xf0\x9f\x92\xa5",
    b"-99999999999999999999",
    b"\n---\n",
];

/// Seeded edits of a sample: cut, flipped, spliced, and with bytes that parsers stumble over.
fn damaged(sample: &[u8], count: usize) -> impl Iterator<Item = Vec<u8>> {
    let mut rng = Rng::with_seed(7);
    (0..count).map(move |_| {
        let mut bytes = sample.to_vec();
        let (at, length) = (rng.usize(..bytes.len()), rng.usize(..8));
        let end = bytes.len().min(at + length);
        match rng.u8(..5) {
            0 => bytes.truncate(at),
            1 => bytes[at] ^= 1 << rng.u8(..8),
            2 => bytes[at..end].fill(rng.u8(..)),
            3 => drop(bytes.drain(at..end)),
            _ => drop(bytes.splice(at..end, rng.choice(SPLINTERS).unwrap().iter().copied())),
        }
        bytes
    })
}

/// Asserts that the sample parses, and that some damage to it is noticed.
#[track_caller]
fn survives(sample: impl AsRef<[u8]>, parses: impl Fn(&[u8]) -> bool) {
    assert!(parses(sample.as_ref()));
    assert!(damaged(sample.as_ref(), 400).filter(|bytes| !parses(bytes)).count() > 0);
}

fn parses<T: FromStr>(bytes: &[u8]) -> bool {
    String::from_utf8_lossy(bytes).parse::<T>().is_ok()
}

#[tokio::test]
async fn what_a_hub_writes() {
    let world = World::start().await;
    write_bundle(&world, "web", "1");
    world.apply("shop", &[]).await;
    let text = std::fs::read_to_string(world.register("edge env=prod").await).unwrap();
    survives(&text, |bytes| JoinFile::parse(&String::from_utf8_lossy(bytes)).is_ok());
    survives(world.atoll("token create").await.ok().stdout, parses::<Token>);
    world.atoll("backup --out backup --dir").arg(world.hub.dir()).await.ok();
    survives(std::fs::read(world.repo.path().join("backup")).unwrap(), |bytes| {
        atoll_hub::Backup::parse(bytes).is_ok()
    });

    world.atoll("export --cluster edge --out package").await.ok();
    survives(std::fs::read(world.repo.path().join("package")).unwrap(), |bytes| {
        Package::parse(bytes).is_ok()
    });

    let JoinFile { record, hub_key, cluster, key, .. } = JoinFile::parse(&text).unwrap();
    let open = |bytes: &[u8]| {
        Signed::<Assignment>::from_bytes(bytes).and_then(|signed| signed.open(&hub_key, &cluster)).ok()
    };
    let original = open(&record.to_bytes()).unwrap();
    assert!(damaged(&record.to_bytes(), 400).filter_map(|bytes| open(&bytes)).all(|read| read == original));
    let report =
        Report { cluster: cluster.clone(), counter: 1, status: Status::default(), heals: Default::default() };
    survives(Signed::new(&report, &key).to_bytes(), |bytes| {
        Signed::<Report>::from_bytes(bytes).and_then(|it| it.inspect()).is_ok()
    });
    survives(
        encode(&Beat { status: Digest::of(""), generation: Generation(1), record: Some(record) }),
        |bytes| decode::<Beat>(bytes).is_ok(),
    );
    survives(Blob::pack(&Spec::default()).bytes(), |bytes| {
        Spec::unpack(&Blob::of_bytes(bytes.to_vec().into())).is_ok()
    });
}

#[test]
fn names_and_resources() {
    survives("env in (prod, dr),!canary,region!=eu", parses::<Selector>);
    survives(Digest::of("").to_string(), parses::<Digest>);
    survives(SigningKey::generate().public().as_str(), parses::<PublicKey>);
    survives("oslo.eu-1", parses::<ClusterName>);
    survives("atoll.assign.oslo=2Eeu.prod._._", |bytes| {
        subject::cluster_of(&String::from_utf8_lossy(bytes)).is_some()
    });
    let resources = [
        "kind: Schedule, spec: {schedule: '0 0/5 2-4 ? * MON-FRI', duration: 1h30m, location: UTC, targets: {clusters: [{clusterName: a}]}}",
        "kind: GitRepo, spec: {repo: 'https://git.example/a.git', paths: ['a/*'], pollingInterval: 15s, targets: [{clusterGroup: g}]}",
        "kind: HelmOp, spec: {helm: {repo: 'oci://charts.example/web', version: '>=1.2.x <2 || ~3'}, rolloutStrategy: {maxUnavailable: 10%}}",
    ];
    for resource in resources {
        let sample = format!("{{apiVersion: fleet.cattle.io/v1alpha1, metadata: {{name: a}}, {resource}}}");
        survives(sample, |bytes| atoll_bundle::resource::parse(bytes, &Workspace::default()).is_ok());
    }
}

#[test]
fn the_files_of_a_repository() {
    let definition = "base: &a {size: 0o17}\nhelm:\n  valuesFiles: [values.yaml]\n  values: {<<: *a, name: '${ if .ClusterName }${ .ClusterName | upper | quote }${ end }'}\n\
                      targetCustomizations: [{clusterSelector: {matchExpressions: [{key: env, operator: In, values: [a]}]}}]\n";
    let files = [
        ("fleet.yaml", definition),
        ("values.yaml", "a: |\n  text\nb: [1, {c: 2.5e3}]\n"),
        (".fleetignore", "**/[a-c]*.md\n!x\n"),
    ];
    let (repo, source) =
        (Repo::new(), atoll_bundle::Source::new("shop".parse().unwrap(), Workspace::default()));
    repo.write_chart(".", &Chart::greeter("web", "1.0.0"));
    let cluster = Cluster::new("oslo".parse().unwrap(), Workspace::default(), Labels::new());
    let mut refused = 0;
    for (path, sample) in files {
        files.iter().for_each(|(path, sample)| repo.write(path, sample));
        for bytes in damaged(sample.as_bytes(), 200) {
            repo.write(path, bytes);
            refused += usize::from(
                atoll_bundle::lint(repo.path(), &source)
                    .diagnostics
                    .iter()
                    .any(|it| it.severity == atoll_bundle::Severity::Error),
            );
            for bundle in atoll_bundle::scan(repo.path(), &source).bundles {
                bundle.outcome.iter().for_each(|loaded| drop(loaded.release.spec_for(&cluster, &[], &[])));
            }
        }
    }
    assert!((1..600).contains(&refused));
}

#[tokio::test]
async fn what_a_registry_serves() {
    let (registry, repo, chart) = (Registry::start(), Repo::new(), Chart::greeter("web", "1.0.0"));
    repo.write("fleet.yaml", format!("helm: {{repo: '{}', chart: web}}", registry.url()));
    let index =
        b"apiVersion: v1\nentries:\n  web:\n    - {name: web, version: 1.0.0, urls: [web.tgz]}\n".to_vec();
    let (files, mut codes) =
        ([("/index.yaml", index), ("/web.tgz", chart.pack())], std::collections::BTreeSet::new());
    for (path, sample) in &files {
        files.iter().for_each(|(path, sample)| drop(registry.put(path, sample)));
        for bytes in damaged(sample, 30).chain([sample.clone()]) {
            registry.put(path, bytes);
            codes.insert(atoll("render . --name shop --cluster oslo").dir(repo.path()).await.code);
        }
    }
    assert_eq!(codes, [Some(0), Some(1)].into());
}

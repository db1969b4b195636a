use atoll_protocol::Workspace;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::*;

fn cluster() -> Cluster {
    let labels = |pairs: Value| serde_json::from_value(pairs).unwrap();
    Cluster {
        name: "oslo".parse().unwrap(),
        workspace: Workspace::default(),
        labels: labels(json!({
            "site": "47", "gpu": "yes", "kube": "1.30", "blank": "", "fleet.cattle.io/x": "kept",
            "authz.cattle.io/owner": "hidden",
        })),
        annotations: labels(json!({"zones": r#"["a"]"#, "owner": "it's: me", "fleet.cattle.io/x": "hidden"})),
        template_values: map(json!({"memory": 2_000_000, "ports": [80, 443]})),
    }
}

fn map(value: Value) -> Map<String, Value> {
    serde_json::from_value(value).unwrap()
}

fn expanded(values: Value) -> Result<Value, Error> {
    expand_values(map(values), &BTreeMap::new(), &cluster(), false).map(Value::Object)
}

fn failure(text: &str) -> String {
    expanded(json!({"a": "${ 1 }", "app": {"list": [0, text]}, "z": "${ 2 }"})).unwrap_err().to_string()
}

#[test]
fn a_result_is_typed_by_the_quotes_that_the_writer_chose() {
    for (text, expected) in [
        ("${ .ClusterLabels.site }", json!(47)),
        ("${ .ClusterLabels.gpu }", json!(true)),
        ("${ .ClusterLabels.kube }", json!(1.3)),
        ("${ .ClusterLabels.blank }", json!(null)),
        ("${ .ClusterAnnotations.zones }", json!(["a"])),
        ("${ .ClusterLabels.kube | quote }", json!("1.30")),
        ("${ .ClusterAnnotations.owner | quote }", json!("it's: me")),
        ("${ .ClusterValues.memory }B", json!("2e+06B")),
        ("it's: ${ .ClusterLabels.site | quote }", json!("it's: \"47\"")),
        ("[${ .ClusterLabels.site }]", json!("[47]")),
        ("${ .ClusterLabels.site } ", json!("47 ")),
        ("${ .ClusterLabels.site } #1", json!("47 #1")),
        ("${ .ClusterLabels.site }\n", json!("47\n")),
        (" a\n\n${ 1 }\n\n", json!(" a\n\n1\n\n")),
        ("ports${ range .ClusterValues.ports }\n${ . }${ end }", json!("ports\n80\n443")),
        ("\t\"${ get .ClusterLabels \"site\" }\" \n${`\"`}", json!("\t\"47\" \n\"")),
        ("${`${HOME}`} {{ .Values.a }}", json!("${HOME} {{ .Values.a }}")),
    ] {
        let nest = |value: Value| json!({"a": value, "b": [{"c": [[value]], "d": value}]});
        assert_eq!(expanded(nest(text.into())), Ok(nest(expected)), "{text:?}");
    }
}

#[test]
fn all_values_are_one_template_indented_as_fleet_indents_it() {
    let values = json!({
        "a": "${ $site := .ClusterLabels.site }first",
        "b": {"c": [{"text": "${ $site }\n${ \"x\\ny\" | indent 6 | trim }"}]},
        "site-${ $site }": 1,
    });
    assert_eq!(expanded(values), Ok(json!({"a": "first", "b": {"c": [{"text": "47\nx\ny"}]}, "site-47": 1})));
}

#[test]
fn a_quoted_argument_may_lie_past_column_80() {
    let words = "word ".repeat(40);
    assert_eq!(expanded(json!({"a": format!("${{ trim \"{words}\" }}")})), Ok(json!({"a": words.trim()})));
}

#[test]
fn ranchers_own_keys_are_hidden() {
    let values = json!({
        "labels": "${ pick .ClusterLabels `fleet.cattle.io/x` `authz.cattle.io/owner` | values | toJson }",
        "annotations": "${ keys .ClusterAnnotations | toJson }",
        "where": "${ .ClusterNamespace }/${ .ClusterName }",
    });
    let expected =
        json!({"labels": ["kept"], "annotations": ["owner", "zones"], "where": "fleet-default/oslo"});
    assert_eq!(expanded(values), Ok(expected));
}

#[test]
fn labels_are_substituted_even_without_pre_processing() {
    let label = |key| format!("global.fleet.clusterLabels.{key}");
    let values = json!({
        "a": {"site": label("site"), "none": label("none"), "hidden": label("authz.cattle.io/owner")},
        "list": [label("site"), {"site": label("site")}],
        "text": "${ left }",
    });
    let template_values = [("more".to_owned(), "1".to_owned())].into();
    let expected = json!({
        "a": {"site": "47", "none": "", "hidden": ""},
        "list": [label("site"), {"site": "47"}],
        "text": "${ left }",
    });
    assert_eq!(expand_values(map(values), &template_values, &cluster(), true), Ok(map(expected)));
}

#[test]
fn a_template_value_replaces_its_key_also_on_a_cluster_without_labels() {
    let bare = Cluster { labels: Default::default(), ..cluster() };
    let template_values = [("ingress".to_owned(), "host: ${ .ClusterName }.example.com".to_owned())].into();
    let values =
        expand_values(map(json!({"ingress": {"class": "x"}, "b": 1})), &template_values, &bare, false);
    assert_eq!(values, Ok(map(json!({"ingress": {"host": "oslo.example.com"}, "b": 1}))));
}

#[test]
fn a_failure_names_the_value_and_the_cause() {
    for (text, cause) in [
        ("${ .ClusterLabels.zone | default 1 }", r#"this cluster has nothing named "zone""#),
        ("${ if true }${ else }${ now }${ end }", r#"the function "now" is not available"#),
        ("${ toYaml . }", "only a chart's templates have it"),
        ("echo ${HOME}", r#"there is no function "HOME"; to keep text"#),
        ("echo ${HOME:-/root}", "to keep text"),
        ("a\nb\n${ upper 1 }", "upper: argument 1 must be a string, not of type int"),
        ("${ if true }x", "needs exactly one `end`"),
        ("x${ end }", "needs exactly one `end`"),
        ("${ trunc 1 }", "trunc: it takes 2 arguments, not 1"),
        ("${ b64dec `?` }", "b64dec: the argument is not in that encoding"),
        ("${ printf `%c` 91 }", "the result is not valid YAML"),
        ("${ $_ := set .ClusterValues `a` 1 }", "set can change only a dict that is in a variable"),
        ("${ fail `no GPU here` }", "fail: no GPU here"),
    ] {
        let message = failure(text);
        assert!(message.starts_with("cannot expand helm.values.app.list[1]: "), "{text}: {message}");
        assert!(message.contains(cause), "{text}: {message}");
    }
}

#[test]
fn a_failure_quotes_no_value() {
    for text in
        ["${ len 271828 }", "${ printf 271828 }", "${ semver `x271828` }", "${ regexFind `(271828` `` }"]
    {
        assert!(!failure(text).contains("271828"), "{}", failure(text));
    }
}

#[test]
fn a_runaway_template_is_stopped() {
    for (text, cause) in [
        ("${ repeat 100000000000 `a` }", "limit of 8 MiB"),
        ("${ until 100000000000 }", "limit of 8 MiB"),
        ("${ $a := `a` }${ range 64 }${ $a = printf `%s%s` $a $a }${ end }", "limit of 64 MiB"),
        ("${ $a := 1 }${ range 64 }${ $a = list $a $a }${ end }", "limit of 64 MiB"),
        ("${ $a := 1 }${ range 1000 }${ $a = list $a }${ end }", "nests too deeply"),
        ("${ range 100000000000 }${ end }", "loops more than"),
    ] {
        assert!(failure(text).contains(cause), "{text}: {}", failure(text));
    }
}

#[test]
fn check_needs_no_cluster() {
    let template_values = |text: &str| BTreeMap::from([("key".to_owned(), text.to_owned())]);
    assert_eq!(check(&map(json!({"a": "${ .ClusterLabels.any }"})), &template_values("${ .Any }")), Ok(()));
    assert_eq!(
        check(&map(json!({"a": {"b": "${ uuidv4 }"}})), &BTreeMap::new()).unwrap_err().key(),
        Some("a.b")
    );
    let error = check(&Map::new(), &template_values("${ if 1 }")).unwrap_err().to_string();
    assert!(error.starts_with("cannot expand helm.templateValues.key: "), "{error}");
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn text_around_a_template_and_other_values_come_back_unchanged(
        before in "[ \n\t\r#:'\"\\\\a{}é😀-]{0,6}",
        after in "[ \n\t\r#:'\"\\\\a{}é😀-]{0,6}",
        key in prop_oneof!["[a-z0-9.<~ \n]{0,3}", Just("k".repeat(2000))],
        other in prop_oneof![".{0,8}", "yes|null|1e3|0755|<<"],
    ) {
        let values = |name: &str| json!({"map": {&key: [format!("{before}{name}{after}"), {&key: other}, 0.5, {}]}});
        prop_assert_eq!(expanded(values("${ .ClusterName }")), Ok(values("oslo")));
    }
}

/// Helm's templates have the real Sprig.
#[test]
fn every_function_agrees_with_helm() {
    let cases: Vec<_> = include_str!("sprig_cases.txt").lines().filter(|line| !line.is_empty()).collect();
    for name in functions::names().filter(|name| *name != "fail") {
        let calls = |case: &&str| case.split(|c: char| !c.is_alphanumeric()).any(|word| word == name);
        assert!(cases.iter().any(calls), "no case calls {name}");
    }

    let chart = tempfile::tempdir().unwrap();
    let defines =
        cases.iter().enumerate().map(|(at, case)| format!("{{{{ define \"{at}\" }}}}{case}{{{{ end }}}}"));
    let includes = (0..cases.len()).map(|at| format!("  - {{{{ include \"{at}\" . | toJson }}}}\n"));
    let template = format!("{}results:\n{}", defines.collect::<String>(), includes.collect::<String>());
    std::fs::create_dir(chart.path().join("templates")).unwrap();
    std::fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: cases, version: 1.0.0}").unwrap();
    std::fs::write(chart.path().join("templates/cases.yaml"), template).unwrap();
    let helm = std::process::Command::new("helm").arg("template").arg(chart.path()).output().expect("helm");
    assert!(helm.status.success(), "{}", String::from_utf8_lossy(&helm.stderr));
    let rendered = yaml::document(&helm.stdout).unwrap();

    let disagreements = cases.iter().enumerate().filter_map(|(at, case)| {
        let run = Program::parse(&case.replace("{{", "${").replace(" }}", " }"))
            .and_then(|p| p.run(&gotmpl::Value::Nil));
        let ours = run.map_or_else(|fault| fault.cause, |output| output.text);
        let helms = &rendered["results"][at];
        (*helms != ours).then(|| format!("{case}\n  helm: {helms}\n  ours: {}\n", Value::from(ours)))
    });
    let disagreements: String = disagreements.collect();
    assert!(disagreements.is_empty(), "{disagreements}");
}

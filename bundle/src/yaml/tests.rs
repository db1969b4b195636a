use serde_json::json;

use super::*;

fn read(text: &str) -> Value {
    document(text.as_bytes()).unwrap()
}

fn refusal(text: &str) -> String {
    documents(text.as_bytes()).unwrap_err().to_string()
}

#[test]
fn unquoted_scalars_follow_yaml_1_1() {
    assert_eq!(
        read("[yes, No, ON, off, y, N, True, 'yes', yEs]"),
        json!([true, false, true, false, true, false, true, "yes", "yEs"])
    );
    assert_eq!(read("[0755, 0o17, 0x1F, -0b11, 1_000, +7, 0]"), json!([493, 15, 31, -3, 1000, 7, 0]));
    assert_eq!(read("[1e3, 1.10, 1.0, .5, -0.5, 089]"), json!([1000, 1.1, 1, 0.5, -0.5, 89]));
    assert_eq!(read("[~, null, Null, '']"), json!([null, null, null, ""]));
    assert_eq!(read("18446744073709551615"), json!(u64::MAX));
    for text in ["1:30", "2026-01-02", "1.2.3", "=", "0x", "1e", "+inf", "-nan", "_1", "1e999", "0x+1", "."] {
        assert_eq!(read(text), json!(text));
    }
}

#[test]
fn a_no_break_space_is_named_where_it_stands_for_a_plain_one() {
    for text in [
        "a: 1\nb:\u{a0}2\nc: 3",
        "a:\n  b:\u{a0}2",
        "a:\n\u{a0}\u{a0}b: 2",
        "#\nb:\u{a0}2\nc: 3",
        "a:\n-\u{a0}b",
    ] {
        assert!(refusal(text).starts_with("line 2: a no-break space"), "{text:?}: {}", refusal(text));
    }
    assert_eq!(
        read("a: Note:\u{a0}10\u{a0}kg\nb: |\n  c:\u{a0}d"),
        json!({"a": "Note:\u{a0}10\u{a0}kg", "b": "c:\u{a0}d"})
    );
}

#[test]
fn keys_become_text() {
    assert_eq!(read("{on: 1, 8080: 2, 'no': 3, 1.50: 4}"), json!({"true": 1, "8080": 2, "no": 3, "1.5": 4}));
}

#[test]
fn yaml_1_2_has_only_two_booleans() {
    assert_eq!(
        document_1_2(b"{on: yes, b: true, c: 0440}").unwrap(),
        json!({"on": "yes", "b": true, "c": 288})
    );
}

#[test]
fn tags_decide_the_type() {
    assert_eq!(read("[!!str 1, !!int '2', !!binary aGk=, !vault 3]"), json!(["1", 2, "hi", "3"]));
    assert_eq!(refusal("a: !!int x"), "line 1: the value does not fit its tag !!int");
}

#[test]
fn merges_and_duplicates_resolve_in_order() {
    let text =
        "a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nc: {<<: [*a, *b], p: 3}\nd: {p: 4, <<: *a}\ne: 1\ne: 2";
    let value = read(text);
    assert_eq!(value["c"], json!({"p": 3, "q": 1, "r": 2}));
    assert_eq!(value["d"], json!({"p": 1, "q": 1}));
    assert_eq!(value["e"], 2);
    assert_eq!(read("'<<': 1"), json!({"<<": 1}));
}

#[test]
fn empty_documents_are_left_out_and_only_the_first_is_read_when_one_is_wanted() {
    assert_eq!(
        documents(b"---\n# none\n---\na: 1\n---\n---\nb: 2\n---\n").unwrap(),
        [json!({"a": 1}), json!({"b": 2})]
    );
    assert_eq!(read("a: 1\n---\n[broken"), json!({"a": 1}));
    assert_eq!(read(""), Value::Null);
    assert_eq!(values(b"# nothing yet\n").unwrap(), Map::new());
}

#[test]
fn a_windows_file_reads_like_a_clean_one() {
    assert_eq!(read("\u{feff}a: |\r\n  one\r\n  two\r\nb: c"), json!({"a": "one\ntwo\n", "b": "c"}));
}

#[test]
fn a_block_at_the_end_of_a_file_gains_no_newline() {
    assert_eq!(read("a: |\n  one"), json!({"a": "one"}));
}

#[test]
fn errors_give_the_line_and_quote_no_value() {
    assert_eq!(
        refusal("a: 1\nb: {{ secret }}\n"),
        "line 2: a key cannot be a map; put text with {{ }} in quotes"
    );
    assert!(refusal("a: 1\nb: secret: c\n").starts_with("line 2: invalid YAML: mapping values"));
    assert_eq!(
        document(b"a: 1\nb: \xe9").unwrap_err().to_string(),
        "line 2: the text is not UTF-8; save the file as UTF-8"
    );
    assert_eq!(values(b"- a").unwrap_err().message, "values must be a map of `key: value` lines, not a list");
}

#[test]
fn each_limit_is_named() {
    assert!(refusal(&"[".repeat(100_000)).contains("limit of 128 levels"));
    assert!(refusal(&"- ".repeat(200)).contains("limit of 128 levels"));
    assert!(document(format!("{}1", "- ".repeat(128)).as_bytes()).is_ok());
    assert!(values(&vec![b'#'; (8 << 20) + 1]).unwrap_err().message.contains("limit of 8 MiB"));

    let chain = |width: usize, length: usize| -> String {
        let link = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(width));
        format!("a0: &a0 {}\n{}", "x".repeat(1000), (1..length).map(link).collect::<String>())
    };
    assert!(refusal(&chain(9, 12)).contains("limit of 64 MiB"));
    assert!(refusal(&chain(1, 200)).contains("limit of 128 levels"));
    assert!(refusal("&a [*a]").contains("inside the value that it names"));
}

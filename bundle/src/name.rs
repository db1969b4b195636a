//! Fleet's names for bundles and Helm releases. Adopting a release depends on matching them exactly.

use md5::{Digest, Md5};

use crate::path;

/// Helm's limit.
const MAX_LENGTH: usize = 53;

/// The name of a bundle that gives itself none.
pub(crate) fn derive(source: &str, folder: &str, options_file: Option<&str>) -> String {
    let stem = options_file.map_or("", |file| match file.rsplit_once('.') {
        Some((stem, extension)) if !extension.contains('/') => stem,
        _ => file,
    });
    normalise(&path::join(&path::join(source, folder), stem))
}

/// Makes any text fit for a release's name. A hash keeps apart the texts that this would merge.
pub(crate) fn normalise(text: &str) -> String {
    let mut flat = text.replace('/', "-");
    if !flat.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-') {
        flat = format!("{flat}-{}", hash(&flat, 8));
    }
    let lower = flat.to_lowercase();
    let words = lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("-");
    match name.len() {
        0 => hash(text, 24),
        1..=MAX_LENGTH => name,
        _ => format!("{}-{}", name[..MAX_LENGTH - 6].trim_end_matches('-'), hash(&name, 5)),
    }
}

pub(crate) fn is_release_name(text: &str) -> bool {
    text.len() <= MAX_LENGTH && text.split('.').all(is_dns_label)
}

pub(crate) fn is_dns_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.trim_matches('-') == text
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

fn hash(text: &str, digits: usize) -> String {
    hex::encode(Md5::digest(text))[..digits].to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn names_are_the_ones_that_fleet_derives() {
        for (source, folder, options, name) in [
            ("one", "multi-cluster/hello-world", None, "one-multi-cluster-hello-world"),
            ("repo", "", None, "repo"),
            ("a", "b--c", None, "a-b-c"),
            ("repo", "apps/My_App", None, "repo-apps-my-app-e0ee241b"),
            ("repo", "v1.2", None, "repo-v1-2-347ab7fc"),
            ("repo", "größe", None, "repo-gr-e-b9de09b6"),
            ("r", "app", Some("./overlays/dev.yaml"), "r-app-overlays-dev"),
            (
                "opni-fleet-examples",
                "fleets/opni-ui-plugin-operator-crd",
                None,
                "opni-fleet-examples-fleets-opni-ui-plugin-opera-021f7",
            ),
        ] {
            assert_eq!(derive(source, folder, options), name);
        }
        assert_eq!(normalise("my.app"), "my-app-deaa787f");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_gives_a_release_name_that_normalising_leaves_alone(text in "[-/a-cA_. é]{0,90}") {
            let name = normalise(&text);
            prop_assert!(is_release_name(&name), "{name}");
            prop_assert_eq!(normalise(&name), name);
        }
    }
}

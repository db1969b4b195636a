//! Entries that no cluster can ever reach.

use std::collections::BTreeSet;

use atoll_protocol::{Labels, Selector};

use crate::Matcher;
use crate::definition::{Definition, Mode};
use crate::diagnostic::Report;
use crate::yaml::Node;

pub(super) fn check(definition: &Definition, report: &mut Report) {
    for (index, (entry, node)) in definition.customizations().enumerate() {
        let subject = format!("the customization {}", entry.name);
        let mut earlier =
            definition.customizations[..index].iter().filter(|_| definition.mode == Mode::FirstMatch);
        if check_one(&entry.matcher, &subject, node, report)
            && let Some(first) = earlier.find(|first| covers(&first.matcher, &entry.matcher))
        {
            let message = format!(
                "{subject} never applies, because {} comes first and matches all of its clusters",
                first.name
            );
            report.warn(
                "shadowed",
                node.line,
                message,
                "move it up, or set `targetCustomizationMode: AllMatches`",
            );
        }
    }
    let file = &definition.node;
    for (target, node) in definition.override_targets.iter().flatten().zip(file.list("overrideTargets")) {
        check_one(&target.matcher, "this target", node, report);
    }
    for (partition, node) in definition.rollout.partitions.iter().zip(file.list("rolloutStrategy.partitions"))
    {
        check_one(&partition.matcher, &format!("the partition {}", partition.name), node, report);
    }
}

/// Says whether some cluster could match.
pub(super) fn check_one(matcher: &Matcher, subject: &str, node: &Node, report: &mut Report) -> bool {
    let selectors = [&matcher.cluster_selector, &matcher.cluster_group_selector];
    let contradiction = selectors.into_iter().flatten().find_map(|selector| {
        keys(selector)
            .into_iter()
            .find(|key| !candidates(key, &[selector]).any(|labels| about(selector, key).matches(&labels)))
    });
    let (why, help) = match contradiction {
        _ if matcher.is_empty() => {
            ("it has no criteria".to_owned(), "add one, or `clusterSelector: {}` for every cluster")
        }
        Some(key) => (
            format!("its tests of the label {key} contradict each other"),
            "all terms must hold, so list alternatives under one `In`",
        ),
        None => return true,
    };
    report.warn("never-matches", node.line, format!("{subject} matches no cluster, because {why}"), help);
    false
}

/// Whether `wide` is sure to match every cluster that `narrow` does.
fn covers(wide: &Matcher, narrow: &Matcher) -> bool {
    let same = |wide: &Option<String>, narrow: &Option<String>| wide.is_none() || wide == narrow;
    let selects = |wide: &Option<Selector>, narrow: &Option<Selector>| {
        wide.as_ref().is_none_or(|wide| implies(narrow.as_ref().unwrap_or(&Selector::default()), wide))
    };
    !wide.is_empty()
        && same(&wide.cluster_name, &narrow.cluster_name)
        && same(&wide.cluster_group, &narrow.cluster_group)
        && selects(&wide.cluster_selector, &narrow.cluster_selector)
        && selects(&wide.cluster_group_selector, &narrow.cluster_group_selector)
}

/// Each term tests one label, so each label can be tried alone.
fn implies(narrow: &Selector, wide: &Selector) -> bool {
    keys(wide).into_iter().all(|key| {
        let (narrow, wide) = (about(narrow, key), about(wide, key));
        candidates(key, &[&narrow, &wide]).all(|labels| !narrow.matches(&labels) || wide.matches(&labels))
    })
}

fn keys(selector: &Selector) -> BTreeSet<&String> {
    selector.match_labels.keys().chain(selector.match_expressions.iter().map(|term| &term.key)).collect()
}

/// The terms that test one label.
fn about(selector: &Selector, key: &str) -> Selector {
    let mut terms = selector.clone();
    terms.match_labels.retain(|other, _| other == key);
    terms.match_expressions.retain(|term| term.key == key);
    terms
}

/// The label in every state that these selectors can tell apart: absent, each value named, and another.
fn candidates(key: &str, selectors: &[&Selector]) -> impl Iterator<Item = Labels> {
    let mut values = BTreeSet::from(["any other value".to_owned()]);
    for selector in selectors {
        values.extend(selector.match_labels.get(key).cloned());
        let lists = selector.match_expressions.iter().filter(|term| term.key == key);
        values.extend(lists.flat_map(|term| term.values.clone()));
    }
    values.into_iter().map(move |value| Labels::from([(key.to_owned(), value)])).chain([Labels::new()])
}

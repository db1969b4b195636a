//! Guesses what the author of an unknown key meant.

/// Names that people carry over from other tools, or from a GitRepo, and the field that they mean.
const SYNONYMS: &[(&str, &str)] = &[
    ("targetNamespace", "namespace"),
    ("historyMax", "maxHistory"),
    ("timeout", "timeoutSeconds"),
    ("wait", "timeoutSeconds"),
    ("name", "releaseName"),
    ("repository", "repo"),
    ("repoURL", "repo"),
    ("url", "repo"),
    ("chartName", "chart"),
    ("chartVersion", "version"),
    ("valuesContent", "values"),
    ("serviceAccountName", "serviceAccount"),
    ("selector", "clusterSelector"),
    ("path", "dir"),
];

/// Where the fields belong that are often indented wrongly.
const HOMES: &[(&str, &[&str])] = &[
    (
        "under `helm`",
        &[
            "chart",
            "repo",
            "version",
            "releaseName",
            "values",
            "valuesFiles",
            "valuesFrom",
            "templateValues",
            "timeoutSeconds",
            "waitForJobs",
            "atomic",
            "force",
            "takeOwnership",
            "maxHistory",
            "disablePreProcess",
            "disableDNS",
            "disableDependencyUpdate",
            "skipSchemaValidation",
        ],
    ),
    (
        "beside `helm`, at the top of the file or of a customization",
        &[
            "defaultNamespace",
            "namespace",
            "namespaceLabels",
            "namespaceAnnotations",
            "serviceAccount",
            "keepResources",
            "diff",
            "correctDrift",
            "kustomize",
            "yaml",
            "downstreamResources",
            "allowEmpty",
        ],
    ),
    (
        "at the top of fleet.yaml",
        &[
            "createNamespace",
            "deleteNamespace",
            "deleteCRDResources",
            "ignore",
            "labels",
            "paused",
            "dependsOn",
            "rolloutStrategy",
            "targetCustomizations",
            "overrideTargets",
        ],
    ),
    (
        "in an entry of `targetCustomizations`",
        &["clusterName", "clusterSelector", "clusterGroup", "clusterGroupSelector", "doNotDeploy"],
    ),
    ("under a selector, one level further in", &["matchLabels", "matchExpressions"]),
    ("under `kustomize`", &["dir"]),
    ("under `yaml`", &["overlays"]),
    ("under `diff`", &["comparePatches"]),
    (
        "under `rolloutStrategy`",
        &["maxUnavailable", "maxUnavailablePartitions", "autoPartitionSize", "partitions"],
    ),
];

/// What to do about `key`, in a map that takes the fields `known`, if it looks like a slip.
pub(super) fn hint(key: &str, known: &[&str]) -> Option<String> {
    let is_key = |name: &&str| name.eq_ignore_ascii_case(key);
    let synonym = SYNONYMS.iter().find(|(other, field)| is_key(other) && known.contains(field));
    let home = HOMES.iter().find(|(_, fields)| fields.iter().any(is_key));
    match (synonym.map(|(_, field)| *field), home, nearest(key, known.iter().copied())) {
        (Some(field), ..) | (None, None, Some(field)) => Some(format!("did you mean `{field}`?")),
        _ if known.contains(&"spec") => Some("indent it under `spec`".into()),
        _ if known.contains(&"matchLabels") && home.is_none() => Some("labels go under `matchLabels`".into()),
        (None, home, _) => home.map(|(home, _)| format!("it belongs {home}")),
    }
}

/// The candidate that `word` is most likely a slip for.
pub(crate) fn nearest<'a>(word: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let fold = |text: &str| text.to_lowercase().replace(['-', '_'], "");
    let folded = fold(word);
    // Measuring costs the product of the lengths, and no name is this long.
    let candidates = candidates.filter(|_| word.len() <= 253);
    let distances = candidates.map(|name| (strsim::osa_distance(&folded, &fold(name)), name));
    distances.filter(|(distance, name)| *distance <= (name.len() / 4).clamp(1, 3)).min().map(|(_, name)| name)
}

//! Kubernetes' strategic merge patch, for its built-in kinds.
//!
//! Kustomize has one too, but puts patched list entries first, and the order of `env` changes its meaning.

use serde_json::{Map, Value};

const DIRECTIVE: &str = "$patch";

/// A patch that cannot be applied.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum PatchError {
    #[error("each entry of `{list}` needs `{key}`, by which it is merged")]
    NoKey { list: String, key: &'static str },
    #[error("`$patch` must be `delete` or `replace`")]
    Directive,
}

pub(super) fn merge(target: &mut Value, patch: &Value) -> Result<(), PatchError> {
    let kind = target["kind"].as_str().unwrap_or_default().to_owned();
    Kind(&kind).merge(target, patch, "")
}

#[derive(Clone, Copy)]
struct Kind<'a>(&'a str);

impl Kind<'_> {
    /// The field that identifies the entries of a list that is merged. `""` is the entry itself.
    fn merge_key(self, parent: &str, list: &str) -> Option<&'static str> {
        Some(match (self.0, parent, list) {
            (_, "containers" | "initContainers" | "ephemeralContainers", "ports") => "containerPort",
            ("Service", "spec", "ports") => "port",
            ("ServiceAccount", "", "secrets") | (_, "", "webhooks") | ("CSINode", _, "drivers") => "name",
            (
                _,
                "spec",
                "containers" | "initContainers" | "ephemeralContainers" | "volumes" | "imagePullSecrets",
            ) => "name",
            (_, "spec", "schedulingGates" | "resourceClaims" | "variables")
            | (_, _, "env" | "matchConditions") => "name",
            (_, _, "volumeMounts") => "mountPath",
            (_, _, "volumeDevices") => "devicePath",
            (_, _, "hostAliases") => "ip",
            (_, _, "topologySpreadConstraints") => "topologyKey",
            (_, "status", "conditions") => "type",
            (_, "metadata", "ownerReferences") => "uid",
            (_, "metadata", "finalizers") | ("Node", _, "podCIDRs") => "",
            _ => return None,
        })
    }

    /// `name` is the field that holds `target`.
    fn merge(self, target: &mut Value, patch: &Value, name: &str) -> Result<(), PatchError> {
        let is_whole = (self.0, name) == ("PodDisruptionBudget", "selector");
        let (Some(fields), Some(changes), false) = (target.as_object_mut(), patch.as_object(), is_whole)
        else {
            *target = plain(patch);
            return Ok(());
        };
        match changes.get(DIRECTIVE).map(Value::as_str) {
            None => {}
            Some(Some("delete")) => fields.clear(),
            Some(Some("replace")) => *fields = plain_map(changes),
            Some(_) => return Err(PatchError::Directive),
        }
        if let Some(Value::Array(kept)) = changes.get("$retainKeys") {
            fields.retain(|field, _| kept.contains(&field.as_str().into()));
        }
        for (field, change) in changes.iter().filter(|_| !changes.contains_key(DIRECTIVE)) {
            let unwanted = field.strip_prefix("$deleteFromPrimitiveList/").zip(change.as_array());
            match (fields.get_mut(field), change, self.merge_key(name, field)) {
                _ if field.starts_with('$') => {
                    if let Some((Some(Value::Array(list)), unwanted)) =
                        unwanted.map(|(list, it)| (fields.get_mut(list), it))
                    {
                        list.retain(|entry| !unwanted.contains(entry));
                    }
                }
                (_, Value::Null, _) => drop(fields.remove(field)),
                (None, _, _) if change[DIRECTIVE] == "delete" => {}
                (Some(Value::Array(list)), Value::Array(entries), Some(key)) => {
                    let order = changes.get(&format!("$setElementOrder/{field}")).and_then(Value::as_array);
                    *list = self.merge_list(list, entries, order, field, key)?;
                }
                (Some(value), ..) => self.merge(value, change, field)?,
                (None, ..) => drop(fields.insert(field.clone(), plain(change))),
            }
        }
        Ok(())
    }

    fn merge_list(
        self,
        original: &[Value],
        patch: &[Value],
        order: Option<&Vec<Value>>,
        name: &str,
        key: &'static str,
    ) -> Result<Vec<Value>, PatchError> {
        let id = |entry: &'_ Value| if key.is_empty() { entry.clone() } else { entry[key].clone() };
        let place = |list: &[Value], entry: &Value| list.iter().position(|other| id(other) == id(entry));
        let (directives, entries): (Vec<_>, Vec<_>) =
            patch.iter().cloned().partition(|entry| entry.get(DIRECTIVE).is_some());
        if directives.iter().any(|entry| entry[DIRECTIVE] == "replace") {
            return Ok(entries.iter().map(plain).collect());
        }
        if directives.iter().any(|entry| entry[DIRECTIVE] != "delete") {
            return Err(PatchError::Directive);
        }
        if patch.iter().any(|entry| id(entry).is_null()) {
            return Err(PatchError::NoKey { list: name.to_owned(), key });
        }
        let mut merged: Vec<_> =
            original.iter().filter(|entry| place(&directives, entry).is_none()).cloned().collect();
        let survivors = merged.clone();
        for entry in &entries {
            match place(&merged, entry) {
                Some(at) => self.merge(&mut merged[at], entry, name)?,
                None => merged.push(plain(entry)),
            }
        }
        // Patched entries take the patch's order. Each of the others stays before those that it was before.
        let order = order.unwrap_or(&entries);
        let (mut patched, untouched): (Vec<_>, Vec<_>) =
            merged.into_iter().partition(|entry| place(order, entry).is_some());
        patched.sort_by_key(|entry| place(order, entry));
        let (mut untouched, mut list) = (untouched.into_iter().peekable(), Vec::new());
        for entry in patched {
            let was_before = |other: &Value| {
                place(&survivors, other).zip(place(&survivors, &entry)).is_some_and(|(a, b)| a < b)
            };
            list.extend(std::iter::from_fn(|| untouched.next_if(was_before)));
            list.push(entry);
        }
        list.extend(untouched);
        Ok(list)
    }
}

/// A part of a patch as a value of its own: without directives, and without what it deletes.
fn plain(patch: &Value) -> Value {
    match patch {
        Value::Object(fields) => plain_map(fields).into(),
        Value::Array(entries) => {
            entries.iter().filter(|entry| entry.get(DIRECTIVE).is_none()).map(plain).collect()
        }
        scalar => scalar.clone(),
    }
}

fn plain_map(fields: &Map<String, Value>) -> Map<String, Value> {
    let kept = fields
        .iter()
        .filter(|(field, value)| *field != DIRECTIVE && *field != "$retainKeys" && !value.is_null());
    kept.map(|(field, value)| (field.clone(), plain(value))).collect()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use atoll_bundle::yaml;

    use super::*;

    const DEPLOYMENT: &str = "
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web, finalizers: [a/x, b/y], labels: {keep: me, drop: me}}
        spec:
          strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1}}
          template:
            spec:
              tolerations: [{key: a}, {key: b}]
              volumes: [{name: data, emptyDir: {}}, {name: cache, emptyDir: {}}]
              containers:
                - name: app
                  args: [one, two]
                  ports: [{containerPort: 80}, {containerPort: 443}]
                  env: [{name: A, value: a}, {name: B, value: b}, {name: C, value: c}, {name: D, value: d}]
                - {name: side, image: side}";

    #[test]
    fn patches_give_what_kubectl_gives() {
        let pod = |patch: &str| format!("spec: {{template: {{spec: {{{patch}}}}}}}");
        let app = |patch: &str| pod(&format!("containers: [{{name: app, {patch}}}]"));
        let patches = [
            app("env: [{name: C, value: x}, {name: NEW, value: x}]"),
            app("env: [{name: NEW, value: x}, {name: D, value: x}, {name: B, value: x}]"),
            app("env: [{name: B, $patch: delete}], args: [three], ports: [{containerPort: 443, name: tls}]"),
            app("env: [{name: ONLY, value: x}, {$patch: replace}]"),
            app("$setElementOrder/env: [{name: D}, {name: A}], env: [{name: A, value: x}]"),
            pod(
                "containers: [{name: first, image: x}, {name: side, $patch: delete}], tolerations: [{key: c}]",
            ),
            pod("volumes: [{name: cache, $retainKeys: [name, secret], secret: {secretName: s}}]"),
            "spec: {strategy: {$patch: replace, type: Recreate}}".to_owned(),
            "metadata: {finalizers: [c/z, a/x], labels: {drop: null, add: me}}".to_owned(),
            "metadata: {$deleteFromPrimitiveList/finalizers: [a/x]}".to_owned(),
        ];
        let original = yaml::document(DEPLOYMENT.as_bytes()).unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, original.to_string()).unwrap();
        for patch in patches.map(|patch| yaml::document(patch.as_bytes()).unwrap()) {
            let mut kubectl = Command::new("kubectl");
            kubectl.args(["patch", "--local", "-o", "json", "-p", &patch.to_string(), "-f"]).arg(file.path());
            let output = kubectl
                .env("KUBECONFIG", "/dev/null")
                .output()
                .expect("kubectl is on PATH under `make test`");
            assert!(output.status.success(), "{patch}: {}", String::from_utf8_lossy(&output.stderr));
            let mut ours = original.clone();
            merge(&mut ours, &patch).unwrap();
            assert_eq!(ours, serde_json::from_slice::<Value>(&output.stdout).unwrap(), "{patch}");
        }
    }
}

//! Fleet's overlays of raw YAML: files that replace or patch a bundle's own.

use atoll_bundle::yaml;
use atoll_protocol::Files;
use atoll_protocol::spec::Overlay;
use serde_json::Value;

use super::{RenderError, documents, strategic};

/// The groups that end in `.k8s.io` and that Fleet has no merge keys for.
const NOT_BUILT_IN: [&str; 6] =
    ["apiextensions", "apiregistration", "gateway.networking", "snapshot.storage", "autoscaling", "metrics"];

/// Applies overlays in order. Within one, files are replaced before any is patched.
pub(super) fn apply(files: &mut Files, overlays: &[Overlay]) -> Result<(), RenderError> {
    for Overlay { name, files: overlay } in overlays {
        let whole = overlay.iter().filter(|(path, _)| patched_file(path).is_none());
        files.extend(whole.map(|(path, bytes)| (path.clone(), bytes.clone())));
        for (path, patch) in overlay {
            let Some(target) = patched_file(path) else { continue };
            let place = format!("overlays/{name}/{path}");
            let missing = || RenderError::file(&place, format!("there is no {target} to patch"));
            let original = yaml::document_1_2(files.get(&target).ok_or_else(missing)?);
            let original = original.map_err(|error| RenderError::file(&target, error))?;
            let patch = yaml::document_1_2(patch).map_err(|error| RenderError::file(&place, error))?;
            let patched = patched(original, patch, &place)?;
            files.insert(target, documents::text([&patched]).into());
        }
    }
    Ok(())
}

/// The file that `path` patches, if it is a patch.
fn patched_file(path: &str) -> Option<String> {
    let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
    name.contains("_patch.").then(|| format!("{folder}{}", name.replacen("_patch.", ".", 1)))
}

/// The type of a patch follows from its shape and from the kind of its target.
fn patched(mut target: Value, patch: Value, place: &str) -> Result<Value, RenderError> {
    match patch {
        Value::Null => {}
        Value::Array(_) => {
            let malformed =
                |_| RenderError::file(place, "a list must be a JSON Patch, each entry with `op` and `path`");
            let operations: json_patch::Patch = serde_json::from_value(patch).map_err(malformed)?;
            json_patch::patch(&mut target, &operations).map_err(|error| RenderError::file(place, error))?;
        }
        Value::Object(_) if is_built_in(&target) => {
            strategic::merge(&mut target, &patch).map_err(|why| RenderError::file(place, why))?;
        }
        Value::Object(_) => json_patch::merge(&mut target, &patch),
        _ => return Err(RenderError::file(place, "a patch must be a map or a list")),
    }
    Ok(target)
}

fn is_built_in(object: &Value) -> bool {
    let Some(api_version) = object["apiVersion"].as_str().filter(|_| object["kind"].is_string()) else {
        return false;
    };
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    !group.contains('.') || group.strip_suffix(".k8s.io").is_some_and(|name| !NOT_BUILT_IN.contains(&name))
}

//! `kustomize build`, kept inside the bundle.

use std::collections::BTreeSet;

use atoll_bundle::yaml;
use atoll_protocol::Files;
use serde_json::{Value, json};
use tokio::process::Command;

use super::workshop::Workshop;
use super::{RenderError, documents};
use crate::manifest::Object;

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// Where a chart's output is put, under the name that Fleet gives it.
const FROM_CHART: &str = "fleet-manifests.yaml";
/// The fields whose entries may be folders, and so repositories.
const BASES: [&str; 6] = ["resources", "bases", "components", "generators", "transformers", "validators"];
/// The other fields whose entries name files, which kustomize would also download.
const FILE_FIELDS: [&str; 7] =
    ["path", "files", "envs", "env", "crds", "configurations", "patchesStrategicMerge"];

/// Builds the kustomization in `folder`, with a chart's objects as its first resource.
pub(super) async fn build(
    files: &Files,
    folder: &str,
    from_chart: Option<&[Object]>,
) -> Result<Vec<Object>, RenderError> {
    let mut files = files.clone();
    if let Some(objects) = from_chart {
        put_first(&mut files, folder, objects)?;
    }
    check_reach(&files, folder)?;
    let output = run(files, folder).await?;
    crate::blocking(move || documents::objects("kustomize's output", &output)).await
}

async fn run(files: Files, folder: &str) -> Result<Vec<u8>, RenderError> {
    let workshop = Workshop::new()?;
    workshop.write("bundle", files).await?;
    let mut kustomize = Command::new("kustomize");
    kustomize.arg("build").arg(workshop.path("bundle").join(folder));
    Ok(workshop.run("kustomize", kustomize).await?.stdout)
}

fn put_first(files: &mut Files, folder: &str, objects: &[Object]) -> Result<(), RenderError> {
    let Some((file, mut kustomization)) = read(files, folder)? else { return Ok(()) };
    let mut resources = kustomization["resources"].as_array().cloned().unwrap_or_default();
    if !resources.contains(&FROM_CHART.into()) {
        resources.insert(0, FROM_CHART.into());
    }
    json_patch::merge(&mut kustomization, &json!({"resources": resources}));
    files.insert(file, kustomization.to_string().into());
    let manifests = documents::text(objects.iter().map(Object::value));
    files.extend(join(folder, FROM_CHART).map(|file| (file, manifests.into())));
    Ok(())
}

/// Kustomize has no switch that keeps it from the network, or from folders above its own.
fn check_reach(files: &Files, top: &str) -> Result<(), RenderError> {
    let (mut pending, mut seen) = (vec![top.to_owned()], BTreeSet::new());
    while let Some(folder) = pending.pop() {
        let Some((file, kustomization)) = read(files, &folder)? else { continue };
        let outside = |entry: &str| {
            let entry = atoll_protocol::redact_url(entry);
            RenderError::file(
                &file,
                format!("{entry:?} is not in the bundle; copy it there, since nothing else is read"),
            )
        };
        let fields = kustomization.as_object().into_iter().flatten();
        let bases = fields.filter(|(field, _)| BASES.iter().any(|base| field.eq_ignore_ascii_case(base)));
        // An entry of several lines is a plugin's configuration, written in place.
        for entry in bases.flat_map(|(_, entries)| texts(entries)).filter(|entry| !entry.contains('\n')) {
            let path = join(&folder, entry).ok_or_else(|| outside(entry))?;
            if !files.contains_key(&path) {
                read(files, &path)?.ok_or_else(|| outside(entry))?;
                pending.extend(seen.insert(path.clone()).then_some(path));
            }
        }
        if let Some(url) = first_url(&kustomization) {
            return Err(outside(url));
        }
    }
    Ok(())
}

fn first_url(value: &Value) -> Option<&str> {
    let is_url =
        |entry: &&str| !entry.contains('\n') && (entry.contains("http://") || entry.contains("https://"));
    match value {
        Value::Array(items) => items.iter().find_map(first_url),
        Value::Object(fields) => fields.iter().find_map(|(field, value)| {
            let names_files = FILE_FIELDS.iter().any(|name| field.eq_ignore_ascii_case(name));
            let is_free_form =
                field.starts_with("common") || matches!(field.as_str(), "labels" | "annotations");
            texts(value)
                .filter(|_| names_files)
                .find(is_url)
                .or_else(|| first_url(value).filter(|_| !is_free_form))
        }),
        _ => None,
    }
}

fn texts(value: &Value) -> impl Iterator<Item = &str> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Value::as_str)
}

fn read(files: &Files, folder: &str) -> Result<Option<(String, Value)>, RenderError> {
    let found = KUSTOMIZATIONS.iter().find_map(|name| files.get_key_value(&join(folder, name)?));
    let parse = |(file, bytes): (&String, &bytes::Bytes)| {
        Ok((file.clone(), yaml::document(bytes).map_err(|error| RenderError::file(file, error))?))
    };
    found.map(parse).transpose()
}

/// `path` seen from `folder`, unless it leaves the bundle.
fn join(folder: &str, path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            part => parts.push(part),
        }
    }
    (!path.starts_with('/')).then(|| parts.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reach(kustomization: &'static str) -> Result<(), String> {
        let files = [
            ("app/kustomization.yaml", "resources: [../base]"),
            ("base/kustomization.yaml", kustomization),
            ("base/a.yaml", ""),
        ];
        let files = files.map(|(path, text)| (path.to_owned(), text.into())).into();
        check_reach(&files, "app").map_err(|error| error.to_string())
    }

    #[test]
    fn a_kustomization_reads_only_from_its_bundle() {
        assert_eq!(
            reach("resources: [a.yaml, ../app]\ncommonAnnotations: {path: 'https://example.com'}"),
            Ok(())
        );
        for outside in [
            "resources: [../../elsewhere]",
            "resources: [/etc]",
            "Bases: [example.com/team/repo//base]",
            "patches: [{path: 'https://example.com/p.yaml'}]",
            "configMapGenerator: [{name: c, files: ['k=http://example.com/f']}]",
        ] {
            let error = reach(outside).unwrap_err();
            assert!(
                error.starts_with("base/kustomization.yaml: ") && error.contains("is not in the bundle"),
                "{error}"
            );
        }
    }
}

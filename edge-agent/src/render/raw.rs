//! Bundles of plain manifests, by Fleet's rules for which files and documents count.

use atoll_protocol::Files;
use serde_json::{Value, json};

use super::{Job, Output, RenderError, documents, helm, made_up_chart, overlay};

/// A folder with one of these belongs to another bundle, or is a chart.
const FOREIGN: [&str; 3] = ["fleet.yaml", "fleet.yml", "Chart.yaml"];

pub(super) async fn render(job: Job<'_>) -> Result<Output, RenderError> {
    let mut files = job.files.clone();
    overlay::apply(&mut files, &job.content.overlays)?;
    let manifests = files.iter().filter(|(path, _)| is_manifest(path, &files));
    let (mut templates, plain): (Files, Files) = manifests
        .map(|(path, bytes)| (path.clone(), bytes.clone()))
        .partition(|(path, _)| path.starts_with("templates/"));

    let mut output = crate::blocking(move || read_plain(&plain)).await?;
    if !templates.is_empty() {
        let chart = made_up_chart(job);
        let metadata = json!({"apiVersion": "v2", "name": chart.name, "version": chart.version});
        templates.insert("Chart.yaml".to_owned(), metadata.to_string().into());
        let (rendered, _) = helm::template(job, &templates).await?;
        output.objects.extend(rendered.objects);
        output.warnings.extend(rendered.warnings);
    }
    Ok(output)
}

fn is_manifest(path: &str, files: &Files) -> bool {
    let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
    [".yaml", ".yml", ".json"].iter().any(|extension| path.ends_with(extension))
        && !path.starts_with("overlays/")
        && !matches!(path, "fleet.yaml" | "fleet.yml")
        && !folders.any(|folder| FOREIGN.iter().any(|name| files.contains_key(&format!("{folder}/{name}"))))
}

fn read_plain(files: &Files) -> Result<Output, RenderError> {
    let lacks = |document: &Value, field: &str| {
        document.is_object() && (document[field].is_null() || document[field] == "")
    };
    let mut output = Output::default();
    for (path, bytes) in files {
        let documents = documents::flattened(path, bytes)?;
        if documents.iter().any(|document| lacks(document, "kind")) {
            if !documents.iter().all(|document| lacks(document, "kind")) {
                output
                    .warnings
                    .push(format!("{path} is left out, because one of its documents has no `kind`"));
            }
            continue;
        }
        for document in documents {
            if lacks(&document, "apiVersion") {
                output
                    .warnings
                    .push(format!("a document of {path} is left out, because it has no `apiVersion`"));
            } else {
                output.objects.push(documents::object(path, document)?);
            }
        }
    }
    Ok(output)
}

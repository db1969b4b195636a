//! Reads one bundle from its folder.

use atoll_protocol::spec::{Chart, HelmSecret};
use atoll_protocol::{BundleName, Files, limits};
use regex::Regex;

use super::contents::{self, FileReader};
use super::discover::Site;
use super::listing::{self, Listing};
use super::tree::Tree;
use super::vendor::Vendor;
use crate::definition::{Definition, Mode};
use crate::diagnostic::{Diagnostic, Fault, Report};
use crate::release::{Layout, Variant};
use crate::{Release, Source, lint, path, sops, yaml};

/// A bundle that loaded, with what lint looks further into.
pub(crate) struct Bundle {
    pub(crate) release: Release,
    pub(crate) files: Files,
    pub(crate) definition: Definition,
    pub(crate) listing: Listing,
}

/// What came of a [`Site`].
pub(crate) struct Attempt<T = Bundle> {
    pub(crate) site: Site,
    pub(crate) name: BundleName,
    /// With no error reported, `None` means that there is nothing to deploy.
    pub(crate) bundle: Option<T>,
    pub(crate) report: Report,
}

impl<T> Attempt<T> {
    /// It loaded or it failed, as opposed to having nothing in it.
    pub(crate) fn is_bundle(&self) -> bool {
        self.bundle.is_some() || self.report.has_errors()
    }
}

pub(super) fn load(tree: &Tree, source: &Source, site: Site) -> Attempt {
    let file = site.definition.as_ref().map(|file| path::join(&site.folder, file));
    let mut report = Report {
        file: Some(path::shown(file.as_ref().unwrap_or(&site.folder)).to_owned()),
        ..Report::default()
    };
    let node = file.and_then(|file| {
        let bytes = report.ok(tree.read(&file, limits::OPTIONS_BYTES))?;
        report.ok(yaml::options_node(&bytes).map_err(|error| Box::new(error.into())))
    });
    let definition = Definition::of_file(node.unwrap_or_default(), &mut report);
    let name = definition
        .name
        .clone()
        .unwrap_or_else(|| site.name.parse().expect("a normalised name is a valid one"));
    let mut loader = Loader { tree, source, site: &site, report: &mut report };
    let bundle = loader.bundle(name.clone(), definition).unwrap_or_else(|fault| {
        report.push(*fault);
        None
    });
    Attempt { site, name, bundle, report }
}

struct Loader<'a> {
    tree: &'a Tree,
    source: &'a Source,
    site: &'a Site,
    report: &'a mut Report,
}

impl Loader<'_> {
    fn bundle(&mut self, name: BundleName, mut definition: Definition) -> Result<Option<Bundle>, Fault> {
        if self.report.has_errors() {
            return Ok(None);
        }
        lint::check_definition(&definition, self.source, self.report);
        self.read_values_files(&mut definition);
        spread(&mut definition);
        impose(self.source, &mut definition);

        let mut listing = Listing::of(self.tree, &self.site.folder, self.report)?;
        contents::drop_as_fleet_does(&mut listing, self.site, &definition, self.report);
        let layout = self.layout(&listing, &definition);
        let variants = layout.variants(&definition, self.report);
        lint::check_styles(&variants, &layout, &listing, self.report);
        if self.report.has_errors() || self.is_empty(&listing, &variants) {
            return Ok(None);
        }

        let mut reader = FileReader::new(self.tree);
        let mut contents =
            contents::gather(&mut reader, &listing, self.site, self.source, &definition, &variants)?;
        let mut vendor =
            Vendor { reader: &mut reader, files: &mut contents.shared, bundle: &self.site.folder };
        for variant in variants.iter().filter(|variant| !variant.options.helm.disable_dependency_update) {
            if let Some(Chart::Local(chart)) = &variant.style.chart {
                vendor.complete(chart)?;
            }
        }

        let mut release = Release::new(name, self.source, &definition);
        release.path.clone_from(&self.site.folder);
        release
            .labels
            .entry("fleet.cattle.io/repo-name".into())
            .or_insert_with(|| self.source.name.to_string());
        release.layout = layout;
        release.overlays = contents.overlays;
        self.grant_credentials(&mut release)?;
        Ok(Some(Bundle { release, files: contents.shared, definition, listing }))
    }

    fn read_values_files(&mut self, definition: &mut Definition) {
        let top = &definition.options.helm;
        let top_is_read = top.address().is_some() || top.values_files.is_empty();
        if !top_is_read {
            let line = definition.node.line_of("helm.valuesFiles");
            let message = "these values files are never read, because `helm` sets neither `chart` nor `repo`";
            self.report.warn("values-files-unread", line, message, "add `chart: .` to have them read");
        }
        for (options, node) in definition.blocks_mut().skip(usize::from(!top_is_read)) {
            for (file, item) in options.helm.values_files.iter_mut().zip(node.list("helm.valuesFiles")) {
                let path = path::join(&self.site.folder, &file.path);
                let bytes =
                    self.tree.read(&path, limits::OPTIONS_BYTES).map_err(|fault| fault.line(item.line));
                let values = bytes.and_then(|bytes| {
                    let mut values =
                        yaml::values(&bytes).map_err(|error| Diagnostic::from(error).file(&path))?;
                    if sops::format(&path, &bytes).is_some() {
                        values.remove("sops");
                        values.values_mut().for_each(sops::drop_comments);
                        options
                            .helm
                            .encrypted_values
                            .insert(path.clone(), String::from_utf8_lossy(&bytes).into_owned());
                    }
                    Ok(values)
                });
                file.values = self.report.ok(values.map_err(Box::new)).unwrap_or_default();
            }
        }
    }

    fn layout(&self, listing: &Listing, definition: &Definition) -> Layout {
        let charts = listing.folders_with("Chart.yaml");
        let named =
            definition.blocks().filter_map(|(options, _)| options.helm.chart.as_deref()).map(path::clean);
        let exists = |chart: &String| self.tree.locate(&path::join(&self.site.folder, chart)).is_ok();
        let hollow = named.filter(|chart| !charts.contains(chart)).filter(exists).collect();
        Layout { charts, hollow, kustomizations: listing.folders_with("kustomization.yaml") }
    }

    fn is_empty(&mut self, listing: &Listing, variants: &[Variant<'_>]) -> bool {
        let wanted = |variant: &Variant<'_>| variant.style.chart.is_some() || variant.options.allow_empty;
        let empty = listing.0.is_empty() && !variants.iter().any(wanted);
        if empty && self.site.definition.is_some() {
            let help = if listing::is_hidden(&self.site.folder) {
                "a folder whose name starts with a dot gives no files, so rename it"
            } else {
                "add manifests or a chart, or set `allowEmpty: true`"
            };
            self.report.warn("empty-bundle", 0, "there is nothing to deploy, so this is not a bundle", help);
        }
        empty
    }

    fn grant_credentials(&self, release: &mut Release) -> Result<(), Fault> {
        let by_path = self
            .source
            .helm_secret_name_for_paths
            .as_ref()
            .map(|name| (name, Some(path::shown(&self.site.folder).to_owned())));
        let secret = by_path.or(self.source.helm_secret_name.as_ref().map(|name| (name, None)));
        if let Some(((name, path), pattern)) = secret.zip(self.source.helm_repo_url_regex.as_ref()) {
            let regex = Regex::new(pattern).map_err(|_| {
                Diagnostic::error(
                    "invalid-value",
                    "the source's `helmRepoURLRegex` is not a regular expression",
                )
            })?;
            let matches = |address: &str| regex.find(address).is_some_and(|found| found.start() == 0);
            release.trust(&HelmSecret { name: name.clone(), path }, matches);
        }
        Ok(())
    }
}

/// Reproduces two ways in which Fleet lets one block's options reach further than its clusters.
fn spread(definition: &mut Definition) {
    let top = definition.options.helm.clone();
    if definition.mode == Mode::AllMatches {
        for (options, _) in definition.blocks_mut().filter(|(_, node)| node.get("helm").is_some()) {
            let helm = &mut options.helm;
            for (own, inherited) in [
                (&mut helm.chart, &top.chart),
                (&mut helm.repo, &top.repo),
                (&mut helm.version, &top.version),
            ] {
                *own = own.take().or_else(|| inherited.clone());
            }
        }
    }
    for customization in &mut definition.customizations {
        definition.options.namespace_labels.append(&mut customization.options.namespace_labels);
        definition.options.namespace_annotations.append(&mut customization.options.namespace_annotations);
    }
}

/// What the source says wins, since its administrator and the repository's authors may not be the same.
fn impose(source: &Source, definition: &mut Definition) {
    for options in definition.customizations.iter_mut().map(|customization| &mut customization.options) {
        options.namespace.take_if(|_| source.target_namespace.is_some());
        options.service_account.take_if(|_| source.service_account.is_some());
    }
    let top = &mut definition.options;
    top.namespace = source.target_namespace.clone().or(top.namespace.take());
    top.service_account = source.service_account.clone().or(top.service_account.take());
    top.keep_resources |= source.keep_resources;
    top.delete_namespace |= source.delete_namespace;
    top.force_sync_generation = source.force_sync_generation;
    match source.correct_drift.and_then(|drift| drift.enabled) {
        Some(true) => top.correct_drift = source.correct_drift,
        Some(false) => _ = top.correct_drift.get_or_insert_default().enabled.get_or_insert(false),
        None => {}
    }
}

//! How a customization's options combine with those beneath them.

use super::{Helm, Options};
use crate::merge_values;

impl Options {
    /// Lays a customization's options over these. The patterns name every field, so that a new one
    /// cannot be left without a rule. Values aside, `_` marks those that count only at the top of the file.
    pub(crate) fn merge(&mut self, over: &Self) {
        let Self {
            default_namespace,
            namespace,
            namespace_labels,
            namespace_annotations,
            create_namespace: _,
            service_account,
            force_sync_generation,
            keep_resources,
            delete_namespace: _,
            delete_crd_resources: _,
            allow_empty,
            correct_drift,
            compare_patches,
            ignore_conditions: _,
            downstream_resources,
            kustomize_dir,
            overlays,
            helm,
        } = over;
        replace(&mut self.default_namespace, default_namespace);
        replace(&mut self.namespace, namespace);
        replace(&mut self.service_account, service_account);
        replace(&mut self.correct_drift, correct_drift);
        replace(&mut self.kustomize_dir, kustomize_dir);
        self.namespace_labels.extend(namespace_labels.clone());
        self.namespace_annotations.extend(namespace_annotations.clone());
        if *force_sync_generation > 0 {
            self.force_sync_generation = *force_sync_generation;
        }
        self.keep_resources |= keep_resources;
        self.allow_empty |= allow_empty;
        self.overlays.extend_from_slice(overlays);
        merge_keyed(&mut self.downstream_resources, downstream_resources, PartialEq::eq);
        merge_keyed(&mut self.compare_patches, compare_patches, |a, b| {
            (&a.api_version, &a.kind, &a.namespace, &a.name)
                == (&b.api_version, &b.kind, &b.namespace, &b.name)
        });
        self.helm.merge(helm);
    }
}

impl Helm {
    fn merge(&mut self, over: &Self) {
        let Self {
            chart,
            repo,
            version,
            release_name,
            values: _,
            values_files: _,
            encrypted_values,
            template_values,
            values_from,
            disable_pre_process,
            disable_dependency_update: _,
            disable_dns,
            skip_schema_validation: _,
            timeout_seconds,
            wait_for_jobs,
            atomic,
            force,
            take_ownership,
            max_history: _,
        } = over;
        replace(&mut self.chart, chart);
        replace(&mut self.repo, repo);
        replace(&mut self.version, version);
        replace(&mut self.release_name, release_name);
        for file in std::mem::take(&mut self.values_files) {
            merge_values(&mut self.values, file.values);
        }
        merge_values(&mut self.values, over.all_values());
        self.encrypted_values.extend(encrypted_values.clone());
        self.template_values.extend(template_values.clone());
        merge_keyed(&mut self.values_from, values_from, PartialEq::eq);
        if *timeout_seconds != 0 {
            self.timeout_seconds = (*timeout_seconds).max(0);
        }
        self.disable_pre_process |= disable_pre_process;
        self.disable_dns |= disable_dns;
        self.wait_for_jobs |= wait_for_jobs;
        self.atomic |= atomic;
        self.force |= force;
        self.take_ownership |= take_ownership;
    }
}

fn replace<T: Clone>(base: &mut Option<T>, over: &Option<T>) {
    if over.is_some() {
        base.clone_from(over);
    }
}

/// An entry replaces the one with its key in place, or is appended. Of two in `over`, the first wins.
fn merge_keyed<T: Clone>(base: &mut Vec<T>, over: &[T], same_key: impl Fn(&T, &T) -> bool) {
    for (index, entry) in over.iter().enumerate() {
        if over[..index].iter().any(|earlier| same_key(earlier, entry)) {
            continue;
        }
        match base.iter_mut().find(|old| same_key(old, entry)) {
            Some(old) => old.clone_from(entry),
            None => base.push(entry.clone()),
        }
    }
}

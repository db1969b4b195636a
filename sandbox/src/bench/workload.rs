//! The bundles that are measured: each a local chart of ten ConfigMaps of 1 KB, all of which hold one value.

use crate::{Chart, Repo};

pub(super) const BUNDLES: usize = 50;
pub(super) const SOURCE: &str = "bench";
const OBJECTS: usize = 10;

pub(super) fn folder(bundle: usize) -> String {
    format!("b{bundle:03}")
}

pub(super) fn write(repo: &Repo, bundles: usize) {
    let mut rng = fastrand::Rng::with_seed(1);
    for bundle in 0..bundles {
        let mut chart = Chart::new(&folder(bundle), "1.0.0");
        for object in 0..OBJECTS {
            let ballast: String = std::iter::repeat_with(|| rng.alphanumeric()).take(1000).collect();
            let manifest = format!(
                "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {}-{object}\n\
                 data:\n  value: {{{{ .Values.value | quote }}}}\n  ballast: x{ballast}\n",
                folder(bundle)
            );
            chart = chart.file(&format!("templates/{object}.yaml"), manifest);
        }
        repo.write_chart(&folder(bundle), &chart);
        set_value(repo, bundle, "first");
    }
}

pub(super) fn set_value(repo: &Repo, bundle: usize, value: &str) {
    repo.write(&format!("{}/fleet.yaml", folder(bundle)), format!("helm:\n  values:\n    value: {value}\n"));
}

/// Applies the whole folder, and ends when the hub shows all of it Ready.
pub(super) fn apply(world: &crate::World) -> crate::Command {
    world.atoll(&format!("apply . --name {SOURCE} --wait --timeout 20m"))
}

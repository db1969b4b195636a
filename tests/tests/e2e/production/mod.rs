//! Running Atoll for real: installing it, who may do what, and surviving the loss of its parts.

mod brokers;
mod guards;
mod identity;
mod installing;
mod limits;
mod malformed;
mod recovery;

use atoll_sandbox::{World, config_map};

/// Writes one bundle for every cluster: the ConfigMap `default/NAME`, with this value under `v`.
fn write_bundle(world: &World, name: &str, value: &str) {
    world.repo.write(&format!("{name}/fleet.yaml"), "");
    world.repo.write(&format!("{name}/map.yaml"), config_map(name, &[("v", value)]));
}

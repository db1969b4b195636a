//! Reads Rancher Fleet repositories and turns them into Atoll releases and specs.

mod template;
mod values;
pub mod version;
pub mod yaml;

pub use values::merge_values;

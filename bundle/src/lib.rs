//! Reads Rancher Fleet repositories and turns them into Atoll releases and specs.

mod template;
pub mod version;

//! What an agent does on its cluster.

mod as_helm;
mod crashes;
mod dependencies;
mod drift;
mod encrypted;
mod fetching;
mod hooks;
mod keeping;
mod oci;
mod options;

//! The Atoll agent: fetches, renders, stores, applies and heals one cluster's bundles.

mod call;
mod drift;
mod fetch;
mod helm_record;
mod lease;
mod link;
mod manifest;
pub mod preview;
mod readiness;
mod render;
mod vault;

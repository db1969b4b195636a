//! The promises that Atoll exists for, each told as a story.

mod absence_never_deletes;
mod not_owned_by_us;
mod registry_per_cluster;
mod skip_by_label;
mod stable_status;
mod stored_revisions;

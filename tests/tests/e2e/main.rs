//! End-to-end tests: the built `atoll` against real brokers, API servers and registries.
//!
//! They are one executable so that they share a pool of control planes.

// Clippy's exemption for tests does not reach the functions that they share.
#![allow(clippy::unwrap_used)]

mod adoption;
mod agent;
mod air_gap;
mod command_line;
mod dashboard;
mod doctor;
mod events;
mod nats_cli;
mod previews;
mod production;
mod rollouts;
mod sandbox;
mod sources;
mod stored_formats;
mod stories;
mod support;

//! The Atoll hub: decides what each cluster should run, and says so over NATS.

mod broker;
mod git;
mod http;
mod store;

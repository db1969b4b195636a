//! The answers to operators' questions. Each is a pure function of the fleet's state, so the same state
//! gives the same bytes.

pub(crate) mod dashboard;
pub(crate) mod lists;
mod map;
pub(crate) mod metrics;
mod notices;
mod page;
mod pick;
pub(crate) mod status;
pub(crate) mod why;

pub(crate) use self::page::page;

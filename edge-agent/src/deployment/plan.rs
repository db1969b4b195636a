//! The next step from an order to a stored revision. It is chosen here and taken elsewhere.
//!
//! The spec and the chart are fetched at once, so that a dead registry shows early. The render waits
//! for its turn, because `lookup` and capabilities must see what the revision before it has made.

use atoll_protocol::{Deploy, Digest, Spec};

use super::record::Record;
use crate::resolve::references;
use crate::revision::Header;

/// What a worker holds in memory, and what holds it back.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Situation {
    /// The files and the chart are at hand.
    pub(super) fetched: bool,
    /// The values have been read since their sources last changed.
    pub(super) values_read: bool,
    pub(super) window_closed: bool,
    pub(super) dependencies_unmet: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Next {
    /// Nothing, until the order or its inputs change.
    Rest,
    Wait(Gate),
    /// Let this stored revision stand for the order.
    Relabel(u64),
    /// Go back to this stored revision.
    Restore(u64),
    FetchSpec,
    FetchChart,
    ReadValues,
    Render,
}

/// What a new revision can be waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Gate {
    Rollout,
    Window,
    Dependencies,
    /// Its turn in the hub's rollout.
    Turn,
}

pub(super) fn next(record: &Record, situation: Situation) -> Next {
    let Some(order) = record.order() else { return Next::Rest };
    let spec = record.attempt.spec.as_deref();
    let given_up = record.attempt.failure.as_ref().is_some_and(|failure| !failure.retrying);
    let current = record.current().filter(|current| current.stands_for(order));

    if current.is_none() && !given_up {
        match reusable(record, order, spec) {
            Some(header) if !header.stands_for(order) => return Next::Relabel(header.number),
            Some(_) if situation.window_closed => return Next::Wait(Gate::Window),
            Some(header) => return Next::Restore(header.number),
            None => {}
        }
    }
    let Some(spec) = spec else { return if given_up { Next::Rest } else { Next::FetchSpec } };
    if current.is_some() || given_up {
        if !situation.values_read && references(&spec.content).next().is_some() {
            return Next::ReadValues;
        }
        if given_up || record.is_resolved() {
            return Next::Rest;
        }
    }
    let rolling = record.rollout.as_ref().is_some_and(|rollout| rollout.failure.is_none());
    match situation {
        Situation { fetched: false, .. } => Next::FetchChart,
        _ if order.held => Next::Wait(Gate::Turn),
        _ if rolling && !order.rollback => Next::Wait(Gate::Rollout),
        Situation { window_closed: true, .. } => Next::Wait(Gate::Window),
        Situation { dependencies_unmet: true, .. } => Next::Wait(Gate::Dependencies),
        Situation { values_read: false, .. } => Next::ReadValues,
        Situation { .. } => Next::Render,
    }
}

/// A stored revision that makes a render needless: the current one, or for a rollback any.
fn reusable<'a>(record: &'a Record, order: &Deploy, spec: Option<&Spec>) -> Option<&'a Header> {
    let content = spec.map(|spec| Digest::of_document(&spec.content));
    let earlier = record.history.iter().rev().filter(|_| order.rollback);
    record.current().into_iter().chain(earlier).find(|header| {
        header.stands_for(order) || (Some(header.content) == content && header.is_fresh_for(order))
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use atoll_protocol::spec::{KeyRef, ValuesLayer};
    use atoll_protocol::status::Stage;

    use super::super::record::tests::{ask, failure, order, roll_out, running, spec};
    use super::*;

    const READY: Situation =
        Situation { fetched: true, values_read: true, window_closed: false, dependencies_unmet: false };

    fn asked(spec_name: &str) -> Record {
        let mut record = running("a", &[]);
        ask(&mut record, order(spec_name));
        record.attempt.spec = Some(Arc::new(spec(spec_name)));
        record
    }

    #[test]
    fn a_resolved_order_needs_neither_chart_nor_render() {
        assert_eq!(next(&running("a", &[]), Situation::default()), Next::Rest);
    }

    #[test]
    fn a_chart_is_fetched_ahead_and_rendered_only_when_nothing_holds_it() {
        let record = asked("b");
        let held = Situation { window_closed: true, dependencies_unmet: true, ..Situation::default() };
        assert_eq!(next(&record, held), Next::FetchChart);
        assert_eq!(next(&record, Situation { fetched: true, ..held }), Next::Wait(Gate::Window));
        assert_eq!(
            next(&record, Situation { dependencies_unmet: true, ..READY }),
            Next::Wait(Gate::Dependencies)
        );
        assert_eq!(next(&record, READY), Next::Render);
    }

    #[test]
    fn a_rollout_holds_back_the_next_revision_until_it_fails_or_is_rolled_back() {
        let mut record = running("a", &[]);
        roll_out(&mut record, "b", &[], |_| {});
        ask(&mut record, order("c"));
        record.attempt.spec = Some(Arc::new(spec("c")));
        assert_eq!(next(&record, READY), Next::Wait(Gate::Rollout));

        let mut rolled_back = record.clone();
        ask(&mut rolled_back, Deploy { rollback: true, ..order("a") });
        assert_eq!(next(&rolled_back, Situation::default()), Next::Restore(1));

        record.fail_rollout(failure(Stage::Wait, true));
        assert_eq!(next(&record, READY), Next::Render);
    }

    #[test]
    fn a_change_of_policy_alone_makes_no_revision() {
        let mut record = asked("b");
        let mut same_content = spec("a");
        same_content.policy.keep_resources = true;
        record.attempt.spec = Some(Arc::new(same_content));
        assert_eq!(next(&record, Situation::default()), Next::Relabel(1));
        record.relabel(1);
        assert_eq!(next(&record, Situation::default()), Next::Rest);
        assert!(record.current().unwrap().policy.keep_resources);
    }

    #[test]
    fn a_terminal_failure_is_not_retried_until_a_resync() {
        let mut record = asked("b");
        record.attempt.failure = Some(failure(Stage::Render, false));
        assert_eq!(next(&record, READY), Next::Rest);
        ask(&mut record, Deploy { resync: 1, ..order("b") });
        assert_eq!(next(&record, READY), Next::FetchSpec);
    }

    #[test]
    fn other_values_from_the_cluster_make_a_new_revision() {
        let mut record = running("a", &[]);
        let mut spec = spec("a");
        let key = KeyRef { namespace: "n".into(), name: "s".into(), key: "k".into() };
        spec.content.values.push(ValuesLayer::Secret(key));
        record.attempt.spec = Some(Arc::new(spec));
        record.current_mut().unwrap().values = Some(Digest::of("1"));
        assert_eq!(next(&record, Situation::default()), Next::ReadValues);
        record.attempt.values = Some(Digest::of("1"));
        assert_eq!(next(&record, READY), Next::Rest);
        record.attempt.values = Some(Digest::of("2"));
        assert_eq!(next(&record, READY), Next::Render);
    }
}

use atoll_protocol::spec::{Content, Policy};
use atoll_protocol::status::ResolvedChart;
use atoll_protocol::{Blob, Generation, Order};

use super::*;
use crate::cluster::core_id;

pub(crate) fn spec(name: &str) -> Spec {
    Spec { content: Content { release_name: name.into(), ..Content::default() }, ..Spec::default() }
}

pub(crate) fn order(name: &str) -> Deploy {
    let spec = Blob::pack(&spec(name)).reference();
    Deploy { release: 1, spec, chart_version: None, rollback: false, held: false, resync: 0 }
}

pub(crate) fn failure(stage: Stage, retrying: bool) -> Failure {
    Failure { stage, retrying, message: "it broke".into() }
}

fn entry(since: u64, order: Order) -> Entry {
    Entry { workspace: Default::default(), since: Generation(since), scan: Default::default(), order }
}

pub(crate) fn ask(record: &mut Record, order: Deploy) {
    record.accept(entry(record.entry.since.0 + 1, Order::Deploy(order)), BTreeSet::new());
}

fn ids(names: &[&str]) -> BTreeSet<ObjectId> {
    names.iter().map(|name| core_id("ConfigMap", Some("apps"), name)).collect()
}

/// Orders a spec and begins to roll out its revision.
pub(crate) fn roll_out(record: &mut Record, name: &str, objects: &[&str], set: impl Fn(&mut Policy)) {
    ask(record, order(name));
    record.attempt.spec = Some(Arc::new(spec(name)));
    let mut header = Header {
        number: record.last_number + 1,
        order: order(name),
        policy: Policy::default(),
        content: Digest::of_document(&spec(name).content),
        values: None,
        chart: Some(ResolvedChart { name: "c".into(), version: "1.2.0".into(), digest: Digest::of("") }),
        release: Default::default(),
        user: None,
        objects: ids(objects),
        kept: BTreeSet::new(),
        inherited: BTreeSet::new(),
        was_ready: false,
    };
    set(&mut header.policy);
    record.begin(header, record.sequence + 1, record.current.is_some(), BTreeSet::new());
}

/// A bundle that is Ready at its first revision.
pub(crate) fn running(name: &str, objects: &[&str]) -> Record {
    let mut record = Record::new(entry(0, Order::Remove));
    roll_out(&mut record, name, objects, |_| {});
    record.finish_rollout();
    record.current_mut().unwrap().was_ready = true;
    record
}

fn fail_at(record: &mut Record, step: Step) {
    record.rollout.as_mut().unwrap().step = step;
    record.fail_rollout(failure(Stage::Hook, true));
}

#[test]
fn objects_of_a_revision_that_never_finished_are_still_pruned() {
    let mut record = running("a", &["one", "two"]);
    roll_out(&mut record, "b", &["two", "three"], |_| {});
    roll_out(&mut record, "c", &["one"], |_| {});
    assert_eq!(record.leftovers, ids(&["three", "two"]));
}

#[test]
fn an_older_entry_is_ignored() {
    let record = running("a", &[]);
    assert!(!record.would_accept(&entry(record.entry.since.0, Order::Remove)));
    assert!(record.would_accept(&entry(record.entry.since.0 + 1, Order::Remove)));
}

#[test]
fn a_failed_hook_before_any_change_leaves_the_last_revision_current() {
    let mut record = running("a", &["one"]);
    roll_out(&mut record, "b", &["two"], |_| {});
    fail_at(&mut record, Step::PreHooks(Cursor::default()));
    assert_eq!((record.current, &record.rollout), (Some(1), &None));
    assert_eq!(record.attempt.failure, Some(failure(Stage::Hook, false)));
    assert!(!record.leftovers.is_superset(&ids(&["one"])));
}

#[test]
fn an_atomic_upgrade_goes_back_to_the_last_ready_revision_and_spares_what_it_took_over() {
    let mut record = running("a", &["one"]);
    roll_out(&mut record, "b", &["one"], |_| {});
    record.finish_rollout();
    roll_out(&mut record, "c", &["one", "new", "moved"], |policy| policy.atomic = true);
    record.rollout.as_mut().unwrap().inherited = ids(&["moved"]);
    fail_at(&mut record, Step::Wait);
    assert_eq!((record.current, record.rollout.unwrap().kind), (Some(1), RolloutKind::Undo));
    assert_eq!((record.leftovers, record.spared), (ids(&["new", "moved"]), ids(&["moved"])));
}

#[test]
fn undoing_one_revision_does_not_condemn_the_order_that_came_after_it() {
    let mut record = running("a", &[]);
    roll_out(&mut record, "b", &[], |policy| policy.atomic = true);
    ask(&mut record, order("c"));
    fail_at(&mut record, Step::Wait);
    assert_eq!(record.attempt.failure, None);
}

#[test]
fn history_is_bounded_and_keeps_the_last_ready_revision() {
    let mut record = running("a", &[]);
    for name in ["b", "c", "d", "e"] {
        roll_out(&mut record, name, &[], |_| {});
        record.finish_rollout();
    }
    assert_eq!(record.revisions(), [1, 4, 5].into());
}

#[test]
fn a_pin_makes_a_revision_only_where_another_version_runs() {
    let mut record = running("a", &[]);
    ask(&mut record, Deploy { chart_version: Some("1.2.0".into()), ..order("a") });
    assert!(record.is_resolved());
    ask(&mut record, Deploy { chart_version: Some("1.1.0".into()), ..order("a") });
    assert!(!record.is_resolved());
}

#[test]
fn a_failure_stands_when_the_entry_changes_and_asks_for_the_same() {
    let mut record = running("a", &[]);
    ask(&mut record, order("b"));
    record.attempt.failure = Some(failure(Stage::Fetch, true));
    ask(&mut record, Deploy { release: 9, chart_version: Some("2.0.0".into()), ..order("b") });
    assert!(record.attempt.failure.is_some());
    ask(&mut record, order("c"));
    assert!(record.attempt.failure.is_none());
}

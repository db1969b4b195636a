use atoll_protocol::status::State;

use super::*;

fn name(text: &str) -> BundleName {
    text.parse().unwrap()
}

fn standing(phase: Phase, progress: Progress) -> Standing {
    let status = BundleStatus {
        workspace: Default::default(),
        since: Generation(1),
        phase,
        orphaned: false,
        wanted: None,
        running: None,
        waiting: None,
        error: None,
        problems: Vec::new(),
        more_problems: 0,
        gated: false,
    };
    Standing {
        status,
        heal: None,
        progress,
        labels: Some([("tier".into(), "data".into())].into()),
        awaits_dependencies: Vec::new(),
        awaits_siblings: BTreeSet::new(),
        release: None,
        listed: BTreeSet::new(),
        offered: BTreeSet::new(),
    }
}

fn ready() -> Standing {
    standing(Phase::Applied, Progress::Resolved)
}

fn on(bundle: &str) -> Vec<Dependency> {
    vec![Dependency { name: Some(name(bundle)), ..Dependency::default() }]
}

fn waiting_for(bundle: &str) -> Standing {
    Standing { awaits_dependencies: on(bundle), ..standing(Phase::Progressing, Progress::Stalled) }
}

fn board<const N: usize>(standings: [(&str, Standing); N]) -> Board {
    let standings: BTreeMap<_, _> = standings.map(|(bundle, standing)| (name(bundle), standing)).into();
    let roster = standings.keys().map(|bundle| (bundle.clone(), Some(Generation(1)))).collect();
    Board { roster, standings, ..Board::default() }
}

#[test]
fn a_dependency_counts_only_at_its_wanted_release() {
    let blocked = |board: &Board| board.blocked(&name("app"), &on("db")).map(|it| it.to_string());
    let mut board = board([("db", ready())]);
    assert_eq!(blocked(&board), None);

    board.upcoming.insert(name("db"), Default::default());
    assert_eq!(blocked(&board).unwrap(), "waiting for bundle db to be Ready");

    board.upcoming.clear();
    board.roster.insert(name("db"), Some(Generation(2)));
    assert!(blocked(&board).is_some(), "its worker has not seen the new entry yet");
}

#[test]
fn a_selector_skips_its_own_bundle_and_waits_for_specs_that_are_on_their_way() {
    let data = [Dependency { selector: Some("tier=data".parse().unwrap()), ..Dependency::default() }];
    let mut board = board([("app", waiting_for("db")), ("db", ready())]);
    assert_eq!(board.blocked(&name("app"), &data), None);
    board.roster.insert(name("cache"), Some(Generation(1)));
    assert_eq!(board.blocked(&name("app"), &data), Some(Blocked::State(name("cache"), vec![State::Ready])));
}

#[test]
fn a_cycle_is_an_error_for_its_members_and_a_wait_for_those_behind_it() {
    let board = board([("a", waiting_for("b")), ("b", waiting_for("a")), ("c", waiting_for("a"))]);
    let bundles = board.news().unwrap().status.bundles;
    assert_eq!(bundles["b"].state(), State::ErrApplied);
    assert!(bundles["b"].message().unwrap().contains("b -> a -> b"));
    assert_eq!((bundles["c"].state(), &bundles["c"].error), (State::WaitApplied, &None));
}

#[test]
fn deleting_waits_for_siblings_and_for_no_other_bundle() {
    let board = board([
        ("done", ready()),
        ("failed", standing(Phase::Fallback, Progress::Stalled)),
        ("fetching", standing(Phase::Progressing, Progress::Resolving)),
    ]);
    let hold = |sibling| board.hold(&name("me"), &[name(sibling)].into());
    assert_eq!((hold("done"), hold("gone")), (None, None));
    assert_eq!(hold("fetching"), Some(Hold::Brief));
    assert_eq!(hold("failed"), Some(Hold::Until(name("failed"))));
}

#[test]
fn nothing_is_reported_or_deleted_until_every_worker_has_spoken() {
    let mut board = board([("a", ready())]);
    board.roster.insert(name("b"), None);
    assert!(board.news().is_none());
    assert_eq!(board.hold(&name("me"), &BTreeSet::new()), Some(Hold::Brief));
    board.post(&name("b"), ready());
    assert_eq!(board.news().unwrap().status.bundles["b"].state(), State::Orphaned);
}

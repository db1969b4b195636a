//! A fleet under seeded faults, while an operator keeps changing it.
//!
//! A run is a series of storms. Through each, the [`Witness`] watches that nothing goes backwards. After
//! each, everything is mended and must converge on the last change that the hub acknowledged.

mod faults;
mod link;
mod operator;
mod witness;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;

use self::faults::Rig;
pub use self::link::{Transfer, transfer};
use self::operator::Operator;
use self::witness::Witness;

const FAULTS_PER_STORM: usize = 25;
const FAULTS_AT_ONCE: usize = 4;
/// Longer than a hub's tenure, so that some faults end in a takeover and some just short of one.
const LONGEST_FAULT_MS: u64 = 9_000;
const LONGEST_GAP_MS: u64 = 1_200;

/// What a run has been through.
#[derive(Debug, Default)]
pub struct Tally {
    /// By kind.
    pub faults: BTreeMap<String, usize>,
    /// Applies and relabels that the hub acknowledged during storms.
    pub acknowledged: usize,
    /// Those that it did not.
    pub refused: usize,
    /// How long convergence took after each storm.
    pub recoveries: Vec<Duration>,
}

/// Panics if a promise is broken. The seed fixes the faults and their lengths, but not how they interleave.
pub async fn chaos(seed: u64, faults: usize) -> Tally {
    let (rig, mut rng, mut tally) = (Rig::start().await, Rng::with_seed(seed), Tally::default());
    let mut operator = Operator::new(&rig, rng.fork());
    operator.insist().await;
    operator.await_convergence().await;
    let mut witness = Witness::new(&rig).await;

    for done in (0..faults).step_by(FAULTS_PER_STORM) {
        let calm = tokio_util::sync::CancellationToken::new();
        let raging = async {
            let _ends = calm.drop_guard_ref();
            storm(&rig, &mut rng, FAULTS_PER_STORM.min(faults - done), &mut tally).await
        };
        let (lost_store, (), ()) = tokio::join!(raging, operator.work(&calm), witness.watch(&calm));

        let began = Instant::now();
        let recovery = async {
            if lost_store {
                operator.insist().await;
            }
            operator.await_convergence().await;
        };
        tokio::select! {
            () = recovery => tally.recoveries.push(began.elapsed()),
            () = rig.supervise() => {}
        }
        witness.look().await;
        witness.check_deletions(&operator.removals);
        eprintln!("{} faults; converged in {:.1?}", faults.min(done + FAULTS_PER_STORM), began.elapsed());
    }
    Tally { acknowledged: operator.acknowledged, refused: operator.refused, ..tally }
}

/// Returns whether the brokers' store was wiped or rewound.
async fn storm(rig: &Rig, rng: &mut Rng, count: usize, tally: &mut Tally) -> bool {
    let (mut active, mut lost_store) = (Vec::new(), false);
    for _ in 0..count {
        let (fault, length) = (faults::pick(rng), Duration::from_millis(rng.u64(..LONGEST_FAULT_MS)));
        *tally.faults.entry(fault.kind()).or_default() += 1;
        lost_store |= fault.loses_store();
        eprintln!("{} {fault:?} for {length:.1?}", jiff::Timestamp::now().strftime("%T%.3f"));
        rig.inflict(fault).await;
        active.push((Instant::now() + length, fault));
        active.sort_by_key(|(end, _)| *end);

        let gap = Instant::now() + Duration::from_millis(rng.u64(..LONGEST_GAP_MS));
        tokio::time::sleep_until(if active.len() < FAULTS_AT_ONCE { gap } else { active[0].0 }.into()).await;
        for (_, over) in active.extract_if(.., |(end, _)| *end <= Instant::now()).collect::<Vec<_>>() {
            rig.mend(over).await;
        }
    }
    for (_, fault) in active {
        rig.mend(fault).await;
    }
    lost_store
}

//! A deterministic simulation: the real helpers and client on tokio's paused clock, a network that a
//! seed drives, and a real Redis behind it. Afterwards `invariants` compares what each call was told
//! with what Redis ran.
//!
//! `npm run simulate 200..300` runs those seeds, and `SIM_TRACE=1` prints each trace.

mod branches;
mod calls;
mod catalog;
mod excuses;
mod faults;
mod gateway;
mod history;
mod invariants;
mod network;
mod redis;
mod workload;

use std::env;
use std::ops::Range;
use std::time::Instant;

use tokio::runtime::Builder;

use crate::coverage::COUNTS;
use history::History;
use redis::Redis;

const CALLS_A_SEED: usize = 100;
const MOST_TRIES: usize = 3;
/// A shorter run may miss a rare branch by chance.
const SEEDS_OF_A_CAMPAIGN: u64 = 1000;
const DEFAULT_SEEDS: Range<u64> = 0..50;

/// Redis also expires keys by the real clock, and its log does not show that. So a seed that a busy
/// machine has held up for as long as the shortest TTL is run again.
fn simulate(mut redis: Redis, seed: u64) -> (Redis, History) {
    for _ in 0..MOST_TRIES {
        let runtime =
            Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let started = Instant::now();
        let history;
        (redis, history) = runtime.block_on(workload::run(redis, seed, CALLS_A_SEED));
        if started.elapsed() < network::AGE_STEP {
            return (redis, history);
        }
    }
    panic!("seed {seed} took over {:?} in each of {MOST_TRIES} tries", network::AGE_STEP)
}

fn seeds() -> Range<u64> {
    let Ok(text) = env::var("SIM_SEEDS") else { return DEFAULT_SEEDS };
    let range = text.split_once("..").and_then(|(a, b)| Some(a.parse().ok()?..b.parse().ok()?));
    range.expect("SIM_SEEDS must be a range, such as 0..100")
}

#[test]
fn no_seed_breaks_an_invariant() {
    let (mut redis, mut failures) = (Redis::start(), Vec::new());
    let (mut calls, mut failed_calls, mut requests, mut faults) = (0, 0, 0, 0);
    for seed in seeds() {
        let history;
        (redis, history) = simulate(redis, seed);
        branches::count_repeats(&history);
        let violations = invariants::violations(&history);
        if env::var("SIM_TRACE").is_ok() || (failures.is_empty() && !violations.is_empty()) {
            println!("Seed {seed}:\n{}", history.trace());
        }
        failures.extend(violations.iter().map(|violation| format!("seed {seed}: {violation}")));
        calls += history.calls.len();
        failed_calls += history.calls.iter().filter(|call| call.failure.is_some()).count();
        (requests, faults) = (requests + history.requests.len(), faults + history.faults);
    }
    println!(
        "Seeds {:?}: {calls} calls, of which {failed_calls} failed; {requests} requests, \
         {faults} faults; {} violations",
        seeds(),
        failures.len()
    );
    let counts = COUNTS.take();
    counts.iter().for_each(|(name, count)| println!("{count:9}  {name}"));
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
    assert!(faults > 0 && failed_calls < calls, "the simulation has proved nothing");
    if seeds().end - seeds().start >= SEEDS_OF_A_CAMPAIGN {
        let is_missed = |name: &&str| counts.get(name).is_none_or(|count| *count == 0);
        let missed: Vec<_> = branches::RELIED_ON.into_iter().filter(is_missed).collect();
        assert!(missed.is_empty(), "never reached: {missed:?}");
    }
}

#[test]
fn one_seed_gives_one_trace() {
    let traces = || {
        let mut redis = Some(Redis::start());
        [1, 2, 3, 4, 5].map(|seed| {
            let (used, history) = simulate(redis.take().unwrap(), seed);
            redis = Some(used);
            // A repeat of `EXPIRE … GT` gives 1 only if Redis's real clock has moved on.
            history.trace().replace("GT → 1", "GT → 0")
        })
    };
    let (first, second) = (traces(), traces());
    for (one, other) in first.concat().lines().zip(second.concat().lines()) {
        assert_eq!(one, other);
    }
    assert!(first == second && first[0] != first[1]);
}

//! How long a database has lately taken to answer, and so when a request counts as slow.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;

const SAMPLES: usize = 5;
const SLOW_FACTOR: f64 = 1.5;
/// A large body is allowed the time that it would take at this speed.
const SLOW_LINK_BYTES_A_MILLISECOND: usize = 250;

#[derive(Default)]
pub(crate) struct Latency(Mutex<VecDeque<Duration>>);

impl Latency {
    pub(crate) fn note(&self, took: Duration, bytes: usize) {
        let mut samples = self.0.lock();
        samples.truncate(SAMPLES - 1);
        samples.push_front(took.saturating_sub(time_to_carry(bytes)));
    }

    /// Uses the median, so that one stall does not delay the next hedge.
    pub(crate) fn hedge_delay(&self, shortest: Duration, request_bytes: usize) -> Duration {
        let mut samples = Vec::from(self.0.lock().clone());
        samples.sort_unstable();
        let usual = samples.get(samples.len().saturating_sub(1) / 2).copied().unwrap_or_default();
        shortest.max(usual.mul_f64(SLOW_FACTOR)) + time_to_carry(request_bytes)
    }
}

fn time_to_carry(bytes: usize) -> Duration {
    Duration::from_millis((bytes / SLOW_LINK_BYTES_A_MILLISECOND) as u64)
}

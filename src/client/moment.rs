//! A point in time by two clocks. The monotonic clock stands still while the machine sleeps, and
//! the wall clock can be set back, but Redis's keys expire through both.

use std::time::{Duration, SystemTime};

use tokio::time::Instant;

#[cfg(test)]
thread_local! {
    /// How far a test has moved the wall clock alone.
    pub static TIME_ASLEEP: std::cell::Cell<Duration> = const { std::cell::Cell::new(Duration::ZERO) };
}

/// The wall clock, in milliseconds since 1970.
pub(crate) fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as i64)
}

#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub monotonic: Instant,
    wall: SystemTime,
}

impl Moment {
    pub(super) fn now() -> Self {
        let wall = SystemTime::now();
        #[cfg(test)]
        let wall = wall + TIME_ASLEEP.get();
        Self { monotonic: Instant::now(), wall }
    }

    /// The longer of the two clocks' times from `earlier` to this moment.
    pub(super) fn since(self, earlier: Self) -> Duration {
        let by_wall = self.wall.duration_since(earlier.wall).unwrap_or_default();
        by_wall.max(self.monotonic - earlier.monotonic)
    }
}

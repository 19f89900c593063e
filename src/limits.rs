//! The sizes past which input and replies are refused. The manual lists the limits that a user can
//! reach.

use std::time::Duration;

pub(crate) const KIB: usize = 1024;
pub(crate) const MIB: usize = 1024 * KIB;

pub(crate) const VALUE_BYTES: usize = 100 * MIB;
pub(crate) const PUBLISHED_BYTES: usize = 5 * MIB;
pub(crate) const REPLY_BYTES: usize = 256 * MIB;
/// The most items in an iterable that is read whole into an array.
pub(crate) const LIST_ITEMS: usize = 1 << 24;
pub(crate) const RESULT_NESTING: usize = 128;
/// The total size of callers' scripts that is cached. The guard needs a script's text to run an
/// `EVALSHA`.
pub(crate) const REMEMBERED_SCRIPT_BYTES: usize = 16 * MIB;

/// Some self-hosted proxies reset the connection on a larger body.
pub(crate) const PROXY_BODY_BYTES: usize = MIB;

/// Upstash's small plans refuse a larger command, and may alert the database's owner.
pub(crate) const PLAN_COMMAND_BYTES: usize = 10 * MIB;

/// The longest delay that `setTimeout` takes. A longer one would fire at once.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_millis(i32::MAX as u64);

/// Below this size, a request's size does not noticeably slow it down.
pub(crate) const LARGE_BYTES: usize = 16 * KIB;

/// A backup clamps expiries to this time, in the year 287396, since JavaScript would round a larger
/// number.
pub(crate) const LATEST_EXPIRY: u64 = (1 << 53) - 1;

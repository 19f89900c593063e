//! The sizes past which input and replies are refused. The manual gives those that a user can meet.

use std::time::Duration;

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;

pub const VALUE_BYTES: usize = 100 * MIB;
pub const PUBLISHED_BYTES: usize = 5 * MIB;
pub const REPLY_BYTES: usize = 256 * MIB;
/// Of a list of keys that is given as a whole.
pub const LIST_ITEMS: usize = 1 << 24;
pub const RESULT_NESTING: usize = 128;
/// Of the scripts that callers have sent, which the guard needs for an `EVALSHA`.
pub const REMEMBERED_SCRIPT_BYTES: usize = 16 * MIB;

/// Some self-hosted proxies reset the connection on a larger body.
pub const PROXY_BODY_BYTES: usize = MIB;

/// The longest delay that `setTimeout` takes. A longer one would fire at once.
pub const LONGEST_WAIT: Duration = Duration::from_millis(i32::MAX as u64);

/// A smaller request is not slow because of its size.
pub const LARGE_BYTES: usize = 16 * KIB;

/// A backup holds a later expiry as this one, in the year 287396, since JavaScript would round it.
pub const LATEST_EXPIRY: u64 = (1 << 53) - 1;

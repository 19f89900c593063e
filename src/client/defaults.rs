//! The behaviour of a call when no option is set.
//!
//! A real database gets the safe form of every call. Tests and mocks inspect requests, so they get
//! the plain form.

use std::time::Duration;

use super::plan::part::ExactlyOnce;
use crate::protocol::Endpoint;

#[derive(Clone, Copy)]
pub struct Defaults {
    pub exactly_once: ExactlyOnce,
    pub staging: bool,
    pub never_shorten: bool,
    pub hedge_after: Option<Duration>,
    pub renew_locks: bool,
}

/// Whose settings a call has.
#[derive(Clone, Copy)]
pub enum Owner {
    Client,
    TopLevel,
    /// The top-level helpers, after `protectRequests()`.
    ProtectedTopLevel,
}

impl Defaults {
    pub const PLAIN: Self = Self {
        exactly_once: ExactlyOnce::Off,
        staging: true,
        never_shorten: false,
        hedge_after: None,
        renew_locks: false,
    };
    pub const SAFE: Self = Self {
        exactly_once: ExactlyOnce::Auto,
        staging: false,
        never_shorten: true,
        ..Self::PLAIN
    };
    const PROTECTED: Self =
        Self { hedge_after: Some(Duration::from_millis(500)), renew_locks: true, ..Self::SAFE };

    /// A stub of `fetch` runs no scripts. worldmonitor's tests also run mock servers on localhost,
    /// but only for the top-level helpers.
    pub fn choose(owner: Owner, uses_fetch: bool, endpoint: &Endpoint) -> Self {
        match owner {
            _ if uses_fetch => Self::PLAIN,
            Owner::TopLevel if endpoint.is_plain_http_to_this_machine() => Self::PLAIN,
            Owner::ProtectedTopLevel => Self::PROTECTED,
            Owner::TopLevel | Owner::Client => Self::SAFE,
        }
    }
}

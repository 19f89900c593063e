//! What a call does where no option says.
//!
//! A real database gets the safe form of every call. Tests and mocks look at requests, so they get the
//! plain form.

use super::plan::part::ExactlyOnce;
use crate::protocol::Endpoint;

#[derive(Clone, Copy)]
pub struct Defaults {
    pub exactly_once: ExactlyOnce,
    pub staging: bool,
    pub never_shorten: bool,
}

impl Defaults {
    pub const SAFE: Self =
        Self { exactly_once: ExactlyOnce::Auto, staging: false, never_shorten: true };
    pub const PLAIN: Self =
        Self { exactly_once: ExactlyOnce::Off, staging: true, never_shorten: false };

    /// A stub of `fetch` runs no script. worldmonitor's tests also put mocks on this machine, but only
    /// for the top-level helpers.
    pub fn choose(is_top_level: bool, uses_fetch: bool, endpoint: &Endpoint) -> Self {
        let is_mock = uses_fetch || (is_top_level && endpoint.is_plain_http_to_this_machine());
        if is_mock { Self::PLAIN } else { Self::SAFE }
    }
}

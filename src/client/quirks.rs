//! The cases in which worldmonitor's helpers have their own error messages or ways to read a reply.

use crate::error::Wording;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Quirks {
    None,
    /// The readers that use `GET /get/<key>`.
    SeedRead,
    TtlExtension,
    ExtraKeys,
}

impl Quirks {
    pub(super) fn wording(self) -> Wording {
        match self {
            Self::SeedRead => Wording::StatusOnly,
            Self::TtlExtension => Wording::Parenthesised,
            Self::None | Self::ExtraKeys => Wording::WithBody,
        }
    }

    /// Whether an entry that cannot be read is a null result, and not a failure.
    pub(super) fn takes_any_json(self) -> bool {
        self == Self::TtlExtension
    }

    /// Whether a command is retried whatever Redis's reason for refusing it.
    pub(super) fn retries_refusals(self) -> bool {
        self == Self::ExtraKeys
    }
}

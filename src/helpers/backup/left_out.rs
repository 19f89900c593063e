//! The keys that describe running jobs, which a dump leaves out. A restored lock would block a job or
//! overwrite a live lock, and a restored record would mislead `status`.

use super::row::{Content, Row};
use crate::helpers::bulk::paging::{Collection, Member};
use crate::helpers::bulk::scan::Selection;
use crate::helpers::jobs::locks::{Holder, LOCK_PREFIX};
use crate::helpers::jobs::{RUN_PREFIX, has_record_fields};
use crate::protocol::own_keys::is_unique_id;

pub(super) struct LeftOut {
    locks: bool,
    records: bool,
}

impl LeftOut {
    /// A pattern that names such keys asks for them.
    pub(super) fn unless_named_in(selection: &Selection) -> Self {
        let [locks, records] = [LOCK_PREFIX, RUN_PREFIX].map(|name| !selection.names(name));
        Self { locks, records }
    }

    /// Under another client's prefix, only the value tells such a key from a user's own.
    pub(super) fn has(&self, Row { key, content, .. }: &Row) -> bool {
        // Before 0.5.0, the holder was only an id.
        let is_holder = |text: &str| Holder::parse(text).is_some() || is_unique_id(text);
        match content {
            Content::String(value) if self.locks && key.contains(LOCK_PREFIX) => {
                key.starts_with(LOCK_PREFIX) || str::from_utf8(value).is_ok_and(is_holder)
            }
            Content::Members(Collection::Hash, fields)
                if self.records && key.contains(RUN_PREFIX) =>
            {
                has_record_fields(&Vec::from_iter(fields.iter().map(Member::name)))
            }
            _ => false,
        }
    }
}

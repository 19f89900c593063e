//! The functions that worldmonitor's seeders import, with their original contracts.
//!
//! `writeExtraKey` and `extendExistingTtl` each have a file. `redisCommand` is `values/command.rs`,
//! which a client's `command` shares. `acquireLock` and `releaseLock` are in `jobs/locks/`.

pub(crate) mod extend_existing_ttl;
pub(crate) mod write_extra_key;

pub(crate) mod meta;
pub(crate) mod publish;
pub(crate) mod read;
pub(crate) mod write_extra_keys;

//! The functions that worldmonitor's seeders import, with their original contracts.
//!
//! `writeExtraKey` and `extendExistingTtl` each have a file. `redisCommand` is `values/command.rs`,
//! which a client's `command` shares. `acquireLock` and `releaseLock` are in `jobs/locks/`.

pub mod extend_existing_ttl;
pub mod write_extra_key;

pub mod meta;
pub mod publish;
pub mod read;
pub mod write_extra_keys;

//! Upstash's REST protocol: what to send, what is safe to send twice, and what a reply means.

mod argument;
pub(crate) mod big_integers;
pub(crate) mod catalog;
mod command;
mod decoded;
mod effect;
mod endpoint;
pub(crate) mod glob;
pub(crate) mod guard;
pub(crate) mod own_keys;
mod pieces;
mod prefix;
mod repeat;
pub(crate) mod reply;
mod request;
pub(crate) mod ruling;
pub(crate) mod script;
mod split;
mod summary;
mod url_arguments;
mod value;

pub(crate) use argument::{Argument, Ttl};
pub(crate) use command::{Command, Key};
pub(crate) use decoded::Decoded;
pub(crate) use effect::Effect;
pub(crate) use endpoint::Endpoint;
pub(crate) use prefix::Prefix;
pub(crate) use repeat::{Sequence, commands_to_repeat, effect_of_all};
pub(crate) use reply::{Entry, entry_json};
pub(crate) use request::{Request, Route};
pub(crate) use split::{DEFAULT_MAX_BYTES, MAX_COMMANDS, Tally, split};
pub(crate) use summary::describe;
pub(crate) use value::{Stored, Value, decode_base64};

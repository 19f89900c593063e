//! Upstash's REST protocol: what to send, what is safe to send twice, and what a reply means.

mod argument;
pub mod big_integers;
pub mod catalog;
mod command;
mod decoded;
mod effect;
mod endpoint;
pub mod glob;
pub mod guard;
pub mod own_keys;
mod pieces;
mod prefix;
mod repeat;
pub mod reply;
mod request;
pub mod ruling;
pub mod script;
mod split;
mod summary;
mod url_arguments;
mod value;

pub use argument::{Argument, Ttl};
pub use command::{Command, Key};
pub use decoded::Decoded;
pub use effect::Effect;
pub use endpoint::Endpoint;
pub use prefix::Prefix;
pub use repeat::{Sequence, commands_to_repeat, effect_of_all};
pub use reply::{Entry, entry_json};
pub use request::{Request, Route};
pub use split::{DEFAULT_MAX_BYTES, MAX_COMMANDS, Tally, split};
pub use summary::describe;
pub use value::{Stored, Value, decode_base64};

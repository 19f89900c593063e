//! One key with all that it holds, as `dump` gives it and `restore` takes it.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::{Serialize, Serializer};

use crate::error::Result;
use crate::protocol::{Command, Word};

pub const STRING: &str = "string";

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub key: String,
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(flatten)]
    pub content: Content,
    /// In milliseconds since 1970.
    pub expires_at: Option<u64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Content {
    /// A string that is text.
    Value(String),
    /// Any other string.
    Base64(#[serde(serialize_with = "in_base64")] Bytes),
    /// What `DUMP` gives.
    Dump(#[serde(serialize_with = "in_base64")] Bytes),
}

fn in_base64<S: Serializer>(bytes: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

impl Content {
    pub(super) fn of_string(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes)
            .map_or_else(|error| Self::Base64(error.into_bytes().into()), Self::of_text)
    }

    /// A bitmap can be valid UTF-8, but each of its zeros would take six bytes as JSON.
    pub(super) fn of_text(text: String) -> Self {
        if text.contains('\0') { Self::Base64(text.into()) } else { Self::Value(text) }
    }
}

impl Row {
    pub fn bytes(&self) -> usize {
        self.key.len()
            + match &self.content {
                Content::Value(text) => text.len(),
                Content::Base64(bytes) | Content::Dump(bytes) => bytes.len(),
            }
    }

    /// The command that stores it, in place of whatever its key holds.
    pub fn into_command(self) -> Result<Command> {
        let Self { key, content, expires_at, .. } = self;
        let expiry = || expires_at.into_iter().flat_map(|time| ["PXAT".into(), time.to_string()]);
        let command = match content {
            Content::Value(text) => {
                let words = ["SET".into(), key.into(), text.into()].into_iter();
                Command::new(&words.chain(expiry().map(Word::from)).collect::<Vec<_>>())
            }
            Content::Base64(bytes) => {
                Command::with_bytes(vec!["SET".into(), key], bytes, expiry().collect())
            }
            Content::Dump(bytes) => Command::with_bytes(
                vec!["RESTORE".into(), key, expires_at.unwrap_or(0).to_string()],
                bytes,
                vec!["REPLACE".into(), "ABSTTL".into()],
            ),
        };
        command.check_fits_a_url().map(|()| command)
    }
}

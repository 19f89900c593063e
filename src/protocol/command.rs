//! A Redis command and its JSON form.

use std::fmt::{self, Display};
use std::sync::Arc;

use super::Effect;

#[derive(Clone)]
pub enum Word {
    Text(String),
    /// A number or a boolean, as JavaScript writes it.
    Literal(String),
    /// A value to store. It names no key, so it is let go as soon as it is encoded.
    Payload(Arc<String>),
}

/// A positive time to live, sent as a number or as a string, whichever the caller gave.
#[derive(Clone, Copy)]
pub struct Ttl {
    pub amount: u64,
    pub quoted: bool,
}

pub struct Command(pub Vec<Word>);

pub struct Encoded {
    pub json: Vec<u8>,
    /// In upper case.
    pub name: String,
    pub effect: Effect,
    /// Every word that could be a key.
    pub names: Vec<String>,
}

impl Command {
    pub fn new<const N: usize>(words: [Word; N]) -> Self {
        Self(words.into())
    }

    pub fn encode(self) -> Encoded {
        let mut words = self.0.iter().map(Word::as_str);
        let name = words.next().unwrap_or_default().to_ascii_uppercase();
        let effect = Effect::of(&name, &words.collect::<Vec<_>>());

        let mut json = vec![b'['];
        for (index, word) in self.0.iter().enumerate() {
            if index > 0 {
                json.push(b',');
            }
            match word {
                Word::Literal(literal) => json.extend_from_slice(literal.as_bytes()),
                _ => json_escape_simd::escape_into(word.as_str(), &mut json),
            }
        }
        json.push(b']');
        // The escaper reserves six times its input.
        json.shrink_to_fit();

        let names = self.0.into_iter().skip(1).filter_map(|word| match word {
            Word::Text(text) | Word::Literal(text) => Some(text),
            Word::Payload(_) => None,
        });
        Encoded { json, name, effect, names: names.collect() }
    }
}

impl Encoded {
    /// A plain `SET`, which is known to name one key.
    pub fn set(key: &str, value: Arc<String>, ttl: Option<Ttl>) -> Self {
        let mut command = Command::new(["SET".into(), key.into(), Word::Payload(value)]);
        if let Some(ttl) = ttl {
            command.0.extend(["EX".into(), ttl.into()]);
        }
        let mut encoded = command.encode();
        encoded.names.truncate(1);
        encoded
    }
}

impl Word {
    pub fn as_str(&self) -> &str {
        match self {
            Self::Text(text) | Self::Literal(text) => text,
            Self::Payload(text) => text,
        }
    }
}

impl From<&str> for Word {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<Ttl> for Word {
    fn from(ttl: Ttl) -> Self {
        if ttl.quoted { Self::Text(ttl.to_string()) } else { Self::Literal(ttl.to_string()) }
    }
}

impl Ttl {
    pub const fn new(amount: u64) -> Self {
        Self { amount, quoted: false }
    }
}

impl Display for Ttl {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.amount.fmt(formatter)
    }
}

//! What running a command a second time would do.

/// Ordered by risk.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Effect {
    Read,
    /// Running it twice leaves the same data as running it once.
    Idempotent,
    NotIdempotent,
}

impl Effect {
    /// Flags count only in their own positions: a value may spell `NX`.
    pub(super) fn with_flags(self, name: &str, arguments: &[&str]) -> Self {
        let is_one_of =
            |word: &str, flags: &[&str]| flags.iter().any(|flag| word.eq_ignore_ascii_case(flag));
        let has = |from: usize, flags: &[&str]| {
            arguments.iter().skip(from).any(|word| is_one_of(word, flags))
        };
        match (name, arguments) {
            // The repeat would give a misleading answer.
            ("SET", _) if has(2, &["NX", "GET", "IFEQ", "IFNE", "IFDEQ", "IFDNE"]) => {
                Self::NotIdempotent
            }
            ("ZADD", [_, rest @ ..]) => {
                let mut flags = rest.iter().take_while(|word| word.parse::<f64>().is_err());
                if flags.any(|flag| is_one_of(flag, &["INCR"])) {
                    Self::NotIdempotent
                } else {
                    self
                }
            }
            ("SCRIPT", [action, ..]) if is_one_of(action, &["EXISTS"]) => Self::Read,
            ("SCRIPT", [action, ..]) if is_one_of(action, &["LOAD"]) => Self::Idempotent,
            ("MEMORY", [action, ..]) if is_one_of(action, &["USAGE", "STATS", "DOCTOR"]) => {
                Self::Read
            }
            ("RESTORE", _) if has(3, &["REPLACE"]) => Self::Idempotent,
            ("GETEX", _) => Self::Idempotent,
            _ => self,
        }
    }

    /// Applies the caller's `idempotent` option.
    pub fn declared(self, idempotent: Option<bool>) -> Self {
        match idempotent {
            Some(true) => self.min(Self::Idempotent),
            Some(false) => Self::NotIdempotent,
            None => self,
        }
    }
}

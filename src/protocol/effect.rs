//! What running a command a second time would do.

/// Ordered by risk. All but the last are harmless to repeat.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub enum Effect {
    #[default]
    Read,
    /// A repeat leaves the same data and gives the same result, as with `SET`.
    Repeatable,
    /// A repeat leaves the same data but may give another result, as with `SADD`.
    Idempotent,
    /// A repeat changes the data again or hides what the first run did, as with `INCR`.
    NotIdempotent,
}

impl Effect {
    pub fn is_harmless_to_repeat(self) -> bool {
        self != Self::NotIdempotent
    }

    pub fn repeats_its_results(self) -> bool {
        self <= Self::Repeatable
    }

    /// Applies the effect that the caller has declared for its commands.
    pub fn declared(self, declared: Option<Self>) -> Self {
        match declared {
            Some(Self::NotIdempotent) => Self::NotIdempotent,
            Some(at_most) => self.min(at_most),
            None => self,
        }
    }

    /// What the option `idempotent` declares.
    pub fn of_option(is_idempotent: bool) -> Self {
        if is_idempotent { Self::Idempotent } else { Self::NotIdempotent }
    }

    /// The catalog's effect for `name`, corrected for these arguments.
    pub(super) fn with_flags(self, name: &str, arguments: &[&str]) -> Self {
        let has = |wanted| has_flag(name, arguments, wanted);
        let is_action =
            |wanted| arguments.first().is_some_and(|argument| is_one_of(argument, wanted));
        match (name, arguments) {
            ("SET", _) if has("NX GET IFEQ IFNE IFDEQ IFDNE") => Self::NotIdempotent,
            ("SET", _) if has("XX") => Self::Idempotent,
            ("ZADD", _) if has("INCR") => Self::NotIdempotent,
            // A TTL that is not positive deletes the key, so a repeat would find no key.
            ("EXPIRE" | "PEXPIRE", [_, ttl]) if ttl.parse::<u64>().is_ok_and(|ttl| ttl > 0) => {
                Self::Repeatable
            }
            ("RESTORE", _) if has("REPLACE") => Self::Repeatable,
            ("HSETEX", _) if !has("FNX FXX") => Self::Repeatable,
            ("JSON.SET", [_, path, _]) if is_root(path) => Self::Repeatable,
            ("JSON.SET", [_, path, _])
            | ("JSON.CLEAR" | "JSON.DEL" | "JSON.FORGET" | "JSON.MERGE", [_, path, ..])
                if names_one_member(path) =>
            {
                Self::Idempotent
            }
            ("JSON.CLEAR" | "JSON.DEL" | "JSON.FORGET", [_]) => Self::Idempotent,
            ("JSON.MSET", _) if arguments.iter().skip(1).step_by(3).all(|path| is_root(path)) => {
                Self::Repeatable
            }
            ("SCRIPT", _) if is_action("EXISTS") => Self::Read,
            ("SCRIPT", _) if is_action("LOAD") => Self::Idempotent,
            ("MEMORY", _) if is_action("USAGE STATS DOCTOR") => Self::Read,
            _ => self,
        }
    }
}

/// Whether a write's effect depends on what its keys hold. Such a write also reads those keys.
pub(super) fn is_conditional(name: &str, arguments: &[&str]) -> bool {
    match name {
        "SET" | "ZADD" | "GEOADD" => has_flag(name, arguments, "XX NX GT LT"),
        "JSON.SET" => !arguments.get(1).is_some_and(|path| is_root(path)),
        "GETEX" | "HGETEX" | "JSON.CLEAR" | "JSON.MERGE" | "LSET" | "PFMERGE" => true,
        _ => name.contains("EXPIRE") || name.ends_with("PERSIST"),
    }
}

/// Flags count only in their own positions, since a value may spell `NX`.
fn has_flag(name: &str, arguments: &[&str], wanted: &str) -> bool {
    let first_flag = match name {
        "SET" => 2,
        "RESTORE" => 3,
        _ => 1,
    };
    let ends_the_flags = |argument: &str| match name {
        "ZADD" | "GEOADD" => argument.parse::<f64>().is_ok(),
        _ => name == "HSETEX" && is_one_of(argument, "FIELDS"),
    };
    let mut flags =
        arguments.iter().skip(first_flag).take_while(|argument| !ends_the_flags(argument));
    flags.any(|flag| is_one_of(flag, wanted))
}

fn is_one_of(argument: &str, wanted: &str) -> bool {
    wanted.split(' ').any(|each| argument.eq_ignore_ascii_case(each))
}

fn is_root(path: &str) -> bool {
    matches!(path, "$" | ".")
}

/// An index, a filter or a wildcard may select something else after the first run.
fn names_one_member(path: &str) -> bool {
    !path.contains(['[', '*']) && !path.contains("..")
}

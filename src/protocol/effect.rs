//! Which commands are safe to send twice. A command that is not listed is not.

use crate::retry::Repeat;

/// Ordered by risk, so the effect of several commands is the greatest of theirs.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Effect {
    Read,
    /// Running it twice leaves the same data as running it once.
    Idempotent,
    Cumulative,
}

#[rustfmt::skip]
const READS: &[&str] = &[
    "BITCOUNT", "BITPOS", "DBSIZE", "ECHO", "EXISTS", "EXPIRETIME", "GEODIST", "GEOHASH", "GEOPOS",
    "GEOSEARCH", "GET", "GETBIT", "GETRANGE", "HEXISTS", "HGET", "HGETALL", "HKEYS", "HLEN", "HMGET",
    "HRANDFIELD", "HSCAN", "HSTRLEN", "HVALS", "JSON.GET", "JSON.MGET", "KEYS", "LINDEX", "LLEN",
    "LPOS", "LRANGE", "MGET", "PEXPIRETIME", "PFCOUNT", "PING", "PTTL", "RANDOMKEY", "SCAN", "SCARD",
    "SDIFF", "SINTER", "SINTERCARD", "SISMEMBER", "SMEMBERS", "SMISMEMBER", "SRANDMEMBER", "SSCAN",
    "STRLEN", "SUNION", "TIME", "TTL", "TYPE", "XLEN", "XRANGE", "XREVRANGE", "ZCARD", "ZCOUNT",
    "ZDIFF", "ZINTER", "ZLEXCOUNT", "ZMSCORE", "ZRANDMEMBER", "ZRANGE", "ZRANGEBYLEX",
    "ZRANGEBYSCORE", "ZRANK", "ZREVRANGE", "ZREVRANGEBYLEX", "ZREVRANGEBYSCORE", "ZREVRANK", "ZSCAN",
    "ZSCORE", "ZUNION",
];

#[rustfmt::skip]
const IDEMPOTENT: &[&str] = &[
    "DEL", "HDEL", "HMSET", "HSET", "MSET", "PERSIST", "PSETEX", "SADD", "SETEX", "SREM", "UNLINK",
    "ZREM", "ZREMRANGEBYLEX", "ZREMRANGEBYSCORE",
];

impl Effect {
    /// `name` is in upper case. Flags count only in their own positions: a value may spell `NX`.
    pub fn of(name: &str, arguments: &[&str]) -> Self {
        let idempotent = match name {
            "SET" => match arguments {
                [_, _] => true,
                [_, _, flag] => is_one_of(flag, &["KEEPTTL"]),
                [_, _, flag, _] => is_one_of(flag, &["EX", "PX", "EXAT", "PXAT"]),
                _ => false,
            },
            "EXPIRE" | "PEXPIRE" | "EXPIREAT" | "PEXPIREAT" => arguments.len() == 2,
            // Any flag comes before the first score.
            "ZADD" => arguments.get(1).is_some_and(|score| score.parse::<f64>().is_ok()),
            _ if READS.contains(&name) => return Self::Read,
            _ => IDEMPOTENT.contains(&name),
        };
        if idempotent { Self::Idempotent } else { Self::Cumulative }
    }

    /// Applies the caller's own word on the matter, if any.
    pub fn declared(self, idempotent: Option<bool>) -> Self {
        match idempotent {
            Some(true) => self.min(Self::Idempotent),
            Some(false) => Self::Cumulative,
            None => self,
        }
    }

    pub fn repeat(self) -> Repeat {
        if self == Self::Cumulative { Repeat::Harmful } else { Repeat::Harmless }
    }
}

fn is_one_of(word: &str, flags: &[&str]) -> bool {
    flags.iter().any(|flag| word.eq_ignore_ascii_case(flag))
}

#[cfg(test)]
mod tests {
    use super::Effect::{self, *};

    #[test]
    fn flags_decide_and_values_do_not() {
        for (command, effect) in [
            ("MGET a b", Read),
            ("SET nx GET", Idempotent),
            ("SET k v ex 60", Idempotent),
            ("SET k v KEEPTTL", Idempotent),
            ("SET k v NX", Cumulative),
            ("SET k v KEEPTTL GET", Cumulative),
            ("SET k v EX 60 GET", Cumulative),
            ("EXPIRE k 60", Idempotent),
            ("EXPIRE k 60 NX", Cumulative),
            ("ZADD k -inf INCR", Idempotent),
            ("ZADD k CH INCR 1 m", Cumulative),
            ("ZREMRANGEBYRANK k 0 1", Cumulative),
            ("GETDEL k", Cumulative),
        ] {
            let words: Vec<_> = command.split(' ').collect();
            assert_eq!(Effect::of(words[0], &words[1..]), effect, "{command}");
        }
    }
}

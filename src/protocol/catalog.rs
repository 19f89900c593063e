//! What is known of each Redis command. `__test__/guarantees/commands.test.mjs` checks this catalog
//! against `COMMAND`.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::effect::Effect::{self, Idempotent, NotIdempotent, Read, Repeatable};
use Keys::*;

/// Where a command's keys are among its arguments.
#[derive(Clone, Copy)]
pub(crate) enum Keys {
    Nowhere,
    /// The command names no key, but may touch any key.
    Anywhere,
    First,
    /// The key follows a subcommand.
    Second,
    FirstTwo,
    All,
    /// Every argument is a key, except this many at the start and this many at the end.
    Between(usize, usize),
    EveryOther,
    EveryThird,
    /// The argument at this index counts the keys that follow it.
    Counted(usize),
    /// The first argument counts the pairs of a key and a value that follow it.
    CountedPairs,
    /// A destination, and then `Counted`.
    FirstAndCounted,
    /// The first argument, and the destination after `STORE`. `STORE` is looked for from this
    /// index.
    FirstAndStored(usize),
    /// The first half of the arguments after `STREAMS`. `STREAMS` is looked for from this index.
    Streams(usize),
}

#[derive(Clone, Copy)]
pub(crate) struct Facts {
    pub name: &'static str,
    /// Arguments can make a command more or less safe. See `Effect::with_flags`.
    pub effect: Effect,
    pub keys: Keys,
    /// The number of arguments including the name, as in Redis. A negative arity is a minimum.
    arity: i8,
    pub runs_in_scripts: bool,
}

/// Each name is followed by its arity.
#[rustfmt::skip]
const IN_SCRIPTS: &[(Effect, Keys, &str)] = &[
    (Read, Nowhere, "ECHO/2 INFO/-1 LOLWUT/-1 PING/-1 PUBSUB/-2 TIME/1"),
    (Read, Anywhere, "DBSIZE/1 KEYS/2 RANDOMKEY/1 SCAN/-2 SEARCH.AGGREGATE/-2 SEARCH.COUNT/-2
        SEARCH.DESCRIBE/-2 SEARCH.LISTALIASES/-1 SEARCH.LISTINDEXES/-1 SEARCH.QUERY/-2"),
    (Read, First, "BITCOUNT/-2 BITFIELD_RO/-2 BITPOS/-3 DIGEST/2 DUMP/2 EXPIRETIME/2 GEODIST/-4
        GEOHASH/-2 GEOPOS/-2 GEORADIUS_RO/-6 GEORADIUSBYMEMBER_RO/-5 GEOSEARCH/-7 GET/2 GETBIT/3
        GETRANGE/4 HEXISTS/3 HEXPIRETIME/-5 HGET/3 HGETALL/2 HKEYS/2 HLEN/2 HMGET/-3 HPEXPIRETIME/-5
        HPTTL/-5 HRANDFIELD/-2 HSCAN/-3 HSTRLEN/3 HTTL/-5 HVALS/2 JSON.ARRINDEX/-4 JSON.ARRLEN/-2
        JSON.GET/-2 JSON.OBJKEYS/-2 JSON.OBJLEN/-2 JSON.RESP/-2 JSON.STRLEN/-2 JSON.TYPE/-2 LINDEX/3
        LLEN/2 LPOS/-3 LRANGE/4 PEXPIRETIME/2 PTTL/2 SCARD/2 SISMEMBER/3 SMEMBERS/2 SMISMEMBER/-3
        SORT_RO/-2 SRANDMEMBER/-2 SSCAN/-3 STRLEN/2 SUBSTR/4 TTL/2 TYPE/2 XLEN/2 XPENDING/-3
        XRANGE/-4 XREVRANGE/-4 ZCARD/2 ZCOUNT/4 ZLEXCOUNT/4 ZMSCORE/-3 ZRANDMEMBER/-2 ZRANGE/-4
        ZRANGEBYLEX/-4 ZRANGEBYSCORE/-4 ZRANK/-3 ZREVRANGE/-4 ZREVRANGEBYLEX/-4 ZREVRANGEBYSCORE/-4
        ZREVRANK/-3 ZSCAN/-3 ZSCORE/3"),
    (Read, Second, "JSON.DEBUG/-2 OBJECT/-2 XINFO/-2"),
    (Read, FirstTwo, "LCS/-3"),
    (Read, All, "EXISTS/-2 MGET/-2 PFCOUNT/-2 SDIFF/-2 SINTER/-2 SUNION/-2 TOUCH/-2"),
    (Read, Between(0, 1), "JSON.MGET/-3"),
    (Read, Counted(0), "SINTERCARD/-3 ZDIFF/-3 ZINTER/-3 ZINTERCARD/-3 ZUNION/-3"),
    (Read, Streams(0), "XREAD/-4"),
    (Repeatable, First, "HMSET/-4 PSETEX/4 SET/-3 SETEX/4"),
    (Repeatable, EveryOther, "MSET/-3"),
    (Idempotent, First, "EXPIRE/-3 EXPIREAT/-3 GEOADD/-5 GETEX/-2 HDEL/-3 HEXPIRE/-6 HEXPIREAT/-6
        HGETEX/-5 HPERSIST/-5 HPEXPIRE/-6 HPEXPIREAT/-6 HSET/-4 LSET/4 PERSIST/2 PEXPIRE/-3
        PEXPIREAT/-3 PFADD/-2 SADD/-3 SETBIT/4 SETRANGE/4 SREM/-3 XACK/-4 XDEL/-3 ZADD/-4 ZREM/-3
        ZREMRANGEBYLEX/4 ZREMRANGEBYSCORE/4"),
    (Idempotent, All, "DEL/-2 PFMERGE/-2 UNLINK/-2"),
    (NotIdempotent, Nowhere, "PUBLISH/3"),
    (NotIdempotent, Anywhere, "FLUSHALL/-1 FLUSHDB/-1"),
    (NotIdempotent, First, "APPEND/3 DECR/2 DECRBY/3 DELEX/-2 GETDEL/2 GETSET/3 HGETDEL/-5
        HINCRBY/4 HINCRBYFLOAT/4 HSETEX/-6 HSETNX/4 INCR/2 INCRBY/3 INCRBYFLOAT/3 JSON.ARRAPPEND/-3
        JSON.ARRINSERT/-5 JSON.ARRPOP/-2 JSON.ARRTRIM/5 JSON.CLEAR/-2 JSON.DEL/-2 JSON.FORGET/-2
        JSON.MERGE/4 JSON.NUMINCRBY/4 JSON.NUMMULTBY/4 JSON.SET/-4 JSON.STRAPPEND/-3 JSON.TOGGLE/-2
        LINSERT/5 LPOP/-2 LPUSH/-3 LPUSHX/-3 LREM/4 LTRIM/4 MOVE/3 RESTORE/-4 RPOP/-2 RPUSH/-3
        RPUSHX/-3 SETNX/3 SPOP/-2 XACKDEL/-6 XADD/-5 XAUTOCLAIM/-6 XCLAIM/-6 XDELEX/-5 XSETID/-3
        XTRIM/-4 ZINCRBY/4 ZPOPMAX/-2 ZPOPMIN/-2 ZREMRANGEBYRANK/4"),
    (NotIdempotent, Second, "MEMORY/-2 XGROUP/-2"),
    (NotIdempotent, FirstTwo, "COPY/-3 GEOSEARCHSTORE/-8 LMOVE/5 RENAME/3 RENAMENX/3 RPOPLPUSH/3
        SMOVE/4 ZRANGESTORE/-5"),
    (NotIdempotent, All, "SDIFFSTORE/-3 SINTERSTORE/-3 SUNIONSTORE/-3"),
    (NotIdempotent, Between(1, 0), "BITOP/-4"),
    (NotIdempotent, EveryOther, "MSETNX/-3"),
    (NotIdempotent, EveryThird, "JSON.MSET/-4"),
    (NotIdempotent, Counted(0), "LMPOP/-4 ZMPOP/-4"),
    (NotIdempotent, CountedPairs, "MSETEX/-4"),
    (NotIdempotent, FirstAndCounted, "ZDIFFSTORE/-4 ZINTERSTORE/-4 ZUNIONSTORE/-4"),
    (NotIdempotent, FirstAndStored(1), "SORT/-2"),
    (NotIdempotent, FirstAndStored(4), "GEORADIUS/-6 GEORADIUSBYMEMBER/-5"),
    (NotIdempotent, Streams(3), "XREADGROUP/-7"),
];

/// Redis forbids these commands in a script, or they would block there. `BITFIELD` can return
/// integers that Lua would round, and `SELECT` would switch the rest of the script's database.
#[rustfmt::skip]
const NOT_IN_SCRIPTS: &[(Effect, Keys, &str)] = &[
    (NotIdempotent, Nowhere, "ACL/-2 AUTH/-2 CLIENT/-2 COMMAND/-1 CONFIG/-2 HELLO/-1 QUIT/-1 RESET/1"),
    (Read, Counted(1), "EVAL_RO/-3 EVALSHA_RO/-3 FCALL_RO/-3"),
    (NotIdempotent, Nowhere, "FUNCTION/-2 SCRIPT/-2 SEARCH.REINDEX/-2 SEARCH.WAITINDEXING/-2 SELECT/2
        WAIT/3 WAITAOF/4"),
    (NotIdempotent, First, "BITFIELD/-2"),
    (NotIdempotent, FirstTwo, "BLMOVE/6 BRPOPLPUSH/4"),
    (NotIdempotent, Between(0, 1), "BLPOP/-3 BRPOP/-3 BZPOPMAX/-3 BZPOPMIN/-3"),
    (NotIdempotent, Counted(1), "BLMPOP/-5 BZMPOP/-5 EVAL/-3 EVALSHA/-3 FCALL/-3"),
];

/// The arity of these commands depends on their subcommand. A subcommand that is not listed has no
/// known arity.
const SUBCOMMANDS: &[(&str, &str)] = &[
    ("MEMORY", "USAGE/-3"),
    ("OBJECT", "ENCODING/3 FREQ/3 IDLETIME/3 REFCOUNT/3"),
    ("PUBSUB", "CHANNELS/-2 NUMPAT/2 NUMSUB/-2"),
    ("XGROUP", "CREATE/-5 CREATECONSUMER/5 DELCONSUMER/5 DESTROY/4 SETID/-5"),
    ("XINFO", "CONSUMERS/4 GROUPS/3 STREAM/-3"),
];

/// Upstash or Redis 7.0 lacks these commands, apart from those of modules.
const NOT_EVERYWHERE: &str = "DELEX DIGEST HEXPIRE HEXPIREAT HEXPIRETIME HGETDEL HGETEX HPERSIST \
    HPEXPIRE HPEXPIREAT HPEXPIRETIME HPTTL HSETEX HTTL LCS LOLWUT MEMORY MOVE MSETEX OBJECT PUBSUB \
    SORT SORT_RO SUBSTR XACKDEL XDELEX XSETID";

static BY_NAME: LazyLock<HashMap<&str, Facts>> = LazyLock::new(|| {
    let mut by_name = HashMap::with_capacity(256);
    for (rows, runs_in_scripts) in [(IN_SCRIPTS, true), (NOT_IN_SCRIPTS, false)] {
        for &(effect, keys, names) in rows {
            for (name, arity) in arities_in(names) {
                by_name.insert(name, Facts { name, effect, keys, arity, runs_in_scripts });
            }
        }
    }
    by_name
});

fn arities_in(names: &'static str) -> impl Iterator<Item = (&'static str, i8)> {
    let pairs = names.split_whitespace().filter_map(|each| each.split_once('/'));
    pairs.map(|(name, arity)| (name, arity.parse().expect("the table holds numbers")))
}

impl Facts {
    /// For a command that is not listed, such as a module's.
    pub(crate) const UNKNOWN: Self =
        Self { name: "", effect: NotIdempotent, keys: First, arity: 0, runs_in_scripts: true };

    pub(crate) fn of(name: &str) -> Option<Self> {
        BY_NAME.get(name).or_else(|| BY_NAME.get(&*name.to_ascii_uppercase())).copied()
    }

    /// Whether the arguments name every key that the command can touch. `SORT` may use patterns.
    pub(crate) fn names_all_its_keys(&self) -> bool {
        !matches!(self.keys, Anywhere) && !matches!(self.name, "" | "SORT" | "SORT_RO")
    }

    pub(crate) fn takes(&self, argv: usize) -> bool {
        arity_allows(self.arity, argv)
    }

    /// Whether every server that has the command takes this many arguments, including the name.
    pub(crate) fn surely_takes(&self, argv: usize, subcommand: impl FnOnce() -> String) -> bool {
        match SUBCOMMANDS.iter().find(|(name, _)| *name == self.name) {
            Some((_, subcommands)) => {
                let wanted = subcommand();
                arities_in(subcommands).any(|(name, arity)| {
                    name.eq_ignore_ascii_case(&wanted) && arity_allows(arity, argv)
                })
            }
            // `WITHSCORE` came with Redis 7.2.
            None if matches!(self.name, "ZRANK" | "ZREVRANK") => argv == 3,
            None => self.takes(argv),
        }
    }
}

fn arity_allows(arity: i8, argv: usize) -> bool {
    let needed = arity.unsigned_abs().into();
    if arity < 0 { argv >= needed } else { argv == needed }
}

/// Whether both Upstash and Redis 7.0 have this command of the catalog.
pub(crate) fn is_everywhere(name: &str) -> bool {
    !name.contains('.') && !NOT_EVERYWHERE.split(' ').any(|rare| rare == name)
}

/// The name of each command that a script may call, and that name with each listed subcommand.
#[cfg(test)]
pub(crate) fn names_in_scripts() -> Vec<String> {
    let plain = IN_SCRIPTS.iter().flat_map(|row| arities_in(row.2)).map(|(name, _)| name.into());
    let with_subcommands = SUBCOMMANDS.iter().flat_map(|(name, subcommands)| {
        arities_in(subcommands).map(move |(subcommand, _)| format!("{name} {subcommand}"))
    });
    plain.chain(with_subcommands).collect()
}

/// Whether a read may give a stored integer past 2^53, which Lua would round.
pub(crate) fn may_give_wide_integers(name: &str, arguments: &[&str]) -> bool {
    let is_wide = |get: &[&str]| get[1].get(1..).and_then(|bits| bits.parse().ok()) > Some(53_u8);
    match name {
        "BITFIELD_RO" => arguments.get(1..).unwrap_or_default().chunks_exact(3).any(is_wide),
        _ => name == "JSON.RESP",
    }
}

pub(crate) fn only_adds(name: &str) -> bool {
    name.contains("INCR")
        || name.starts_with("DECR")
        || matches!(name, "LPUSH" | "LPUSHX" | "RPUSH" | "RPUSHX" | "PFADD" | "SADD" | "XADD")
}

pub(crate) fn gives_key_names(name: &str) -> bool {
    name.ends_with("MPOP")
        || matches!(name, "BLPOP" | "BRPOP" | "BZPOPMAX" | "BZPOPMIN" | "XREAD" | "XREADGROUP")
}

/// Upstash does not bill these.
pub(crate) fn is_free(name: &str) -> bool {
    matches!(
        name,
        "AUTH" | "COMMAND" | "CONFIG" | "HELLO" | "INFO" | "PING" | "QUIT" | "RESET" | "SELECT"
    )
}

impl Keys {
    /// The indexes of the keys among `arguments`.
    pub(crate) fn places(self, arguments: &[&str]) -> Vec<usize> {
        let all = 0..arguments.len();
        let count = |at: usize| arguments.get(at).and_then(|count| count.parse().ok()).unwrap_or(0);
        let counted = |at: usize| all.clone().skip(at + 1).take(count(at));
        let is_at = |at: usize, argument| arguments[at].eq_ignore_ascii_case(argument);
        match self {
            Nowhere | Anywhere => Vec::new(),
            First => all.take(1).collect(),
            Second => all.skip(1).take(1).collect(),
            FirstTwo => all.take(2).collect(),
            All => all.collect(),
            Between(start, end) => (start..arguments.len().saturating_sub(end)).collect(),
            EveryOther => all.step_by(2).collect(),
            EveryThird => all.step_by(3).collect(),
            Counted(at) => counted(at).collect(),
            CountedPairs => all.skip(1).step_by(2).take(count(0)).collect(),
            FirstAndCounted => counted(1).chain(all.clone().take(1)).collect(),
            FirstAndStored(from) => {
                // A destination may itself be named `STORE`.
                let (mut places, mut rest) = (Vec::from_iter(all.take(1)), from..arguments.len());
                while rest.any(|at| is_at(at, "STORE") || is_at(at, "STOREDIST")) {
                    places.extend(rest.next());
                }
                places
            }
            Streams(from) => {
                let flag = (from..arguments.len()).find(|&at| is_at(at, "STREAMS"));
                let first = flag.map_or(arguments.len(), |at| at + 1);
                (first..first + (arguments.len() - first) / 2).collect()
            }
        }
    }
}

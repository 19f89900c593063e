//! What the guard needs to know about a caller's Lua script.

use std::sync::Arc;

use sha1_smol::Sha1;

/// With this flag Upstash locks a script's declared keys, and not the whole database.
pub(crate) const KEY_LOCKING: &str = "allow-key-locking";
/// These flags only relax checks, so dropping them cannot let a script do more than it asked for.
const LENIENT_FLAGS: [&str; 4] =
    ["allow-cross-slot-keys", "allow-oom", "allow-stale", "no-cluster"];

pub(crate) const RELEASE_LOCK: &str =
    "if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end return redis.call('DEL', KEYS[1])";
pub(crate) const RENEW_LOCK: &str = "if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end \
                              return redis.call('PEXPIRE', KEYS[1], ARGV[2])";

pub struct Script {
    pub text: Arc<str>,
    /// The SHA-1 in hex, as `EVALSHA` expects it.
    pub hash: String,
}

pub(crate) fn hash_of(text: impl AsRef<[u8]>) -> String {
    Sha1::from(text).digest().to_string()
}

/// Defines the Lua function `join`, for the scripts that follow it in `own_script`.
pub(crate) const JOIN: &str = include_str!("join.lua");

/// One of this package's scripts as it is sent: its sources, without comments and indentation.
pub(crate) fn own_script(sources: &[&str]) -> String {
    let lines = sources.iter().flat_map(|source| source.lines());
    let code = lines.map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("--"));
    code.collect::<Vec<_>>().join(" ")
}

impl Script {
    pub fn new(text: &str) -> Arc<Self> {
        Arc::new(Self { text: text.into(), hash: hash_of(text) })
    }

    /// Wraps the script in a Lua expression that compiles only if the script does. The body appears
    /// twice, because a stray `end` cannot close both a `function` and a `repeat`. An unclosed long
    /// comment ends at `]]`, and the `!` after that is a syntax error. `server` is Valkey's other name
    /// for `redis`.
    pub fn as_function(&self) -> String {
        let body = [self.body(), "\n--]]!\n"].concat();
        format!(
            "function (KEYS, ARGV, redis, server, ...) {body}end or function (...) repeat {body}until true end"
        )
    }

    /// The text without its shebang. The line break stays, so that line numbers do not change.
    fn body(&self) -> &str {
        &self.text[self.shebang().len()..]
    }

    pub fn has_flag(&self, wanted: &str) -> bool {
        self.flags().is_some_and(|flags| flags.contains(&wanted))
    }

    /// Whether the script would behave the same as a function in the guard, without its shebang.
    pub fn can_be_embedded(&self) -> bool {
        let is_kept = |flag: &&str| *flag == KEY_LOCKING || LENIENT_FLAGS.contains(flag);
        self.flags().is_some_and(|flags| flags.iter().all(is_kept)) && !self.leaves_its_scope()
    }

    /// Through the global table a script would see the guard's `KEYS`, and with `SELECT` it would
    /// move the rest of the guard to another database.
    fn leaves_its_scope(&self) -> bool {
        let mut names = self.text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        names.any(|name| matches!(name, "_G" | "getfenv" | "loadstring"))
            || self.text.split(['"', '\'']).any(|quoted| quoted.eq_ignore_ascii_case("SELECT"))
    }

    fn shebang(&self) -> &str {
        let first_line = self.text.split('\n').next().unwrap_or_default();
        if first_line.starts_with("#!") { first_line } else { "" }
    }

    /// `None` if the shebang is one that Redis would refuse.
    fn flags(&self) -> Option<Vec<&str>> {
        let mut words = self.shebang().split_whitespace();
        let is_lua = words.next().is_none_or(|engine| engine == "#!lua" && !self.body().is_empty());
        let lists: Option<Vec<_>> = words.map(|word| word.strip_prefix("flags=")).collect();
        let flags = lists?.into_iter().flat_map(|list| list.split_terminator(','));
        is_lua.then(|| flags.collect())
    }
}

#[test]
fn only_a_shebang_that_asks_for_nothing_stricter_is_dropped() {
    for (text, body) in [
        ("return 1", Some("return 1")),
        ("#!lua\nreturn 1", Some("\nreturn 1")),
        ("#!lua flags=allow-oom,allow-key-locking\r\nreturn 1", Some("\nreturn 1")),
        ("#!lua flags=no-writes\nreturn 1", None),
        ("#!lua name=library\nreturn 1", None),
        ("#!js\nreturn 1", None),
        ("#!lua", None),
    ] {
        let script = Script::new(text);
        assert_eq!(script.can_be_embedded().then(|| script.body()), body, "{text}");
    }
}

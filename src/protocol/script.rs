//! A caller's Lua script, as the guard needs to know it.

use std::sync::Arc;

use sha1_smol::Sha1;

/// With this flag Upstash locks a script's declared keys, and not the whole database.
pub const KEY_LOCKING: &str = "allow-key-locking";
/// They only allow what the guard's own script would refuse first.
const LENIENT_FLAGS: [&str; 4] =
    ["allow-cross-slot-keys", "allow-oom", "allow-stale", "no-cluster"];

pub const RELEASE_LOCK: &str =
    "if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end return redis.call('DEL', KEYS[1])";
pub const RENEW_LOCK: &str = "if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end \
                              return redis.call('PEXPIRE', KEYS[1], ARGV[2])";

pub struct Script {
    pub text: Arc<str>,
    /// As `EVALSHA` takes it.
    pub hash: String,
}

pub fn hash_of(text: impl AsRef<[u8]>) -> String {
    Sha1::from(text).digest().to_string()
}

/// One of our own scripts, as it is sent.
pub fn without_comments(source: &str) -> String {
    let lines = source.lines().map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with("--")).collect::<Vec<_>>().join(" ")
}

impl Script {
    pub fn new(text: &str) -> Arc<Self> {
        Arc::new(Self { text: text.into(), hash: hash_of(text) })
    }

    /// A Lua expression that compiles only if the script does. Its text cannot close both a
    /// `function` and a `repeat`, and a long comment that it leaves open meets a stray `!`.
    pub fn as_function(&self) -> String {
        let body = [self.body(), "\n--]]!\n"].concat();
        format!(
            "function (KEYS, ARGV, ...) {body}end or function (...) repeat {body}until true end"
        )
    }

    /// Without its shebang, but with the line break, so that its lines keep their numbers.
    fn body(&self) -> &str {
        &self.text[self.shebang().len()..]
    }

    pub fn has_flag(&self, wanted: &str) -> bool {
        self.flags().is_some_and(|flags| flags.contains(&wanted))
    }

    /// Whether it would do the same as a function of the guard script, where its shebang is lost.
    pub fn can_be_embedded(&self) -> bool {
        let is_kept = |flag: &&str| *flag == KEY_LOCKING || LENIENT_FLAGS.contains(flag);
        self.flags().is_some_and(|flags| flags.iter().all(is_kept)) && !self.leaves_its_scope()
    }

    /// Through the global table a script would see the guard's `KEYS`, and with `SELECT` it would move
    /// the rest of the guard to another database.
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

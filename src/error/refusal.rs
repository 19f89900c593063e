//! The `error` of a reply. Only the start of the message decides its kind, because the rest may
//! quote a key or a value.

use RefusalKind::*;

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub text: String,
    pub kind: RefusalKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RefusalKind {
    /// The command did not run, and may be accepted in a moment.
    Temporary,
    /// The server lacks the command, or this token may not use it.
    Forbidden,
    /// The command is wrong, and would be refused again.
    Mistake,
    /// The plan's allowance or budget is used up.
    Quota,
    /// The database has no room. It still takes reads and deletes.
    Full,
    /// The request or its reply is over the server's limit.
    TooLarge,
    /// One command's key or value is over the server's limit.
    Oversized,
    NoSuchEndpoint,
    /// A script could not call the command.
    NotInScript,
    /// Lua failed around the command, which may have run.
    Interrupted,
    /// The command ran, and this package has found that its result is not UTF-8.
    NotText,
    Other,
}

const WRONG_ARITY: &str = "ERR wrong number of arguments";
/// A script's compile error, in Redis's wording and in Upstash's two wordings.
const NOT_COMPILED: [&str; 3] = [
    "ERR Error compiling script",
    "ERR Error running script: @user_script line",
    "ERR Error running script: @user_script at EOF",
];
const REPLY_TOO_LARGE: &str = "ERR max response size exceeded";
const UNKNOWN_FLAG: &str = "ERR Unexpected flag in script shebang";

const PREFIXES: &[(&str, RefusalKind)] = &[
    ("READONLY", Temporary),
    ("BUSY", Temporary),
    ("LOADING", Temporary),
    ("TRYAGAIN", Temporary),
    ("MASTERDOWN", Temporary),
    ("CLUSTERDOWN", Temporary),
    ("ERR max concurrent connections", Temporary),
    ("ERR max number of clients", Temporary),
    ("DB connection refused", Temporary),
    ("Your database has been temporarily rate-limited", Temporary),
    ("Command not allowed", Forbidden),
    ("multi.sendCommand is not a function", Forbidden),
    ("NOPERM", Forbidden),
    ("ERR unknown command", Forbidden),
    ("ERR Command is not available", Forbidden),
    ("WRONGTYPE", Mistake),
    ("NOSCRIPT", Forbidden),
    ("NOGROUP", Mistake),
    ("BUSYKEY", Mistake),
    ("BUSYGROUP", Mistake),
    ("EXECABORT", Mistake),
    ("ERR syntax error", Mistake),
    (WRONG_ARITY, Mistake),
    ("ERR value is", Mistake),
    ("ERR hash value is", Mistake),
    ("ERR invalid", Mistake),
    ("ERR no such key", Mistake),
    ("ERR index out of range", Mistake),
    ("ERR increment or decrement would overflow", Mistake),
    (NOT_COMPILED[0], Mistake),
    (NOT_COMPILED[1], Mistake),
    (NOT_COMPILED[2], Mistake),
    (UNKNOWN_FLAG, Mistake),
    ("ERR max requests limit exceeded", Quota),
    ("ERR max daily request limit exceeded", Quota),
    ("ERR This database has reached current Fixed plan limits", Quota),
    ("ERR This database has been suspended", Quota),
    ("ERR DB capacity quota exceeded", Full),
    ("OOM", Full),
    ("ERR max request size exceeded", TooLarge),
    (REPLY_TOO_LARGE, TooLarge),
    ("ERR max key size exceeded", Oversized),
    ("ERR max single record size exceeded", Oversized),
    ("SRH: Endpoint not found", NoSuchEndpoint),
    ("Invalid content type", NoSuchEndpoint),
    ("ERR Unknown Redis command called from script", NotInScript),
    ("ERR Wrong number of args calling Redis command from script", NotInScript),
    ("ERR This Redis command is not allowed from script", NotInScript),
    ("ERR Unknown command called from script", NotInScript),
    ("ERR Wrong number of args calling command from script", NotInScript),
    ("ERR This Valkey command is not allowed from script", NotInScript),
];

/// A script can fail with any message after it has written. These messages come from the server
/// itself, before a script's first write. The same holds for the `Quota` messages.
const BEFORE_A_SCRIPT_WRITES: &[&str] = &[
    "READONLY You can't write against",
    "READONLY Can't run script",
    "OOM command not allowed",
    "BUSY Redis is busy running",
    "BUSY Valkey is busy running",
    "LOADING Redis is loading",
    "LOADING Valkey is loading",
    "TRYAGAIN Multiple keys request",
    "MASTERDOWN Link with",
    "CLUSTERDOWN The cluster",
    "CLUSTERDOWN Hash slot",
    "ERR max concurrent connections",
    "ERR max number of clients",
    "ERR max request size exceeded",
    REPLY_TOO_LARGE,
    "DB connection refused",
    "Your database has been temporarily rate-limited",
    "NOPERM this user has no permissions to access",
    "NOPERM No permissions to access",
    "NOSCRIPT No matching script",
    NOT_COMPILED[0],
    NOT_COMPILED[1],
    NOT_COMPILED[2],
    UNKNOWN_FLAG,
    "EXECABORT Transaction discarded",
    "SRH: ",
    "Invalid content type. Expected",
];
/// These messages name the refused command, which may be a command that a script called.
const ABOUT_A_NAMED_COMMAND: [&str; 6] = [
    "Command not allowed: ",
    "NOPERM this user",
    "NOPERM User ",
    "ERR unknown command",
    "ERR Command is not available",
    WRONG_ARITY,
];

impl Refusal {
    /// Whether a request with other commands could have received the same refusal.
    pub fn is_about_any_request(&self) -> bool {
        matches!(self.kind, Temporary | Quota | TooLarge)
    }

    pub fn is_about_the_reply(&self) -> bool {
        self.text.starts_with(REPLY_TOO_LARGE)
    }

    /// The JSON module has its own message for a wrong type.
    pub fn is_about_the_type(&self) -> bool {
        self.starts_with_any(&["WRONGTYPE", "Existing key has wrong Redis type"])
    }

    /// Whether the server lacks the command, whichever token sends it.
    pub fn is_about_a_missing_command(&self) -> bool {
        self.starts_with_any(&["ERR unknown command", "ERR Command is not available"])
    }

    pub fn is_about_arity(&self) -> bool {
        self.text.starts_with(WRONG_ARITY)
    }

    /// Whether a script that failed with this message may have written first.
    pub fn may_come_from_a_script(&self) -> bool {
        let names_a_script = || {
            let words = self.text.split(|c: char| !c.is_ascii_alphabetic());
            let mut words = words.map(str::to_ascii_uppercase);
            words.any(|word| matches!(&*word, "EVAL" | "EVALSHA" | "FCALL"))
        };
        let is_the_servers = self.kind == Quota
            || self.starts_with_any(BEFORE_A_SCRIPT_WRITES)
            || (self.starts_with_any(&ABOUT_A_NAMED_COMMAND) && names_a_script());
        !is_the_servers
    }

    fn starts_with_any(&self, starts: &[&str]) -> bool {
        starts.iter().any(|start| self.text.starts_with(start))
    }

    /// Reclassifies a refusal that the script itself may have raised, so that a script's own `BUSY`
    /// is not mistaken for the server's. Returns whether the script may have raised it.
    pub fn reclassify_as_script_error(&mut self) -> bool {
        let is_its_own = self.may_come_from_a_script();
        if is_its_own && !matches!(self.kind, Mistake | Full) {
            self.kind = Other;
        }
        is_its_own
    }

    /// A 429, or a status from 502 up, comes from a gateway, so its message is not read as Redis's.
    /// The exception is a 503 that relays a temporary refusal.
    pub fn with_status(self, status: Option<u16>) -> Self {
        match status {
            Some(503) if self.kind == Temporary => self,
            Some(429 | 502..) => Self { kind: Other, ..self },
            _ => self,
        }
    }

    pub fn is_about_an_unknown_hash(&self) -> bool {
        self.text.starts_with("NOSCRIPT")
    }

    pub fn is_about_a_script_flag(&self) -> bool {
        self.text.starts_with(UNKNOWN_FLAG)
    }

    pub fn not_text() -> Self {
        let text = "has a result that is not UTF-8 text: read it with { bytes: true }, or getBytes";
        Self { text: text.into(), kind: NotText }
    }

    pub fn new(text: String) -> Self {
        let reason =
            text.strip_prefix("EXECABORT Transaction discarded because of: ").unwrap_or(&text);
        // Match whole words, or `BUSYKEY` would be mistaken for `BUSY`.
        let starts_with = |prefix| {
            reason.strip_prefix(prefix).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
        };
        let known = PREFIXES.iter().find(|(prefix, _)| starts_with(*prefix));
        Self { kind: known.map_or(Other, |(_, kind)| *kind), text }
    }
}

#[test]
fn only_whole_words_at_the_start_count() {
    for (text, kind) in [
        ("BUSY Redis is busy running a script", Temporary),
        ("BUSYKEY Target key name already exists.", Mistake),
        ("LOADINGDOCK is empty", Other),
        ("ERR no key named READONLY", Other),
        ("EXECABORT Transaction discarded because of: READONLY You can't write", Temporary),
        ("EXECABORT Transaction discarded because of previous errors.", Mistake),
    ] {
        assert_eq!(Refusal::new(text.into()).kind, kind, "{text}");
    }
}

#[test]
fn only_the_servers_own_words_show_that_a_script_wrote_nothing() {
    for (text, may_have_written) in [
        ("ERR max attempts reached", true),
        ("ERR max requests limit exceeded. Limit: 500000", false),
        ("ERR This database has been suspended for exceeding the defined budget limit.", false),
        ("ERR wrong number of arguments for 'eval' command", false),
        ("ERR wrong number of arguments for 'set' command", true),
        ("ERR unknown command 'retrieval'", true),
        (
            "ERR Error running script: @user_script line:2(column:7) near 'local':   syntax error",
            false,
        ),
        ("ERR Error running script: @user_script:2: attempt to call a nil value", true),
    ] {
        assert_eq!(Refusal::new(text.into()).may_come_from_a_script(), may_have_written, "{text}");
    }
}

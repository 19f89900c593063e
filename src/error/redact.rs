//! Keeps a token, and a command's arguments, out of messages.

use super::text::cut;

/// A shorter token, such as `token` in a test, is an ordinary word that replies may use.
const SHORTEST_SECRET: usize = 8;
/// A server's message is truncated to about this length.
const LONGEST_QUOTE: usize = 16_000;

/// Makes the server's message safe to show. A gateway may echo the request's headers, and Redis
/// echoes the arguments of a command that it does not know.
pub(crate) fn redact(text: &str, token: &str) -> String {
    // Some JSON writers escape the padding.
    let secret = token.trim_end_matches('=').as_bytes();
    let text = text.split_once(", with args beginning with").map_or(text, |(start, _)| start);
    if secret.len() < SHORTEST_SECRET {
        return cut(text, LONGEST_QUOTE).to_owned();
    }
    // The token is replaced before the text is truncated, or the token's start could remain.
    let (mut rest, mut redacted) = (text, String::new());
    while let Some(next) = rest.chars().next().filter(|_| redacted.len() < LONGEST_QUOTE) {
        if let Some(after) = secret.iter().try_fold(rest, |rest, &byte| strip_any_form(rest, byte))
        {
            redacted.push_str("<token>");
            rest = after;
        } else {
            redacted.push(next);
            rest = &rest[next.len_utf8()..];
        }
    }
    redacted
}

/// Strips an ASCII character that is written plainly, percent-encoded or JSON-escaped.
fn strip_any_form(text: &str, byte: u8) -> Option<&str> {
    let in_hex = |prefix| {
        let (digits, rest) = text.strip_prefix(prefix)?.split_at_checked(2)?;
        (u8::from_str_radix(digits, 16) == Ok(byte)).then_some(rest)
    };
    let plainly = || text.trim_start_matches('\\').strip_prefix(char::from(byte));
    in_hex("%")
        .or_else(|| in_hex("\\u00"))
        .or_else(|| text.strip_prefix(char::from(byte)))
        .or_else(plainly)
}

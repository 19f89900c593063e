//! Redis's glob patterns, for filters that one `SCAN` cannot apply.

/// As in Redis, a pattern matches bytes: `*`, `?`, `[a-c]`, `[^a]`, and `\` before a literal.
pub(crate) fn matches(pattern: &[u8], name: &[u8]) -> bool {
    let (mut here, mut after_star) = ((pattern, name), None);
    loop {
        here = match here {
            ([], []) => return true,
            ([b'*', pattern @ ..], name) => *after_star.insert((pattern, name)),
            (pattern, name) => match name.first().and_then(|&byte| after_match(pattern, byte)) {
                Some(pattern) => (pattern, &name[1..]),
                // Backtrack: the most recent `*` consumes one more byte.
                None => match after_star {
                    Some((pattern, [_, name @ ..])) => *after_star.insert((pattern, name)),
                    _ => return false,
                },
            },
        };
    }
}

/// The rest of `pattern`, if its first item matches `byte`.
fn after_match(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (is_match, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (is_in_class, rest) = search_class(class, byte);
            (!is_in_class, rest)
        }
        [b'[', class @ ..] => search_class(class, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
    };
    is_match.then_some(rest)
}

fn search_class(mut class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut is_found = false;
    loop {
        let (one, other, rest) = match class {
            [] => return (is_found, class),
            [b']', rest @ ..] => return (is_found, rest),
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [one, b'-', other, rest @ ..] => (one, other, rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        is_found |= (one.min(other)..=one.max(other)).contains(&&byte);
        class = rest;
    }
}

//! Finds the integers in a JSON text that `JSON.parse` would change.

use super::value::outside_strings;

const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;
/// Every shorter integer is safe.
const FEWEST_DIGITS: usize = 16;
/// JavaScript writes a longer integer with an exponent.
const MOST_PLAIN_DIGITS: usize = 21;

/// A JSON text in which each big integer has become a string: the mark, and then the digits.
pub struct Marked {
    pub json: String,
    /// The mark is random, so that no original string in the text starts with it.
    pub mark: String,
}

/// The rule for Redis's integer replies, which callers use in arithmetic.
pub(crate) fn is_past_safe_range(digits: &str) -> bool {
    !digits.parse::<u64>().is_ok_and(|integer| integer <= MAX_SAFE_INTEGER)
}

/// The rule for stored values. Any number that JavaScript itself wrote stays a number.
pub(crate) fn would_change_as_a_number(digits: &str) -> bool {
    let is_written_alike = |number: f64| number.to_string() == digits;
    digits.len() > MOST_PLAIN_DIGITS || !digits.parse().is_ok_and(is_written_alike)
}

/// `None` if no integer of `json` is big. `is_big` gets the digits without their sign.
pub(crate) fn mark(json: &str, is_big: fn(&str) -> bool) -> Option<Marked> {
    if !has_long_run_of_digits(json.as_bytes()) {
        return None;
    }
    let (mut marked, mut copied, mut start) = (String::new(), 0, None);
    let mark = format!("{:032x}:", fastrand::u128(..));
    for (at, byte) in outside_strings(json).chain([(json.len(), b' ')]) {
        if matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E') {
            start.get_or_insert(at);
        } else if let Some(start) = start.take()
            && let digits = json[start..at].trim_start_matches('-')
            && digits.len() >= FEWEST_DIGITS
            && digits.bytes().all(|byte| byte.is_ascii_digit())
            && is_big(digits)
        {
            marked.extend([&json[copied..start], "\"", &mark, &json[start..at], "\""]);
            copied = at;
        }
    }
    (copied > 0).then(|| Marked { json: marked + &json[copied..], mark })
}

/// A run of 16 digits must include an index that is 15 modulo 16, so the search starts only there.
fn has_long_run_of_digits(text: &[u8]) -> bool {
    let is_digit = |byte: &&u8| byte.is_ascii_digit();
    (FEWEST_DIGITS - 1..text.len()).step_by(FEWEST_DIGITS).any(|at| {
        let ahead = text[at..].iter().take(FEWEST_DIGITS).take_while(is_digit).count();
        ahead > 0 && text[at + ahead - FEWEST_DIGITS..at].iter().all(u8::is_ascii_digit)
    })
}

#[cfg(test)]
fn shown(json: &str, is_big: fn(&str) -> bool) -> Option<String> {
    mark(json, is_big).map(|Marked { json, mark }| json.replace(&mark, "#"))
}

#[test]
fn only_integers_past_the_safe_range_are_marked() {
    let shown = |json| shown(json, is_past_safe_range);
    assert_eq!(shown(r#"[9007199254740991,"9007199254740993",1e300,true]"#), None);
    assert_eq!(shown("[1,-9007199254740993]").unwrap(), r##"[1,"#-9007199254740993"]"##);
}

#[test]
fn a_stored_integer_is_marked_at_any_offset_unless_javascript_writes_it_so() {
    let shown = |json: &str| shown(json, would_change_as_a_number);
    assert_eq!(shown("[9223372036854776000,100000000000000000000,0.12345678901234567891]"), None);
    for indent in (0..40).map(|width| " ".repeat(width)) {
        let marked = shown(&format!("{indent}9007199254740993"));
        assert_eq!(marked.unwrap(), format!("{indent}\"#9007199254740993\""));
    }
    assert!(shown("1000000000000000000000").is_some());
}

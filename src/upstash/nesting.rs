//! Measures how deep JSON goes. `serde_json` does not, for text that it only skips.

/// `json` must be valid.
pub fn nesting(json: &str) -> usize {
    if !json.starts_with(['[', '{']) {
        return 0;
    }
    let (mut depth, mut deepest, mut in_string) = (0usize, 0, false);
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => {
                depth += 1;
                deepest = deepest.max(depth);
            }
            b']' | b'}' if !in_string => depth -= 1,
            _ => {}
        }
    }
    deepest
}

#[test]
fn brackets_in_strings_do_not_count() {
    assert_eq!(nesting(r#""[[[""#), 0);
    assert_eq!(nesting(r#"[["\"[[\\"], {"]": [1]}]"#), 3);
}

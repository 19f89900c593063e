//! Cuts a long list of commands into requests that servers accept.

const MAX_COMMANDS: usize = 1000;
/// Some self-hosted proxies reset the connection on a body over 1 MiB.
pub const DEFAULT_MAX_BYTES: usize = 1_000_000;

/// Keeps the order. An item that is too large for `max_bytes` goes alone.
pub fn split<T>(
    items: impl IntoIterator<Item = T>,
    max_bytes: usize,
    bytes_of: impl Fn(&T) -> usize,
) -> Vec<Vec<T>> {
    let mut groups: Vec<Vec<T>> = Vec::new();
    let mut body_bytes = 0;
    for item in items {
        // Each item is followed by a comma or the closing bracket.
        let added = bytes_of(&item) + 1;
        match groups.last_mut() {
            Some(group) if group.len() < MAX_COMMANDS && body_bytes + added <= max_bytes => {
                group.push(item);
                body_bytes += added;
            }
            _ => {
                groups.push(vec![item]);
                body_bytes = "[".len() + added;
            }
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn a_body_may_reach_the_limit_but_not_pass_it() {
        assert_eq!(split([3, 4, 3, 5], 10, |size| *size), [vec![3, 4], vec![3], vec![5]]);
    }

    #[test]
    fn a_large_item_goes_alone() {
        assert_eq!(split([1, 50, 1, 1], 10, |size| *size), [vec![1], vec![50], vec![1, 1]]);
    }
}

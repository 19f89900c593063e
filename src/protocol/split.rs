//! Cuts a long list of commands into requests that servers accept.

pub(crate) const MAX_COMMANDS: usize = 1000;
/// Under `limits::PROXY_BODY_BYTES`, with room for the guard script.
pub(crate) const DEFAULT_MAX_BYTES: usize = 1_000_000;

/// The size of a request that is being filled.
#[derive(Default)]
pub(crate) struct Tally {
    commands: usize,
    /// Each command is followed by a comma or the closing bracket.
    bytes: usize,
}

impl Tally {
    /// An empty request has room for anything, so an oversized command is sent alone.
    pub(crate) fn has_room(&self, commands: usize, bytes: usize, max_bytes: usize) -> bool {
        self.commands == 0
            || (self.commands + commands <= MAX_COMMANDS
                && "[".len() + self.bytes + bytes + commands <= max_bytes)
    }

    pub(crate) fn add(&mut self, commands: usize, bytes: usize) {
        self.commands += commands;
        self.bytes += bytes + commands;
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }
}

/// Keeps the order.
pub(crate) fn split<T>(
    items: impl IntoIterator<Item = T>,
    max_bytes: usize,
    bytes_of: impl Fn(&T) -> usize,
) -> Vec<Vec<T>> {
    let mut groups: Vec<Vec<T>> = Vec::new();
    let mut tally = Tally::default();
    for item in items {
        let bytes = bytes_of(&item);
        match groups.last_mut() {
            Some(group) if tally.has_room(1, bytes, max_bytes) => group.push(item),
            _ => {
                groups.push(vec![item]);
                tally = Tally::default();
            }
        }
        tally.add(1, bytes);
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

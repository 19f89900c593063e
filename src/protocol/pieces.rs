//! A command with more arguments than Lua can pass on runs inside the guard as several commands.

/// `unpack` ends near 5,000 values in gopher-lua, which Upstash seems to use.
pub(super) const MOST_ARGUMENTS_IN_A_SCRIPT: usize = 4000;
/// The limits of `GEOADD`, in degrees.
const LONGITUDE: f64 = 180.0;
const LATITUDE: f64 = 85.051_128_78;

/// How the results of the pieces are combined into the result of the whole command.
#[derive(Clone, Copy)]
pub(super) enum Fold {
    Sum,
    Greatest,
    Last,
}

#[derive(Clone, Copy)]
pub(super) struct Pieces {
    /// Each piece starts with this many leading arguments of the command, including its name.
    pub head: usize,
    /// The maximum number of arguments that follow the head in one piece.
    pub tail: usize,
    pub count: usize,
    pub fold: Fold,
}

impl Pieces {
    /// Returns `None` if the command needs no splitting, or if splitting would change its effect.
    /// Redis checks all of a command's arguments before it writes, so no piece may be invalid.
    pub(super) fn of(name: &str, argv: &[&str]) -> Option<Self> {
        if argv.len() <= MOST_ARGUMENTS_IN_A_SCRIPT {
            return None;
        }
        let is_flag = |argument: &&&str| {
            ["NX", "XX", "GT", "LT", "CH"].iter().any(|flag| argument.eq_ignore_ascii_case(flag))
        };
        let after_flags = 2 + argv[2..].iter().take(5).take_while(is_flag).count();
        let any: fn(&[&str]) -> bool = |_| true;
        let (head, arguments_per_item, fold, is_valid) = match name {
            "DEL" | "UNLINK" => (1, 1, Fold::Sum, any),
            "MSET" => (1, 2, Fold::Last, any),
            "SADD" | "SREM" | "HDEL" | "ZREM" => (2, 1, Fold::Sum, any),
            "LPUSH" | "LPUSHX" | "RPUSH" | "RPUSHX" => (2, 1, Fold::Last, any),
            "PFADD" => (2, 1, Fold::Greatest, any),
            "HSET" => (2, 2, Fold::Sum, any),
            "HMSET" => (2, 2, Fold::Last, any),
            "ZADD" => (after_flags, 2, Fold::Sum, has_score as _),
            "GEOADD" => (after_flags, 3, Fold::Sum, has_position as _),
            "XDEL" => (2, 1, Fold::Sum, is_stream_id as _),
            "XACK" => (3, 1, Fold::Sum, is_stream_id as _),
            _ => return None,
        };
        let tail = (MOST_ARGUMENTS_IN_A_SCRIPT - head) / arguments_per_item * arguments_per_item;
        let mut items = argv[head..].chunks(arguments_per_item);
        let count = (argv.len() - head).div_ceil(tail);
        let is_whole = items.all(|item| item.len() == arguments_per_item && is_valid(item));
        is_whole.then_some(Self { head, tail, count, fold })
    }
}

/// Redis refuses a number that overflows or underflows, though it takes `inf` and zero.
fn has_score(item: &[&str]) -> bool {
    let is_spelt_out = || !item[0].contains(|digit| matches!(digit, '1'..='9'));
    item[0]
        .parse::<f64>()
        .is_ok_and(|score| score.is_normal() || (!score.is_nan() && is_spelt_out()))
}

fn has_position(item: &[&str]) -> bool {
    let is_within =
        |argument: &str, limit| argument.parse::<f64>().is_ok_and(|it| it.abs() <= limit);
    is_within(item[0], LONGITUDE) && is_within(item[1], LATITUDE)
}

fn is_stream_id(item: &[&str]) -> bool {
    item[0].splitn(2, '-').all(|number| number.parse::<u64>().is_ok())
}

//! Checks the catalog's keys and arities against those of a real Redis.

use super::redis::{Redis, Reply, words};
use crate::protocol::Command;
use crate::protocol::catalog::{is_everywhere, names_in_scripts};

/// For the commands whose keys depend on their other words.
const SAMPLES: &str = "BLMPOP 0 2 a b LEFT; BZMPOP 0 2 a b MIN; EVAL text 2 a b c; EVAL_RO text 1 a b;
    EVALSHA hash 2 a b c; EVALSHA_RO hash 0 a; FCALL name 1 a b; FCALL_RO name 2 a b;
    GEORADIUS a 1 2 3 km STORE b; GEORADIUS a 1 2 3 km; GEORADIUSBYMEMBER a STORE 3 km STOREDIST b;
    LMPOP 2 a b LEFT COUNT 2; MEMORY USAGE a SAMPLES 0; MSETEX 2 a 1 b 2 EX 9; OBJECT ENCODING a;
    PFMERGE a b c; SINTERCARD 2 a b LIMIT 1; SORT a LIMIT 0 1 STORE b; SORT a; SORT_RO a ALPHA;
    XGROUP CREATE a g $; XINFO STREAM a; XREAD COUNT 1 STREAMS a b 0 0; XREADGROUP GROUP g c STREAMS a b > >; ZDIFF 2 a b;
    ZDIFFSTORE a 2 b c; ZINTER 2 a b WEIGHTS 1 2; ZINTERCARD 2 a b; ZINTERSTORE a 2 b c AGGREGATE MAX;
    ZMPOP 2 a b MIN; ZUNION 1 a WITHSCORES; ZUNIONSTORE a 2 b c WEIGHTS 1 2";

#[test]
fn each_command_has_the_keys_that_redis_finds() {
    let (mut redis, mut checked) = (Redis::start(), 0);
    for description in items(redis.run(&[words("COMMAND")]).remove(0)) {
        let [name, Reply::Integer(arity), flags, ..] = &items(description)[..] else { panic!() };
        let name = text(name).to_ascii_uppercase();
        let with_words = |count| (1..count).fold(name.clone(), |line, at| format!("{line} k{at}"));
        if !Command::parse(&with_words(arity.abs())).is_well_formed {
            continue;
        }
        let samples = SAMPLES.split(';').map(|line| line.trim().to_owned());
        let mut lines: Vec<_> = samples.filter(|it| it.split(' ').next() == Some(&name)).collect();
        if lines.is_empty() {
            let has_movable_keys = items(flags.clone()).iter().any(|it| text(it) == "movablekeys");
            assert!(!has_movable_keys, "{name} needs a sample");
            lines = vec![with_words(arity.abs()), with_words((6 - arity).max(*arity))];
            lines.truncate(if *arity < 0 { 2 } else { 1 });
        }
        for line in lines {
            let found = redis.run(&[words(&format!("COMMAND GETKEYS {line}"))]).remove(0);
            let mut theirs: Vec<_> = items(found).iter().map(text).collect();
            let mut ours: Vec<_> =
                Command::parse(&line).keys.iter().map(|it| it.to_string()).collect();
            theirs.sort();
            ours.sort();
            assert_eq!(ours, theirs, "{line}");
            checked += 1;
        }
    }
    assert!(checked > 250, "{checked}");
}

#[test]
fn redis_queues_each_command_that_the_catalog_is_sure_of() {
    let (mut redis, mut queued) = (Redis::start(), 0);
    for name in names_in_scripts() {
        for line in (0..12).map(|count| name.clone() + &" 1".repeat(count)) {
            let command = Command::parse(&line);
            let replies = redis.run(&["MULTI", &line, "DISCARD"].map(words));
            match &replies[1] {
                _ if !command.is_sure_to_be_queued() => {}
                Reply::Error(why) if why.starts_with("ERR unknown command") => {
                    assert!(!is_everywhere(&command.name), "{line}")
                }
                reply => {
                    assert_eq!(*reply, Reply::Text("QUEUED".into()), "{line}");
                    queued += 1;
                }
            }
        }
    }
    assert!(queued > 900, "{queued}");
}

/// An error, such as "the command has no key arguments", has none.
fn items(reply: Reply) -> Vec<Reply> {
    if let Reply::List(items) = reply { items } else { Vec::new() }
}

fn text(reply: &Reply) -> String {
    let Reply::Text(bytes) = reply else { panic!("{reply:?} is not text") };
    String::from_utf8_lossy(bytes).into_owned()
}

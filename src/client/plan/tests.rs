//! The retry contract as a table: a call, what its requests receive in turn, and the last decision.

use std::sync::Arc;

use super::decide::{Next, Situation, decide};
use super::event::{Event, Evidence, Failure, Outcome, Rejected};
use super::ledger::Ledger;
use super::part::{ExactlyOnce, Part, PriorRequest};
use crate::client::database::abilities::{Abilities, Ability, AbilitySet, Knowledge};
use crate::client::database::process::Process;
use crate::client::fence::Fence;
use crate::client::moment::Moment;
use crate::client::operation::Operation;
use crate::error::{BadReply, Error, ErrorKind, HttpFailure, Refusal};
use crate::protocol::{Command, Route, Value};
use Receives::*;

#[derive(Clone, Copy, Debug)]
enum Receives {
    Success,
    /// Redis refuses the command at this place, and runs the others.
    Refuses(usize, &'static str),
    Status(u16),
    NoConnection,
    LostReply,
    /// The status of a request that the call shares with three other calls.
    JoinedStatus(u16),
    ReplyTooLarge,
    NoScripts,
    /// The guard could not write its record, and ran nothing.
    NoRecord,
    /// The server fails the script with an unrecognised message and this status.
    Crash(u16),
    UnknownHash,
    /// The guard finds a record that was begun, and has no results.
    NoResults,
    /// The guard's records are so old that they may have expired.
    LongFreeze,
}

const READONLY: &str = "READONLY You can't write against a read only replica.";
const TOO_LARGE: &str = "ERR max request size exceeded";
const WRONGTYPE: &str = "WRONGTYPE Operation against a key holding the wrong kind of value";

/// In a call, `;` separates the commands of a pipeline, `once` and `auto` are the modes of
/// `exactlyOnce`, and `locked` stands for `{ lock }`. A `proven` server has run the guard before,
/// `last` is the last attempt, and `outage` is a forwarded call in an outage. A "retry" costs an
/// attempt and a wait, and a "resend" costs neither.
#[rustfmt::skip]
const CONTRACT: &[(&str, &[Receives], &str)] = &[
    // A command that has not run may be sent again, unless it would receive the same answer.
    ("INCR a", &[Success], "done"),
    ("INCR a", &[NoConnection], "retry INCR"),
    ("INCR a", &[Status(429)], "retry INCR"),
    ("INCR a", &[Refuses(0, READONLY)], "retry INCR"),
    ("INCR a", &[Refuses(0, WRONGTYPE)], "fail"),
    ("INCR a", &[Status(401)], "fail"),
    ("outage INCR a", &[NoConnection], "fail"),

    // A command that may have run is sent again only if a repeat does no harm.
    ("GET a", &[LostReply], "retry GET"),
    ("SET a 1", &[Status(503)], "retry SET"),
    ("INCR a", &[Status(503)], "fail, may have run"),
    ("INCR a", &[LostReply], "fail, may have run"),
    ("SET a 1; GET a", &[LostReply], "retry SET GET"),
    ("GET a; DEL a", &[LostReply], "fail, may have run"),
    ("EXPIRE a 9; HSET a f v", &[LostReply], "fail, may have run"),
    ("EVAL script 0", &[Refuses(0, "ERR the script's own error")], "fail, may have run"),

    // A later refusal does not clear "may have run".
    ("SET a 1", &[LostReply, Status(401)], "fail, may have run"),
    ("SET a 1", &[LostReply, Refuses(0, READONLY), Refuses(0, WRONGTYPE)], "fail, may have run"),

    // In a pipeline, only a temporary refusal causes a retry, which keeps the order on each key.
    ("INCR a; INCR b", &[Refuses(1, READONLY)], "retry INCR"),
    ("INCR a; INCR b", &[Refuses(1, WRONGTYPE)], "done"),
    ("SET a 1; SET a 2; GET b", &[Refuses(0, READONLY)], "retry SET SET"),
    ("RPUSH a 1; RPUSH a 2", &[Refuses(0, READONLY)], "done"),

    // A failure caused by the form that the client chose for a request costs no attempt.
    ("INCR a; DECR b", &[Status(413)], "resend INCR"),
    ("INCR a", &[Status(413)], "fail"),
    ("INCR a", &[JoinedStatus(413)], "resend INCR"),
    ("INCR a", &[JoinedStatus(400)], "resend INCR"),
    ("GET a; STRLEN b", &[ReplyTooLarge], "resend GET"),
    ("GET a", &[ReplyTooLarge], "fail, may have run"),
    ("LPOP a; LPOP b", &[ReplyTooLarge], "fail, may have run"),
    ("merged SET a 1; SET b 2", &[LostReply], "retry MSET"),
    ("merged SET a 1; SET b 2", &[Refuses(0, "ERR unknown command 'MSET'")], "resend SET SET"),

    // Under the guard, any write may be retried: the retry names each request that may have run it.
    ("once INCR a", &[LostReply], "retry INCR guarded, naming 1"),
    ("once INCR a", &[Status(504), Status(429), LostReply], "retry INCR guarded, naming 2"),
    ("once INCR a", &[LostReply, Status(401)], "fail, may have run"),
    ("once INCR a", &[LostReply, Refuses(0, WRONGTYPE)], "fail"),
    ("once LPOP a; LPOP b", &[ReplyTooLarge], "resend nothing guarded, naming 1"),
    ("once GET a; INCR b", &[ReplyTooLarge, ReplyTooLarge], "fail, may have run"),
    ("once GET a; SET b 1", &[ReplyTooLarge, ReplyTooLarge], "fail, may have run"),
    ("once INCR a; SET b 1", &[ReplyTooLarge, Success, LongFreeze], "resend SET guarded, naming 0"),
    ("once atomic INCR a; SET b 1", &[ReplyTooLarge, Success, LongFreeze], "fail, may have run"),
    ("once INCR a", &[LostReply, NoResults], "fail, may have run"),
    ("once SET a 1", &[LostReply, NoResults], "resend SET guarded, naming 0"),
    ("once INCR a; BLPOP b 1", &[LostReply], "retry INCR guarded, naming 1"),
    ("once GET a", &[LostReply], "retry GET"),

    // A part is sent without the guard only if it has not run, or a repeat does no harm.
    ("once INCR a", &[NoScripts], "resend INCR"),
    ("once INCR a", &[Status(413)], "resend INCR"),
    ("once LPOP a", &[NoRecord], "resend LPOP"),
    ("once LPOP a", &[LostReply, NoRecord], "fail, may have run"),
    ("once SET a 1", &[LostReply, NoScripts], "resend SET"),
    ("once INCR a", &[LostReply, NoScripts], "fail, may have run"),
    ("once SET a 1", &[LostReply, LongFreeze], "resend SET guarded, naming 0"),
    ("once INCR a", &[LostReply, LongFreeze], "fail, may have run"),
    ("once SET a 1", &[Crash(400)], "resend SET"),
    ("once INCR a", &[Crash(400)], "fail, may have run"),
    ("once INCR a", &[Crash(500)], "retry INCR guarded, naming 1"),

    // On a server that has run the guard, a write leaves the guard only on the server's own words.
    ("once last SET a 1", &[Status(500)], "resend SET"),
    ("once proven last SET a 1", &[Status(500)], "retry SET guarded, naming 1"),
    ("once proven SET a 1", &[Status(404)], "fail"),
    ("once proven SET a 1", &[NoScripts], "fail"),
    ("once proven SET a 1", &[Status(413)], "resend SET"),
    ("once proven INCR a", &[Crash(400)], "resend INCR guarded, naming 1"),
    ("once proven INCR a", &[Crash(400), Crash(400)], "fail, may have run"),
    ("once proven SET a 1", &[Crash(400), Crash(400)], "resend SET"),

    // Every guarded write keeps a record, under `auto` too.
    ("auto SET a 1", &[LostReply], "retry SET guarded, naming 1"),

    // A write with a lock never leaves the script on a server that has run one.
    ("locked DEL a", &[NoRecord], "resend DEL in a script"),
    ("locked atomic SET a 1; DEL b", &[NoRecord], "fail"),
    ("locked SET a 1", &[NoScripts], "fail"),
    ("locked SET a 1", &[Status(413)], "fail"),
    ("locked SET a 1", &[Crash(400)], "fail, may have run"),

    // Every resend is counted.
    ("once INCR a", &[UnknownHash; 28], "resend INCR guarded, naming 0"),
    ("once INCR a", &[UnknownHash; 29], "resend INCR"),
    ("once SET a 1", &[NoResults; 33], "fail, may have run"),
];

#[test]
fn each_event_leads_where_the_contract_says() {
    for (call, events, expected) in CONTRACT {
        assert_eq!(follow(call, events), *expected, "{call} meets {events:?}");
    }
}

#[test]
fn giving_up_on_a_slice_ends_the_operation() {
    let sets = ["SET a 1", "SET b 1"].map(Command::parse).into();
    let transaction = Arc::new(Operation::list(Route::Transaction, sets, "transaction"));
    let mut ledger = Ledger::new(transaction, ExactlyOnce::On, None);
    receive(&mut ledger, ReplyTooLarge, 0, "");
    let Next::RetryLater(error) = receive(&mut ledger, Refuses(0, READONLY), 0, "") else {
        panic!()
    };
    assert!(ledger.fail_part(error).is_some() && ledger.may_have_run());
}

fn receive(ledger: &mut Ledger, meets: Receives, resends: u32, call: &str) -> Next {
    let mut event = event_of(meets, &ledger.next_part(usize::MAX, &Default::default()));
    ledger.take(&mut event);
    let situation = Situation {
        abilities: with_scripts(call.contains("proven ")),
        resends,
        is_last_attempt: call.contains("last "),
        is_in_outage: call.contains("outage "),
    };
    let (next, change) = decide(ledger, event, &situation);
    ledger.apply(change);
    next
}

fn with_scripts(has_run_guard: bool) -> Abilities {
    let knowledge = Knowledge::default();
    knowledge.note_shown([Ability::Scripts].into_iter().collect());
    knowledge.abilities(has_run_guard)
}

fn follow(call: &str, events: &[Receives]) -> String {
    let lines = call.trim_start_matches(|c: char| !c.is_uppercase()).split("; ");
    let operation = match lines.map(Command::parse).collect::<Vec<_>>() {
        mut one if one.len() == 1 => Operation::command(one.remove(0)),
        sets if call.starts_with("merged ") => Operation::merged("MSET", sets),
        several if call.contains("atomic ") => {
            Operation::list(Route::Transaction, several, "transaction")
        }
        several => Operation::list(Route::Pipeline, several, "pipeline"),
    };
    let exactly_once = match call.split(' ').next() {
        Some("once") => ExactlyOnce::On,
        Some("auto") => ExactlyOnce::Auto,
        _ => ExactlyOnce::Off,
    };
    let fence = call.contains("locked ").then(|| Fence::new("".into(), "".into(), "".into()));
    let mut ledger = Ledger::new(Arc::new(operation), exactly_once, fence.map(Arc::new));
    let next =
        (0..).zip(events).fold(Next::Done, |_, (at, &meets)| receive(&mut ledger, meets, at, call));
    let mut next_part = || {
        let Part { commands, guard, is_in_script, .. } =
            ledger.next_part(usize::MAX, &Default::default());
        let names: Vec<_> = commands.iter().map(|command| &*command.name).collect();
        let guard = guard.map(|guard| format!(" guarded, naming {}", guard.earlier.len()));
        (if names.is_empty() { "nothing".into() } else { names.join(" ") })
            + &guard.unwrap_or_else(|| if is_in_script { " in a script" } else { "" }.into())
    };
    match next {
        Next::Done => "done".into(),
        Next::SendAgain => format!("resend {}", next_part()),
        Next::RetryLater(_) => format!("retry {}", next_part()),
        Next::Fail(_) if ledger.may_have_run() => "fail, may have run".into(),
        Next::Fail(_) => "fail".into(),
    }
}

/// Builds the event that `wire` and `send` would produce.
fn event_of(meets: Receives, part: &Part) -> Event {
    let was_in_script = part.is_in_script;
    let answered = |refused: Option<(usize, &str)>| {
        let entry = |at| match refused {
            Some((place, text)) if place == at => Err(Refusal::new(text.into())),
            _ => Ok(Value::Json("1".into())),
        };
        let evidence = if part.guard.is_some() { Evidence::Settled } else { Evidence::Nothing };
        Event {
            outcome: Outcome::answered((0..part.indexes.len()).map(entry).collect()),
            evidence,
            was_in_script,
        }
    };
    let failed = |error: Error, parts, rejected| {
        let prior = |_| {
            let request = Process::new(0).begin_request(&Arc::default());
            request.abandon();
            PriorRequest { request, place: 0, has_followers: false, sent_at: Moment::now() }
        };
        let may_have_run =
            matches!(rejected, Some(Rejected::Crash(_))) || !error.kind.proves_nothing_ran();
        let evidence = match may_have_run {
            true => Evidence::Unanswered(part.guard.as_ref().map(prior)),
            false => Evidence::Nothing,
        };
        let outcome = Outcome::Failed(Failure { error, parts, may_have_run, rejected });
        Event { outcome, evidence, was_in_script }
    };
    let http = |status| {
        ErrorKind::Http(HttpFailure { status: Some(status), ..HttpFailure::default() }).into()
    };
    let in_words = |status| {
        let refusal = Some(Refusal::new("ERR out of room".into()));
        ErrorKind::Http(HttpFailure { status: Some(status), refusal, ..HttpFailure::default() })
            .into()
    };
    let broken = |connected| {
        ErrorKind::Network { cause: None, connected, request_bytes: 0, thrown: None }.into()
    };
    match meets {
        Success => answered(None),
        Refuses(place, text) => answered(Some((place, text))),
        Status(status) => failed(http(status), 1, None),
        JoinedStatus(status) => failed(http(status), 4, None),
        NoConnection => failed(broken(false), 1, None),
        LostReply => failed(broken(true), 1, None),
        ReplyTooLarge => failed(BadReply::Rejected(Refusal::new(TOO_LARGE.into())).into(), 1, None),
        NoScripts => failed(http(403), 1, Some(Rejected::Script(AbilitySet::default()))),
        NoRecord => failed(http(400), 1, Some(Rejected::Record)),
        Crash(status) => failed(in_words(status), 1, Some(Rejected::Crash(AbilitySet::default()))),
        UnknownHash => failed(http(400), 1, Some(Rejected::Detail)),
        NoResults => Event::unsent(Outcome::ResultsLost),
        LongFreeze => Event::unsent(Outcome::TooOld),
    }
}

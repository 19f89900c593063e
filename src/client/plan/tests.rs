//! The retry contract as a table: a call, what its requests meet in turn, and what follows the last.

use std::sync::Arc;

use tokio::time::Instant;

use super::decide::{Next, decide};
use super::event::{Blame, Event, Evidence, Failure, Outcome};
use super::ledger::Ledger;
use super::part::{Carrier, ExactlyOnce, Part};
use crate::client::database::process::Process;
use crate::client::operation::Operation;
use crate::error::{BadReply, Error, ErrorKind, HttpFailure, Refusal};
use crate::protocol::{Command, Route, Value};
use Meets::*;

#[derive(Clone, Copy, Debug)]
enum Meets {
    Success,
    /// Redis refuses the command at this place, and runs the others.
    Refuses(usize, &'static str),
    Status(u16),
    NoConnection,
    LostReply,
    /// In a request that it shares with three other calls.
    JoinedStatus(u16),
    ReplyTooLarge,
    NoScripts,
    /// The guard could not write its record, and ran nothing.
    NoRecord,
    /// The guard finds a record that was begun, and has no results.
    NoResults,
    /// The guard's records are so old that they may have expired.
    LongFreeze,
}

const READONLY: &str = "READONLY You can't write against a read only replica.";
const TOO_LARGE: &str = "ERR max request size exceeded";
const WRONGTYPE: &str = "WRONGTYPE Operation against a key holding the wrong kind of value";

/// In a call, `;` parts the commands of a pipeline, and `once` stands for `exactlyOnce`.
/// "Retry" takes an attempt and a wait, and "resend" takes neither.
#[rustfmt::skip]
const CONTRACT: &[(&str, &[Meets], &str)] = &[
    // What has not run may always go again, unless it would meet the same answer.
    ("INCR a", &[Success], "done"),
    ("INCR a", &[NoConnection], "retry INCR"),
    ("INCR a", &[Status(429)], "retry INCR"),
    ("INCR a", &[Refuses(0, READONLY)], "retry INCR"),
    ("INCR a", &[Refuses(0, WRONGTYPE)], "fail"),
    ("INCR a", &[Status(401)], "fail"),

    // What may have run goes again only if a repeat does no harm.
    ("GET a", &[LostReply], "retry GET"),
    ("SET a 1", &[Status(503)], "retry SET"),
    ("INCR a", &[Status(503)], "fail, may have run"),
    ("INCR a", &[LostReply], "fail, may have run"),
    ("SET a 1; GET a", &[LostReply], "retry SET GET"),
    ("GET a; DEL a", &[LostReply], "fail, may have run"),
    ("EVAL script 0", &[Refuses(0, "ERR the script's own error")], "fail, may have run"),

    // No later answer makes it unknown again.
    ("SET a 1", &[LostReply, Status(401)], "fail, may have run"),
    ("SET a 1", &[LostReply, Refuses(0, READONLY), Refuses(0, WRONGTYPE)], "fail, may have run"),

    // Of a pipeline only what was refused for the moment goes again, and in its order.
    ("INCR a; INCR b", &[Refuses(1, READONLY)], "retry INCR"),
    ("INCR a; INCR b", &[Refuses(1, WRONGTYPE)], "done"),
    ("SET a 1; SET a 2; GET b", &[Refuses(0, READONLY)], "retry SET SET"),
    ("RPUSH a 1; RPUSH a 2", &[Refuses(0, READONLY)], "done"),

    // The form that we chose for a request costs a call no attempt.
    ("INCR a; DECR b", &[Status(413)], "resend INCR"),
    ("INCR a", &[Status(413)], "fail"),
    ("INCR a", &[JoinedStatus(413)], "resend INCR"),
    ("INCR a", &[JoinedStatus(400)], "resend INCR"),
    ("GET a; STRLEN b", &[ReplyTooLarge], "resend GET"),
    ("GET a", &[ReplyTooLarge], "fail, may have run"),
    ("LPOP a; LPOP b", &[ReplyTooLarge], "fail, may have run"),
    ("merged SET a 1; SET b 2", &[LostReply], "retry MSET"),
    ("merged SET a 1; SET b 2", &[Refuses(0, "ERR unknown command 'MSET'")], "resend SET SET"),

    // Under the guard, any write may go again: the retry names each request that may have run it.
    ("once INCR a", &[LostReply], "retry INCR guarded, naming 1"),
    ("once INCR a", &[Status(504), Status(429), LostReply], "retry INCR guarded, naming 2"),
    ("once INCR a", &[LostReply, Status(401)], "fail, may have run"),
    ("once INCR a", &[LostReply, Refuses(0, WRONGTYPE)], "fail"),
    ("once LPOP a; LPOP b", &[ReplyTooLarge], "resend nothing guarded, naming 1"),
    ("once GET a; INCR b", &[ReplyTooLarge, ReplyTooLarge], "fail, may have run"),
    ("once GET a; SET b 1", &[ReplyTooLarge, ReplyTooLarge], "fail, may have run"),
    ("once INCR a; SET b 1", &[ReplyTooLarge, Success, LongFreeze], "resend SET guarded, naming 0"),
    ("once atomic INCR a; SET b 1", &[ReplyTooLarge, Success, LongFreeze], "fail, may have run"),
    ("once SET a 1", &[LostReply, NoResults], "fail, may have run"),
    ("once INCR a; BLPOP b 1", &[LostReply], "retry INCR guarded, naming 1"),
    ("once GET a", &[LostReply], "retry GET"),

    // It leaves the guard only if it has not run there, or a repeat does no harm.
    ("once INCR a", &[NoScripts], "resend INCR"),
    ("once INCR a", &[Status(413)], "resend INCR"),
    ("once LPOP a", &[NoRecord], "resend LPOP"),
    ("once LPOP a", &[LostReply, NoRecord], "fail, may have run"),
    ("once SET a 1", &[LostReply, NoScripts], "resend SET"),
    ("once INCR a", &[LostReply, NoScripts], "fail, may have run"),
    ("once SET a 1", &[LostReply, LongFreeze], "resend SET guarded, naming 0"),
    ("once INCR a", &[LostReply, LongFreeze], "fail, may have run"),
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
    meet(&mut ledger, ReplyTooLarge);
    let Next::RetryLater(error) = meet(&mut ledger, Refuses(0, READONLY)) else { panic!() };
    assert!(ledger.give_up(error).is_some() && ledger.may_have_run());
}

fn meet(ledger: &mut Ledger, meets: Meets) -> Next {
    let mut event = event_of(meets, &ledger.next_part(usize::MAX, Default::default()));
    ledger.take(&mut event);
    let (next, change) = decide(ledger, event);
    ledger.apply(change);
    next
}

fn follow(call: &str, events: &[Meets]) -> String {
    let lines = call.trim_start_matches(|c: char| !c.is_uppercase()).split("; ");
    let operation = match lines.map(Command::parse).collect::<Vec<_>>() {
        mut one if one.len() == 1 => Operation::command(one.remove(0)),
        sets if call.starts_with("merged ") => Operation::merged("MSET", sets),
        several if call.contains("atomic ") => {
            Operation::list(Route::Transaction, several, "transaction")
        }
        several => Operation::list(Route::Pipeline, several, "pipeline"),
    };
    let mut ledger = Ledger::new(
        Arc::new(operation),
        if call.starts_with("once ") { ExactlyOnce::On } else { ExactlyOnce::Off },
        None,
    );
    let next = events.iter().fold(Next::Done, |_, &meets| meet(&mut ledger, meets));
    let mut next_part = || {
        let Part { commands, guard, .. } = ledger.next_part(usize::MAX, Default::default());
        let names: Vec<_> = commands.iter().map(|command| &*command.name).collect();
        let guard = guard.map(|guard| format!(" guarded, naming {}", guard.earlier.len()));
        (if names.is_empty() { "nothing".into() } else { names.join(" ") })
            + &guard.unwrap_or_default()
    };
    match next {
        Next::Done => "done".into(),
        Next::SendAgain => format!("resend {}", next_part()),
        Next::RetryLater(_) => format!("retry {}", next_part()),
        Next::Fail(_) if ledger.may_have_run() => "fail, may have run".into(),
        Next::Fail(_) => "fail".into(),
    }
}

/// As `wire` and `send` make it.
fn event_of(meets: Meets, part: &Part) -> Event {
    let was_in_script = part.is_in_script();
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
    let failed = |error: Error, parts, blame| {
        let carrier = |_| Carrier {
            request: Process::new(0).begin_request(&Arc::default()).0,
            place: 0,
            sent_at: Instant::now(),
        };
        let evidence = match error.kind.proves_nothing_ran() {
            true => Evidence::Nothing,
            false => Evidence::Unanswered(part.guard.as_ref().map(carrier)),
        };
        Event { outcome: Outcome::Failed(Failure { error, parts, blame }), evidence, was_in_script }
    };
    let http = |status| {
        ErrorKind::Http(HttpFailure { status: Some(status), ..HttpFailure::default() }).into()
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
        NoScripts => failed(http(403), 1, Some(Blame::Script)),
        NoRecord => failed(http(400), 1, Some(Blame::Record)),
        NoResults => Event::unsent(Outcome::Unknown),
        LongFreeze => Event::unsent(Outcome::TooOld),
    }
}

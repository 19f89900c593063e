//! The rare branches that the safety argument relies on. A campaign must reach each of them.
//!
//! The client marks its own branches. Those of the Lua scripts are seen here, in their answers.

use serde_json::{Value as Json, json};

use super::gateway::{Form, Request};
use super::history::History;
use crate::coverage::count_if;

pub(super) const RELIED_ON: [&str; 16] = [
    "a retry is too old to trust a record",
    "a follower's record is out of date",
    "a retry only asks for results",
    "a failed script is sent again",
    "a write stays in the guard for lack of evidence",
    "a write cancels first",
    "a later write keeps a forwarded one from its retry",
    "the list or a slot stops a late request",
    "the server refuses the mark or the list",
    "a hedge finds that its record may have been evicted",
    "a record has a mark and no results, or may have been evicted",
    "a record shrinks",
    "a late shrinking finds a newer record",
    "a retry gets the results of an earlier request",
    "a slower copy finds the record of the quicker one",
    "another process writes a key between a write and its retry",
];

pub(super) fn mark_response(request: &Request, body: &str) {
    let result = &serde_json::from_str::<Json>(body).unwrap_or_default()["result"];
    if request.shrinks_a_record() {
        count_if(*result == 1, "a record shrinks");
        count_if(*result == 0, "a late shrinking finds a newer record");
    } else if request.form() == Form::Guarded {
        let (answer, text) = (&result[1], result[1].as_str().unwrap_or_default());
        count_if(*answer == 0, "the list or a slot stops a late request");
        count_if(text.starts_with("OOM"), "the server refuses the mark or the list");
        count_if(
            text.starts_with("TRYAGAIN"),
            "a hedge finds that its record may have been evicted",
        );
        count_if(
            answer.as_array().is_some_and(|replies| replies.contains(&json!(1))),
            "a record has a mark and no results, or may have been evicted",
        );
    }
}

/// Looks at each guarded request that reached Redis with a write which an earlier one had run.
pub(super) fn count_repeats(history: &History) {
    let steps = history.calls.iter().flat_map(|call| call.steps.iter().filter(|it| it.is_write()));
    for step in steps {
        let Some(run) = history.executions.iter().position(|it| it.words == step.words) else {
            continue;
        };
        let (first, ran_at) = (history.request_of(run).1, history.executions[run].landing);
        for (at, landing) in history.landings.iter().enumerate().skip(ran_at + 1) {
            let Some(later) = landing.request.map(|number| &history.requests[number]) else {
                continue;
            };
            let Some(own_number) = first.guard_numbers.first() else { continue };
            if landing.status != Some(200) || !later.words.contains(step.mark()) {
                continue;
            }
            let place = later.guard_numbers.iter().position(|number| number == own_number);
            count_if(place == Some(0), "a slower copy finds the record of the quicker one");
            let is_retry =
                count_if(place > Some(0), "a retry gets the results of an earlier request");
            let mut between = (run + 1..history.executions.len())
                .take_while(|&other| history.executions[other].landing < at);
            let is_anothers_write = |other: usize| {
                let (words, request) =
                    (&history.executions[other].words, history.landing_of(other).request);
                words[..2] == [b"SET".to_vec(), step.words[1].clone()]
                    && request
                        .is_some_and(|number| history.requests[number].process != first.process)
            };
            count_if(
                is_retry && between.any(is_anothers_write),
                "another process writes a key between a write and its retry",
            );
        }
    }
}

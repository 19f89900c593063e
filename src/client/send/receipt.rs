//! Accounts for one copy of a request, in `stats()`, on the attempt diagnostics channel and under
//! `NODE_DEBUG`.

use std::sync::Arc;

use tokio::time::Instant;

use super::attempt::Attempt;
use crate::client::meter::Stats;
use crate::client::plan::event::{Failure, Outcome};
use crate::client::plan::part::Part;
use crate::client::wire::Wire;
use crate::error::{ErrorKind, RefusalKind, one_line, redact, status};
use crate::observer::Trace;
use crate::protocol::{describe, guard};
use crate::transport::HttpResponse;

/// The totals are recorded on drop, so that an abandoned request counts too.
pub(super) struct Receipt<'a> {
    attempts: &'a [Arc<Attempt>],
    wire: &'a Wire,
    is_hedge: bool,
    sent_at: Instant,
    /// Stays `None` if the request is cancelled before it ends.
    outcome: Option<&'static str>,
    status: Option<u16>,
    pub response_bytes: usize,
    billed_commands: usize,
}

impl<'a> Receipt<'a> {
    pub(super) fn open(attempts: &'a [Arc<Attempt>], wire: &'a Wire, is_hedge: bool) -> Self {
        let receipt = Self {
            attempts,
            wire,
            is_hedge,
            sent_at: Instant::now(),
            outcome: None,
            status: None,
            response_bytes: 0,
            billed_commands: bill(wire, None, &[]),
        };
        receipt.charge([wire.request.bytes()], |stats, is_retry, [bytes]| {
            stats.requests += 1;
            stats.retries += usize::from(is_retry && !is_hedge);
            stats.hedges += usize::from(is_hedge);
            stats.request_bytes += bytes;
        });
        receipt
    }

    pub(super) fn note_response(&mut self, response: &HttpResponse) {
        (self.status, self.response_bytes) = (response.status, response.bytes());
    }

    /// `inner_commands` is the number of billed commands that the guard says it ran.
    pub(super) fn close(
        mut self,
        outcomes: &Result<Vec<Outcome>, Failure>,
        inner_commands: Option<usize>,
    ) {
        self.outcome = Some(match outcomes.as_ref().map_err(|failure| &*failure.error.kind) {
            Ok(_) => "ok",
            Err(ErrorKind::Http(_)) => "http",
            Err(ErrorKind::Reply { .. }) => "reply",
            Err(ErrorKind::Timeout) => "timeout",
            Err(_) => "network",
        });
        self.billed_commands = match outcomes {
            Err(Failure { error, may_have_run: false, .. }) if inner_commands.is_none() => {
                let is_run_and_refused = error.kind.status().is_some_and(status::may_be_from_redis)
                    && error.kind.refusal_kind().is_some_and(|kind| {
                        !matches!(kind, RefusalKind::Temporary | RefusalKind::Quota)
                    });
                is_run_and_refused.into()
            }
            outcomes => bill(self.wire, inner_commands, outcomes.as_deref().unwrap_or_default()),
        };
    }

    /// Such as `SET job:1; guarded; attempt 1; ok, HTTP 200; 12.3 ms`.
    fn debug_line(&self) -> String {
        let Wire { parts, destination, .. } = self.wire;
        let commands_of = |part: &Arc<Part>| -> Vec<_> {
            part.indexes.iter().map(|&index| part.operation.commands[index].clone()).collect()
        };
        let commands: Vec<_> = parts.iter().flat_map(commands_of).collect();
        let lead = parts.iter().find(|part| part.is_write()).unwrap_or(&parts[0]);
        let guard = match lead.unguarded {
            _ if self.wire.id().is_some() && lead.commands.is_empty() => {
                "only reads its record".into()
            }
            _ if self.wire.id().is_some() => "guarded".into(),
            Some(why) => format!("not guarded: exactlyOnce is off{}", why.reason(&lead.commands)),
            None if lead.is_write() => "not guarded: exactlyOnce is false".into(),
            None => "not guarded: it writes no data".to_owned(),
        };
        let attempt = self.attempts.iter().map(|attempt| attempt.number).max().unwrap_or(1);
        let hedge = if self.is_hedge { ", hedge" } else { "" };
        let outcome = self.outcome.unwrap_or("cancelled");
        let status = self.status.map_or(String::new(), |status| format!(", HTTP {status}"));
        let millis = self.sent_at.elapsed().as_secs_f64() * 1000.0;
        let line = format!(
            "{}; {guard}; attempt {attempt}{hedge}; {outcome}{status}; {millis:.1} ms",
            describe(&commands)
        );
        one_line(redact(&line, &destination.token))
    }

    /// Each client that shared the request counts it, and `amounts` are split by number of
    /// commands.
    fn charge<const N: usize>(
        &self,
        amounts: [usize; N],
        add: impl Fn(&mut Stats, bool, [usize; N]),
    ) {
        let mut payers: Vec<(&Attempt, usize, bool)> = Vec::new();
        for attempt in self.attempts {
            let is_same = |it: &(&Attempt, _, _)| {
                Arc::ptr_eq(&it.0.destination.meter, &attempt.destination.meter)
            };
            let at = payers.iter().position(is_same).unwrap_or_else(|| {
                payers.push((attempt, 0, false));
                payers.len() - 1
            });
            payers[at].1 += attempt.part.indexes.len();
            payers[at].2 |= attempt.number > 1;
        }
        let (total, mut before) = (payers.iter().map(|it| it.1).sum::<usize>(), 0);
        for (attempt, commands, is_retry) in payers {
            let share = |amount| amount * (before + commands) / total - amount * before / total;
            add(&mut attempt.destination.meter.lock(), is_retry, amounts.map(share));
            before += commands;
        }
    }
}

impl Drop for Receipt<'_> {
    fn drop(&mut self) {
        self.charge([self.billed_commands, self.response_bytes], |stats, _, [billed, bytes]| {
            stats.failures += usize::from(self.outcome.is_some_and(|outcome| outcome != "ok"));
            stats.billed_commands += billed;
            stats.response_bytes += bytes;
        });
        if self.wire.destination.observer.wants_debug() {
            self.wire.destination.observer.debug(self.debug_line());
        }
        let Self { attempts, wire, .. } = self;
        let Some(attempt) = attempts.iter().find(|each| each.destination.observer.wants_traces())
        else {
            return;
        };
        attempt.destination.observer.trace(Trace {
            label: match attempts.len() {
                1 => attempt.part.operation.label.clone(),
                calls => format!("{calls} joined calls"),
            },
            url: attempt.destination.endpoint.text.clone(),
            attempt: attempt.number,
            hedge: self.is_hedge,
            commands: wire.parts.iter().map(|part| part.commands.len()).sum(),
            billed_commands: self.billed_commands,
            request_bytes: wire.request.bytes(),
            response_bytes: self.response_bytes,
            duration_ms: self.sent_at.elapsed().as_secs_f64() * 1000.0,
            outcome: self.outcome.unwrap_or("cancelled"),
            http_status: self.status,
        });
    }
}

/// Upstash bills each command, each script, and each command in a script. Commands inside a
/// caller's script cannot be counted here. With no `outcomes`, every command is assumed to have
/// run.
fn bill(wire: &Wire, inner_commands: Option<usize>, outcomes: &[Outcome]) -> usize {
    let commands = wire.parts.iter().flat_map(|part| &part.commands).map(|it| &**it);
    let sent = if wire.is_in_script() {
        // The guard reads once. With a record, it also stores its results and any mark.
        let own = 1 + wire.id().map_or(0, |_| 1 + usize::from(guard::needs_mark(commands.clone())));
        1 + inner_commands.unwrap_or_else(|| own + guard::billed_commands(commands))
    } else {
        commands.filter(|command| command.is_billed()).count()
    };
    let inside = |at: usize| {
        let commands_inside = wire.parts[at].operation.commands_inside?;
        Some(match outcomes.get(at) {
            Some(Outcome::Answered { entries, .. }) => {
                entries.iter().flatten().map(commands_inside).sum()
            }
            Some(_) => 0,
            None => 2,
        })
    };
    sent + (0..wire.parts.len()).filter_map(inside).sum::<usize>()
}

//! Sends the parts of some keys to `restore.lua`, in one request.

use std::sync::{Arc, LazyLock};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::steps::{Ending, Steps};
use crate::client::{Ability, Call, Driver, Operation, Pace, Place};
use crate::error::{BadReply, Error, ErrorKind, Refusal, RefusalKind, Result};
use crate::helpers::common::too_large::halve;
use crate::helpers::values::bytes::explain_raw_body;
use crate::protocol::guard::{RECORD_LIFE, temporary_key};
use crate::protocol::script::{JOIN, own_script};
use crate::protocol::{Argument, Command, Decoded, Value};

static SCRIPT: LazyLock<String> = LazyLock::new(|| {
    own_script(&[JOIN, include_str!("hex.lua"), include_str!("restore.lua")])
        .replace("RECORD_SECONDS", &RECORD_LIFE.as_secs().to_string())
});

struct Store {
    call: Arc<Call>,
    pace: Arc<Pace>,
    place: Place,
    keeps_existing: bool,
}

/// Returns, for each part, whether the part stored its key. The list ends at the first failure. The
/// keys are reserved before this function returns, which keeps the parts of one key in order.
pub(super) fn store(
    call: &Arc<Call>,
    pace: &Arc<Pace>,
    parts: Vec<Steps>,
    keeps_existing: bool,
) -> BoxFuture<'static, Vec<Result<bool>>> {
    let place = call.reserve_writes(parts.iter().map(|part| &*part.key));
    let store = Store { call: call.clone(), pace: pace.clone(), place, keeps_existing };
    async move {
        let (mut outcomes, mut count) = (Vec::new(), parts.len());
        while outcomes.len() < parts.len() && outcomes.last().is_none_or(Result::is_ok) {
            count = count.min(parts.len() - outcomes.len());
            let next = &parts[outcomes.len()..][..count];
            match store.by_script(next).await {
                Ok(stored) => outcomes.extend(stored),
                Err(error) if store.is_without_scripts(&error, next) => {
                    for part in next {
                        outcomes.push(store.without_script(part).await);
                        if outcomes.last().is_some_and(Result::is_err) {
                            break;
                        }
                    }
                }
                Err(error) if halve(&mut count, &error) => {}
                // The guard may be off only because the request is too large for a proxy.
                Err(error) if has_no_guard(&error) && count > 1 => count /= 2,
                Err(error) => outcomes.push(Err(error)),
            }
        }
        if let Some(Err(error)) = outcomes.last() {
            store.clean_up_after(error, &parts[outcomes.len() - 1]).await;
        }
        outcomes
    }
    .boxed()
}

impl Store {
    async fn by_script(&self, parts: &[Steps]) -> Result<Vec<Result<bool>>> {
        let script = Operation {
            label: format!("restore of the key {}", parts[0].key),
            commands_inside: Some(|answer| commands_run(answer).unwrap_or_default()),
            // Without the guard, a retry would add a piece twice.
            needs_script: true,
            ..Operation::command(self.script_for(parts))
        };
        let (answer, attempts) = self.prepare(script).value().await?;
        let mut answer = Decoded::of_value(&answer, false)?.items()?.into_iter().skip(1);
        let stored = answer.next().ok_or(BadReply::Unexpected)?.byte_strings()?;
        let mut outcomes: Vec<_> = stored.iter().map(|outcome| Ok(outcome == b"1")).collect();
        if let Some(failed) = parts.get(stored.len()) {
            let (name, message) = answer.next().zip(answer.next()).ok_or(BadReply::Unexpected)?;
            let refusal =
                Refusal::new(self.call.redacted(&String::from_utf8_lossy(&message.bytes()?)));
            outcomes.push(Err(refused(&failed.key, &name.text()?, refusal).after(attempts)));
        }
        Ok(outcomes)
    }

    fn script_for(&self, parts: &[Steps]) -> Command {
        let shared_key = temporary_key(&self.call.unique_id());
        let (mut keys, mut arguments) =
            (vec![Argument::from(&*shared_key)], vec![usize::from(self.keeps_existing).into()]);
        for part in parts {
            keys.push((*part.key).into());
            let (key, temporary) =
                (keys.len(), part.own_keys.as_ref().map_or(1, |_| keys.len() + 1));
            keys.extend(part.own_keys.iter().flatten().map(|key| Argument::from(&**key)));
            let ending = match part.ending {
                Ending::More => "MORE".into(),
                Ending::Last { expires_at: None } => "NEVER".into(),
                Ending::Last { expires_at: Some(time) } => time.to_string().into(),
            };
            arguments.extend([
                key.into(),
                temporary.into(),
                usize::from(part.has_begun).into(),
                ending,
                part.commands.into(),
            ]);
            arguments.extend(part.argv.iter().map(|argument| Argument::from(argument.as_str())));
        }
        let head = vec!["EVAL".into(), SCRIPT.as_str().into(), keys.len().into()];
        let mut script =
            Command::new(&[head, keys, arguments].into_iter().flatten().collect::<Vec<_>>());
        script.names_all_its_keys = true;
        script
    }

    /// Whether to fall back to plain commands. If the server has run scripts before, the error is
    /// the server's own refusal, and not the client's `Unsupported`.
    fn is_without_scripts(&self, error: &Error, parts: &[Steps]) -> bool {
        match error.kind.refusal_kind() {
            Some(RefusalKind::Forbidden) => parts.iter().all(|part| part.without_script.is_some()),
            _ => has_no_guard(error) && self.call.lacks(Ability::Scripts),
        }
    }

    async fn without_script(&self, Steps { key, without_script, .. }: &Steps) -> Result<bool> {
        let feature = format!("restore of the key {key}");
        let commands =
            without_script.as_ref().ok_or_else(|| ErrorKind::needs(&feature, "allows scripts"))?;
        let Some(command) = commands.first() else { return Ok(false) };
        let label = format!("Redis {} {key}", command.name);
        let sent = self.prepare(Operation { label, ..Operation::command(command.clone()) });
        Ok(sent.value().await.map_err(|error| explain_raw_body(&feature, error))?.0.is_text("OK"))
    }

    /// A full server may refuse the whole script, and the temporary keys then keep the server full.
    async fn clean_up_after(&self, error: &Error, part: &Steps) {
        let is_full = error.kind.refusal_kind() == Some(RefusalKind::Full);
        if let Some([temporary, scratch]) = part.own_keys.as_ref().filter(|_| is_full) {
            let delete = Operation::command(Command::of_texts(&["DEL", temporary, scratch]));
            Driver::new(&self.call, delete.auxiliary()).value().await.ok();
        }
    }

    fn prepare(&self, operation: Operation) -> Driver {
        Driver::new(&self.call, Operation { pace: Some(self.pace.clone()), ..operation })
            .in_place(&self.place)
    }
}

fn commands_run(answer: &Value) -> Option<usize> {
    answer.json().strip_prefix('[')?.split(',').next()?.parse().ok()
}

fn has_no_guard(error: &Error) -> bool {
    matches!(*error.kind, ErrorKind::Unsupported(_))
}

fn refused(key: &str, command: &str, refusal: Refusal) -> Error {
    if refusal.kind == RefusalKind::NotInScript || refusal.is_about_a_missing_command() {
        return ErrorKind::needs(&format!("restore of the key {key}"), &format!("has {command}"))
            .into();
    }
    Error::reply(format!("Redis {command} {key}"), refusal.into())
}

//! Sends the reads of a backup, and gives their results as bytes.

use std::sync::{Arc, LazyLock};

use tokio::sync::Mutex;

use crate::client::{Ability, Call, Driver, Operation, Setup};
use crate::error::{BadReply, Error, ErrorKind, RefusalKind, Result, Wording};
use crate::helpers::PATIENT;
use crate::helpers::common::too_large::{Slice, read_in_slices};
use crate::helpers::values::bytes::note_base64;
use crate::limits::{LARGE_BYTES, MIB, REPLY_BYTES};
use crate::protocol::script::{JOIN, hash_of, own_script};
use crate::protocol::{Command, Decoded, Route, Value};

/// A larger reply is dropped and requested in parts, which bounds memory use even if the server has
/// no limit on replies.
pub(super) const WANTED_REPLY_BYTES: usize = 8 * MIB;
const FIRST_SLICE_BYTES: usize = 4 * MIB;
const WITHOUT_TRANSACTIONS: &str = "the server refuses transactions, so a key that is replaced \
                                    during this dump may be saved with its other expiry";

static SCRIPT: LazyLock<String> =
    LazyLock::new(|| own_script(&[JOIN, include_str!("hex.lua"), include_str!("read.lua")]));

pub(super) struct Reader {
    pub call: Arc<Call>,
    /// The name that starts each error message, such as `dump`.
    purpose: &'static str,
    /// Reads that start together share one question about the server.
    asking: Mutex<()>,
}

/// A command on one key, whose other arguments may be any bytes.
pub(super) struct Read {
    /// Such as `HPEXPIRETIME` or `XINFO GROUPS`.
    pub name: &'static str,
    pub arguments: Vec<Vec<u8>>,
}

impl Reader {
    pub(super) fn new(setup: &Setup, purpose: &'static str) -> Self {
        Self { call: setup.call(PATIENT), purpose, asking: Mutex::default() }
    }

    /// `key` can be any key that the token may read.
    async fn sends_base64(&self, key: &str) -> Result<bool> {
        let (_asking, call) = (self.asking.lock().await, &self.call);
        if call.is_unknown(Ability::Base64) || !call.has_shown(Ability::ExpiryTimes) {
            let questions = ["TYPE", "PEXPIRETIME"].map(|name| Command::on_key(name, key));
            let mut answers =
                self.send(Route::Pipeline, questions.into(), true, REPLY_BYTES).await?;
            note_base64(call, &answers.remove(0).map_err(|error| self.about(key, error))?);
            if is_forbidden(&answers[0]) {
                let need = "allows PEXPIRETIME, as Redis 7 does";
                return Err(ErrorKind::needs(self.purpose, need).into());
            }
            call.note(Ability::ExpiryTimes, true);
        }
        Ok(call.has_shown(Ability::Base64))
    }

    pub(super) async fn has_field_expiries(&self, hash: &str) -> Result<bool> {
        let _asking = self.asking.lock().await;
        if self.call.is_unknown(Ability::FieldExpiries) {
            let question = Command::of_texts(&["HPEXPIRETIME", hash, "FIELDS", "1", "field"]);
            let answers = self.send(Route::Pipeline, vec![question], false, REPLY_BYTES).await?;
            self.call.note(Ability::FieldExpiries, !is_forbidden(&answers[0]));
        }
        Ok(self.call.has_shown(Ability::FieldExpiries))
    }

    /// Runs the commands in one transaction, or in a pipeline if the server refuses transactions.
    pub(super) async fn at_once(&self, commands: Vec<Command>) -> Result<Vec<Result<Decoded>>> {
        if !self.call.lacks(Ability::Transactions) {
            match self.decoded(Route::Transaction, commands.clone(), WANTED_REPLY_BYTES).await {
                // The pipeline below shows whether one command or every transaction is refused.
                Err(error) if error.kind.is_permanent() && is_refusal(&error) => {}
                outcome => return outcome,
            }
        }
        let results = self.decoded(Route::Pipeline, commands, WANTED_REPLY_BYTES).await?;
        if !results.iter().any(is_forbidden) {
            self.call.note(Ability::Transactions, false);
            self.call.warn_once(WITHOUT_TRANSACTIONS);
        }
        Ok(results)
    }

    /// Fails as a whole if any result is too large.
    pub(super) async fn decoded(
        &self,
        route: Route,
        commands: Vec<Command>,
        reply_limit: usize,
    ) -> Result<Vec<Result<Decoded>>> {
        let key = commands.iter().find_map(|command| command.keys.first().cloned());
        let in_base64 = self.sends_base64(key.as_deref().unwrap_or_default()).await?;
        let results = self.send(route, commands, in_base64, reply_limit).await?;
        let decode = |result: Result<Value>| match result {
            Err(error) if error.kind.is_too_large() => Err(error),
            Ok(value) if !in_base64 && value.may_be_garbled() => {
                let problem = "obeys Upstash-Encoding: base64";
                Ok(Err(ErrorKind::needs("reading bytes", problem).into()))
            }
            result => Ok(result.and_then(|value| Ok(Decoded::of_value(&value, in_base64)?))),
        };
        results.into_iter().map(decode).collect()
    }

    /// Runs one read, and fetches the result in slices if it is too large for one reply.
    pub(super) async fn of_any_size(&self, key: &str, read: &Read) -> Result<Decoded> {
        match self.alone(read.command(key), REPLY_BYTES).await {
            Err(too_large) if too_large.kind.is_too_large() => {
                self.in_slices(key, read).await.map_err(|error| match error.kind.refusal_kind() {
                    Some(RefusalKind::Forbidden) => too_large,
                    _ => error,
                })
            }
            outcome => outcome,
        }
    }

    pub(super) async fn alone(&self, command: Command, reply_limit: usize) -> Result<Decoded> {
        self.decoded(Route::Pipeline, vec![command], reply_limit).await?.remove(0)
    }

    /// `INFO` names no key, so it is safe to send from a client with a prefix.
    pub(super) async fn info(&self) -> Result<String> {
        let info =
            Operation { has_prefix: true, ..Operation::command(Command::of_texts(&["INFO"])) };
        let (text, _) = Driver::new(&self.call, info.auxiliary()).value().await?;
        Ok(Decoded::of_value(&text, false)?.text()?)
    }

    pub(super) async fn write(&self, command: Command) -> Result<()> {
        Driver::new(&self.call, Operation::command(command).auxiliary()).value().await.map(drop)
    }

    async fn in_slices(&self, key: &str, read: &Read) -> Result<Decoded> {
        let slice = |start: usize, size: usize| async move {
            let command = read.in_script(key, start + 1, start + size);
            let [hash, length, bytes] = self.alone(command, REPLY_BYTES).await?.tuple()?;
            Ok(Slice { bytes: bytes.bytes()?, length: length.parsed()?, hash: hash.text()? })
        };
        let text =
            read_in_slices(FIRST_SLICE_BYTES, slice).await?.ok_or_else(|| self.changed(key))?;
        Ok(Decoded::of_resp(&mut &text[..]).ok_or(BadReply::Unexpected)?)
    }

    async fn send(
        &self,
        route: Route,
        commands: Vec<Command>,
        in_base64: bool,
        reply_limit: usize,
    ) -> Result<Vec<Result<Value>>> {
        let list =
            Operation { in_base64, reply_limit, ..Operation::list(route, commands, self.purpose) };
        let mut report = Driver::new(&self.call, list.auxiliary()).report().await;
        report.failure.take().map_or_else(|| Ok(report.take_results()), Err)
    }

    pub(super) fn changed(&self, key: &str) -> Error {
        self.unreadable(key, "the key changed while it was read, and the server would not copy it")
    }

    pub(super) fn unreadable(&self, key: &str, why: &str) -> Error {
        self.about(key, ErrorKind::Unsupported(why.into()).into())
    }

    /// Adds the key's name to the error, and a hint on how to exclude the key.
    pub(super) fn about(&self, key: &str, mut error: Error) -> Error {
        let label = format!(
            "{} of the key {key} (to leave it out, use exclude or --exclude)",
            self.purpose
        );
        match &mut *error.kind {
            ErrorKind::Unsupported(why) if !why.starts_with(&label) => {
                *why = format!("{label}: {why}")
            }
            _ => error.label(&label, Wording::WithBody),
        }
        error
    }
}

/// Whether the server refused the request's commands. A temporary refusal, a quota, a size limit
/// and a bad token do not count.
pub(super) fn is_refusal(error: &Error) -> bool {
    error.kind.refusal().is_some_and(|it| !it.is_about_any_request())
        && error.kind.status() != Some(401)
}

fn is_forbidden<T>(result: &Result<T>) -> bool {
    result.as_ref().is_err_and(|error| error.kind.refusal_kind() == Some(RefusalKind::Forbidden))
}

impl Read {
    pub(super) fn new(
        name: &'static str,
        arguments: impl IntoIterator<Item = impl Into<Vec<u8>>>,
    ) -> Self {
        Self { name, arguments: arguments.into_iter().map(Into::into).collect() }
    }

    pub(super) fn bare(name: &'static str) -> Self {
        Self { name, arguments: Vec::new() }
    }

    pub(super) fn command(&self, key: &str) -> Command {
        let arguments = self.arguments.iter().map(|argument| str::from_utf8(argument).ok());
        let argv = self.name.split(' ').chain([key]).map(Some).chain(arguments);
        match argv.collect::<Option<Vec<_>>>() {
            Some(argv) => Command::of_texts(&argv),
            None => self.in_script(key, 0, 0),
        }
    }

    fn in_script(&self, key: &str, first: usize, last: usize) -> Command {
        let mut argv = vec!["EVAL_RO".into(), SCRIPT.as_str().into(), 1.into(), key.into()];
        argv.extend([first.into(), last.into()]);
        argv.extend(self.name.split(' ').map(|argument| hex::encode(argument).into()));
        argv.push("-".into());
        // Finding a field by its SHA-1 is slow, so only a sliced read sends the hash for the name.
        let encoded = |argument: &Vec<u8>| match self.name {
            "HPEXPIRETIME" if first > 0 && argument.len() > LARGE_BYTES => {
                format!("#{}", hash_of(argument))
            }
            _ => hex::encode(argument),
        };
        argv.extend(self.arguments.iter().map(|argument| encoded(argument).into()));
        Command::new(&argv)
    }
}

//! What a helper hands over: commands, and all that decides how they may be sent.

use std::borrow::Borrow;
use std::sync::Arc;

use super::database::admission::Priority;
use super::pace::Pace;
use super::quirks::Quirks;
use crate::error::{Error, ErrorKind, HttpFailure, Refusal, RefusalKind, status};
use crate::limits::{LARGE_BYTES, REPLY_BYTES};
use crate::protocol::{Command, Effect, Prefix, Request, Route, Value, effect_of_all, entry_json};

#[derive(Clone)]
pub(crate) struct Operation {
    pub commands: Vec<Arc<Command>>,
    pub form: Form,
    pub reading: Reading,
    pub label: String,
    /// With this, a refused command is labelled by its key.
    pub key_label: Option<fn(&str) -> String>,
    pub quirks: Quirks,
    pub order: Order,
    pub priority: Priority,
    /// What a repeat does, where the caller knows more than the commands show.
    pub declared_effect: Option<Effect>,
    /// The operation only supports the call's own commands, so it does not affect `mayHaveRun`.
    pub is_auxiliary: bool,
    /// For one of this package's scripts, works out from the result how many commands the script
    /// ran.
    pub commands_inside: Option<fn(&Value) -> usize>,
    pub reply_limit: usize,
    /// The commands already have the client's prefix.
    pub has_prefix: bool,
    pub in_base64: bool,
    /// A `KEYS` or a `SCAN` also gives the guard's keys.
    pub shows_own_keys: bool,
    /// A result that is not UTF-8 is refused, if the call's settings also ask for the check.
    pub checks_text: bool,
    /// The operation runs in the guard script or not at all, whatever the settings.
    pub needs_script: bool,
    /// Shared by the operations of one batch.
    pub pace: Option<Arc<Pace>>,
    pub forwarded: Option<Forwarded>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    Plain(Route),
    /// `GET /get/<key>`, where the server has that path.
    GetByPath,
    /// Commands of one name, sent as the one command of this name.
    Merged(&'static str),
}

/// What the helper wants from a reply, so that it is read only once.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reading {
    Json,
    Text,
    WholeObject,
}

/// How the operation is ordered relative to other calls on its keys.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    /// The operation waits for no other call, so that clean-up never waits for a stalled write.
    Any,
    /// Call order is kept only under `autoPipeline`, where the calls may share a request.
    WhenPipelined,
    /// Call order is kept whatever the settings.
    Strict,
}

/// A request that a program built. It is sent unchanged whenever possible.
#[derive(Clone)]
pub(crate) struct Forwarded {
    pub request: Request,
    pub identity: Option<Identity>,
}

/// The link, and the `init` object of a `fetch` on that link's thread.
pub(super) type Identity = (usize, u64);

impl Operation {
    pub(crate) fn command(command: Command) -> Self {
        let label = ["Redis ", &command.name].concat();
        Self::new(Form::Plain(Route::Command), [command], label)
    }

    pub(crate) fn list(route: Route, mut commands: Vec<Command>, label: &str) -> Self {
        // Redis only queues the commands after a `MULTI`, but the guard would run them at once.
        if commands.iter().any(|command| command.name == "MULTI") {
            commands.iter_mut().for_each(|command| command.runs_in_scripts = false);
        }
        Self::new(Form::Plain(route), commands, label.into())
    }

    pub(crate) fn get(key: &str, label: String) -> Self {
        let operation = Self::new(Form::GetByPath, [Command::on_key("GET", key)], label);
        Self { reading: Reading::Text, quirks: Quirks::SeedRead, ..operation }
    }

    pub(crate) fn merged(name: &'static str, commands: Vec<Command>) -> Self {
        Self::new(Form::Merged(name), commands, ["Redis ", name].concat())
    }

    fn new(form: Form, commands: impl IntoIterator<Item = Command>, label: String) -> Self {
        Self {
            commands: commands.into_iter().map(Arc::new).collect(),
            form,
            reading: Reading::Json,
            label,
            key_label: None,
            quirks: Quirks::None,
            order: Order::Any,
            priority: Priority::Normal,
            declared_effect: None,
            is_auxiliary: false,
            commands_inside: None,
            reply_limit: REPLY_BYTES,
            has_prefix: false,
            in_base64: false,
            shows_own_keys: false,
            checks_text: false,
            needs_script: false,
            pace: None,
            forwarded: None,
        }
    }

    pub(crate) fn auxiliary(self) -> Self {
        Self { is_auxiliary: true, ..self }
    }

    /// For a script of ours that reads a key, and gives 1 if it then ran one more command.
    pub(crate) fn reading_then_writing(self) -> Self {
        Self {
            commands_inside: Some(|result| 1 + usize::from(result.number() == Some(1.0))),
            ..self
        }
    }

    pub(super) fn add_prefix(&mut self, prefix: &Prefix) -> Result<(), Error> {
        for command in self.commands.iter_mut().filter(|_| !self.has_prefix && !prefix.is_empty()) {
            *command = Arc::new(prefix.apply(command)?);
        }
        Ok(())
    }

    /// How much of a batch's `Pace::CAPACITY` it takes.
    pub(crate) fn weight(&self) -> u32 {
        let is_light =
            self.form == Form::Plain(Route::Command) && self.commands[0].bytes() <= LARGE_BYTES;
        if is_light { 1 } else { Pace::FULL }
    }

    /// The error for Redis's refusal of one command. Outside a list, this is the HTTP 400 that the
    /// command would have received in a request of its own.
    pub(super) fn refused(&self, index: usize, refusal: Refusal) -> Error {
        let by_key = self.key_label.zip(self.commands[index].keys.first());
        let label = by_key.map_or_else(|| self.label.clone(), |(label, key)| label(key));
        if self.is_list() || refusal.kind == RefusalKind::NotText {
            return Error::reply(label, refusal.into());
        }
        let (status, body) = (Some(status::BAD_REQUEST), entry_json(Err(refusal.clone())));
        let (refusal, wording) = (Some(refusal), self.quirks.wording());
        ErrorKind::Http(HttpFailure { label, wording, status, body, refusal, retry_after: None })
            .into()
    }

    pub(super) fn effect_of(&self, commands: &[impl Borrow<Command>]) -> Effect {
        effect_of_all(commands).declared(self.declared_effect)
    }

    /// The commands that write. One that only supports a call changes no data of the caller's.
    pub(super) fn writes(&self) -> impl Iterator<Item = &Command> + Clone {
        let commands = self.commands.iter().map(|command| &**command);
        commands.filter(|command| command.effect != Effect::Read && !self.is_auxiliary)
    }

    pub(super) fn is_list(&self) -> bool {
        matches!(self.form, Form::Plain(Route::Pipeline | Route::Transaction))
    }

    pub(super) fn is_atomic(&self) -> bool {
        self.form == Form::Plain(Route::Transaction)
    }

    pub(super) fn may_be_split(&self) -> bool {
        !self.is_atomic() && self.forwarded.is_none()
    }
}

//! Builds and parses the HTTP requests that carry commands.

use std::borrow::Cow;

use bytes::Bytes;
use percent_encoding::percent_decode_str;
use serde_json::value::RawValue;

use super::argument::Argument;
use super::command::{Command, Encoding};
use super::url_arguments::{fits_a_path, is_ambiguous, path_of, query_of};

const PIPELINE: &str = "/pipeline";
const TRANSACTION: &str = "/multi-exec";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    Command,
    Pipeline,
    Transaction,
}

impl Route {
    /// `path` may lack its first slash.
    pub fn at(path: &str) -> Option<Self> {
        let routes =
            [("/", Self::Command), (PIPELINE, Self::Pipeline), (TRANSACTION, Self::Transaction)];
        let path = path.strip_prefix('/').unwrap_or(path);
        routes.into_iter().find(|(known, _)| known[1..] == *path).map(|(_, route)| route)
    }
}

#[derive(Clone)]
pub struct Request {
    /// The path and the query, after the database's URL.
    pub target: Cow<'static, str>,
    /// A request with a body is a POST, and one without is a GET.
    pub body: Option<Bytes>,
    pub is_binary: bool,
}

impl Request {
    pub fn command(command: &Command) -> Self {
        match &command.encoding {
            Encoding::Json(json) => Self::json("", json.clone()),
            Encoding::Binary { before, bytes, after } => Self::binary(before, bytes, after),
        }
    }

    /// Leaves out binary commands, which are always sent alone.
    pub fn list(route: Route, commands: &[&Command]) -> Self {
        let size = commands.iter().map(|command| command.bytes() + 1).sum::<usize>();
        let mut body = Vec::with_capacity(size + 1);
        for command in commands {
            if let Encoding::Json(json) = &command.encoding {
                body.push(if body.is_empty() { b'[' } else { b',' });
                body.extend_from_slice(json);
            }
        }
        body.push(b']');
        Self::json(if route == Route::Transaction { TRANSACTION } else { PIPELINE }, body.into())
    }

    /// `GET /get/<key>`, if the key can be part of a path.
    pub fn get(key: &str) -> Option<Self> {
        let target = path_of(["get", key]).into();
        fits_a_path(key).then_some(Self { target, body: None, is_binary: false })
    }

    pub(super) fn json(path: &'static str, body: Bytes) -> Self {
        Self { target: path.into(), body: Some(body), is_binary: false }
    }

    pub(super) fn binary(before: &[String], bytes: &Bytes, after: &[String]) -> Self {
        let target = path_of(before.iter().map(|argument| &**argument)) + &query_of(after);
        Self { target: target.into(), body: Some(bytes.clone()), is_binary: true }
    }

    pub fn bytes(&self) -> usize {
        self.body.as_ref().map_or(0, Bytes::len)
    }

    /// Parses the commands of a forwarded request, or returns `None` if its meaning is uncertain.
    pub fn commands(&self) -> Option<(Route, Vec<Command>)> {
        let list = |route| {
            let lists: Vec<Vec<&RawValue>> = serde_json::from_slice(self.body.as_ref()?).ok()?;
            let commands: Option<Vec<_>> = lists.iter().map(|argv| from_json(argv)).collect();
            Some((route, commands.filter(|commands| !commands.is_empty())?))
        };
        let command = match Route::at(&self.target) {
            Some(Route::Command) => {
                from_json(&serde_json::from_slice::<Vec<_>>(self.body.as_ref()?).ok()?)
            }
            Some(route) => return list(route),
            None => self.command_in_path(),
        };
        Some((Route::Command, vec![command?]))
    }

    /// Accepts only known commands, because other paths, such as `/subscribe`, answer with a
    /// stream.
    fn command_in_path(&self) -> Option<Command> {
        let (path, query) = self.target.split_once('?').unwrap_or((&self.target, ""));
        let decode = |argument| Some(percent_decode_str(argument).decode_utf8().ok()?.into_owned());
        let before: Vec<_> = path.split('/').skip(1).map(decode).collect::<Option<_>>()?;
        let after = query.split(['&', '=']).filter(|_| !query.is_empty());
        let after: Vec<_> = after.map(decode).collect::<Option<_>>()?;
        // Servers differ on `+` too.
        if before.iter().chain(&after).any(|argument| is_ambiguous(argument)) || query.contains('+')
        {
            return None;
        }
        let command = match self.body.clone().filter(|body| !body.is_empty()) {
            Some(body) => Command::with_bytes(before, body, after),
            None => Command::new(
                &before.into_iter().chain(after).map(Argument::from).collect::<Vec<_>>(),
            ),
        };
        Some(command).filter(|command| command.is_well_formed)
    }
}

fn from_json(argv: &[&RawValue]) -> Option<Command> {
    let argv: Vec<_> = argv.iter().copied().map(Argument::from_json).collect::<Option<_>>()?;
    matches!(argv.first(), Some(Argument::Text(_))).then(|| Command::new(&argv))
}

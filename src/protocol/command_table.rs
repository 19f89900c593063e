//! What a server says of its own commands, for a guard that cannot check a transaction by itself.

use std::collections::HashMap;

use serde_json::Value as Json;

use super::catalog::arity_allows;
use super::command::Command;
use super::reply::Entry;

/// The places of a command's flags and subcommands in the reply of `COMMAND`.
const FLAGS: usize = 2;
const SUBCOMMANDS: usize = 9;

#[derive(Default)]
pub struct CommandTable {
    /// The arity of each command that a script may call, by upper-case name. A command with
    /// subcommands has `None`, and its subcommands are listed as `NAME|SUBCOMMAND`.
    arities: HashMap<String, Option<i64>>,
    /// The token may use every command.
    pub is_unrestricted: bool,
}

impl CommandTable {
    pub fn questions() -> [Command; 3] {
        [&["COMMAND"][..], &["ACL", "WHOAMI"], &["ACL", "GETUSER", "default"]]
            .map(Command::of_texts)
    }

    /// The default user counts as unrestricted, unless its ACL has a rule that removes a
    /// permission.
    pub fn new([commands, user, rules]: &[Entry; 3]) -> Self {
        let is_unrestricted = user.as_ref().is_ok_and(|user| user.is_text("default"))
            && !rules
                .as_ref()
                .is_ok_and(|rules| ["\"-", " -"].iter().any(|it| rules.json().contains(it)));
        let mut table = Self::default();
        let commands = commands.as_ref().ok().and_then(|it| serde_json::from_str(&it.json()).ok());
        table.add_all(&commands.unwrap_or_default());
        Self { is_unrestricted: is_unrestricted && !table.is_empty(), ..table }
    }

    /// The server would not list its commands.
    pub fn is_empty(&self) -> bool {
        self.arities.is_empty()
    }

    /// Whether the server has `command` with this many arguments, and lets a script call it.
    pub fn accepts(&self, command: &Command) -> bool {
        let of_subcommand = || {
            let subcommand = command.argv().get(1)?.as_str().to_ascii_uppercase();
            *self.arities.get(&format!("{}|{subcommand}", command.name))?
        };
        let arity = self.arities.get(&*command.name).and_then(|arity| arity.or_else(of_subcommand));
        command.script.is_some() || arity.is_some_and(|it| arity_allows(it, command.argc))
    }

    fn add_all(&mut self, descriptions: &Json) {
        for description in descriptions.as_array().into_iter().flatten() {
            let flags = description[FLAGS].as_array().into_iter().flatten();
            let runs_in_scripts = flags.clone().all(|flag| flag != "noscript");
            if let Some(name) = description[0].as_str().filter(|_| runs_in_scripts) {
                let has_subcommands = !description[SUBCOMMANDS][0].is_null();
                let arity = description[1].as_i64().filter(|_| !has_subcommands);
                self.arities.insert(name.to_ascii_uppercase(), arity);
                self.add_all(&description[SUBCOMMANDS]);
            }
        }
    }
}

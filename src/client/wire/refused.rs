//! Why a server refused the guard script as a whole.
//!
//! Servers have no common words for that. Where the first words leave it open, the server is asked
//! with scripts that have no commands.

use std::sync::Arc;

use super::guarded::ScriptUse;
use crate::client::database::Database;
use crate::client::database::abilities::Ability;
use crate::client::plan::event::Blame;
use crate::error::{BadReply, Error, RefusalKind, ScriptRefusal};
use crate::protocol::script::hash_of;
use crate::protocol::{Command, Entry, Word, guard};

const EMPTY_SCRIPT: &str = "return 1";
/// In the order of the questions.
const ASKED: [Ability; 4] =
    [Ability::Scripts, Ability::Records, Ability::KeyLocking, Ability::Hashes];

pub struct Refused<'a> {
    pub script: &'a ScriptUse,
    pub database: &'a Database,
    pub token: &'a Arc<str>,
}

impl Refused<'_> {
    pub fn blame(&self, error: &Error) -> Option<Blame> {
        let Self { script, database: Database { scripting, .. }, token } = self;
        let no_record = if script.id.is_some() { Blame::Record } else { Blame::Commands };
        if error.kind.is_unrecorded() {
            return Some(no_record)
                .filter(|_| error.kind.refusal_kind() != Some(RefusalKind::Temporary));
        }
        if error.kind.is_head_too_large() {
            return Some(Blame::Wrapping).filter(|_| !script.is_by_hash && self.could_go_by_hash());
        }
        let why = reason_for(error)?;
        let lacking = match why {
            ScriptRefusal::NotLoaded if script.is_by_hash => {
                scripting.note_unloaded();
                return Some(Blame::Wrapping);
            }
            ScriptRefusal::NoSuchCommand if script.is_by_hash => Some(Ability::Hashes),
            ScriptRefusal::NoSuchCommand | ScriptRefusal::NotLoaded => Some(Ability::Scripts),
            ScriptRefusal::UnknownFlag => Some(Ability::KeyLocking),
            _ => None,
        };
        lacking.inspect(|&ability| scripting.note(token, ability, false));
        match (script.needs().find(|&ability| scripting.of(token).lacks(ability)), why) {
            (Some(Ability::Scripts), _) => Some(Blame::Script),
            (Some(Ability::Records), _) | (None, ScriptRefusal::NoMemory) => Some(no_record),
            (Some(_), _) => Some(Blame::Wrapping),
            (None, ScriptRefusal::Unclear) => None,
            (None, _) => Some(Blame::Commands),
        }
    }

    /// What to ask the server, if its answers could tell more than `error` does. After the first
    /// denial of a call that `is_simple`, sending that call without the script is as good a question.
    pub fn questions(&self, error: &Error, is_simple: bool) -> Option<Vec<Command>> {
        let Self { script, database: Database { scripting, process, .. }, token } = self;
        let abilities = scripting.of(token);
        // Bytes put the script in the URL. Once it is loaded, its hash will do.
        let needs_loading = error.kind.is_head_too_large() && !script.is_by_hash;
        let is_open = script.needs().any(|it| abilities.is_unknown(it))
            && !script.needs().any(|it| abilities.lacks(it));
        let asks = match reason_for(error) {
            Some(ScriptRefusal::Denied) => {
                is_open && !(is_simple && !script.is_by_hash && scripting.is_first_denial(token))
            }
            Some(ScriptRefusal::NotCompiled | ScriptRefusal::Unclear) => is_open,
            _ => needs_loading && !abilities.lacks(Ability::Hashes) && !self.could_go_by_hash(),
        };
        let run = |name: &str, script: &str, keys: &[Word]| {
            Command::new(&[&[name.into(), script.into(), keys.len().into()], keys].concat())
        };
        asks.then(|| {
            let mut questions = vec![
                run("EVAL", EMPTY_SCRIPT, &[]),
                run("EVAL", EMPTY_SCRIPT, &[guard::list_key(process.id).into()]),
                run("EVAL", &(guard::shebang(true) + EMPTY_SCRIPT), &[]),
                run("EVALSHA", &hash_of(EMPTY_SCRIPT), &[]),
            ];
            questions.extend(needs_loading.then(|| run("EVAL", &script.script.text, &[])));
            questions
        })
    }

    /// Gives back an answer that says nothing of what was asked, such as `LOADING`.
    pub fn learn(&self, answers: Vec<Entry>) -> Result<(), Error> {
        let Self { script, database: Database { scripting, .. }, token } = self;
        for (ability, answer) in ASKED.into_iter().zip(&answers) {
            match answer {
                Err(refusal)
                    if matches!(refusal.kind, RefusalKind::Temporary | RefusalKind::Quota) =>
                {
                    return Err(BadReply::Rejected(refusal.clone()).into());
                }
                Err(refusal) if refusal.of_a_script() == ScriptRefusal::NoMemory => {}
                answer => scripting.note(token, ability, answer.is_ok()),
            }
        }
        if let Some(Ok(_)) = answers.get(ASKED.len()) {
            scripting.note_loaded(&script.script.hash);
        }
        Ok(())
    }

    /// The questions were refused as a whole.
    pub fn learn_from_failure(&self, error: Error) -> Result<(), Error> {
        if reason_for(&error).is_none() || !error.kind.is_permanent() {
            return Err(error);
        }
        self.database.scripting.note(self.token, Ability::Scripts, false);
        Ok(())
    }

    fn could_go_by_hash(&self) -> bool {
        let scripting = &self.database.scripting;
        scripting.is_loaded(&self.script.script.hash)
            && !scripting.of(self.token).lacks(Ability::Hashes)
    }
}

/// `None` for a failure that any request could have met.
fn reason_for(error: &Error) -> Option<ScriptRefusal> {
    let refusal = error.kind.refusal_by_redis().filter(|_| !error.kind.is_unrecorded())?;
    (!refusal.is_about_any_request()).then(|| refusal.of_a_script())
}

//! Some failures are the doing of the form that we chose for a request, and not of the call. Then
//! another form is tried at once. Each step here leads to a plainer form, so they come to an end.

use std::sync::atomic::Ordering::Relaxed;

use super::attempt::Member;
use super::exchange::Exchange;
use super::operation::Form;
use super::piece::{Piece, Unguarded};
use crate::error::{Error, RefusalKind, status};
use crate::protocol::Effect;

impl Exchange {
    /// Whether `member` is to be sent again, in the form that this has noted.
    pub fn falls_back(&self, member: &Member, error: &Error) -> bool {
        let piece = &member.piece;
        let may_have_run = error.may_have_run || piece.history.lock().may_have_run;
        let is_harmless = piece.effect != Effect::NotIdempotent || !may_have_run;
        self.drops_sync_token(error)
            || self.stops_using_paths(error)
            || self.joins_fewer(piece, error, is_harmless || member.is_guarded)
            || (member.is_guarded && leaves_guard(piece, error, is_harmless))
    }

    fn drops_sync_token(&self, error: &Error) -> bool {
        let is_refused = error.kind.status() == Some(status::HEADERS_TOO_LARGE);
        let token = self.sync_token.as_ref().filter(|_| is_refused);
        token.inspect(|token| self.call().database().sync_token.refuse(token.len())).is_some()
    }

    fn stops_using_paths(&self, error: &Error) -> bool {
        let lacks_paths = error.kind.refusal_kind() == Some(RefusalKind::NoSuchEndpoint)
            && self.lead().operation.form == Form::GetByPath
            && self.request.body.is_none();
        self.call().database().lacks_paths.fetch_or(lacks_paths, Relaxed);
        lacks_paths
    }

    fn joins_fewer(&self, piece: &Piece, error: &Error, may_repeat: bool) -> bool {
        let (calls, kind) = (self.members.len(), &error.kind);
        let is_one_members_fault = kind.status() == Some(status::BAD_REQUEST)
            && kind.refusal_kind().is_none_or(|refusal| refusal == RefusalKind::Other);
        let most_joined = match calls {
            2.. if kind.is_too_large() && may_repeat => calls / 2,
            2.. if is_one_members_fault && may_repeat => 1,
            _ => return false,
        };
        let mut history = piece.history.lock();
        history.may_have_run |= error.may_have_run;
        history.most_joined = Some(most_joined);
        true
    }
}

fn leaves_guard(piece: &Piece, error: &Error, is_harmless: bool) -> bool {
    let kind = &error.kind;
    let is_split_instead = piece.operation.may_be_split() && piece.indexes.len() > 1;
    let why = if refuses_scripts(piece, error) {
        // A server that has never run a script has not run an earlier attempt either.
        let is_safe = is_harmless || piece.call.allows_scripts() != Some(true);
        is_safe.then_some(Unguarded::ScriptsRefused)
    } else {
        let is_too_large = (kind.is_too_large() && !is_split_instead) || kind.is_head_too_large();
        (is_too_large && is_harmless).then_some(Unguarded::TooLarge)
    };
    if why.is_some() {
        let mut history = piece.history.lock();
        history.forget_results();
        history.unguarded = why;
    }
    why.is_some()
}

/// Servers have no common words for this. Until one has run a script, any refusal that names
/// scripts counts, but for an error from inside ours.
fn refuses_scripts(piece: &Piece, error: &Error) -> bool {
    let Some(refusal) = error.kind.refusal() else { return false };
    let text = refusal.text.to_ascii_lowercase();
    let names_scripts = ["script", "eval", "lua"].iter().any(|word| text.contains(word))
        && !text.contains("user_script");
    refusal.kind == RefusalKind::Forbidden
        || (refusal.kind == RefusalKind::Other
            && names_scripts
            && piece.call.allows_scripts() != Some(true))
}

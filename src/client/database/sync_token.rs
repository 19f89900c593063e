//! The `upstash-sync-token` header. Sending it back makes a replica catch up with our writes.

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::transport::is_header_text;

#[derive(Default)]
pub(crate) struct SyncToken(Mutex<State>);

#[derive(Default)]
struct State {
    token: Option<String>,
    received_at: Option<Instant>,
    latest_write_sent_at: Option<Instant>,
    refused_length: Option<usize>,
}

impl SyncToken {
    pub(crate) fn get(&self) -> Option<String> {
        self.0.lock().token.clone()
    }

    /// Tokens cannot be ordered, so the token of a slow reply must not replace a possibly newer
    /// token.
    pub(crate) fn offer(&self, token: String, sent_at: Instant, is_write: bool) {
        let mut state = self.0.lock();
        let newest_rival = if is_write { state.latest_write_sent_at } else { state.received_at };
        // A token that cannot be sent back as a header would fail every later request.
        let can_be_sent = !token.is_empty()
            && is_header_text(&token)
            && state.refused_length.is_none_or(|length| token.len() < length);
        if can_be_sent && newest_rival.is_none_or(|rival| rival <= sent_at) {
            (state.token, state.received_at) = (Some(token), Some(Instant::now()));
            if is_write {
                state.latest_write_sent_at = Some(sent_at);
            }
        }
    }

    /// The server found a request's headers too large with a token of this length.
    pub(crate) fn refuse(&self, length: usize) {
        let mut state = self.0.lock();
        state.refused_length = Some(length);
        state.token.take_if(|token| token.len() >= length);
    }
}

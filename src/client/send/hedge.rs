//! Sends a slow request again, and takes the first success.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

/// A hedge that fails while the first copy still hangs is replaced.
const MOST_HEDGES: usize = 3;

pub(super) struct Race<T, E> {
    pub success: Option<T>,
    pub failures: Vec<E>,
    /// A copy was still unanswered, and has been dropped.
    pub has_slower_copy: bool,
}

/// What follows the failure of one copy.
#[derive(PartialEq)]
pub(super) enum OnCopyFailure {
    AnotherCopy,
    WaitForTheOther,
    End,
}

/// `hedge` waits until another copy is due, and returns the copy if it may be sent.
pub(super) async fn race<Copy, Hedge, T, E>(
    first: Copy,
    hedge: impl Fn() -> Hedge,
    on_copy_failure: impl Fn(&E) -> OnCopyFailure,
) -> Race<T, E>
where
    Copy: Future<Output = Result<T, E>>,
    Hedge: Future<Output = Option<Copy>>,
{
    let (mut copies, mut failures) = (FuturesUnordered::from_iter([first]), Vec::new());
    while !copies.is_empty()
        && failures.last().is_none_or(|last| on_copy_failure(last) != OnCopyFailure::End)
    {
        let wants_hedge = copies.len() == 1
            && failures.len() < MOST_HEDGES
            && failures
                .iter()
                .all(|failure| on_copy_failure(failure) == OnCopyFailure::AnotherCopy);
        tokio::select! {
            biased;
            Some(outcome) = copies.next() => match outcome {
                Ok(success) => return Race { success: Some(success), failures, has_slower_copy: !copies.is_empty() },
                Err(failure) => failures.push(failure),
            },
            Some(copy) = hedge(), if wants_hedge => copies.push(copy),
        }
    }
    Race { success: None, failures, has_slower_copy: !copies.is_empty() }
}

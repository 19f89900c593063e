//! Makes the writes to one key take effect in the order of the calls, across retries.
//!
//! A call takes all its turns in one step, so it only ever waits for earlier calls. That is why
//! batches cannot deadlock.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// A key and a ticket number. Sorting by both lines up each key's queue.
type Place = (Arc<str>, u64);

#[derive(Default)]
pub struct Turns(Mutex<Queues>);

#[derive(Default)]
struct Queues {
    tickets: u64,
    /// Dropping a place's sender tells it to go. The first in a queue has none.
    places: BTreeMap<Place, Option<oneshot::Sender<()>>>,
}

/// A place in a key's queue, which is left on drop.
pub struct Turn {
    turns: Arc<Turns>,
    place: Place,
    go: Option<oneshot::Receiver<()>>,
}

impl Turns {
    pub fn take_each<'a>(self: &Arc<Self>, keys: impl IntoIterator<Item = &'a str>) -> Vec<Turn> {
        let mut queues = self.0.lock();
        keys.into_iter().map(|key| self.join(&mut queues, key)).collect()
    }

    pub fn take<const N: usize>(self: &Arc<Self>, keys: [&str; N]) -> [Turn; N] {
        let mut queues = self.0.lock();
        keys.map(|key| self.join(&mut queues, key))
    }

    fn join(self: &Arc<Self>, queues: &mut Queues, key: &str) -> Turn {
        queues.tickets += 1;
        let place: Place = (key.into(), queues.tickets);
        let (sender, go) = queues.first(&place.0).map(|_| oneshot::channel()).unzip();
        queues.places.insert(place.clone(), sender);
        Turn { turns: self.clone(), place, go }
    }
}

impl Queues {
    fn first(&mut self, key: &Arc<str>) -> Option<&mut Option<oneshot::Sender<()>>> {
        let ((next_key, _), sender) = self.places.range_mut((key.clone(), 0)..).next()?;
        (next_key == key).then_some(sender)
    }
}

impl Turn {
    /// Waits until every earlier write to the key has ended.
    pub async fn arrival(&mut self) {
        if let Some(go) = &mut self.go {
            go.await.ok();
            self.go = None;
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut queues = self.turns.0.lock();
        queues.places.remove(&self.place);
        if let Some(sender) = queues.first(&self.place.0) {
            *sender = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn has_arrived(turn: &mut Turn) -> bool {
        turn.arrival().now_or_never().is_some()
    }

    #[test]
    fn a_key_waits_only_for_itself() {
        let [first, mut second, mut other] = Arc::<Turns>::default().take(["a", "a", "ab"]);
        assert!(!has_arrived(&mut second));
        assert!(has_arrived(&mut other));
        drop(first);
        assert!(has_arrived(&mut second));
    }

    #[test]
    fn leaving_the_queue_lets_nobody_overtake() {
        let [first, cancelled, mut last] = Arc::<Turns>::default().take(["a"; 3]);
        drop(cancelled);
        assert!(!has_arrived(&mut last));
        drop(first);
        assert!(has_arrived(&mut last));
    }

    #[test]
    fn nothing_is_kept_for_an_idle_key() {
        let turns = Arc::<Turns>::default();
        drop(turns.take_each(["a", "b", "a"]));
        assert!(turns.0.lock().places.is_empty());
    }
}

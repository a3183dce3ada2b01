//! Lets a busy thread handle a run of requests, and then send a run of responses.
//!
//! Each run keeps its code in the processor's caches, and a peer that has many connections is woken
//! less often. A connection that has its thread to itself would only lose by waiting, and does not.

use std::cell::Cell;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

/// A thread counts as busy if it has read from another connection within this time.
const BUSY_GAP: Duration = Duration::from_micros(100);

thread_local! {
    /// The address of the [`Batching`] whose connection this thread last read from, and when.
    static LAST_READ: Cell<Option<(usize, Instant)>> = const { Cell::new(None) };
}

/// One connection's part in this.
#[derive(Default)]
pub(super) struct Batching {
    next_write_yields: bool,
}

impl Batching {
    #[inline]
    pub(super) fn after_read(&mut self) {
        let (this, now) = (std::ptr::from_ref(self).addr(), Instant::now());
        let last = LAST_READ.replace(Some((this, now)));
        self.next_write_yields =
            last.is_some_and(|(other, then)| other != this && now - then < BUSY_GAP);
    }

    /// On a busy thread, lets the tasks that are ready now run first. It sets no timer.
    #[inline]
    pub(super) fn before_write(&mut self, cx: &Context<'_>) -> Poll<()> {
        if std::mem::take(&mut self.next_write_yields) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(())
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;

    fn yields(batching: &mut Batching) -> bool {
        batching.before_write(&Context::from_waker(Waker::noop())).is_pending()
    }

    #[test]
    fn only_a_connection_that_shares_its_thread_yields_and_only_once() {
        let [one, other] = &mut <[Batching; 2]>::default();
        for _ in 0..100 {
            one.after_read();
            assert!(!yields(one));
        }
        // The thread may be paused between two reads, but not every time.
        assert!((0..1000).any(|_| {
            other.after_read();
            one.after_read();
            yields(one)
        }));
        assert!(!yields(one));
    }
}

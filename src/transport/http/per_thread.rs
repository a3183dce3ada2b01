//! Keeps threads from writing to the same reference count.
//!
//! A request clones several `Arc`s. If all threads clone the same ones, each count moves between
//! the cores twice in every request, and a second worker adds much less.

use std::num::NonZero;
use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static THREADS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static THREAD: usize = THREADS.fetch_add(1, Relaxed);
}

/// Interchangeable copies of a value. It dereferences to the current thread's, which that thread
/// rarely has to share.
pub(super) struct PerThread<T>(Box<[T]>);

impl<T> PerThread<T> {
    pub(super) fn new(copy: impl FnMut() -> T) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self(std::iter::repeat_with(copy).take(2 * cores.next_power_of_two()).collect())
    }
}

impl<T> Deref for PerThread<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0[THREAD.with(|thread| thread & (self.0.len() - 1))]
    }
}

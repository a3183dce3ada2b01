//! Carries signals by topic to whoever waits for them, here and on other replicas.
//!
//! A signal costs nothing to those who wait on other topics, and a sender never waits.

mod mailbox;
mod signal;
mod topics;
mod updates;

use std::sync::Arc;

use tokio::sync::{Semaphore, SemaphorePermit};

pub(crate) use self::mailbox::Mailbox;
pub(crate) use self::signal::{Audience, List, SessionEvent, Signal, Topic};
use self::topics::Topics;
pub(crate) use self::topics::{Mail, Receiver, Subscription};
use crate::error::{Error, Result};
use crate::limits::replaceable::Replaceable;
use crate::store::clock::Timestamp;
use crate::store::{Delivery, Member, Store};
use crate::wire::write;

/// Bytes of text that make a signal large. Every replica receives every signal, and Redis cuts off
/// one that falls far behind, so large signals are sent one at a time or not at all.
pub(crate) const LARGE: usize = 64 * 1024;

pub(crate) struct Bus {
    topics: Arc<Topics>,
    member: Replaceable<Member>,
    sending_large: Semaphore,
    /// A permit for each byte of the other signals that wait to leave.
    sending_small: Semaphore,
}

impl Bus {
    pub(crate) fn new(store: &Store) -> Self {
        let topics = Arc::new(Topics::default());
        let (sending_large, sending_small) = (Semaphore::new(1), Semaphore::new(32 * LARGE));
        Self { member: join(store, &topics).into(), topics, sending_large, sending_small }
    }

    /// Moves to the store that has replaced the first one.
    pub(crate) fn rejoin(&self, store: &Store) {
        self.member.replace(join(store, &self.topics));
    }

    /// Sends to this process and to every other replica.
    pub(crate) fn publish(&self, signal: Signal) {
        self.member.publish(&write::to_vec(&signal));
        self.deliver(signal);
    }

    /// Waits until a signal of this size cannot overflow the queue to the other replicas. Hold the
    /// result while it is published and flushed.
    pub(crate) async fn turn(&self, size: usize) -> Option<SemaphorePermit<'_>> {
        match size > LARGE {
            true => self.sending_large.acquire().await.ok(),
            false => self.sending_small.acquire_many(size as u32).await.ok(),
        }
    }

    /// Sends to this process alone.
    pub(crate) fn deliver(&self, signal: Signal) {
        self.topics.deliver(signal);
    }

    /// Once this succeeds, what other replicas publish arrives or is reported as a gap.
    pub(crate) async fn ready(&self) -> Result<()> {
        self.member.ready().await.map_err(Error::from)
    }

    /// Succeeds once everything published so far has left this process.
    pub(crate) async fn flush(&self) -> Result<()> {
        self.member.flush().await.map_err(Error::from)
    }

    /// A mailbox that holds up to `capacity` bytes, and watches nothing yet.
    pub(crate) fn mailbox(&self, capacity: usize) -> Mailbox {
        Mailbox::new(Arc::clone(&self.topics), capacity)
    }

    /// False only if the resource at this normalized URI has certainly not been updated since `time`.
    pub(crate) fn may_have_updated(&self, uri: &str, time: Timestamp) -> bool {
        self.topics.updates.any_since(self.topics.address(Topic::Resource(uri)).0, time)
    }

    /// Whether a signal on this topic would reach anything in this process.
    pub(crate) fn has_receiver(&self, topic: Topic<'_>) -> bool {
        self.topics.has_receiver(topic)
    }

    pub(crate) fn subscribe(&self, topic: Topic<'_>, receiver: Arc<dyn Receiver>) -> Subscription {
        let key = self.topics.insert(self.topics.address(topic), receiver);
        Subscription { topics: Arc::clone(&self.topics), key }
    }
}

fn join(store: &Store, topics: &Arc<Topics>) -> Member {
    let topics = Arc::clone(topics);
    store.join(move |delivery| match delivery {
        Delivery::Gap => topics.report_gap(),
        Delivery::Signal(bytes) => match serde_json::from_slice(bytes) {
            Ok(signal) => topics.deliver(signal),
            Err(error) => tracing::warn!(%error, "ignored a signal from another replica"),
        },
    })
}

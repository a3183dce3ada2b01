//! Passes announcements to one stream, each checked against what its caller may see by then.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use crate::auth::Guard;
use crate::caller::Caller;
use crate::error::Result;
use crate::invoke::lifecycle::Stage;
use crate::invoke::services::RETRY_PAUSE;
use crate::invoke::{Core, Outbox};
use crate::limits::budget::{Charge, UNCOUNTED};
use crate::limits::quota::{Exceeded, Permit};
use crate::limits::room::{Claim, Use};
use crate::primitive::Kind;
use crate::protocol::key;
use crate::protocol::reply::{Refusal, ReplyKind};
use crate::sessions::{Session, Sessions};
use crate::store::bus::{Audience, List, Mail, Mailbox, SessionEvent, Signal, Topic};
use crate::store::clock::Timestamp;
use crate::tasks;
use crate::wire::write::{self, Object};

/// The estimated bytes that one subscription uses in our tables, besides its URI or id.
const SUBSCRIPTION_SIZE: usize = 256;

/// The server and the endpoint that a stream belongs to.
#[derive(Clone)]
pub(crate) struct StreamHost {
    pub(crate) core: Arc<Core>,
    pub(crate) sessions: Arc<Sessions>,
    /// Whether the stream shares one connection with the client's calls, as on stdio.
    pub(crate) shares_connection: bool,
}

/// Why a stream ended.
#[derive(PartialEq)]
pub(super) enum Closed {
    /// The server is stopping, or the session is over.
    ForGood,
    /// The client should come back with a new token.
    TokenExpired,
}

pub(super) struct Listener {
    host: StreamHost,
    caller: Caller,
    outbox: Arc<Outbox>,
    pub(super) mailbox: Mailbox,
    lists: Vec<List>,
    /// From the normalized URI to the client's own spelling.
    resources: BTreeMap<String, String>,
    /// Unfinished tasks, each with the version that the client has been told of.
    tasks: BTreeMap<String, Option<u64>>,
    /// The id of the `subscriptions/listen` request, as JSON.
    pub(super) subscription: Option<String>,
    pub(super) in_session: Option<InSession>,
    /// Whether everything is still to be reported as changed, because signals may have been missed.
    pub(super) missed_all: bool,
    /// The normalized URIs of resources that were updated before the stream opened.
    pub(super) missed: Vec<String>,
    /// The memory charge for the request id and the subscriptions.
    charge: Charge,
    _permit: Permit,
}

/// The ids of a legacy stream and of its session.
pub(super) struct InSession {
    pub(super) session: String,
    pub(super) stream: String,
}

impl Listener {
    /// Boxed, since the future that holds it lasts as long as the stream.
    pub(super) async fn new(
        host: &StreamHost,
        caller: &Caller,
        outbox: &Arc<Outbox>,
    ) -> Result<Box<Self>, Refusal> {
        let (core, owner) = (&host.core, host.sessions.environment.owner(caller));
        core.quotas.streams.check(owner)?;
        let _permit = core.quotas.streams.enter(owner);
        // Wait until signals from other replicas can arrive. A connection such as stdio skips this,
        // since it gets this process's signals even while the store is down.
        if !host.shares_connection {
            core.services.bus.ready().await.map_err(Refusal::of_store)?;
        }
        Ok(Box::new(Self {
            host: host.clone(),
            caller: caller.clone(),
            outbox: Arc::clone(outbox),
            mailbox: core.services.mailbox(),
            lists: Vec::new(),
            resources: BTreeMap::new(),
            tasks: BTreeMap::new(),
            subscription: None,
            in_session: None,
            missed_all: false,
            missed: Vec::new(),
            charge: Charge::default(),
            _permit,
        }))
    }

    /// Charges the subscriptions to the memory budget, or fails if it has no room for them.
    pub(super) fn admit(&mut self) -> Result<(), Exceeded> {
        let size = self.bytes_held();
        self.outbox.account.try_set(&mut self.charge, Use::State, size, Claim::New(size))
    }

    fn bytes_held(&self) -> usize {
        let uris = self.resources.iter().map(|(normal, uri)| normal.len() + uri.len());
        let count = self.resources.len() + self.tasks.len();
        // The stream keeps a second copy of its id, for its last message.
        let size = 2 * self.id_size() + uris.sum::<usize>() + count * SUBSCRIPTION_SIZE;
        // Small streams are not charged, since the limit on the number of streams bounds their
        // memory.
        if size > UNCOUNTED { size } else { 0 }
    }

    fn id_size(&self) -> usize {
        self.subscription.as_ref().map_or(0, String::len)
    }

    fn recount(&mut self) {
        let size = self.bytes_held();
        self.outbox.account.set(&mut self.charge, Use::State, size);
    }

    pub(super) fn watch_list(&mut self, list: List) {
        self.mailbox.watch(Topic::List(list));
        self.lists.push(list);
    }

    pub(super) fn watch_resource(&mut self, normal: String, spelled: String) {
        self.mailbox.watch(Topic::Resource(&normal));
        self.resources.insert(normal, spelled);
    }

    /// Watches a task if it is this caller's.
    pub(super) async fn watch_task(&mut self, id: &str) -> Result<bool> {
        let (core, account) = (&self.host.core, &self.outbox.account);
        let exists = tasks::methods::load(core, &self.caller, account, id).await?.is_some();
        if exists {
            self.mailbox.watch(Topic::Task(id));
            self.tasks.insert(id.to_owned(), None);
        }
        Ok(exists)
    }

    /// Takes the subscriptions from the session's record. The mailbox keeps watching URIs that the
    /// record lacks, since it may have heard of a subscription that is newer than the record.
    pub(super) fn follow(&mut self, session: Session) {
        self.resources.clear();
        session
            .subscriptions
            .into_iter()
            .for_each(|(normal, uri)| self.watch_resource(normal, uri));
    }

    /// Passes announcements on until the stream ends.
    pub(super) async fn run(&mut self) -> Closed {
        let lifecycle = Arc::clone(&self.host.sessions.environment.lifecycle);
        let shares_connection = self.host.shares_connection;
        let mut closed = std::pin::pin!(async {
            lifecycle.reached(Stage::Closing).await;
            // A client on a connection cannot move to another replica. Keep its stream open until
            // the running calls end, so that it gets their announcements.
            if shares_connection {
                lifecycle.idle().await;
            }
        });
        let expiry = self.caller.expires_at().map(Timestamp::from);
        for uri in std::mem::take(&mut self.missed) {
            Box::pin(self.resource_updated(&uri)).await;
        }
        // A task may have changed, or ended, before the client began to listen.
        let mut review_at = match self.missed_all || !self.tasks.is_empty() {
            true => Some(Instant::now()),
            false => self.review_after().map(|after| Instant::now() + after),
        };
        loop {
            let wake =
                review_at.into_iter().chain(expiry.map(|it| Instant::now() + it.remaining())).min();
            let mail = tokio::select! {
                biased;
                () = sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => None,
                mail = self.mailbox.next() => Some(mail),
                () = &mut closed => return Closed::ForGood,
            };
            if expiry.is_some_and(Timestamp::has_passed) {
                tracing::debug!("a stream has ended with its token");
                return Closed::TokenExpired;
            }
            let is_review = !matches!(mail, Some(Mail::Signal(_)));
            // Boxed, since an idle stream should hold little memory.
            if Box::pin(self.handle(mail)).await.is_break() {
                return Closed::ForGood;
            }
            if is_review || self.missed_all {
                let next = self.review_after().map(|after| Instant::now() + after);
                review_at = next.into_iter().chain(review_at.filter(|_| !is_review)).min();
            }
        }
    }

    /// How soon to read the store again without a signal. That keeps a stored session from expiring,
    /// and notices a task whose replica has died.
    fn review_after(&self) -> Option<Duration> {
        let limits = &self.host.core.services.limits;
        match self.in_session.is_some() && self.host.sessions.are_stored() {
            true if self.missed_all => Some(limits.lease.min(limits.session_idle / 3)),
            true => Some(limits.session_idle / 3),
            false => Some(limits.lease).filter(|_| !self.tasks.is_empty()),
        }
    }

    async fn handle(&mut self, mail: Option<Mail>) -> ControlFlow<()> {
        let signal = match mail {
            Some(Mail::Signal(signal)) => signal,
            Some(Mail::Gap) => return self.look_again().await,
            None if self.missed_all => return self.look_again().await,
            None => return self.review().await,
        };
        match &*signal {
            Signal::Changed { list, name, audience }
                if self.sees_change(*list, name, audience.as_ref()).await =>
            {
                self.list_changed(*list).await;
            }
            Signal::Updated { uri } => self.resource_updated(uri).await,
            Signal::Task { id } => self.task_changed(id).await,
            Signal::Session { event, .. } => match event {
                // The mailbox already updated its watched topics when this signal arrived, so only
                // our own map needs to change.
                SessionEvent::Subscribed(normal, uri) => {
                    self.resources.insert(normal.clone(), uri.clone());
                    self.recount();
                }
                SessionEvent::Unsubscribed(normal) => drop(self.resources.remove(normal)),
                SessionEvent::Relay(message) | SessionEvent::Notice(message) => {
                    // While we wait for a slow reader, more messages can queue up in the mailbox.
                    // Charge for a full mailbox during the wait.
                    let backlog = self.host.core.services.limits.stream_buffer;
                    let _backlog = self.outbox.account.charge(Use::Request, backlog);
                    self.outbox.send_paced(message.clone().into_bytes()).await
                }
                SessionEvent::Opened(stream)
                    if self.in_session.as_ref().is_some_and(|it| it.stream == *stream) => {}
                SessionEvent::Opened(_) => return self.review().await,
                SessionEvent::Ended => return Break(()),
            },
            _ => {}
        }
        Continue(())
    }

    /// Reads the session and the watched tasks again. Breaks if the session has ended, or has a
    /// newer stream.
    async fn review(&mut self) -> ControlFlow<()> {
        if let Some(InSession { session, stream }) = &self.in_session {
            let is_stored = self.host.sessions.are_stored();
            self.missed_all = false;
            match self.host.sessions.load(&self.caller, session).await {
                Ok(record) if is_stored && record.stream.as_ref() != Some(stream) => {
                    return Break(());
                }
                Ok(record) => {
                    let idle = self.host.core.services.limits.session_idle;
                    if is_stored && record.stream_until.unwrap_or_default().remaining() < idle / 2 {
                        // If this write fails, the next review tries again.
                        let renew = |record: &mut Session| record.renew_stream(idle);
                        let _ = self.host.sessions.change(&self.caller, session, renew).await;
                    }
                    self.follow(record);
                    self.recount();
                }
                Err(refusal) if is_stored && refusal.kind == ReplyKind::NotFound => {
                    return Break(());
                }
                // The store cannot be reached. The session may well still exist, so try again later.
                Err(_) => self.missed_all = is_stored,
            }
        }
        for id in self.tasks.keys().cloned().collect::<Vec<_>>() {
            self.task_changed(&id).await;
        }
        Continue(())
    }

    /// Reports every watched list and resource as changed, because signals may have been lost.
    async fn look_again(&mut self) -> ControlFlow<()> {
        self.review().await?;
        if self.missed_all {
            return Continue(());
        }
        for list in &self.lists {
            self.list_changed(*list).await;
        }
        for uri in self.resources.keys() {
            self.resource_updated(uri).await;
        }
        Continue(())
    }

    async fn sees_change(&self, list: List, name: &str, audience: Option<&Audience>) -> bool {
        let core = &self.host.core;
        let kinds: &[Kind] = match list {
            List::Tools => &[Kind::Tool],
            List::Prompts => &[Kind::Prompt],
            List::Resources => &[Kind::Resource, Kind::Template],
        };
        let registry = core.registry.load_full();
        let named = kinds.iter().filter_map(|kind| registry.get(*kind, name));
        let all: Vec<&Guard> = match audience.and_then(|it| it.downcast_ref::<Vec<Guard>>()) {
            Some(guards) => guards.iter().collect(),
            None => named.filter(|entry| !entry.is_unlisted()).map(|entry| &entry.guard).collect(),
        };
        for guard in all {
            if core.may_see(&self.caller, guard, None).await {
                return true;
            }
        }
        false
    }

    async fn list_changed(&self, list: List) {
        let method = match list {
            List::Tools => "notifications/tools/list_changed",
            List::Prompts => "notifications/prompts/list_changed",
            List::Resources => "notifications/resources/list_changed",
        };
        // A connection's stream is opened before its client has spoken, and only a legacy client
        // expects notifications that it did not ask for.
        let sessions = &self.host.sessions;
        let is_wanted = self.in_session.is_none()
            || sessions.are_stored()
            || sessions.of_connection().is_some();
        if is_wanted {
            self.notify(method, None).await;
        }
    }

    async fn resource_updated(&self, normal: &str) {
        if let Some(uri) = self.resources.get(normal)
            && let Ok(Some(_)) = self.host.core.find(&self.caller, Kind::Resource, normal).await
        {
            self.notify("notifications/resources/updated", Some(uri)).await;
        }
    }

    /// Waits for room in the budget first, since every notification repeats the stream's id.
    async fn notify(&self, method: &str, uri: Option<&str>) {
        while !self.outbox.can_afford(self.id_size() + uri.map_or(0, str::len)) {
            sleep(RETRY_PAUSE).await;
        }
        self.outbox.send_paced(self.notification(method, |out| out.optional("uri", uri))).await;
    }

    async fn task_changed(&mut self, id: &str) {
        let Some(told) = self.tasks.get(id).copied() else { return };
        let (core, account) = (&self.host.core, &self.outbox.account);
        // If the store is unreachable or the budget is full, the next review tries again.
        let Ok(found) = tasks::methods::load(core, &self.caller, account, id).await else { return };
        match found.as_ref().filter(|task| !task.is_over()) {
            Some(task) => self.tasks.insert(id.to_owned(), Some(task.version)),
            None => self.tasks.remove(id),
        };
        if let Some(task) = found.filter(|task| Some(task.version) != told) {
            let status = self.notification("notifications/tasks", |out| task.write(id, out));
            drop(task);
            self.outbox.send_paced(status).await;
        }
    }

    pub(super) fn notification(&self, method: &str, fill: impl FnOnce(&mut Object<'_>)) -> Vec<u8> {
        write::notification(method, |out| {
            fill(out);
            if let Some(id) = &self.subscription {
                out.object("_meta", |out| out.raw(key::SUBSCRIPTION, id));
            }
        })
    }
}

impl Drop for Listener {
    /// Takes this stream out of its session's record, so that no question is sent down it.
    fn drop(&mut self) {
        if let Some(InSession { session, stream }) = self.in_session.take()
            && self.host.sessions.are_stored()
        {
            let (sessions, caller) = (Arc::clone(&self.host.sessions), self.caller.clone());
            self.host.sessions.environment.lifecycle.spawn(async move {
                let forget = |it: &mut Session| drop(it.stream.take_if(|open| *open == stream));
                let _ = sessions.change(&caller, &session, forget).await;
            });
        }
    }
}

//! Sees a task to its end, or to the moment at which it leaves this process.

use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{AbortHandle, Abortable, BoxFuture, OptionFuture};
use serde_json::value::RawValue;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};
use tracing::Instrument;

use super::handover::{finish_action, run_while_ours};
use super::journal::TaskJournal;
use super::record::{End, POLL_INTERVAL, Record, change_at};
use super::stage::TaskStage;
use crate::ask::Flow;
use crate::error::{Error, Result};
use crate::invoke::Invocation;
use crate::invoke::lifecycle::Stage;
use crate::invoke::services::RETRY_PAUSE;
use crate::limits::room::Use;
use crate::observe::span;
use crate::observe::subject::TaskOf;
use crate::primitive::handler::Product;
use crate::protocol::reply;
use crate::store::bus::{Mailbox, Topic};
use crate::store::clock::Timestamp;
use crate::store::{Key, Lease, StoreError, Table};
use crate::wire::fragment::Fragment;
use crate::wire::write;

/// The task that a call may become.
#[derive(Clone)]
pub(super) struct Task {
    pub(super) flow: Arc<Flow>,
    pub(super) stage: Arc<TaskStage>,
    pub(super) id: String,
    /// Set when a resumable task starts.
    journal: Arc<OnceLock<Arc<TaskJournal>>>,
}

pub(super) type Work = BoxFuture<'static, Result<(Invocation, Product)>>;

/// Why a task stops running here.
enum Exit {
    Done(Box<Result<(Invocation, Product)>>),
    Stopped(End),
    /// A resumable task waits for an answer, or another process has taken it.
    Released,
    ShuttingDown,
}

impl Task {
    pub(super) fn new(flow: &Arc<Flow>, stage: Arc<TaskStage>, id: String) -> Self {
        Self { flow: Arc::clone(flow), stage, id, journal: Arc::default() }
    }

    pub(super) fn key(&self) -> Key<'_> {
        self.flow.origin.caller.key(Table::Tasks, &self.id)
    }

    pub(super) fn keep_journal(&self, journal: Arc<TaskJournal>) {
        self.flow.keep_journal(Arc::clone(self.journal.get_or_init(|| journal)) as _);
    }

    pub(super) fn journal(&self) -> Option<&TaskJournal> {
        self.journal.get().map(Arc::as_ref)
    }

    /// Runs the task in the background. `mailbox` has watched it since before its record named `lease`.
    pub(super) fn spawn(self, work: Work, mailbox: Mailbox, record: &Record, lease: Lease) {
        let origin = &self.flow.origin;
        let (lifecycle, expires) = (Arc::clone(&origin.environment.lifecycle), record.expires());
        let span = span::of_task(&record.tool, origin.meta.as_ref().map(Fragment::node));
        let measurement = origin.services().meter.start(|| TaskOf(record.tool.clone()));
        let (abort, registration) = AbortHandle::new_pair();
        let run = async move {
            let has_ended = self.run(work, &mailbox, expires).await;
            drop(lease);
            if !has_ended {
                // A measurement that is aborted records nothing, so the task counts only where it ends.
                abort.abort();
                std::future::pending().await
            }
        };
        let measured = measurement.of(Box::pin(run.instrument(span)));
        lifecycle.spawn(Abortable::new(measured, registration).map(drop));
    }

    /// Returns false if the task has only left this process.
    async fn run(&self, mut work: Work, mailbox: &Mailbox, expires: Timestamp) -> bool {
        let (origin, limits) = (&self.flow.origin, &self.flow.origin.services().limits);
        let mut exit = self.exit(&mut work, mailbox, expires).await;
        if let (Exit::ShuttingDown, Some(journal)) = (&exit, self.journal()) {
            journal.begin_to_leave();
            let done = finish_action(&mut work, &self.flow, limits.cancel_grace).await;
            exit = done.map(Box::new).map_or(Exit::ShuttingDown, Exit::Done);
        }
        match exit {
            Exit::Done(_) if origin.outbox.is_cancelled() => {
                self.finish(&stopped("cancelled")).await
            }
            Exit::Done(done) => self.finish(&self.end_of(*done)).await,
            Exit::Stopped(end) => {
                origin.outbox.cancel();
                let _ = tokio::join!(self.finish(&end), timeout(limits.cancel_grace, work));
            }
            Exit::Released | Exit::ShuttingDown => {
                // What the handler has spawned is told to stop, but a `once` is left to finish.
                if !self.flow.is_inside_once() {
                    origin.outbox.cancel();
                }
                drop(work);
                self.hand_over().await;
                return false;
            }
        }
        true
    }

    async fn exit(&self, work: &mut Work, mailbox: &Mailbox, expires: Timestamp) -> Exit {
        let (origin, journal) = (&self.flow.origin, self.journal());
        let lifecycle = &origin.environment.lifecycle;
        let done = async {
            match journal {
                Some(journal) => {
                    run_while_ours(work, journal, origin.services().limits.lease).await
                }
                None => work.await,
            }
        };
        tokio::select! {
            biased;
            Some(()) = OptionFuture::from(journal.map(TaskJournal::released)) => Exit::Released,
            () = lifecycle.reached(Stage::Closing), if journal.is_some() => Exit::ShuttingDown,
            done = done => Exit::Done(Box::new(done)),
            () = sleep(expires.remaining()) => Exit::Stopped(stopped("expired")),
            () = self.watch(mailbox) => match journal.is_some_and(TaskJournal::is_released) {
                true => Exit::Released,
                false => Exit::Stopped(stopped("cancelled")),
            },
            () = origin.outbox.cancelled() => Exit::Stopped(stopped("cancelled")),
            () = lifecycle.reached(Stage::InputEnded) => Exit::Stopped(self.end_of(Err(Error::cut_off()))),
        }
    }

    /// Lets another replica resume the task now. If this fails, one does when the lease has lapsed.
    async fn hand_over(&self) {
        if self.journal().is_some_and(|journal| !journal.is_released()) {
            let agenda = self.flow.origin.services().store.agenda();
            let _ = self.change(|record| record.lease.clear()).await;
            let _ = agenda.set(self.key(), Some(Duration::ZERO)).await;
        }
    }

    fn end_of(&self, done: Result<(Invocation, Product)>) -> End {
        let limit = self.flow.origin.services().limits.message_size;
        let result = done.map_err(|error| self.flow.discourage_repeat(error)).and_then(
            |(invocation, product)| {
                let json = write::object(|out| {
                    invocation.write(&product, out);
                    invocation.ending(&product).write(out);
                });
                if json.len() > limit {
                    let message =
                        format!("The task's result is over {limit} bytes (`Limits::message_size`)");
                    return Err(Error::internal(message));
                }
                invocation.keep_result(Use::State, json.len())?;
                // It may have to wait for the store.
                invocation.origin().outbox.hold(json.len());
                invocation.trace(&product);
                serde_json::from_slice::<Box<RawValue>>(&json).map_err(Error::fault)
            },
        );
        result.map_or_else(|error| End::failed(&reply::error_object(&error)), End::Completed)
    }

    async fn finish(&self, end: &End) {
        let write = || async { self.change(|record| record.end(end)).await.map(drop) };
        let services = self.flow.origin.services();
        services.insist("the end of a task", services.limits.task_lifetime, write).await;
    }

    /// Stores progress as it comes, and returns once the record is over or gone.
    async fn watch(&self, mailbox: &Mailbox) {
        let mut ticks = interval(POLL_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut news = pin!(self.news(mailbox));
        loop {
            tokio::select! {
                () = &mut news => {
                    if self.read().await.is_none() {
                        return;
                    }
                    news.set(self.news(mailbox));
                }
                _ = ticks.tick() => if let Some(status) = self.stage.take_status() {
                    // If this write fails, the next report of progress makes up for it.
                    let _ = self.change(|record| record.message = Some(status.clone())).await;
                },
            }
        }
    }

    /// Returns on a signal that the record has changed. It also returns after a lease period, since
    /// a replica can die between its write and its signal.
    pub(super) async fn news(&self, mailbox: &Mailbox) {
        let _ = timeout(self.flow.origin.services().limits.lease, mailbox.next()).await;
    }

    /// The record, unless the task is over, forgotten or no longer ours. Waits out an outage.
    pub(super) async fn read(&self) -> Option<Record> {
        loop {
            match self.flow.origin.services().store.get::<Record>(self.key(), None).await {
                Ok(record) => {
                    return record.filter(|record| self.owns(record) && !record.is_over());
                }
                Err(_) => sleep(RETRY_PAUSE).await,
            }
        }
    }

    fn owns(&self, record: &Record) -> bool {
        self.journal().is_none_or(|journal| journal.owns(record))
    }

    /// Changes nothing if the task is no longer ours.
    pub(super) async fn change(
        &self,
        mut edit: impl FnMut(&mut Record) + Send,
    ) -> Result<Option<Record>, StoreError> {
        let edit = |record: &mut Record| {
            if self.owns(record) {
                edit(record);
            }
        };
        change_at(self.flow.origin.services(), self.key(), edit).await
    }

    pub(super) fn mailbox(&self) -> Mailbox {
        let mailbox = self.flow.origin.services().mailbox();
        mailbox.watch(Topic::Task(&self.id));
        mailbox
    }
}

fn stopped(cause: &'static str) -> End {
    tracing::info!(cause, "the task was stopped");
    span::record_failure(cause);
    End::Cancelled
}

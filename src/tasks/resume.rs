//! Finds resumable tasks that no process runs, and runs them here from their last step.

use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio::time::sleep;

use super::journal::TaskJournal;
use super::questions::Questioner;
use super::record::{End, Record, Resumption, change_at};
use super::runner::{Task, Work};
use super::saved::{Checkpoint, Saved, Start, open_answer};
use super::stage::TaskStage;
use crate::ask::Flow;
use crate::caller::Caller;
use crate::error::{Error, Result};
use crate::invoke::lifecycle::Stage;
use crate::invoke::origin::Declared;
use crate::invoke::services::RETRY_PAUSE;
use crate::invoke::{Core, Environment, Invocation, Origin, Outbox, Transport};
use crate::primitive::{Kind, registry};
use crate::protocol::{Revision, reply};
use crate::store::{Entry, Key, Lease, StoreError, Table};
use crate::wire::fragment::Fragment;
use crate::wire::json::Document;

/// Time between looks at the agenda.
pub(super) const LOOK_INTERVAL: Duration = Duration::from_secs(1);

/// Tasks that are examined at once.
const AT_ONCE: usize = 16;

fn resumes(tool: &registry::Entry) -> bool {
    tool.tasks.is_some_and(|tasks| tasks.resumable)
}

/// Looks for tasks to take over for as long as this endpoint serves. A command line or a test client
/// ends too soon to take on other callers' work.
pub(crate) fn watch_for_orphans(core: &Arc<Core>, environment: &Arc<Environment>) {
    if core.services.store.is_shared()
        && environment.transport != Transport::InProcess
        && let Ok(runtime) = Handle::try_current()
    {
        runtime.spawn(keep_looking(Arc::downgrade(core), Arc::downgrade(environment)));
    }
}

async fn keep_looking(core: Weak<Core>, environment: Weak<Environment>) {
    while let (Some(core), Some(environment)) = (core.upgrade(), environment.upgrade()) {
        if environment.lifecycle.has_reached(Stage::Closing) {
            return;
        }
        // The store logs an outage, and whatever is missed now is still due at the next look.
        if core.registry.load().all(Kind::Tool).any(|tool| resumes(tool)) {
            let due = core.services.store.agenda().due().await.unwrap_or_default();
            let host = Host { core, environment };
            let examine = |task| async { _ = host.clone().examine(task, None).await };
            stream::iter(due).for_each_concurrent(AT_ONCE, examine).await;
        } else {
            drop((core, environment));
        }
        sleep(LOOK_INTERVAL).await;
    }
}

/// Where a task can be resumed.
#[derive(Clone)]
pub(super) struct Host {
    pub(super) core: Arc<Core>,
    pub(super) environment: Arc<Environment>,
}

impl Host {
    /// Takes the task over if nobody runs it, or else notes when to look at it again. It goes on as
    /// `caller`, if its caller is present, and otherwise with the rights that were stored.
    pub(super) async fn examine(
        self,
        task: Entry,
        caller: Option<Caller>,
    ) -> Result<(), StoreError> {
        let (services, key) = (&self.core.services, task.key(Table::Tasks));
        let (store, agenda) = (&services.store, services.store.agenda());
        let Some(seen) = store.get::<Record>(key, None).await?.filter(|it| !it.is_over()) else {
            return agenda.set(key, None).await;
        };
        if !seen.requests.is_empty() {
            // Whoever takes the answer resumes it. This look is in case that replica dies first.
            return agenda.set(key, Some(services.limits.lease * 3)).await;
        }
        let crashed = !seen.lease.is_empty();
        if crashed && let Some(time) = store.held_for(&seen.lease).await? {
            return agenda.set(key, Some(time)).await;
        }
        // During an upgrade, another replica may have the tool.
        let has_tool =
            self.core.registry.load().get(Kind::Tool, &seen.tool).is_some_and(|it| resumes(it));
        if !has_tool || self.environment.lifecycle.has_reached(Stage::Closing) {
            return Ok(());
        }

        let lease = store.lease().await?;
        let take = |record: &mut Record| {
            if record.lease == seen.lease && record.requests.is_empty() {
                record.lease = lease.id().to_owned();
            }
        };
        let taken = change_at(services, key, take).await?;
        if let Some(record) = taken.filter(|record| record.lease == lease.id()) {
            let lifecycle = Arc::clone(&self.environment.lifecycle);
            lifecycle.spawn(self.resume(task, record, lease, crashed, caller));
        }
        Ok(())
    }

    async fn resume(
        self,
        task: Entry,
        record: Record,
        lease: Lease,
        crashed: bool,
        caller: Option<Caller>,
    ) {
        let (services, key) = (&self.core.services, task.key(Table::Tasks));
        let journal = TaskJournal::new(services, key, &record);
        let (entries, attempts) = loop {
            match self.claim(key, &record, &journal, crashed).await {
                Ok(claimed) => break claimed,
                Err(_) if self.environment.lifecycle.has_reached(Stage::Closing) => return,
                Err(_) if record.expires().has_passed() => return,
                Err(_) => sleep(RETRY_PAUSE).await,
            }
        };
        let rebuilt = match attempts.crashes < services.limits.task_attempts {
            true => self.rebuild(key, &record, &journal, entries, caller).await,
            false => Err(Error::outcome_unknown(&format!(
                "{} replicas in a row died while running this task (`Limits::task_attempts`)",
                attempts.crashes
            ))),
        };
        match rebuilt {
            Ok((task, work)) => {
                tracing::info!(tool = record.tool, crashed, "resumed a task");
                let mailbox = task.mailbox();
                // It may have been cancelled before the mailbox began to watch.
                if task.read().await.is_some() {
                    task.spawn(work, mailbox, &record, lease);
                }
            }
            Err(error) => {
                tracing::warn!(tool = record.tool, %error, "a task cannot be resumed");
                let end = End::failed(&reply::error_object(&error));
                let fail = |record: &mut Record| {
                    if journal.owns(record) {
                        record.end(&end);
                    }
                };
                let write = || async { change_at(services, key, fail).await.map(drop) };
                services.insist("the end of a task", record.expires().remaining(), write).await;
            }
        }
    }

    /// Takes over the log, and counts this attempt before any of the author's code runs.
    async fn claim(
        &self,
        key: Key<'_>,
        record: &Record,
        journal: &TaskJournal,
        crashed: bool,
    ) -> Result<(Vec<Vec<u8>>, Resumption), StoreError> {
        let (services, entries) = (&self.core.services, journal.take_over().await?);
        let before = record.resumption.unwrap_or_default();
        let fruitless = if entries.len() > before.entries { 0 } else { before.crashes };
        let now = Resumption { entries: entries.len(), crashes: fruitless + usize::from(crashed) };
        let count = |record: &mut Record| {
            if journal.owns(record) {
                record.resumption = Some(now);
            }
        };
        change_at(services, key, count).await?;
        Ok((entries, now))
    }

    /// A handler may trust a caller on stdio as the user of its machine. So a call that came over
    /// HTTP still says so, whatever process resumes it.
    fn environment_for(&self, is_remote: bool) -> Arc<Environment> {
        let own = &self.environment;
        if !is_remote || own.transport == Transport::Http {
            return Arc::clone(own);
        }
        Arc::new(Environment { transport: Transport::Http, ..Environment::clone(own) })
    }

    /// Makes the call again from its log, and judges its guard.
    async fn rebuild(
        &self,
        key: Key<'_>,
        record: &Record,
        journal: &Arc<TaskJournal>,
        entries: Vec<Vec<u8>>,
        caller: Option<Caller>,
    ) -> Result<(Task, Work)> {
        let services = &self.core.services;
        let unusable = |cause: &str| {
            Error::outcome_unknown("what was stored of this task is lost or unusable")
                .with_source(cause)
        };
        let size = entries.iter().map(Vec::len).sum();
        let (mut start, mut checkpoint, mut steps) = (None, None, Vec::new());
        for sealed in entries {
            match Saved::open(&sealed, services, key).map_err(unusable)? {
                Saved::Start(first, it) => (start, checkpoint) = (Some(first), Some(it)),
                Saved::Pause(it) => (checkpoint, steps) = (Some(it), Vec::new()),
                Saved::Step(key, value) => {
                    // A step that was over the limit was never stored.
                    let _ = journal.count_step(sealed.len());
                    steps.push((key, value));
                }
            }
        }
        let (start, checkpoint) =
            start.zip(checkpoint).ok_or_else(|| unusable("it has no start"))?;
        let (
            Start { caller: rights, is_remote, revision, arguments, meta },
            Checkpoint { state, open_keys, used_keys },
        ) = (*start, checkpoint);
        let parse = |json: String| {
            let document = Document::parse(Bytes::from(json), services.limits.nesting);
            document.map(Fragment::from).map_err(|_| unusable("its request cannot be read"))
        };

        let caller = caller.unwrap_or_else(|| rights.into_caller());
        let granted = self.core.find(&caller, Kind::Tool, &record.tool).await?;
        let granted = granted.ok_or_else(|| {
            Error::invalid_params("The task cannot go on: its caller may no longer use its tool")
        })?;
        let stage = TaskStage::running();
        let origin = Origin {
            environment: self.environment_for(is_remote),
            outbox: Outbox::new(services.limits.stream_buffer, self.environment.account(&caller)),
            caller,
            revision: Revision::named(&revision)
                .ok_or_else(|| unusable("its revision is unknown"))?,
            declared: Declared::InMeta,
            meta: meta.map(parse).transpose()?,
            session: None,
            #[cfg(feature = "http")]
            head: None,
            has_stream: true,
            level: None,
            task: Some(Arc::clone(&stage) as _),
        };
        origin.outbox.hold(size);
        let flow = Flow::new(origin, true);
        flow.restore(&state, steps).map_err(unusable)?;
        let answers = record.responses.iter().filter_map(|(on_wire, sealed)| {
            Some((open_keys.get(on_wire)?.clone(), open_answer(sealed, services, key)?))
        });
        if !open_keys.is_empty() {
            flow.receive(answers.collect());
        }
        let arguments = arguments.map(parse).transpose()?;
        let task = Task::new(&flow, stage, key.id.to_owned());
        task.keep_journal(Arc::clone(journal));
        let invocation = Invocation::new(&self.core, flow, granted, &record.tool, arguments)?;
        let work = Questioner::new(&task, used_keys).converse(invocation);
        Ok((task, work))
    }
}

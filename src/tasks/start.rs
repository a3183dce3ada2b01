//! Moves a running call out of its request and into a task.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::journal::TaskJournal;
use super::questions::Questioner;
use super::record::{self, Record, Resumption};
use super::runner::Task;
use super::saved::{Checkpoint, Rights, Saved, Start};
use super::stage::TaskStage;
use crate::error::{Error, Result};
use crate::invoke::{Invocation, Transport};
use crate::protocol::reply::Reply;
use crate::protocol::results::Ending;
use crate::store::{Table, random};
use crate::wire::envelope::Request;
use crate::wire::fragment::Fragment;

/// Dropped with the request, after which the call can no longer become a task.
struct Chance(Arc<TaskStage>);

impl Drop for Chance {
    fn drop(&mut self) {
        self.0.forgo();
    }
}

/// Runs a call as usual until it is done or asks to become a task, and replies to its request.
pub(crate) async fn run(
    invocation: Invocation,
    stage: Arc<TaskStage>,
    request: &Request,
) -> Result<Reply> {
    let (core, entry) = (Arc::clone(&invocation.core), Arc::clone(&invocation.entry));
    let _chance = Chance(Arc::clone(&stage));
    // A resend gets the same id, so a client that lost the first reply can still follow the task.
    let id = invocation.flow.resend_id().unwrap_or_else(random::id);
    let task = Task::new(&invocation.flow, stage, id);
    let arguments = invocation.arguments.clone();
    let mut work = Questioner::new(&task, BTreeSet::new()).converse(invocation);
    tokio::select! {
        biased;
        done = &mut work => return done.and_then(|(invocation, product)| invocation.reply(&product, request)),
        () = task.stage.wanted() => {}
    }

    let (origin, services) = (&task.flow.origin, &core.services);
    services.bus.ready().await?;
    let mailbox = task.mailbox();
    let lease = services.store.lease().await?;
    let (key, lifetime) = (task.key(), services.limits.task_lifetime);
    let mut record = Record::new(&entry, lease.id(), lifetime);
    let share = origin.environment.tells_callers_apart;
    // In memory, a task could not outlive its process anyway.
    let is_created = if entry.tasks.is_some_and(|it| it.resumable) && services.store.is_shared() {
        record.resumption = Some(Resumption::default());
        Box::pin(create_resumable(&task, &record, arguments)).await?
    } else {
        services.store.create(key, &record, lifetime, share).await?
    };
    let ending = Ending { result_type: "task", ..core.ending(origin.revision) };
    let reply = |it: &Record| ending.reply(request, |out| it.write_status(&task.id, out));
    if !is_created {
        let earlier = record::read(services, &origin.caller, &task.id).await?;
        return Ok(reply(&earlier.ok_or_else(|| Error::unavailable("the task has just expired"))?));
    }

    // The reply is queued before the task starts, which could otherwise end first and discard it.
    origin.outbox.finish(reply(&record));
    task.stage.run();
    task.spawn(work, mailbox, &record, lease);
    Ok(Reply::default())
}

/// Stores the task's record and then its call. Returns false if a resend has made the task already.
async fn create_resumable(
    task: &Task,
    record: &Record,
    arguments: Option<Fragment>,
) -> Result<bool> {
    let (origin, key) = (&task.flow.origin, task.key());
    let (services, share) = (&origin.environment.services, origin.environment.tells_callers_apart);
    let text = |json: &Fragment| json.node().raw().to_owned();
    let start = Start {
        caller: Rights::of(&origin.caller),
        is_remote: origin.environment.transport == Transport::Http,
        revision: origin.revision.as_str().to_owned(),
        arguments: arguments.as_ref().map(text),
        meta: origin.meta.as_ref().map(text),
    };
    let (open_keys, used_keys) = Default::default();
    let checkpoint = Checkpoint { state: task.flow.snapshot().await?, open_keys, used_keys };
    if !services.store.create_resumable(key, record, services.limits.task_lifetime, share).await? {
        return Ok(false);
    }
    let journal = TaskJournal::new(services, key, record);
    if let Err(error) = journal.begin(&Saved::Start(Box::new(start), checkpoint)).await {
        // The client is told to try again, so no replica may resume this one.
        let (services, entry) = (Arc::clone(services), key.entry());
        origin.environment.lifecycle.spawn(async move {
            let remove =
                || async { services.store.remove(entry.key(Table::Tasks)).await.map(drop) };
            services
                .insist("the withdrawal of a task", services.limits.task_lifetime, remove)
                .await;
        });
        return Err(error.into());
    }
    task.keep_journal(journal);
    Ok(true)
}

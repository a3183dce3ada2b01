//! Opens the streams on which clients hear of changes: `subscriptions/listen`, and a legacy
//! session's own stream.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::BoxFuture;

pub(crate) use super::listener::StreamHost;
use super::listener::{Closed, InSession, Listener};
use crate::caller::Caller;
use crate::error::{Error, Result};
use crate::invoke::{Origin, Outbox, Output};
use crate::primitive::Kind;
use crate::protocol::Capability;
use crate::protocol::reply::{Refusal, Reply, ReplyKind};
use crate::protocol::results::Ending;
use crate::sessions::Session;
use crate::store::bus::{List, SessionEvent, Topic};
use crate::store::random;
use crate::wire::envelope::{Request, present};
use crate::wire::json::Node;
use crate::wire::write;

const LISTS: [(List, &str); 3] = [
    (List::Tools, "toolsListChanged"),
    (List::Prompts, "promptsListChanged"),
    (List::Resources, "resourcesListChanged"),
];

/// A future that runs for as long as the stream is open, and returns the final reply.
pub(crate) type Stream = BoxFuture<'static, Reply>;

/// The distinct strings in the array under `key`, or `None` if the filter has no such key.
fn strings<'a>(filter: Node<'a>, key: &str, most: usize) -> Result<Option<Vec<&'a str>>> {
    let read = |list: Node<'a>| {
        let mut seen = HashSet::new();
        // The limit on subscriptions refuses a longer list, so the rest need not be read.
        let all = list.items().map(Node::as_str).filter(|it| seen.insert(*it));
        all.take(most.saturating_add(1)).collect::<Option<_>>().filter(|_| list.is_array())
    };
    present(filter, key)
        .map(|list| read(list).ok_or_else(|| Error::must_be(key, "an array of strings")))
        .transpose()
}

/// `subscriptions/listen`
pub(crate) async fn listen(
    host: StreamHost,
    origin: Origin,
    request: &Request,
) -> Result<Stream, Refusal> {
    if !origin.has_stream {
        return Err(Refusal::invalid("to listen, accept text/event-stream"));
    }
    let filter = request.param("notifications").filter(|filter| filter.is_object());
    let filter = filter.ok_or_else(|| Error::must_be("notifications", "an object"))?;
    let most = host.core.services.limits.subscriptions;
    let (mut uris, mut tasks) =
        (strings(filter, "resourceSubscriptions", most)?, strings(filter, "taskIds", most)?);
    host.core.services.limits.check_watched(uris.iter().chain(&tasks).flatten().copied())?;
    if tasks.as_ref().is_some_and(|tasks| !tasks.is_empty()) {
        origin.require([Capability::Tasks])?;
    }

    let id = request.id().raw().to_owned();
    let mut listener = Listener::new(&host, &origin.caller, &origin.outbox).await?;
    listener.subscription = Some(id.clone());
    let lists =
        LISTS.iter().filter(|(_, key)| filter.get(key).and_then(Node::as_bool) == Some(true));
    lists.clone().for_each(|(list, _)| listener.watch_list(*list));
    // Hidden and unknown URIs are both left out of the acknowledgement, so that the client cannot
    // tell them apart.
    if let Some(uris) = &mut uris {
        for uri in std::mem::take(uris) {
            if let Ok(Some(_)) = host.core.find(&origin.caller, Kind::Resource, uri).await {
                listener
                    .watch_resource(host.core.registry.load().announced_uri(uri), uri.to_owned());
                uris.push(uri);
            }
        }
    }
    if let Some(tasks) = &mut tasks {
        for task in std::mem::take(tasks) {
            tasks.extend(listener.watch_task(task).await?.then_some(task));
        }
    }
    listener.admit()?;
    origin.outbox.send(Output::Open);
    origin.send(listener.notification("notifications/subscriptions/acknowledged", |out| {
        out.object("notifications", |out| {
            lists.for_each(|(_, key)| out.raw(key, "true"));
            out.optional("resourceSubscriptions", uris);
            out.optional("taskIds", tasks);
        });
    }));

    let Origin { outbox, revision, .. } = origin;
    Ok(Box::pin(async move {
        // Clients do not listen again after they get a result. So send none if the token has
        // expired, since the client should then come back with a new one.
        if listener.run().await == Closed::ForGood {
            let ending = Ending { subscription: Some(&id), ..host.core.ending(revision) };
            let result = write::result(&id, 0, |out| ending.write(out));
            if !host.shares_connection {
                return Reply::new(result, ReplyKind::Done);
            }
            outbox.send(Output::Message(result));
        }
        // On a shared connection such as stdio there is no response to close, so this notification
        // is what tells the client that the stream has ended.
        let over = write::notification("notifications/cancelled", |out| out.raw("requestId", &id));
        outbox.send(Output::Message(over));
        Reply::default()
    }))
}

/// A legacy session's stream: an HTTP GET, or the rest of a connection's output.
pub(crate) async fn session_stream(
    host: &StreamHost,
    caller: &Caller,
    session: &str,
    outbox: &Arc<Outbox>,
) -> Result<Stream, Refusal> {
    let (sessions, stream) = (&host.sessions, random::id());
    let mut listener = Listener::new(host, caller, outbox).await?;
    // The session is watched before its record is read, so that no change falls between the two.
    listener.mailbox.watch(Topic::Session(session));
    LISTS.iter().for_each(|(list, _)| listener.watch_list(*list));
    listener.in_session = Some(InSession { session: session.to_owned(), stream: stream.clone() });
    if sessions.are_stored() {
        let open = |record: &mut Session| {
            record.renew_stream(host.core.services.limits.session_idle);
            record.stream.replace(stream.clone()).is_some()
                | std::mem::replace(&mut record.had_stream, true)
        };
        // If the session had a stream before, some of its notifications may not have arrived. In
        // that case, report everything as changed.
        listener.missed_all = sessions.change(caller, session, open).await?;
        let record = sessions.load(caller, session).await?;
        let (subscribed_at, uris): (_, Vec<_>) =
            (record.subscribed_at, record.subscriptions.keys().cloned().collect());
        listener.follow(record);
        listener.admit()?;
        if !listener.missed_all {
            let (bus, since) = (&host.core.services.bus, subscribed_at.unwrap_or_default());
            listener.missed =
                uris.into_iter().filter(|uri| bus.may_have_updated(uri, since)).collect();
        }
        // Tell any earlier stream of this session to close. A client may reconnect before we notice
        // that its previous stream is dead.
        sessions.tell_stream(session, SessionEvent::Opened(stream.clone())).await;
    }
    outbox.send(Output::Open);
    Ok(Box::pin(async move {
        listener.run().await;
        Reply::default()
    }))
}

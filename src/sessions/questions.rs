//! Puts a round's questions to a legacy client as requests of our own, and collects its responses.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde_json::json;

use super::keeper::Sessions;
use crate::caller::Caller;
use crate::error::{Error, Result, code};
use crate::invoke::lifecycle::Stage;
use crate::invoke::services::Services;
use crate::invoke::{Asker, Core, Invocation};
use crate::limits::budget::Charge;
use crate::limits::room::Use;
use crate::primitive::Kind;
use crate::protocol::questions::Questions;
use crate::protocol::reply::Refusal;
use crate::protocol::responses::{Responses, bytes_held, keep};
use crate::store::bus::{LARGE, Mail, Mailbox, Signal, Topic};
use crate::wire::envelope::present;
use crate::wire::json::{Document, Node, shorten};
use crate::wire::write;

const ASKERS: [Kind; 3] = [Kind::Tool, Kind::Prompt, Kind::Resource];

/// An upper bound on the length of our request ids. They can be long because they may contain a
/// URI.
const ID_SIZE: usize = 256 * 1024;

/// Makes the id of a request to the client. It names the primitive that is asking, so that the
/// replica that gets the response can check access. It also holds the question's key, because a
/// legacy request has no field for that.
///
/// The form is `random:key kind target`. Each tool that the handler has called follows the key,
/// after a colon.
fn request_id(invocation: &Invocation, key: &str) -> String {
    let key = percent_encoding::utf8_percent_encode(key, percent_encoding::NON_ALPHANUMERIC);
    let (random, called) = (crate::store::random::id(), invocation.flow.called_tools().join(":"));
    let separator = if called.is_empty() { "" } else { ":" };
    format!("{random}:{key}{separator}{called} {} {}", invocation.kind(), invocation.target())
}

#[cfg(any(feature = "cli", feature = "testing"))]
pub(crate) fn question_key(id: &str) -> String {
    let key = id.split([':', ' ']).nth(1).unwrap_or_default();
    percent_encoding::percent_decode_str(key).decode_utf8_lossy().into_owned()
}

/// The id of a response, if it could be that of a question of ours.
fn answered(response: Node<'_>) -> Option<&str> {
    response.get("id")?.as_str().filter(|id| id.len() < ID_SIZE && asked_by(id).is_some())
}

/// The primitive that a request id of ours names.
fn asked_by(id: &str) -> Option<(Kind, &str)> {
    let (kind, target) = id.split_once(' ')?.1.split_once(' ')?;
    Some((ASKERS.into_iter().find(|it| it.to_string() == kind)?, target))
}

/// Asks the client of a session.
pub(crate) struct SessionAsker<'a> {
    pub(crate) sessions: &'a Sessions,
    /// Whether the session had a stream open when the request arrived.
    pub(crate) has_stream: bool,
}

impl Asker for SessionAsker<'_> {
    fn ask<'a>(
        &'a mut self,
        invocation: &'a Invocation,
        questions: &'a Questions,
    ) -> BoxFuture<'a, Result<Option<Responses>>> {
        Box::pin(async { ask(self, invocation, questions).await.map(Some) })
    }
}

async fn ask(
    asker: &SessionAsker<'_>,
    invocation: &Invocation,
    questions: &Questions,
) -> Result<Responses> {
    let origin = invocation.origin();
    let (Some(session), false) = (asker.sessions.id_of(origin), questions.is_empty()) else {
        return Ok(Responses::new());
    };
    if !origin.has_stream && !asker.has_stream {
        return Err(Error::protocol(
            code::INVALID_REQUEST,
            "This call has a question for the client: accept text/event-stream, or open a GET stream",
        ));
    }
    let bus = &origin.services().bus;
    bus.ready().await?;
    // The mailbox has room for the largest response. A client that overflows it ends only its own call.
    let mailbox = bus.mailbox(origin.services().limits.message_size);
    let mut waiting = BTreeMap::new();
    for (key, question) in questions {
        let id = request_id(invocation, key);
        mailbox.watch(Topic::Answer(session, &id));
        origin.send(question.to_request(&id, &invocation.flow.elicitation_id(key)));
        waiting.insert(id, key.clone());
    }
    let responses = collect(invocation, &mailbox, &mut waiting).await;
    for id in waiting.keys() {
        origin
            .send(write::notification("notifications/cancelled", |out| out.field("requestId", id)));
    }
    responses
}

async fn collect(
    invocation: &Invocation,
    mailbox: &Mailbox,
    waiting: &mut BTreeMap<String, String>,
) -> Result<Responses> {
    let (origin, lifecycle) = (invocation.origin(), &invocation.origin().environment.lifecycle);
    let unanswered =
        |why: &str| Error::protocol(code::INVALID_REQUEST, format!("No answer: {why}"));
    let (mut responses, mut charge) = (Responses::new(), Charge::default());
    while !waiting.is_empty() {
        let mail = tokio::select! {
            biased;
            () = origin.outbox.cancelled() => return Err(Error::cancelled()),
            mail = mailbox.next() => mail,
            () = lifecycle.reached(Stage::Halted) => return Err(Refusal::closing().error),
            () = lifecycle.reached(Stage::InputEnded) => {
                return Err(unanswered("the client's input has ended"));
            }
            () = tokio::time::sleep(invocation.flow.expires().remaining()) => {
                return Err(unanswered("the question expired (`Limits::state_lifetime`)"));
            }
        };
        let Mail::Signal(signal) = mail else {
            return Err(Error::unavailable("an answer may have been lost between replicas"));
        };
        let Signal::Answer { id, response, .. } = &*signal else { continue };
        let Some(key) = waiting.remove(id) else { continue };
        mailbox.unwatch(signal.topic());
        let response = response.as_ref().ok_or_else(|| invocation.not_found())?;
        let text = Bytes::copy_from_slice(response.as_bytes());
        let response = Document::parse(text, origin.services().limits.nesting);
        let response = response.map_err(|error| Error::fault(error.to_string()))?;
        if let Some(error) = present(response.root(), "error") {
            let cause = error.get("message").and_then(Node::as_str).unwrap_or("no reason given");
            let cause = shorten(cause, 200);
            return Err(unanswered(&format!("the client failed to answer {key:?}: {cause}")));
        }
        responses.insert(key, response.root().get("result").map(keep).unwrap_or_default());
        origin.outbox.account.set(&mut charge, Use::State, bytes_held(&responses));
    }
    Ok(responses)
}

/// Turns a client's response into a signal for the call that waits for it. Returns `None` if its id
/// is not one of ours. The response is written without white space, since escaping that inside the
/// signal could double its size.
pub(crate) fn answer(session: &str, message: &Document) -> Option<Signal> {
    let id = answered(message.root())?.to_owned();
    let response = match message.flaw() {
        Some(flaw) => failure(&flaw.message),
        None => serde_json::to_string(&message.root()).ok()?,
    };
    Some(Signal::Answer { session: session.to_owned(), id, response: Some(response) })
}

fn failure(message: &str) -> String {
    json!({"error": {"message": message}}).to_string()
}

impl Sessions {
    /// Sends an answer or a cancellation to every replica, and waits until it has left.
    pub(crate) async fn relay(&self, mut signal: Signal) -> Result<()> {
        let Services { bus, limits, .. } = &*self.environment.services;
        if let Signal::Answer { response: Some(response), .. } = &mut signal {
            // Replace an oversized answer with an error. It would overflow the signal queue, and
            // the resulting gap would fail the waiting calls on every replica.
            let escapes = memchr::memchr2_iter(b'"', b'\\', response.as_bytes()).count();
            if response.len() + escapes > limits.message_size + LARGE {
                *response = failure("its answer is too large to pass between replicas");
            }
        }
        let _turn = bus.turn(signal.weight()).await;
        bus.publish(signal);
        bus.flush().await
    }
}

/// Whether the sender of the response with this id may use the primitive that asked. A response may
/// come with a newer token than its call did, and that token may grant less.
pub(crate) async fn may_answer(core: &Core, caller: &Caller, id: &str) -> Result<bool> {
    let Some(asker) = asked_by(id) else { return Ok(false) };
    let called = id.split(' ').next().unwrap_or_default().split(':').skip(2);
    // Our ids name each tool once, in order. A repeated name would run its guard again and again.
    if !called.clone().is_sorted_by(|one, next| one < next) {
        return Ok(false);
    }
    for (kind, target) in [asker].into_iter().chain(called.map(|tool| (Kind::Tool, tool))) {
        if core.find(caller, kind, target).await?.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

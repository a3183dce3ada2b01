//! One request in flight, and what came of it.

use http::HeaderMap;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;

use super::{Client, Task, within};

pub(super) enum Event {
    Head(u16, HeaderMap),
    Message(String),
    /// An event stream's comment.
    Heartbeat,
}

/// A request or a stream. Over HTTP, dropping it disconnects.
pub struct Call {
    /// Null for a GET stream and for raw text.
    pub id: Value,
    events: UnboundedReceiver<Event>,
    client: Option<Client>,
    seen: Reply,
    _connection: Option<Task>,
}

impl Call {
    pub(super) fn new(events: UnboundedReceiver<Event>, connection: Option<Task>) -> Self {
        let seen = Reply { is_http: connection.is_some(), ..Reply::default() };
        Self { id: Value::Null, events, client: None, seen, _connection: connection }
    }

    pub(super) fn of(self, client: &Client, id: Value) -> Self {
        Self { id, client: Some(client.clone()), ..self }
    }

    /// Waits for the HTTP head, and gives what has been seen so far.
    pub async fn head(&mut self) -> &Reply {
        while self.seen.status.is_none() {
            self.event().await.expect("the connection closed before the head");
        }
        &self.seen
    }

    /// The next message of any kind, or `None` when the response or stream has ended.
    pub async fn next(&mut self) -> Option<Value> {
        // Heartbeats would otherwise keep the wait going for ever.
        within("a message among the heartbeats", async {
            loop {
                if let Event::Message(text) = self.event().await? {
                    return Some(self.seen.record(text));
                }
            }
        })
        .await
    }

    /// The params of the next message with this method. Others are passed over.
    pub async fn expect(&mut self, method: &str) -> Value {
        loop {
            match self.next().await {
                Some(message) if message["method"] == method => return message["params"].clone(),
                Some(_) => {}
                None => panic!("ended without {method}: {:#?}", self.seen),
            }
        }
    }

    /// Waits for a comment line on an event stream.
    pub async fn heartbeat(&mut self) {
        loop {
            match self.event().await.expect("the stream ended without a heartbeat") {
                Event::Heartbeat => return,
                Event::Message(text) => drop(self.seen.record(text)),
                Event::Head(..) => {}
            }
        }
    }

    /// Reads to the end. A legacy server's questions go to the client's answerer, if it has one.
    pub async fn reply(mut self) -> Reply {
        while let Some(message) = self.next().await {
            if let Some(client) = &self.client
                && is_question(&message)
                && let Some(result) = client.answer_to(&message)
            {
                client.answer(&message, result).await;
            }
        }
        self.seen
    }

    pub(super) async fn read_to_end(mut self) -> Reply {
        while self.next().await.is_some() {}
        self.seen
    }

    /// Cancels as the client's era does: by a notification, or on modern HTTP by disconnecting.
    /// What is returned shows anything that arrives afterwards.
    pub async fn cancel(mut self) -> Self {
        let client = self.client.clone().expect("a client's call");
        if client.cell().is_modern() && client.cell().is_http() {
            self._connection = None;
        } else {
            client.notify("notifications/cancelled", json!({"requestId": self.id})).await;
        }
        self
    }

    /// Closes the HTTP connection, or both ends of stdio.
    pub fn disconnect(self) {
        self.client.iter().for_each(Client::hang_up);
    }

    /// The messages that have arrived and not been read, without waiting for more.
    pub fn unread(&mut self) -> Vec<Value> {
        let mut messages = Vec::new();
        while let Ok(event) = self.events.try_recv() {
            if let Event::Message(text) = event {
                messages.push(self.seen.record(text));
            }
        }
        messages
    }

    async fn event(&mut self) -> Option<Event> {
        let event = within("the server's next message", self.events.recv()).await?;
        if let Event::Head(status, headers) = &event {
            (self.seen.status, self.seen.headers) = (Some(*status), headers.clone());
        }
        Some(event)
    }
}

pub(super) fn is_question(message: &Value) -> bool {
    message.get("method").is_some() && message.get("id").is_some()
}

/// Everything that one request brought back.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub is_http: bool,
    /// `None` on stdio, and if the connection failed.
    pub status: Option<u16>,
    pub headers: HeaderMap,
    /// The response exactly as sent, or empty if there was none.
    pub raw: String,
    /// The same, parsed, or null.
    pub json: Value,
    pub notifications: Vec<Value>,
    /// The server's requests, or the `inputRequests` that were answered.
    pub questions: Vec<Value>,
}

impl Reply {
    fn record(&mut self, text: String) -> Value {
        let message: Value = serde_json::from_str(&text).unwrap_or_default();
        if is_question(&message) {
            self.questions.push(message.clone());
        } else if message.get("method").is_some() {
            self.notifications.push(message.clone());
        } else {
            (self.raw, self.json) = (text, message.clone());
        }
        message
    }

    #[track_caller]
    pub fn result(&self) -> &Value {
        self.json.get("result").unwrap_or_else(|| panic!("expected a result: {self:#?}"))
    }

    #[track_caller]
    pub fn error(&self) -> &Value {
        self.json.get("error").unwrap_or_else(|| panic!("expected an error: {self:#?}"))
    }

    #[track_caller]
    pub fn code(&self) -> i64 {
        self.error()["code"].as_i64().unwrap()
    }

    /// The error's message.
    #[track_caller]
    pub fn message(&self) -> &str {
        self.error()["message"].as_str().unwrap()
    }

    /// The first text of a tool's result, a resource or a prompt.
    #[track_caller]
    pub fn text(&self) -> &str {
        let places = ["/content/0/text", "/contents/0/text", "/messages/0/content/text"];
        let result = self.result();
        let text = places.iter().find_map(|place| result.pointer(place)?.as_str());
        text.unwrap_or_else(|| panic!("expected text: {self:#?}"))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// The params of the notifications with this method.
    pub fn notified(&self, method: &str) -> Vec<&Value> {
        let named = self.notifications.iter().filter(|message| message["method"] == method);
        named.map(|message| &message["params"]).collect()
    }

    /// Checks the status over HTTP, so that a scenario can say this on any transport.
    #[track_caller]
    pub fn with_status(&self, status: u16) -> &Self {
        assert_eq!(self.status, self.is_http.then_some(status), "{self:#?}");
        self
    }
}

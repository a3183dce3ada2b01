//! What is known of one session. A stored format.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::content::LogLevel;
use crate::error::{Error, Result};
use crate::invoke::origin::Declared;
use crate::protocol::{ClientInfo, Revision, era};
use crate::store::clock::Timestamp;
use crate::wire::envelope::Request;
use crate::wire::json::Node;
use crate::wire::write;

/// The log level of a legacy client that has not set one.
pub(crate) const DEFAULT_LEVEL: LogLevel = LogLevel::Info;

/// The most bytes that a client's name and capabilities may take. They are limited because every
/// request in the session loads them.
const DESCRIPTION_SIZE: usize = 64 * 1024;

/// What `initialize` settled, and what the client has set since.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Session {
    pub(crate) revision: Revision,
    client: Option<Arc<ClientInfo>>,
    /// Left unparsed, since most calls never look.
    capabilities: Arc<RawValue>,
    pub(crate) level: LogLevel,
    /// From the normalized URI to the client's own spelling.
    pub(crate) subscriptions: BTreeMap<String, String>,
    /// The id of the session's stream, while one is open.
    pub(crate) stream: Option<String>,
    /// When that stream counts as dead, unless its replica has moved this time on. An older replica
    /// may drop this field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) stream_until: Option<Timestamp>,
    /// Whether a stream has ever been open. An older replica may drop this field.
    #[serde(default)]
    pub(crate) had_stream: bool,
    /// When the client first subscribed to anything. An older replica may drop this field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) subscribed_at: Option<Timestamp>,
    /// When the session was opened, if its caller is anonymous and it has had no request or stream
    /// yet. An older replica may drop this field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) unused_since: Option<Timestamp>,
}

impl Session {
    pub(super) fn new(initialize: &Request) -> Result<Self> {
        let capabilities = initialize.param("capabilities").filter(|it| it.is_object());
        let capabilities = RawValue::from_string(capabilities.map_or("{}", Node::raw).to_owned())?;
        let session = Self {
            revision: era::negotiate(initialize.param("protocolVersion").and_then(Node::as_str)),
            client: initialize.param("clientInfo").and_then(|client| client.deserialize().ok()),
            capabilities: capabilities.into(),
            level: DEFAULT_LEVEL,
            subscriptions: BTreeMap::new(),
            stream: None,
            stream_until: None,
            had_stream: false,
            subscribed_at: None,
            unused_since: None,
        };
        match write::to_vec(&session).len() <= DESCRIPTION_SIZE {
            true => Ok(session),
            false => Err(Error::must_be("capabilities", "at most 64 KiB, with the client's name")),
        }
    }

    /// Records that the stream is alive. Its replica does so three times in each `idle`, so it can
    /// miss one turn.
    pub(crate) fn renew_stream(&mut self, idle: Duration) {
        self.stream_until = Some(Timestamp::now() + idle * 3 / 4);
    }

    /// The memory that [`declared`](Self::declared) keeps alive.
    pub(crate) fn bytes_declared(&self) -> usize {
        let client = self.client.as_deref().map_or(0, |ClientInfo { name, version, title }| {
            name.len() + version.len() + title.as_ref().map_or(0, String::len)
        });
        client + self.capabilities.get().len()
    }

    pub(crate) fn declared(&self) -> Declared {
        let (client, capabilities) = (self.client.clone(), Arc::clone(&self.capabilities));
        Declared::InSession { client, capabilities }
    }
}

//! What one part of a server tells another, in this process or on another replica.

use std::any::Any;

use serde::{Deserialize, Serialize};

use crate::content::LogLevel;

/// The lists whose changes are announced. Templates count as resources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum List {
    Tools,
    Prompts,
    Resources,
}

/// Who could see what changed. `announce` makes and reads it; the bus only carries it.
pub(crate) type Audience = Box<dyn Any + Send + Sync>;

/// Replicas of different versions exchange these, so variants and fields are only ever added.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Signal {
    Changed {
        list: List,
        name: String,
        /// Set only within one process. Without it, the catalogue is asked about `name`.
        #[serde(skip)]
        audience: Option<Audience>,
    },
    /// The URI is normalized.
    Updated {
        uri: String,
    },
    Session {
        session: String,
        event: SessionEvent,
    },
    /// Cancels one request of a session, or all of them.
    Cancel {
        session: String,
        request: Option<(bool, String)>,
    },
    /// A legacy client's response to our request `id`, as JSON. Absent if the caller has lost
    /// the use of what asked.
    Answer {
        session: String,
        id: String,
        response: Option<String>,
    },
    /// A session's new log level, for its calls that are running.
    Level {
        session: String,
        level: LogLevel,
    },
    /// The task's record has changed.
    Task {
        id: String,
    },
}

/// News for a session's standing stream.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SessionEvent {
    /// The normalized URI, and how the client spells it.
    Subscribed(String, String),
    Unsubscribed(String),
    /// A message from a call that cannot stream it.
    Relay(String),
    /// The same, but progress or a log message, which a slow reader may miss.
    Notice(String),
    /// The stream with this id has taken over.
    Opened(String),
    Ended,
}

/// Who a signal is for.
#[derive(Clone, Copy, Hash)]
pub(crate) enum Topic<'a> {
    List(List),
    Resource(&'a str),
    Session(&'a str),
    /// The calls of a session, and perhaps one id among them.
    Calls(&'a str, Option<(bool, &'a str)>),
    Answer(&'a str, &'a str),
    Task(&'a str),
}

impl Signal {
    pub(crate) fn topic(&self) -> Topic<'_> {
        match self {
            Self::Changed { list, .. } => Topic::List(*list),
            Self::Updated { uri } => Topic::Resource(uri),
            Self::Session { session, .. } => Topic::Session(session),
            Self::Cancel { session, request } => {
                Topic::Calls(session, request.as_ref().map(|(quoted, id)| (*quoted, id.as_str())))
            }
            Self::Level { session, .. } => Topic::Calls(session, None),
            Self::Answer { session, id, .. } => Topic::Answer(session, id),
            Self::Task { id } => Topic::Task(id),
        }
    }

    pub(super) fn is_dispensable(&self) -> bool {
        matches!(self, Self::Session { event: SessionEvent::Notice(_), .. })
    }

    /// Roughly the memory that it holds while it waits to be read.
    pub(crate) fn weight(&self) -> usize {
        let text = match self {
            Self::Answer { id, response, .. } => {
                id.len() + response.as_ref().map_or(0, String::len)
            }
            Self::Changed { name: text, .. }
            | Self::Updated { uri: text }
            | Self::Session {
                event:
                    SessionEvent::Relay(text)
                    | SessionEvent::Notice(text)
                    | SessionEvent::Subscribed(text, _),
                ..
            } => text.len(),
            _ => 0,
        };
        size_of::<Self>() + text
    }
}

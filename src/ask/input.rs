//! Questions and answers, as authors write and read them.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::pause::Pause;
use super::sampling::Sampling;
use crate::error::{Error, Result};
use crate::protocol::Revision;
use crate::protocol::questions::{Question, Questions};
use crate::schema::{Form, Issues};
use crate::wire::envelope::present;
use crate::wire::json::Node;

/// What the user did with a question.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Answer<T> {
    /// They answered, and the answer fits its form.
    Accepted(T),
    /// They said no.
    Declined,
    /// They dismissed the question without choosing.
    Cancelled,
}

impl<T> Answer<T> {
    /// The answer, if there was one.
    pub fn accepted(self) -> Option<T> {
        match self {
            Self::Accepted(answer) => Some(answer),
            Self::Declined | Self::Cancelled => None,
        }
    }

    /// Fails with the cause, if the response is malformed or `read` refuses its content.
    pub(super) fn read(
        response: Node<'_>,
        read: impl FnOnce(Option<Node<'_>>) -> Result<T, String>,
    ) -> Result<Self, String> {
        match response.get("action").and_then(Node::as_str) {
            Some("accept") => read(present(response, "content")).map(Self::Accepted),
            Some("decline") => Ok(Self::Declined),
            Some("cancel") => Ok(Self::Cancelled),
            _ => Err("its `action` must be \"accept\", \"decline\" or \"cancel\"".to_owned()),
        }
    }
}

impl<T: DeserializeOwned + JsonSchema + 'static> Answer<T> {
    pub(super) fn read_form(response: Node<'_>) -> Result<Self, String> {
        Self::read(response, |content| Form::of::<T>()?.read(content).map_err(unfit))
    }
}

pub(super) fn unfit(issues: Issues) -> String {
    format!("its `content` does not fit the form: {issues}")
}

/// What a handler returns if it asks for input by hand. [`Context::ask`](crate::Context::ask) is
/// nearly always the better way.
///
/// ```
/// use mortise_mcp::{Answer, Context, InputRequest, InputRequired, Outcome};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Confirm {
///     ok: bool,
/// }
///
/// async fn purge(cx: Context) -> Outcome<&'static str> {
///     // The state proves that this caller was asked. An answer alone proves nothing.
///     if cx.request_state::<String>().as_deref() == Some("asked") {
///         if let Some(Answer::Accepted(Confirm { ok: true })) = cx.unverified_answer("confirm") {
///             return Outcome::Complete("Purged.");
///         }
///         return Outcome::Complete("Nothing was purged.");
///     }
///     let question = InputRequest::form::<Confirm>("Purge the cache?");
///     InputRequired::request("confirm", question).and_state("asked").into()
/// }
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub enum Outcome<T> {
    /// The result.
    Complete(T),
    /// The handler runs again once the client has answered.
    InputRequired(InputRequired),
}

impl<T> From<InputRequired> for Outcome<T> {
    fn from(input: InputRequired) -> Self {
        Self::InputRequired(input)
    }
}

/// Named requests for the client, state for the next round, or both. See [`Outcome`].
#[derive(Debug)]
#[must_use]
pub struct InputRequired {
    requests: Vec<(String, InputRequest)>,
    state: Option<serde_json::Result<String>>,
}

impl InputRequired {
    /// Asks one thing.
    pub fn request(key: impl Into<String>, request: InputRequest) -> Self {
        Self { requests: vec![(key.into(), request)], state: None }
    }

    /// Asks no question. The client retries at once, and the handler runs again with this state.
    pub fn state(state: impl Serialize) -> Self {
        Self { requests: Vec::new(), state: None }.and_state(state)
    }

    /// Asks another thing in the same round.
    pub fn and_request(mut self, key: impl Into<String>, request: InputRequest) -> Self {
        self.requests.push((key.into(), request));
        self
    }

    /// Sets the state, which the client can neither read nor alter.
    pub fn and_state(mut self, state: impl Serialize) -> Self {
        self.state = Some(serde_json::to_string(&state));
        self
    }

    pub(crate) fn into_pause(self, revision: Revision) -> Result<Pause> {
        let mut questions = Questions::new();
        for (key, request) in self.requests {
            if questions.contains_key(&key) {
                return Err(Error::misuse(format!("two requests have the key {key:?}")));
            }
            questions.insert(key, request.into_question(revision)?);
        }
        let unfit = |error| Error::misuse("the state cannot be kept as JSON").with_source(error);
        Ok(Pause { questions, by_hand: true, own_state: self.state.transpose().map_err(unfit)? })
    }
}

/// One thing that an [`InputRequired`] asks of the client.
#[derive(Clone, Debug)]
pub struct InputRequest(Request);

#[derive(Clone, Debug)]
enum Request {
    /// The message and the form's schema, or the reason why the type cannot be shown as a form.
    Form(String, Result<Arc<str>, String>),
    Url(String, String),
    Sampling(Sampling),
    Roots,
}

impl InputRequest {
    /// Shows the user a form with the fields of `T`.
    pub fn form<T: JsonSchema + 'static>(message: impl Into<String>) -> Self {
        Self(Request::Form(message.into(), Form::of::<T>().map(|form| form.json().clone())))
    }

    /// Shows the user a form whose schema is only known at run time. It is sent as it is.
    pub fn form_with_schema(message: impl Into<String>, schema: Value) -> Self {
        Self(Request::Form(message.into(), Ok(schema.to_string().into())))
    }

    /// Sends the user to a URL, for what must not pass through the client.
    pub fn url(message: impl Into<String>, url: impl Into<String>) -> Self {
        Self(Request::Url(message.into(), url.into()))
    }

    /// Asks the client's language model.
    pub fn sampling(sampling: Sampling) -> Self {
        Self(Request::Sampling(sampling))
    }

    /// Asks for the client's file system roots.
    pub fn roots() -> Self {
        Self(Request::Roots)
    }

    pub(crate) fn into_question(self, revision: Revision) -> Result<Question> {
        match self.0 {
            Request::Form(message, schema) => {
                Question::form(&message, &schema.map_err(Error::misuse)?, revision)
            }
            Request::Url(message, url) => Question::url(&message, &url),
            Request::Sampling(it) => Question::sampling(&it.messages, &it.settings, revision),
            Request::Roots => Question::roots(),
        }
    }
}

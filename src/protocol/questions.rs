//! The requests that a server puts to a client, as one revision spells them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use super::content;
use super::feature::Feature;
use crate::content::Message;
use crate::error::{Error, Result, code};
use crate::protocol::Capability;
use crate::protocol::Revision;
use crate::wire::json::{Document, Node};
use crate::wire::write::{self, Object};

/// Serialized, it is an entry of `inputRequests`.
pub(crate) struct Question(Document);

pub(crate) type Questions = BTreeMap<String, Question>;

const ELICIT: &str = "elicitation/create";
const SAMPLE: &str = "sampling/createMessage";
const LIST_ROOTS: &str = "roots/list";

impl Question {
    fn new(method: &'static str, params: impl FnOnce(&mut Object<'_>)) -> Result<Self> {
        let json = write::object(|out| {
            out.word("method", method);
            out.object("params", params);
        });
        Document::of_json(json).map(Self).map_err(Error::fault)
    }

    /// `schema` is JSON.
    pub(crate) fn form(message: &str, schema: &str, revision: Revision) -> Result<Self> {
        let schema = match revision.has(Feature::Forms) && !revision.has(Feature::RichForms) {
            true => Cow::Owned(simplified(schema, revision)?),
            false => Cow::Borrowed(schema),
        };
        Self::new(ELICIT, |out| {
            out.field("message", message);
            if revision.has(Feature::UrlQuestions) {
                out.word("mode", "form");
            }
            out.raw("requestedSchema", &*schema);
        })
    }

    pub(crate) fn url(message: &str, url: &str) -> Result<Self> {
        Self::new(ELICIT, |out| {
            out.field("message", message);
            out.word("mode", "url");
            out.field("url", url);
        })
    }

    pub(crate) fn sampling(
        messages: &[Message],
        settings: &Map<String, Value>,
        revision: Revision,
    ) -> Result<Self> {
        let mut params = write::value(|out| {
            out.array("messages", |out| {
                for message in messages {
                    out.object(|out| {
                        out.field("role", &message.role);
                        out.object("content", |out| {
                            content::write_for_sampling(out, &message.content, revision);
                        });
                    });
                }
            });
        });
        settings.iter().for_each(|(name, value)| params[name] = value.clone());
        let params = params.as_object().into_iter().flatten();
        Self::new(SAMPLE, |out| params.for_each(|(name, value)| out.entry(name, value)))
    }

    pub(crate) fn roots() -> Result<Self> {
        Self::new(LIST_ROOTS, |_| {})
    }

    pub(crate) fn json(&self) -> Node<'_> {
        self.0.root()
    }

    fn method(&self) -> &str {
        self.json().get("method").and_then(Node::as_str).unwrap_or_default()
    }

    fn param(&self, key: &str) -> Option<Node<'_>> {
        self.json().get("params")?.get(key)
    }

    /// What a client must have declared before it is asked this.
    pub(crate) fn needs(&self) -> Vec<Capability> {
        match self.method() {
            ELICIT if self.is_url() => vec![Capability::Url],
            ELICIT => vec![Capability::Form],
            LIST_ROOTS => vec![Capability::Roots],
            _ => {
                let tools = self.param("tools").or(self.param("toolChoice")).is_some();
                let context =
                    self.param("includeContext").is_some_and(|it| it.as_str() != Some("none"));
                let mut needs = vec![Capability::Sampling];
                needs.extend(tools.then_some(Capability::SamplingTools));
                needs.extend(context.then_some(Capability::SamplingContext));
                needs
            }
        }
    }

    pub(crate) fn is_url(&self) -> bool {
        self.method() == ELICIT && self.param("mode").and_then(Node::as_str) == Some("url")
    }

    /// As a request of its own, for a legacy client.
    pub(crate) fn to_request(&self, id: &str, elicitation_id: &str) -> Vec<u8> {
        let mut params = self.json().get("params").map(Node::to_value).unwrap_or_default();
        if self.is_url() {
            params["elicitationId"] = elicitation_id.into();
        }
        write::request(id, self.method(), &params)
    }
}

impl Serialize for Question {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Question {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Document::of(&Value::deserialize(deserializer)?).map(Self).map_err(serde::de::Error::custom)
    }
}

/// Writes the `inputRequests` of a result, unless there are none.
pub(crate) fn write_questions(out: &mut Object<'_>, questions: &Questions) {
    if !questions.is_empty() {
        out.object("inputRequests", |out| {
            questions.iter().for_each(|(key, it)| out.raw_entry(key, it.json().raw()));
        });
    }
}

/// The notification that a visit to a URL is over, if the revision has one.
pub(crate) fn url_completion(elicitation_id: &str, revision: Revision) -> Option<Vec<u8>> {
    (revision.has(Feature::UrlQuestions) && !revision.is_modern()).then(|| {
        write::notification("notifications/elicitation/complete", |out| {
            out.field("elicitationId", elicitation_id);
        })
    })
}

fn simplified(schema: &str, revision: Revision) -> Result<String> {
    let mut schema: Value = serde_json::from_str(schema).map_err(Error::fault)?;
    let fields = schema.get_mut("properties").and_then(Value::as_object_mut);
    for (name, field) in fields.into_iter().flatten() {
        simplify(name, field, revision)?;
    }
    Ok(schema.to_string())
}

/// Rewrites a form field for revision 2025-06-18. That revision labels choices with `enumNames`,
/// allows defaults only on booleans, and has no multiple choice.
fn simplify(name: &str, field: &mut Value, revision: Revision) -> Result<()> {
    let Some(field) = field.as_object_mut() else { return Ok(()) };
    if field.get("type").is_some_and(|kind| kind == "array") {
        let message = format!(
            "The form's field `{name}` is a multiple choice, which revision {revision} cannot show"
        );
        return Err(Error::protocol(code::INVALID_REQUEST, message));
    }
    if field.get("type").is_none_or(|kind| kind != "boolean") {
        field.remove("default");
    }
    if let Some(Value::Array(choices)) = field.remove("oneOf") {
        let column = |key| choices.iter().map(|choice| choice[key].clone()).collect();
        field.insert("enum".to_owned(), column("const"));
        field.insert("enumNames".to_owned(), column("title"));
    }
    Ok(())
}

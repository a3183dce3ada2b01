//! Tells requests, notifications and responses apart, and checks their JSON-RPC frame.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::fragment::Fragment;
use super::json::{Document, Node, Position};
use crate::error::{Error, code};

pub(crate) enum Incoming {
    Request(Request),
    Notification(Document),
    Response(Document),
    /// With its id as JSON, if that could be read.
    Invalid(Option<String>, ErrorObject),
    /// A broken notification, which gets no reply.
    Unanswerable(ErrorObject),
}

/// The `error` of a JSON-RPC response.
#[derive(Debug, Serialize)]
pub(crate) struct ErrorObject {
    pub(crate) code: i32,
    pub(crate) message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) data: Option<Value>,
}

impl ErrorObject {
    #[cold]
    pub(crate) fn new(code: i32, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }
}

/// Cheap to clone.
#[derive(Clone)]
pub(crate) struct Request {
    document: Document,
    id: Position,
    method: Position,
    params: Option<Position>,
    usual: Usual,
}

/// Where the parameters of a plain call are, so that each use need not search for them.
#[derive(Clone, Default)]
struct Usual {
    name: Option<Position>,
    arguments: Option<Position>,
    meta: Option<Position>,
    has_others: bool,
}

impl Usual {
    fn of(params: Node<'_>) -> Self {
        let mut usual = Self::default();
        for (key, value) in params.members().filter(|(_, value)| !value.is_null()) {
            match key {
                b"name" => usual.name = Some(value.position()),
                b"arguments" => usual.arguments = Some(value.position()),
                b"_meta" => usual.meta = Some(value.position()),
                _ => usual.has_others = true,
            }
        }
        usual
    }
}

impl Request {
    /// A string or a number.
    pub(crate) fn id(&self) -> Node<'_> {
        self.document.at(self.id)
    }

    pub(crate) fn method(&self) -> &str {
        self.document.at(self.method).as_str().unwrap_or_default()
    }

    pub(crate) fn params(&self) -> Option<Node<'_>> {
        Some(self.document.at(self.params?))
    }

    /// A parameter that is null counts as absent.
    #[inline]
    pub(crate) fn param(&self, key: &str) -> Option<Node<'_>> {
        match key {
            "name" => Some(self.document.at(self.usual.name?)),
            "arguments" => Some(self.document.at(self.usual.arguments?)),
            "_meta" => Some(self.document.at(self.usual.meta?)),
            _ => present(self.params().filter(|_| self.usual.has_others)?, key),
        }
    }

    pub(crate) fn meta(&self, key: &str) -> Option<Node<'_>> {
        present(self.param("_meta")?, key)
    }

    /// A parameter that must be a string.
    pub(crate) fn text(&self, key: &str) -> Result<&str, Error> {
        self.param(key).and_then(Node::as_str).ok_or_else(|| Error::must_be(key, "a string"))
    }

    /// A parameter in a form that can outlive this request.
    #[inline]
    pub(crate) fn fragment(&self, key: &str) -> Option<Fragment> {
        Some(Fragment::new(&self.document, self.param(key)?))
    }
}

pub(crate) fn present<'a>(object: Node<'a>, key: &str) -> Option<Node<'a>> {
    object.get(key).filter(|value| !value.is_null())
}

/// An id without quotes and escapes.
pub(crate) fn id_text(id: Node<'_>) -> &str {
    id.as_str().unwrap_or_else(|| id.raw())
}

/// A key that is equal for all spellings of one id, since a cancellation may escape it differently
/// from its request. The flag is true for a string.
///
/// The key is sent to other replicas, so an id as long as a digest, or longer, is replaced by its digest.
pub(crate) fn id_key(id: Node<'_>) -> (bool, Cow<'_, str>) {
    const DIGEST_LENGTH: usize = 44;
    let key = match id_text(id) {
        short if short.len() < DIGEST_LENGTH => short.into(),
        long => BASE64_STANDARD.encode(Sha256::digest(long)).into(),
    };
    (!id.is_number(), key)
}

/// The id that a notification cancels, if it is a cancellation.
pub(crate) fn cancelled(notification: Node<'_>) -> Option<(bool, Cow<'_, str>)> {
    let id = notification.get("params")?.get("requestId").filter(|id| is_id(*id))?;
    (notification.get("method")?.as_str()? == "notifications/cancelled").then(|| id_key(id))
}

pub(crate) fn is_id(value: Node<'_>) -> bool {
    value.is_number() || value.as_str().is_some()
}

pub(crate) fn classify(document: Document) -> Incoming {
    let root = document.root();
    let [mut version, mut id, mut method, mut params] = [None; 4];
    for (key, value) in root.members() {
        match key {
            b"jsonrpc" => version = version.or(Some(value)),
            b"id" => id = id.or(Some(value)),
            b"method" => method = method.or(Some(value)),
            b"params" => params = params.or(Some(value)),
            _ => {}
        }
    }
    if method.is_none() && (root.get("result").is_some() || root.get("error").is_some()) {
        return Incoming::Response(document);
    }
    let params = params.filter(|params| !params.is_null());
    let usual = params.map(Usual::of).unwrap_or_default();
    let meta = usual.meta.map(|meta| document.at(meta));
    let name = method.and_then(Node::as_str);
    let checked = check(&document, version, id, name).and_then(|()| check_params(params, meta));
    match (checked, id, method) {
        (Ok(()), Some(id), Some(method)) => {
            let (id, method) = (id.position(), method.position());
            let params = params.map(Node::position);
            Incoming::Request(Request { document, id, method, params, usual })
        }
        (Ok(()), ..) => Incoming::Notification(document),
        (Err(error), None, _) if name.is_some() => Incoming::Unanswerable(error),
        (Err(error), ..) => {
            let ambiguous = document.flaw().is_some_and(|flaw| flaw.path == ["id"]);
            let id = id.filter(|id| is_id(*id) && !ambiguous);
            Incoming::Invalid(id.map(|id| id.raw().to_owned()), error)
        }
    }
}

#[cold]
fn invalid(cause: &str) -> Result<(), ErrorObject> {
    Err(ErrorObject::new(code::INVALID_REQUEST, format!("Invalid request: {cause}")))
}

fn check(
    document: &Document,
    version: Option<Node<'_>>,
    id: Option<Node<'_>>,
    method: Option<&str>,
) -> Result<(), ErrorObject> {
    let root = document.root();
    if !root.is_object() {
        return invalid("a message must be a JSON object");
    }
    if let Some(flaw) = document.flaw() {
        let has_arguments = matches!(method, Some("tools/call" | "prompts/get"));
        let in_arguments =
            matches!(&flaw.path[..], [a, b, _, ..] if a == "params" && b == "arguments");
        if !(has_arguments && in_arguments) {
            return invalid(&flaw.message);
        }
    }
    if version.and_then(Node::as_str) != Some("2.0") {
        return invalid("`jsonrpc` must be \"2.0\"");
    }
    if method.is_none() {
        return invalid("`method` must be a string");
    }
    if id.is_some_and(|id| !is_id(id)) {
        return invalid("`id` must be a string or a number");
    }
    Ok(())
}

fn check_params(params: Option<Node<'_>>, meta: Option<Node<'_>>) -> Result<(), ErrorObject> {
    let Some(params) = params else { return Ok(()) };
    let bad_params = |cause| Err(ErrorObject::new(code::INVALID_PARAMS, cause));
    if params.is_array() {
        return bad_params("Invalid params: `params` must be an object, not an array");
    }
    if !params.is_object() {
        return invalid("`params` must be an object");
    }
    if meta.is_some_and(|meta| !meta.is_object()) {
        return bad_params("Invalid params: `_meta` must be an object");
    }
    Ok(())
}

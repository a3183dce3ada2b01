//! Writes a request to an upstream.

use std::fmt;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Method, request};
use mortise_mcp::{Context, Error, Result, encode_variable};
use serde::Serialize;

use crate::response::Response;
use crate::upstream::Upstream;

/// A request that has not been sent yet. Made by [`Upstream::get`] and its like.
///
/// ```
/// # use mortise_mcp::{Context, Result};
/// # use mortise_upstream::Upstream;
/// async fn open_issue(cx: Context<Upstream>, repository: &str, title: &str) -> Result<u64> {
///     let request = cx.dependencies().post(["repos", "acme", repository, "issues"]);
///     let response = request.json(&serde_json::json!({"title": title})).send(&cx).await?;
///     Ok(response.json::<serde_json::Value>()?["number"].as_u64().unwrap_or_default())
/// }
/// ```
#[must_use]
pub struct Request<'a> {
    upstream: &'a Upstream,
    head: request::Builder,
    path: String,
    queries: Vec<String>,
    body: Bytes,
    /// The first mistake, which `send` reports.
    error: Option<Error>,
}

/// # Requests
///
/// Each of these takes the segments of a path below the base URL. A segment is escaped, so it may be
/// a user's text: it cannot add a segment or a query. An empty one is refused, and so are `.` and
/// `..`, alone or between slashes.
impl Upstream {
    /// Begins a `GET` request.
    pub fn get(&self, segments: impl IntoIterator<Item = impl AsRef<str>>) -> Request<'_> {
        self.request(Method::GET, segments)
    }

    /// Begins a `POST` request.
    pub fn post(&self, segments: impl IntoIterator<Item = impl AsRef<str>>) -> Request<'_> {
        self.request(Method::POST, segments)
    }

    /// Begins a request with any method.
    pub fn request(
        &self,
        method: Method,
        segments: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Request<'_> {
        let (mut path, mut error) = (String::new(), None);
        for segment in segments {
            let segment = segment.as_ref();
            // A server may decode `%2F` before it resolves the dots.
            if segment.is_empty() || segment.split(['/', '\\']).any(|it| matches!(it, "." | "..")) {
                error = Some(Error::tool(format!("{segment:?} is not a valid name or id.")));
            }
            path = format!("{path}/{}", encode_variable(segment));
        }
        let head = request::Builder::new().method(method);
        Request { upstream: self, head, path, queries: Vec::new(), body: Bytes::new(), error }
    }
}

impl Request<'_> {
    /// Adds parameters to the query, from a struct, a map or a list of pairs.
    pub fn query(mut self, parameters: &impl Serialize) -> Self {
        match serde_urlencoded::to_string(parameters) {
            Ok(query) => self.queries.extend(Some(query).filter(|query| !query.is_empty())),
            Err(error) => _ = self.error.get_or_insert(error.into()),
        }
        self
    }

    /// Adds a header. It cannot replace one that carries the credential.
    pub fn header(self, name: &str, value: impl AsRef<str>) -> Self {
        Self { head: self.head.header(name, value.as_ref()), ..self }
    }

    /// Sends this value as JSON.
    pub fn json(mut self, value: &impl Serialize) -> Self {
        match serde_json::to_vec(value) {
            Ok(json) => self.body("application/json", json),
            Err(error) => {
                self.error.get_or_insert(error.into());
                self
            }
        }
    }

    /// Sends these bytes, which have this media type.
    pub fn body(self, media_type: &str, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self.header(CONTENT_TYPE.as_str(), media_type) }
    }

    /// Sends the request as [`Upstream::execute`] does, and makes an error of any status but 2xx.
    ///
    /// | Status | Error |
    /// |---|---|
    /// | 404 | [`Error::missing`] |
    /// | 429, 503; 502 and 504 for a safe method | [`Error::unavailable`] |
    /// | Any other 3xx or 4xx | [`Error::tool`], with the start of the body for the model to read |
    /// | Any other 5xx | [`Error::tool`], with the status alone |
    pub async fn send<D>(self, cx: &Context<D>) -> Result<Response> {
        let Self { upstream, head, path, queries, body, error } = self;
        error.map_or(Ok(()), Err)?;
        let path = if path.is_empty() { "/" } else { &path };
        let mark = if queries.is_empty() { "" } else { "?" };
        let request = head.uri(format!("{path}{mark}{}", queries.join("&"))).body(body)?;
        let is_safe = request.method().is_safe();
        Response::of_success(upstream.execute(cx, request).await?, upstream.name(), is_safe)
    }
}

impl fmt::Debug for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("path", &self.path).finish_non_exhaustive()
    }
}

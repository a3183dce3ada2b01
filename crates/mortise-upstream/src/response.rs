//! An upstream's answer.

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use mortise_mcp::{Error, Result};
use serde::de::DeserializeOwned;

/// How much of an error's body is shown, in characters.
const EXCERPT: usize = 1000;

/// A successful response, read whole.
#[derive(Debug)]
pub struct Response(http::Response<Bytes>);

impl Response {
    pub(crate) fn of_success(
        response: http::Response<Bytes>,
        upstream: &str,
        is_safe: bool,
    ) -> Result<Self> {
        let response = Self(response);
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let summary = format!("{upstream} answered {status}");
        let excerpt: String = response.text().trim().chars().take(EXCERPT).collect();
        let full = if excerpt.is_empty() {
            format!("{summary}.")
        } else {
            format!("{summary}: {excerpt}")
        };
        let body = format!("its body was {excerpt:?}");
        Err(match status.as_u16() {
            404 => Error::missing(full),
            429 | 503 => Error::unavailable(&summary).with_source(body),
            502 | 504 if is_safe => Error::unavailable(&summary).with_source(body),
            500.. => Error::tool(format!("{summary}.")).with_source(body),
            _ => Error::tool(full),
        })
    }

    /// The status, which is 2xx.
    pub fn status(&self) -> StatusCode {
        self.0.status()
    }

    /// The headers.
    pub fn headers(&self) -> &HeaderMap {
        self.0.headers()
    }

    /// The body.
    pub fn bytes(&self) -> &Bytes {
        self.0.body()
    }

    /// The body as UTF-8 text. Bytes that are not UTF-8 are replaced.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.without_byte_order_mark()).into_owned()
    }

    /// The body as JSON of this type. The error is private.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_slice(self.without_byte_order_mark())?)
    }

    fn without_byte_order_mark(&self) -> &[u8] {
        self.bytes().strip_prefix("\u{feff}".as_bytes()).unwrap_or(self.bytes())
    }
}

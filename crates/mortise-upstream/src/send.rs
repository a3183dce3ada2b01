//! Sends a request to an upstream, and sees to it that the credential goes nowhere else.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{
    ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, HOST, LOCATION, RANGE, TRANSFER_ENCODING,
};
use http::{HeaderMap, HeaderValue, Method, Request, Response};
use mortise_mcp::{Context, Error, Result};
use url::{Origin, Url};

use crate::credential::{Credential, sensitive};
use crate::network::{Network, NetworkError, Outgoing};
use crate::secret::mask;

const MOST_REDIRECTS: usize = 5;

pub(crate) struct Sender {
    pub(crate) name: String,
    pub(crate) base: Url,
    /// Other origins to which a redirect is followed, without the credential.
    pub(crate) redirect_origins: Vec<Origin>,
    pub(crate) timeout: Duration,
    pub(crate) response_size: usize,
    pub(crate) network: Arc<Network>,
}

impl Sender {
    /// Resolves the request's URI, and drops the headers that the HTTP client must set itself.
    pub(crate) fn prepare(&self, request: Request<Bytes>) -> Result<Outgoing> {
        let (head, body) = request.into_parts();
        let (name, base) = (&self.name, self.base.as_str().trim_end_matches('/'));
        let url = match (head.uri.scheme(), head.uri.authority()) {
            (None, None) => Url::parse(&format!("{base}{}", head.uri)).ok().filter(|url| {
                url.as_str().strip_prefix(base).is_some_and(|rest| rest.starts_with('/'))
            }),
            _ => Url::parse(&head.uri.to_string()).ok().filter(|url| self.is_ours(url)),
        };
        let url = url.ok_or_else(|| format!("a request to {name} leads outside its base URL"))?;
        let mut headers = head.headers;
        for name in [HOST, CONTENT_LENGTH, TRANSFER_ENCODING] {
            headers.remove(name);
        }
        Ok(Outgoing { method: head.method, url, headers, body })
    }

    fn is_ours(&self, url: &Url) -> bool {
        url.origin() == self.base.origin() && url.username().is_empty() && url.password().is_none()
    }

    /// Also says whether a 401 in the response is about the credential, and the request may be sent
    /// again. That is not so after a redirect to another origin, or one that followed a change.
    pub(crate) async fn send(
        &self,
        outgoing: Outgoing,
        credential: &Credential,
    ) -> Result<(Response<Bytes>, bool)> {
        let is_safe = outgoing.method.is_safe();
        let late = |_| Err(NetworkError::Interrupted(format!("it took over {:?}", self.timeout)));
        let outcome = tokio::time::timeout(self.timeout, self.follow(outgoing, credential)).await;
        outcome
            .unwrap_or_else(late)
            .map_err(|error| self.error(&error, is_safe).with_source(error.to_string()))
    }

    fn error(&self, error: &NetworkError, is_safe: bool) -> Error {
        let name = &self.name;
        match error {
            NetworkError::TooLarge(limit) if is_safe => Error::tool(format!(
                "The response from {name} is over {limit} bytes. Ask for less."
            )),
            NetworkError::ReservedKey if is_safe => {
                Error::tool(format!("The response from {name} has a reserved JSON key."))
            }
            NetworkError::Unreachable(_) => {
                Error::unavailable(&format!("{name} cannot be reached"))
            }
            _ if is_safe => Error::unavailable(&format!("{name} did not answer")),
            _ => Error::outcome_unknown(&format!("{name} did not confirm the change")),
        }
    }

    async fn follow(
        &self,
        mut outgoing: Outgoing,
        credential: &Credential,
    ) -> Result<(Response<Bytes>, bool), NetworkError> {
        let (is_safe, mut redirects) = (outgoing.method.is_safe(), 0);
        // Once another origin has had a say in where the request goes, it never gets the credential.
        let mut has_left = false;
        loop {
            let request = if has_left { outgoing.clone() } else { attach(&outgoing, credential) };
            let has_acted = !is_safe && outgoing.method.is_safe();
            let response = match self.network.send(request, self.response_size).await {
                Err(NetworkError::Unreachable(cause)) if has_acted => {
                    Err(NetworkError::Interrupted(cause))
                }
                outcome => outcome,
            }?;
            // Masked first, so that a key which a redirect repeats cannot reach another origin.
            let response = mask_response(response, credential);
            let next = self.redirected(&outgoing, &response).filter(|_| redirects < MOST_REDIRECTS);
            let Some(next) = next else { return Ok((response, !has_left && !has_acted)) };
            has_left |= !self.is_ours(&next.url);
            (outgoing, redirects) = (next, redirects + 1);
        }
    }

    /// The request that a redirect asks for, if it may be followed.
    fn redirected(&self, sent: &Outgoing, response: &Response<Bytes>) -> Option<Outgoing> {
        let url = sent.url.join(response.headers().get(LOCATION)?.to_str().ok()?).ok()?;
        let mut next = Outgoing { url, ..sent.clone() };
        match response.status().as_u16() {
            303 if !sent.method.is_safe() => {
                (next.method, next.body) = (Method::GET, Bytes::new());
                next.headers.remove(CONTENT_TYPE);
            }
            307 | 308 => {}
            // A browser would turn a POST into a GET here, and so lose the change without a word.
            301..=303 if sent.method.is_safe() => {}
            _ => return None,
        }
        if self.is_ours(&next.url) {
            return Some(next);
        }
        let kept =
            [ACCEPT, RANGE].map(|name| Some((name.clone(), sent.headers.get(name)?.clone())));
        (next.headers, next.body) = (kept.into_iter().flatten().collect(), Bytes::new());
        (next.method.is_safe() && self.redirect_origins.contains(&next.url.origin()))
            .then_some(next)
    }
}

/// The credential replaces any header, parameter or cookie of the same name.
fn attach(outgoing: &Outgoing, credential: &Credential) -> Outgoing {
    let mut outgoing = outgoing.clone();
    let cookies = both_cookies(&outgoing.headers, &credential.headers);
    outgoing.headers.extend(credential.headers.clone());
    if let Some(cookies) = cookies {
        outgoing.headers.insert(COOKIE, cookies);
    }
    if !credential.query.is_empty() {
        let is_ours = |pair: &str| {
            let name = url::form_urlencoded::parse(pair.as_bytes()).next().map(|(name, _)| name);
            name.is_none_or(|name| credential.query.iter().any(|(ours, _)| *ours == name))
        };
        let pairs = outgoing.url.query().unwrap_or_default().split('&');
        let others = pairs.filter(|pair| !is_ours(pair)).collect::<Vec<_>>().join("&");
        outgoing.url.set_query(Some(&others));
        outgoing.url.query_pairs_mut().extend_pairs(&credential.query);
    }
    outgoing
}

/// The `Cookie` header, if the request and the credential both have one.
fn both_cookies(request: &HeaderMap, credential: &HeaderMap) -> Option<HeaderValue> {
    fn name(cookie: &str) -> Option<&str> {
        cookie.split('=').next().map(str::trim)
    }
    let ours = credential.get(COOKIE)?.to_str().ok()?;
    let given = request.get(COOKIE)?.to_str().ok()?.split(';').map(str::trim);
    let kept = given.filter(|it| ours.split(';').all(|ours| name(ours) != name(it)));
    sensitive(&kept.chain([ours]).collect::<Vec<_>>().join("; "))
}

fn mask_response(response: Response<Bytes>, credential: &Credential) -> Response<Bytes> {
    let (mut head, body) = response.into_parts();
    let secrets = || credential.secrets.iter().map(String::as_str);
    // reqwest leaves the URL here, and its query may have a key.
    head.extensions.clear();
    for value in head.headers.values_mut() {
        let masked = mask(Bytes::copy_from_slice(value.as_bytes()), secrets());
        if let Ok(masked) = HeaderValue::from_maybe_shared(masked) {
            *value = masked;
        }
    }
    Response::from_parts(head, mask(body, secrets()))
}

/// Passes on the W3C trace context from the request's `_meta`, or else from its HTTP headers.
pub(crate) fn add_trace_context<D>(cx: &Context<D>, headers: &mut HeaderMap) {
    let in_meta = |name| HeaderValue::try_from(cx.meta(name)?.as_str()?).ok();
    let in_headers = |name| cx.headers()?.get(name).cloned();
    let names = ["traceparent", "tracestate"];
    let [parent, state] = match names.map(in_meta) {
        [None, _] => names.map(in_headers),
        found => found,
    };
    let is_valid = |parent: &HeaderValue| {
        let fields = parent.as_bytes().split(|byte| *byte == b'-');
        fields.clone().map(<[u8]>::len).eq([2, 32, 16, 2])
            && fields.flatten().all(u8::is_ascii_hexdigit)
    };
    if let Some(parent) = parent.filter(is_valid).filter(|_| !headers.contains_key("traceparent")) {
        headers.insert("traceparent", parent);
        if let Some(state) = state.filter(|state| state.len() <= 512) {
            headers.insert("tracestate", state);
        }
    }
}

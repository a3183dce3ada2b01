//! Media types: what the client sent, and what it can take in return.

use http::header::{ACCEPT, CONTENT_ENCODING, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode};

use super::response::{EVENT_STREAM, JSON, Rejection};

#[derive(Clone, Copy)]
pub(super) struct Accept {
    pub(super) json: bool,
    pub(super) stream: bool,
}

impl Accept {
    /// Reads `Accept` by RFC 9110: the most specific range decides, and `q=0` excludes.
    pub(super) fn negotiate(head: &Parts) -> Result<Self, Rejection> {
        // What nearly every client sends. Reading it in full costs 2% of a small call.
        if head.headers.get_all(ACCEPT).iter().eq(["application/json, text/event-stream"]) {
            return Ok(Self { json: true, stream: true });
        }
        // For each type: how specific its best range is so far, and whether that admits it.
        let mut best = [(0, false); 2];
        let mut absent = true;
        for value in head.headers.get_all(ACCEPT) {
            for range in value.as_bytes().split(|&byte| byte == b',') {
                let mut parts = parts(range);
                let Some(range) = parts.next().filter(|range| !range.is_empty()) else { continue };
                let wanted = !parts.any(is_zero_weight);
                absent = false;
                for (best, media) in best.iter_mut().zip([JSON, EVENT_STREAM]) {
                    if let Some(rank) = specificity(range, media.as_bytes()) {
                        *best = (rank, wanted).max(*best);
                    }
                }
            }
        }
        let [json, stream] = best.map(|(_, wanted)| wanted || absent);
        let cause = match head.method {
            Method::GET if !stream => {
                "GET opens an event stream: Accept must allow text/event-stream"
            }
            Method::POST if !json && !stream => {
                "Accept must allow application/json, text/event-stream or both"
            }
            _ => return Ok(Self { json, stream }),
        };
        Err(Rejection::new(StatusCode::NOT_ACCEPTABLE, cause))
    }
}

pub(super) fn require_json(headers: &HeaderMap) -> Result<(), Rejection> {
    let is = |value: &HeaderValue, name: &str| {
        let first_part = || parts(value.as_bytes()).next().unwrap_or_default();
        value == name || first_part().eq_ignore_ascii_case(name.as_bytes())
    };
    let cause = if !headers.get(CONTENT_TYPE).is_some_and(|value| is(value, JSON)) {
        "Content-Type must be application/json"
    } else if headers.get(CONTENT_ENCODING).is_some_and(|value| !is(value, "identity")) {
        "Content-Encoding is not supported: send the body uncompressed"
    } else {
        return Ok(());
    };
    Err(Rejection::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, cause))
}

/// The type, and then each of its parameters.
fn parts(media: &[u8]) -> impl Iterator<Item = &[u8]> {
    media.split(|&byte| byte == b';').map(<[u8]>::trim_ascii)
}

fn is_zero_weight(parameter: &[u8]) -> bool {
    matches!(parameter, [b'q' | b'Q', b'=', b'0', rest @ ..] if rest.iter().all(|b| b".0".contains(b)))
}

fn specificity(range: &[u8], media: &[u8]) -> Option<u8> {
    match range {
        b"*/*" | b"*" => Some(1),
        [kind @ .., b'*'] if kind.ends_with(b"/") => {
            media.get(..kind.len())?.eq_ignore_ascii_case(kind).then_some(2)
        }
        _ => range.eq_ignore_ascii_case(media).then_some(3),
    }
}

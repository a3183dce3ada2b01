//! A JSON message, parsed once into a flat list of tokens that point into its own buffer.
//!
//! The envelope, the validator and serde all read this one document, so they cannot disagree on
//! what was sent.

mod de;
mod document;
mod node;
mod number;
mod parse;
mod quote;
mod tokens;
#[cfg(feature = "http")]
mod unescape;
mod utf8;

use serde_json::Value;

pub(crate) use de::{Mismatch, Probe};
pub(crate) use document::Document;
pub(crate) use node::{Entries, Items, Node, Position};
pub(crate) use parse::Flaw;
pub(crate) use quote::{path_step, shorten};

/// The elements of an array, or nothing.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

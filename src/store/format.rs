//! How a record is written: its format version, then JSON.

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::{Result, StoreError};
use super::key::Table;

/// Opens every record. A new field keeps it only if the field may be lost, since an older replica
/// drops what it does not know when it changes a record. Any other change needs a new version.
pub(super) const VERSION: &[u8] = b"v1:";

/// Opens the record of a resumable task. Release 0.1.0 would fail such a task whenever no replica
/// holds its lease, and this keeps it from reading one.
pub(super) const RESUMABLE: &[u8] = b"v2:";

pub(super) fn encode(record: &impl Serialize) -> Result<Bytes> {
    encode_as(VERSION, record)
}

pub(super) fn encode_as(version: &[u8], record: &impl Serialize) -> Result<Bytes> {
    let mut stored = Vec::from(version);
    serde_json::to_writer(&mut stored, record)
        .map_err(|error| StoreError::Unavailable(format!("a record cannot be stored: {error}")))?;
    Ok(stored.into_boxed_slice().into())
}

pub(super) fn decode<R: DeserializeOwned>(stored: &[u8]) -> Result<R> {
    parse(body(stored)?)
}

/// As [`decode`], for a record of any table. Only tasks have a second version.
pub(super) fn decode_in<R: DeserializeOwned>(table: Table, stored: &[u8]) -> Result<R> {
    match stored.strip_prefix(RESUMABLE) {
        Some(json) if table == Table::Tasks => parse(json),
        _ => decode(stored),
    }
}

fn parse<R: DeserializeOwned>(json: &[u8]) -> Result<R> {
    // One check of the whole is faster than serde_json's check of each string.
    let json = simdutf8::basic::from_utf8(json).map_err(damaged)?;
    serde_json::from_str(json).map_err(damaged)
}

fn damaged(error: impl std::fmt::Display) -> StoreError {
    StoreError::Unavailable(format!("a stored record is damaged: {error}"))
}

/// What follows the version. A record that cannot be read is an outage, never an absence, since a
/// newer replica can serve it.
pub(super) fn body(stored: &[u8]) -> Result<&[u8]> {
    stored.strip_prefix(VERSION).ok_or_else(|| {
        StoreError::Unavailable(
            "a record has an unknown format: upgrade this replica, or give it its own prefix"
                .into(),
        )
    })
}

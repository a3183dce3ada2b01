//! [`Storage`], the small encrypted store that authors use.
//!
//! A value is stored as the format version and its sealed JSON, under a digest of the author's key.
//! The seal is bound to the owner and that digest, so a value cannot be moved to another name.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use futures_util::future::try_join_all;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::engine::Write;
use super::format;
use super::key::{Key, Table};
use super::lock::StorageLock;
use super::records::Store;
use super::seal::Keys;
use crate::caller::{Caller, Identity};
use crate::error::{Error, Result};
use crate::limits::LONGEST;

/// Values that [`Storage::reseal_all`] works on at once.
const RESEAL_BATCH: usize = 16;

/// Encrypted values with an expiry, which belong to one caller or to the server. Cheap to clone.
///
/// They live in the server's store: in memory by default, or where all its replicas share them. Get
/// one from [`Context::storage`](crate::Context::storage) or [`Server::storage`](crate::Server::storage).
///
/// ```
/// # use mortise_mcp::{Context, Result};
/// # use std::time::Duration;
/// async fn visit(cx: Context) -> Result<String> {
///     let day = Duration::from_secs(24 * 60 * 60);
///     let count = |visits: Option<u32>| Some(visits.unwrap_or(0) + 1);
///     let visits = cx.storage().update("visits", day, count).await?;
///     Ok(format!("This is visit {}.", visits.unwrap_or(0)))
/// }
/// ```
///
/// While the store is away, every method fails with an error that tells the client to try again. A
/// write that fails in this way may still have happened.
#[derive(Clone)]
pub struct Storage {
    store: Store,
    keys: Arc<Keys>,
    owner: Identity,
    /// Whether the quota for one caller applies.
    share: bool,
    table: Table,
}

impl Storage {
    pub(crate) fn new(store: Store, keys: Arc<Keys>) -> Self {
        Self { store, keys, owner: Identity::SERVER, share: false, table: Table::Values }
    }

    /// The same owner's pages of cut results. They have a quota of their own, so that they never
    /// take the room of an author's values.
    pub(crate) fn for_results(self) -> Self {
        Self { table: Table::Results, ..self }
    }

    /// With `share`, the quota for one caller applies even if the owner is anonymous.
    pub(crate) fn with_share(self, share: bool) -> Self {
        Self { share: self.share || share, ..self }
    }

    /// The values of this caller, which no other caller can see. All anonymous callers are one
    /// caller, and so share their values.
    #[must_use]
    pub fn for_caller(&self, caller: &Caller) -> Self {
        Self { owner: caller.identity(), share: !caller.is_anonymous(), ..self.clone() }
    }

    /// The values of the server itself, which are the same whoever calls.
    #[must_use]
    pub fn for_server(&self) -> Self {
        Self::new(self.store.clone(), self.keys.clone())
    }

    /// The value under `key`, unless there is none or it has expired.
    ///
    /// It is an error, not an absence, if the value is no `T` or its encryption key has been retired.
    pub async fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let id = digest(key);
        let key = self.key(self.table, &id);
        self.store.read(key).await?.map(|stored| self.open(key, &stored)).transpose()
    }

    /// Stores `value` under `key` for `lifetime`, which is cut to ten years, in place of any other.
    ///
    /// Fails if the value's JSON is over [`Limits::value_size`](crate::Limits::value_size), or if the
    /// key is new and [`Limits::values`](crate::Limits::values) has been reached.
    pub async fn put<T: Serialize + ?Sized>(
        &self,
        key: &str,
        value: &T,
        lifetime: Duration,
    ) -> Result<()> {
        let id = digest(key);
        let key = self.key(self.table, &id);
        let new = self.seal(key, value)?;
        self.store.write(key, Write::Put(&new, lifetime.min(LONGEST)), self.share).await?;
        Ok(())
    }

    /// Replaces the value under `key` with what `change` makes of it, atomically, and returns that.
    /// `None` stands for no value, so `change` can also create and remove. The new value has
    /// `lifetime` from now.
    ///
    /// If another replica writes first, `change` runs again on the newer value.
    pub async fn update<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        lifetime: Duration,
        mut change: impl FnMut(Option<T>) -> Option<T>,
    ) -> Result<Option<T>> {
        let (id, lifetime) = (digest(key), lifetime.min(LONGEST));
        let key = self.key(self.table, &id);
        let _turn = self.store.turn(key).await?;
        loop {
            let old = self.store.read(key).await?;
            let value = change(old.as_ref().map(|old| self.open(key, old)).transpose()?);
            let new = value.as_ref().map(|value| self.seal(key, value)).transpose()?;
            let write = match (&old, &new) {
                (None, None) => return Ok(None),
                (None, Some(new)) => Write::Create(new, lifetime),
                (Some(old), None) => Write::Remove(Some(old)),
                (Some(old), Some(new)) => Write::Replace { old, new, lifetime: Some(lifetime) },
            };
            if self.store.write(key, write, self.share).await? {
                return Ok(value);
            }
        }
    }

    /// Removes the value under `key`, and returns whether there was one. Of many who remove one
    /// value at the same time, only one gets `true`.
    pub async fn remove(&self, key: &str) -> Result<bool> {
        Ok(self.store.remove(self.key(self.table, &digest(key))).await?)
    }

    /// Waits until nobody on any replica holds the lock of this name, and takes it. Locks have the
    /// same owners as values but names of their own, and do not keep anyone from reading or writing.
    ///
    /// A holder that dies, or is cut off from the store, loses the lock after
    /// [`Limits::lease`](crate::Limits::lease). No lock lasts more than a day. Taking a lock that you
    /// already hold waits for ever.
    pub async fn lock(&self, name: &str) -> Result<StorageLock> {
        Ok(StorageLock::acquire(&self.store, self.key(Table::Locks, &digest(name))).await?)
    }

    /// Seals the values of every owner with the first key, and returns how many needed it.
    pub(crate) async fn reseal_all(&self) -> Result<usize> {
        let (mut resealed, mut unreadable) = (0, 0);
        for batch in self.store.list(Table::Values).await?.chunks(RESEAL_BATCH) {
            let work = batch.iter().map(|entry| self.reseal(entry.key(Table::Values)));
            for outcome in try_join_all(work).await? {
                resealed += usize::from(outcome == Some(true));
                unreadable += usize::from(outcome.is_none());
            }
        }
        match unreadable {
            0 => Ok(resealed),
            _ => Err(Error::internal(format!(
                "{resealed} values were sealed again, but {unreadable} cannot be opened: add the \
                 key that sealed them to the end of the list, and try again"
            ))),
        }
    }

    /// Whether the value had to be sealed again, or nothing if it cannot be opened.
    async fn reseal(&self, key: Key<'_>) -> Result<Option<bool>> {
        while let Some(old) = &self.store.read(key).await? {
            let sealed = format::body(old)?;
            if self.keys.is_current(sealed) {
                break;
            }
            let Ok(json) = self.keys.open_bytes(sealed, &binding(key)) else { return Ok(None) };
            let new = &self.seal_json(key, &json);
            if self.store.write(key, Write::Replace { old, new, lifetime: None }, false).await? {
                return Ok(Some(true));
            }
        }
        Ok(Some(false))
    }

    fn key<'a>(&self, table: Table, id: &'a str) -> Key<'a> {
        Key { table, owner: self.owner, id }
    }

    fn seal<T: Serialize + ?Sized>(&self, key: Key<'_>, value: &T) -> Result<Bytes> {
        let json = serde_json::to_vec(value)
            .map_err(|error| Error::fault(format!("a value cannot be stored as JSON: {error}")))?;
        let limit = self.store.limits().value_size;
        if json.len() > limit && self.table == Table::Values {
            let size = json.len();
            return Err(Error::internal(format!(
                "A value of {size} bytes cannot be stored: the limit is {limit} \
                 (`Limits::value_size`)"
            )));
        }
        Ok(self.seal_json(key, &json))
    }

    fn seal_json(&self, key: Key<'_>, json: &[u8]) -> Bytes {
        [format::VERSION, &self.keys.seal_bytes(json, &binding(key))].concat().into()
    }

    fn open<T: DeserializeOwned>(&self, key: Key<'_>, stored: &[u8]) -> Result<T> {
        let json = self.keys.open_bytes(format::body(stored)?, &binding(key));
        let json =
            json.map_err(|cause| Error::fault(format!("a stored value is unusable: {cause}")))?;
        // Serde's own message is left out, since it can quote the value.
        serde_json::from_slice(&json).map_err(|_| {
            let expected = std::any::type_name::<T>();
            Error::fault(format!(
                "a stored value is not a `{expected}`: give each type its own key"
            ))
        })
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage").finish_non_exhaustive()
    }
}

/// An author's key can be any text, even a secret or a client's, so the store sees only its digest.
fn digest(key: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(&Sha256::digest(key)[..24])
}

fn binding(key: Key<'_>) -> Vec<u8> {
    key.to_string().into_bytes()
}

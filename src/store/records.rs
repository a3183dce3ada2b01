//! [`Store`], through which the rest of the library uses records, leases, epochs and signals.

mod charges;

use std::fmt;
use std::sync::{Arc, Once};
use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;

use super::agenda::Agenda;
use super::backend::Backend;
use super::engine::{Read, Write};
use super::epoch::{self, Epoch};
use super::error::Result;
use super::format::{RESUMABLE, VERSION, decode_in, encode, encode_as};
use super::key::{Entry, Key, Table};
use super::large::LargeRecords;
use super::lease::{Lease, Leases};
use super::member::Member;
use super::quota::Quotas;
use super::signals::Delivery;
use super::turns::{Turn, Turns};
use crate::caller::Identity;
use crate::limits::Limits;
use crate::limits::budget::Budget;
use crate::limits::replaceable::Replaceable;
#[cfg(feature = "metrics")]
use crate::observe::Meter;

/// Time for listing a whole table, which only an operator asks for.
const LIST_TIME: Duration = Duration::from_secs(600);

/// A handle to the records of one server, or of all its replicas.
#[derive(Clone)]
pub(crate) struct Store(Arc<Replaceable<Parts>>);

struct Parts {
    backend: Arc<Backend>,
    budget: Arc<Budget>,
    quotas: Quotas,
    leases: Arc<Leases>,
    large: LargeRecords,
    turns: Arc<Turns>,
    connect: Once,
}

impl Parts {
    fn new(backend: Backend) -> Self {
        let backend = Arc::new(backend);
        Self {
            budget: charges::budget_for(&backend),
            quotas: Quotas::new(&backend.limits),
            leases: Arc::new(Leases::new(backend.clone())),
            large: LargeRecords::default(),
            turns: Arc::default(),
            connect: Once::new(),
            backend,
        }
    }
}

impl Store {
    pub(super) fn new(backend: Backend) -> Self {
        Self(Arc::new(Parts::new(backend).into()))
    }

    /// Makes every handle to this store use `new` instead, which must have just been opened. If both
    /// are in memory, only the limits change and the records stay.
    pub(crate) fn replace(&self, new: Self) {
        let Some(new) = Arc::into_inner(new.0).map(Replaceable::into_inner) else { return };
        let new = self.0.backend.with_limits(&new.backend).map_or(new, Parts::new);
        if let Some(meter) = self.0.backend.meter.get() {
            let _ = new.backend.meter.set(meter.clone());
        }
        self.0.replace(new);
    }

    /// Has the time of each operation recorded from now on.
    #[cfg(feature = "metrics")]
    pub(crate) fn report_to(&self, meter: &Meter) {
        let _ = self.0.backend.meter.set(meter.clone());
    }

    /// Succeeds if the store answers.
    #[cfg(feature = "http")]
    pub(crate) async fn ping(&self) -> Result<()> {
        self.is_held("ping").await.map(drop)
    }

    /// For each table that has a quota: its name, its records on all replicas, and the quota's total.
    #[cfg(feature = "metrics")]
    pub(crate) async fn usage(&self) -> Vec<(&'static str, Result<usize>, usize)> {
        let Parts { backend, quotas, .. } = &**self.0;
        let tables = [Table::Sessions, Table::Flows, Table::Tasks, Table::Values];
        let usage = tables.map(|table| async move {
            let count = backend.run(|it| async move { quotas.count(&*it, table).await }).await;
            (table.name(), count, table.quota(&backend.limits).map_or(0, |quota| quota.total))
        });
        futures_util::future::join_all(usage).await
    }

    pub(super) fn limits(&self) -> &Limits {
        &self.0.backend.limits
    }

    #[inline]
    pub(crate) fn budget(&self) -> &Arc<Budget> {
        &self.0.budget
    }

    /// Starts connecting, if there is a runtime. Otherwise the first operation does.
    pub(crate) fn connect(&self) {
        if let (true, Ok(runtime)) = (self.0.backend.is_shared(), Handle::try_current()) {
            // Taking the epoch now also protects confirmations that replicas of 0.1.0 ask for.
            let (store, key) = (self.clone(), Key::lease(""));
            self.0.connect.call_once(|| drop(runtime.spawn(async move { store.epoch(key).await })));
        }
    }

    /// A value that changes whenever this record may have been lost, whether or not it exists now.
    pub(crate) async fn epoch(&self, key: Key<'_>) -> Result<Epoch> {
        let retention = epoch::retention(self.limits());
        let read = self.0.backend.run(|it| async move { epoch::of(&*it, key, retention).await });
        Box::pin(read).await
    }

    /// Reads a record. With `renew`, it must be of a small kind, and then has that long to live.
    pub(crate) async fn get<R: DeserializeOwned>(
        &self,
        key: Key<'_>,
        renew: Option<Duration>,
    ) -> Result<Option<R>> {
        let stored = match renew.map(Read::Renew) {
            Some(how) => self.0.backend.run(|it| async move { it.read(key, how).await }).await?,
            None => self.read(key).await?,
        };
        stored.as_deref().map(|stored| decode_in(key.table, stored)).transpose()
    }

    /// Stores a new record, or returns false if there is one, even when the table is full.
    /// With `share`, the record is held to its owner's quota too. Nothing is ever evicted.
    pub(crate) async fn create<R: Serialize + Sync>(
        &self,
        key: Key<'_>,
        record: &R,
        ttl: Duration,
        share: bool,
    ) -> Result<bool> {
        self.write(key, Write::Create(&encode(record)?, ttl), share).await
    }

    /// As [`Store::create`], for a resumable task. It is put on the agenda first, so that it is found
    /// even if this process dies at once.
    pub(crate) async fn create_resumable<R: Serialize + Sync>(
        &self,
        key: Key<'_>,
        record: &R,
        ttl: Duration,
        share: bool,
    ) -> Result<bool> {
        self.agenda().set(key, Some(self.limits().lease)).await?;
        self.write(key, Write::Create(&encode_as(RESUMABLE, record)?, ttl), share).await
    }

    pub(crate) fn agenda(&self) -> Agenda<'_> {
        Agenda(&self.0.backend)
    }

    /// Whether other processes can use the same records.
    pub(crate) fn is_shared(&self) -> bool {
        self.0.backend.is_shared()
    }

    /// Fails as [`Store::create`] would now, without reserving anything.
    pub(crate) async fn ensure_room(&self, key: Key<'_>, share: bool) -> Result<()> {
        let Parts { backend, quotas, .. } = &**self.0;
        Box::pin(backend.run(|it| async move { quotas.admit(&*it, key, None, share).await })).await
    }

    /// Changes a record atomically and keeps its expiry. `change` runs again, on a fresh copy,
    /// whenever someone else wrote first.
    pub(crate) async fn update<R: Serialize + DeserializeOwned, T: Send>(
        &self,
        key: Key<'_>,
        mut change: impl FnMut(&mut R) -> T + Send,
    ) -> Result<Option<T>> {
        let _turn = self.turn(key).await?;
        while let Some(old) = &self.read(key).await? {
            let (new, output) = {
                let mut record = decode_in(key.table, old)?;
                let output = change(&mut record);
                (&encode_as(&old[..VERSION.len()], &record)?, output)
            };
            if new == old
                || self.write(key, Write::Replace { old, new, lifetime: None }, false).await?
            {
                return Ok(Some(output));
            }
        }
        Ok(None)
    }

    pub(crate) async fn remove(&self, key: Key<'_>) -> Result<bool> {
        self.write(key, Write::Remove(None), false).await
    }

    /// Some of the records that expire soonest among those that keep `key` from being created: its
    /// owner's with `per_caller`, or else everyone's. Where use renews a record, these are the idlest.
    pub(crate) async fn soonest_to_expire(
        &self,
        key: Key<'_>,
        per_caller: bool,
    ) -> Result<Vec<Entry>> {
        let Parts { backend, quotas, .. } = &**self.0;
        let owner: Option<Identity> = per_caller.then_some(key.owner);
        Box::pin(backend.run(|it| async move { quotas.soonest_to_expire(&*it, key, owner).await }))
            .await
    }

    /// Proof of life for some piece of work: held from now until it is dropped or its process dies.
    pub(crate) async fn lease(&self) -> Result<Lease> {
        self.0.leases.take().await
    }

    pub(crate) async fn is_held(&self, lease: &str) -> Result<bool> {
        Ok(self.held_for(lease).await?.is_some())
    }

    /// The time before which a lease that is held will not lapse, as far as is known.
    pub(crate) async fn held_for(&self, lease: &str) -> Result<Option<Duration>> {
        self.0.leases.held_for(lease).await
    }

    /// Joins the servers that signal each other through this store. `deliver` must not block,
    /// and may run inside another member's [`Member::publish`].
    pub(crate) fn join(&self, deliver: impl Fn(Delivery<'_>) + Send + Sync + 'static) -> Member {
        Member::join(self.0.backend.clone(), Arc::new(deliver))
    }

    /// To be held while a record is read, changed and written back.
    pub(super) async fn turn(&self, key: Key<'_>) -> Result<Turn> {
        self.0.backend.wait(self.0.turns.take(key)).await
    }

    /// Like [`Store::turn`], but with no deadline, for turns that may be held for long.
    pub(super) async fn long_turn(&self, key: Key<'_>) -> Turn {
        self.0.turns.take(key).await
    }

    pub(super) async fn read(&self, key: Key<'_>) -> Result<Option<Bytes>> {
        Box::pin(self.0.large.read(&self.0.backend, key)).await
    }

    /// Writes a record, and keeps its place in the quotas and the memory budget in step with it.
    pub(super) async fn write(&self, key: Key<'_>, write: Write<'_>, share: bool) -> Result<bool> {
        let Parts { backend, budget, quotas, large, .. } = &**self.0;
        let charged = match backend.is_shared() {
            true => None,
            false => Box::pin(charges::charged(budget, backend, key, write, share)).await?,
        };
        let write = charged.as_ref().map_or(write, |new| charges::with_record(write, new));
        let (size, lifetime) = match write {
            Write::Create(new, lifetime) | Write::Put(new, lifetime) => (new.len(), Some(lifetime)),
            Write::Replace { old, new, lifetime } => (old.len() + new.len(), lifetime),
            Write::Remove(old) => (old.map_or(0, Bytes::len), None),
        };
        let _lane = large.make_way(backend, size).await?;
        Box::pin(backend.run(|engine| async move {
            if lifetime.is_some() {
                quotas.admit(&*engine, key, lifetime, share).await?;
            }
            let written = engine.write(key, write).await?;
            if written && matches!(write, Write::Remove(_)) {
                quotas.release(&*engine, key).await?;
            }
            Ok(written)
        }))
        .await
    }

    pub(super) async fn list(&self, table: Table) -> Result<Vec<Entry>> {
        self.0.backend.run_for(LIST_TIME, |engine| async move { engine.list(table).await }).await
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").finish_non_exhaustive()
    }
}

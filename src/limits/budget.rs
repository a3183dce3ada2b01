//! The one budget for all the memory that a server holds on its clients' behalf.
//!
//! Whoever holds bytes for a client also holds a [`Charge`] for them. New work asks first, and can
//! be refused. What exists already, such as a result, is charged without asking, so the budget can
//! be overdrawn. [`Claim`] says how far.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::Mutex;

use super::quota::Exceeded;
use super::room::{Claim, Held, Room, Use};
use super::{KIB, Limits, Quota};
use crate::caller::Identity;

/// A request is not charged for a buffer up to this size, so that a small call writes to no shared
/// memory. The limits on calls and connections bound the number of such buffers.
pub(crate) const UNCOUNTED: usize = 2 * KIB;

/// What a request that has to wait holds beside its own bytes: futures, timers and table entries.
pub(crate) const REQUEST_OVERHEAD: usize = 8 * KIB;

/// A handle to the budget.
#[repr(align(128))]
pub(crate) struct Budget(Arc<Shared>);

struct Shared {
    room: Room,
    ledger: Mutex<Ledger>,
    /// A copy of the ledger's total, for the checks that take no lock.
    total: AtomicUsize,
    reclaim: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

#[derive(Default)]
struct Ledger {
    all: Held,
    by_owner: HashMap<Identity, Held>,
}

impl Budget {
    pub(crate) fn new(limits: &Limits) -> Arc<Self> {
        let (ledger, total, reclaim) = Default::default();
        Arc::new(Self(Arc::new(Shared { room: Room::new(limits), ledger, total, reclaim })))
    }

    /// The same budget, with a reference count of its own.
    #[cfg(feature = "http")]
    pub(crate) fn for_another_thread(&self) -> Arc<Self> {
        Arc::new(Self(Arc::clone(&self.0)))
    }

    /// `owner` is absent where callers are not told apart.
    #[inline]
    pub(crate) fn account(self: &Arc<Self>, owner: Option<Identity>) -> Account {
        Account { budget: Arc::clone(self), owner }
    }

    /// The bytes that are charged now.
    pub(crate) fn held(&self) -> usize {
        self.reclaim();
        self.0.total.load(Relaxed)
    }

    /// Whether there is no room even to refuse requests one by one.
    #[inline]
    pub(crate) fn is_exhausted(&self) -> bool {
        self.0.room.is_exhausted(self.0.total.load(Relaxed))
            && self.0.room.is_exhausted(self.held())
    }

    pub(crate) fn limit(&self) -> Quota {
        self.0.room.memory
    }

    /// Sets what frees a few expired records. It is called before anything is refused.
    pub(crate) fn reclaim_with(&self, reclaim: impl Fn() + Send + Sync + 'static) {
        let _ = self.0.reclaim.set(Box::new(reclaim));
    }

    fn reclaim(&self) {
        while let Some(reclaim) = self.0.reclaim.get() {
            let before = self.0.total.load(Relaxed);
            reclaim();
            if self.0.total.load(Relaxed) >= before {
                break;
            }
        }
    }
}

/// One caller's access to the budget.
#[derive(Clone)]
pub(crate) struct Account {
    budget: Arc<Budget>,
    owner: Option<Identity>,
}

impl Account {
    pub(crate) fn owner(&self) -> Option<Identity> {
        self.owner
    }

    /// Fails if `bytes` more would be refused. It reserves nothing.
    #[inline]
    pub(crate) fn check(&self, kind: Use, bytes: usize, claim: Claim) -> Result<(), Exceeded> {
        match self.budget.0.room.is_ample(self.budget.0.total.load(Relaxed).saturating_add(bytes)) {
            true => Ok(()),
            false => self.when_allowed(kind, bytes, claim, |_| {}),
        }
    }

    /// Fails if there is no room for a result that is only expected to have this size. The guess may
    /// come from another caller's results, so one who holds little passes until the budget is full.
    pub(crate) fn check_expected(&self, size: usize) -> Result<(), Exceeded> {
        self.check(Use::Request, size, Claim::New(size)).or_else(|exceeded| {
            let (ledger, limit) = (self.budget.0.ledger.lock(), self.budget.limit());
            let held_by = |owner| ledger.by_owner.get(&owner).map_or(0, |held| held.memory());
            let holds_little = self.owner.is_some_and(|it| held_by(it) < limit.per_caller / 8);
            if holds_little && ledger.all.memory() < limit.total { Ok(()) } else { Err(exceeded) }
        })
    }

    /// Charges bytes that exist already, whether or not they fit.
    #[inline]
    pub(crate) fn charge(&self, kind: Use, bytes: usize) -> Charge {
        let mut charge = Charge::default();
        self.set(&mut charge, kind, bytes);
        charge
    }

    /// Raises or lowers a charge to `bytes`, whether or not they fit.
    #[inline]
    pub(crate) fn set(&self, charge: &mut Charge, kind: Use, bytes: usize) {
        if counted(kind, bytes) != charge.bytes() {
            let entry = self.entry(charge, kind);
            entry.set(&mut self.budget.0.ledger.lock(), counted(kind, bytes));
        }
    }

    /// Lowers a charge to `bytes`, or raises it if they fit.
    pub(crate) fn try_set(
        &self,
        charge: &mut Charge,
        kind: Use,
        bytes: usize,
        claim: Claim,
    ) -> Result<(), Exceeded> {
        let more = counted(kind, bytes).saturating_sub(charge.bytes());
        if more == 0 {
            self.set(charge, kind, bytes);
            return Ok(());
        }
        let entry = self.entry(charge, kind);
        self.when_allowed(kind, more, claim, |ledger| entry.set(ledger, bytes))
    }

    fn entry<'a>(&self, charge: &'a mut Charge, kind: Use) -> &'a mut Entry {
        charge.0.get_or_insert_with(|| Box::new(Entry { account: self.clone(), kind, bytes: 0 }))
    }

    /// Runs `then` under the same lock that found room for `more` bytes.
    #[inline(never)]
    fn when_allowed(
        &self,
        kind: Use,
        more: usize,
        claim: Claim,
        mut then: impl FnMut(&mut Ledger),
    ) -> Result<(), Exceeded> {
        let mut attempt = || {
            let mut ledger = self.budget.0.ledger.lock();
            let own = self.owner.map(|it| ledger.by_owner.get(&it).copied().unwrap_or_default());
            self.budget.0.room.judge(ledger.all, own, kind, more, claim).map(|()| then(&mut ledger))
        };
        attempt().or_else(|_| {
            self.budget.reclaim();
            attempt()
        })
    }
}

#[inline]
fn counted(kind: Use, bytes: usize) -> usize {
    if bytes > UNCOUNTED || kind == Use::State { bytes } else { 0 }
}

/// Some bytes in the budget, given back when this is dropped. The default is no bytes.
#[derive(Default)]
#[must_use]
pub(crate) struct Charge(Option<Box<Entry>>);

struct Entry {
    account: Account,
    kind: Use,
    bytes: usize,
}

impl Charge {
    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |entry| entry.bytes)
    }

    /// The same bytes, which keep the charge for as long as anyone holds any part of them.
    #[inline]
    pub(crate) fn attach(self, bytes: Bytes) -> Bytes {
        match self.0 {
            Some(_) => Bytes::from_owner(Charged { bytes, _charge: self }),
            None => bytes,
        }
    }
}

impl Entry {
    fn set(&mut self, ledger: &mut Ledger, bytes: usize) {
        let (before, kind) = (std::mem::replace(&mut self.bytes, bytes), self.kind);
        ledger.all.replace(kind, before, bytes);
        self.account.budget.0.total.store(ledger.all.memory(), Relaxed);
        let Some(owner) = self.account.owner else { return };
        let own = ledger.by_owner.entry(owner).or_default();
        own.replace(kind, before, bytes);
        if *own == Held::default() {
            ledger.by_owner.remove(&owner);
        }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let budget = Arc::clone(&self.account.budget);
        self.set(&mut budget.0.ledger.lock(), 0);
    }
}

struct Charged {
    bytes: Bytes,
    _charge: Charge,
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

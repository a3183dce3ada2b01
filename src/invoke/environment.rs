//! What the calls of one stdio connection or one HTTP service share.

use std::sync::Arc;

use super::lifecycle::Lifecycle;
use super::services::Services;
use crate::caller::{Caller, Identity};
use crate::limits::budget::{Account, Budget};

/// How a request arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Transport {
    /// Standard input and output, or another pair of pipes.
    Stdio,
    /// Streamable HTTP.
    Http,
    /// The test client or the command line, inside the server's own process.
    InProcess,
}

#[derive(Clone)]
#[repr(align(128))]
pub(crate) struct Environment {
    pub(crate) services: Arc<Services>,
    /// The budget that `services` had when the endpoint was made.
    pub(crate) budget: Arc<Budget>,
    pub(crate) lifecycle: Arc<Lifecycle>,
    /// Only for handlers and spans to read.
    pub(crate) transport: Transport,
    /// Whether there is an authenticator. Without one all requests have the same caller, so
    /// per-caller quotas are not applied.
    pub(crate) tells_callers_apart: bool,
}

impl Environment {
    /// The identity to count against per-caller quotas, or `None` if those are not applied.
    pub(crate) fn owner(&self, caller: &Caller) -> Option<Identity> {
        self.tells_callers_apart.then(|| caller.identity())
    }

    #[inline]
    pub(crate) fn account(&self, caller: &Caller) -> Account {
        self.budget.account(self.owner(caller))
    }
}

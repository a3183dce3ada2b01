//! The entries of a resumable task's log. Sealed, they are a stored format.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::caller::Caller;
use crate::invoke::services::Services;
use crate::store::Key;
use crate::wire::write;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Saved {
    Start(Box<Start>, Checkpoint),
    /// A step's key and value.
    Step(String, Box<RawValue>),
    /// A round has ended with questions.
    Pause(Checkpoint),
}

/// The call, as the client made it.
#[derive(Serialize, Deserialize)]
pub(super) struct Start {
    pub(super) caller: Rights,
    /// Whether the call came over HTTP.
    #[serde(default)]
    pub(super) is_remote: bool,
    pub(super) revision: String,
    /// As JSON text.
    pub(super) arguments: Option<String>,
    pub(super) meta: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Checkpoint {
    /// The flow's state.
    pub(super) state: Box<RawValue>,
    /// The handler's key for each open question, by the key that the client sees.
    pub(super) open_keys: BTreeMap<String, String>,
    pub(super) used_keys: BTreeSet<String>,
}

/// What is kept of a caller. Their token, and whatever else their authenticator attached, is not.
#[derive(Serialize, Deserialize)]
pub(super) struct Rights {
    issuer: Option<String>,
    subject: Option<String>,
    client_id: Option<String>,
    tenant: Option<String>,
    scopes: Option<Vec<String>>,
    roles: Vec<String>,
    permissions: Vec<String>,
    claims: Value,
}

impl Rights {
    pub(super) fn of(caller: &Caller) -> Self {
        Self {
            issuer: caller.issuer().map(str::to_owned),
            subject: caller.subject().map(str::to_owned),
            client_id: caller.client_id().map(str::to_owned),
            tenant: caller.tenant().map(str::to_owned),
            scopes: caller.scopes().map(<[_]>::to_vec),
            roles: caller.roles().to_vec(),
            permissions: caller.permissions().to_vec(),
            claims: caller.claims().clone(),
        }
    }

    pub(super) fn into_caller(self) -> Caller {
        let caller = Caller::anonymous().with_roles(self.roles).with_permissions(self.permissions);
        let caller = self.issuer.into_iter().fold(caller, Caller::with_issuer);
        let caller = self.subject.into_iter().fold(caller, Caller::with_subject);
        let caller = self.client_id.into_iter().fold(caller, Caller::with_client_id);
        let caller = self.tenant.into_iter().fold(caller, Caller::with_tenant);
        self.scopes.into_iter().fold(caller, Caller::with_scopes).with_claims(self.claims)
    }
}

impl Saved {
    pub(super) fn seal(&self, services: &Services, task: Key<'_>) -> Vec<u8> {
        services.keys.seal_bytes(&write::to_vec(self), task.to_string().as_bytes())
    }

    /// The error is the cause.
    pub(super) fn open(
        sealed: &[u8],
        services: &Services,
        task: Key<'_>,
    ) -> Result<Self, &'static str> {
        let plain = services.keys.open_bytes(sealed, task.to_string().as_bytes())?;
        serde_json::from_slice(&plain).map_err(|_| "its contents cannot be read")
    }
}

/// An answer as it waits in a resumable task's record: a JSON string with the sealed response.
pub(super) fn seal_answer(answer: &RawValue, services: &Services, task: Key<'_>) -> Box<RawValue> {
    let sealed = services.keys.seal(answer.get().as_bytes(), format!("{task}:answer").as_bytes());
    serde_json::value::to_raw_value(&sealed).unwrap_or_default()
}

pub(super) fn open_answer(
    sealed: &RawValue,
    services: &Services,
    task: Key<'_>,
) -> Option<Box<RawValue>> {
    let sealed = serde_json::from_str(sealed.get()).ok()?;
    let plain = services.keys.open(sealed, format!("{task}:answer").as_bytes()).ok()?;
    serde_json::from_slice(&plain).ok()
}

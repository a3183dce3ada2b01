//! A primitive's requirements and scopes, checked together.

use serde_json::Value;

use super::requirement::{Requirement, all_of, any_of, require};
use crate::Caller;
use crate::uri::Variables;

#[derive(Clone, Debug, Default)]
pub(crate) struct Guard {
    requirements: Vec<Requirement>,
    scopes: Vec<String>,
}

#[derive(Debug)]
pub(crate) enum Access<'a> {
    Granted,
    /// The requirements hold, so more scopes would be enough.
    LacksScopes,
    /// This requirement does not hold.
    Denied(&'a Requirement),
}

impl Guard {
    /// Adds to the requirements, all of which must hold.
    pub(crate) fn require(&mut self, requirement: Requirement) {
        self.requirements.push(requirement);
    }

    pub(crate) fn add_scopes(&mut self, scopes: impl IntoIterator<Item = impl Into<String>>) {
        for scope in scopes.into_iter().map(Into::into) {
            if !self.scopes.contains(&scope) {
                self.scopes.push(scope);
            }
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.requirements.extend_from_slice(&other.requirements);
        self.add_scopes(&other.scopes);
    }

    /// The guard that a caller passes by passing any of these. The scopes that they all share stay
    /// scopes, so a client can still step up to those.
    pub(crate) fn any(mut guards: Vec<Self>) -> Self {
        if guards.len() == 1 {
            return guards.remove(0);
        }
        let mut scopes = guards.first().map(|first| first.scopes.clone()).unwrap_or_default();
        scopes.retain(|scope| guards.iter().all(|guard| guard.scopes.contains(scope)));
        let rest = |guard: Self| {
            let own = guard.scopes.into_iter().filter(|scope| !scopes.contains(scope));
            let own = own.map(|scope| {
                let label = format!("the scope {scope}, or no list of scopes");
                require(move |caller| is_granted(caller, &scope)).label(label)
            });
            guard.requirements.into_iter().chain(own).collect::<Vec<_>>()
        };
        let choices: Vec<_> = guards.into_iter().map(rest).collect();
        let requirements = match choices.iter().any(Vec::is_empty) {
            true => Vec::new(),
            false => vec![any_of(choices.into_iter().map(all_of))],
        };
        Self { requirements, scopes }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.requirements.is_empty() && self.scopes.is_empty()
    }

    pub(crate) fn scopes(&self) -> &[String] {
        &self.scopes
    }

    pub(crate) fn reads_variables(&self) -> bool {
        self.requirements.iter().any(Requirement::reads_variables)
    }

    /// The requirements as stable JSON, for snapshots.
    pub(crate) fn describe(&self) -> Option<Value> {
        match self.requirements.as_slice() {
            [] => None,
            [only] => Some(only.describe()),
            several => Some(all_of(several.to_vec()).describe()),
        }
    }

    /// If there are no variables, as in a list, requirements on variables count as met.
    pub(crate) async fn check(&self, caller: &Caller, variables: Option<&Variables>) -> Access<'_> {
        for requirement in &self.requirements {
            if let Err(unmet) = requirement.judge(caller, variables).await {
                return Access::Denied(unmet);
            }
        }
        self.check_scopes(caller)
    }

    /// Whether a requirement may have to wait.
    pub(crate) fn is_async(&self) -> bool {
        self.requirements.iter().any(Requirement::is_async)
    }

    /// As [`check`](Self::check) with no variables, and quicker. An async requirement denies.
    #[inline]
    pub(crate) fn check_now(&self, caller: &Caller) -> Access<'_> {
        match self.requirements.iter().try_for_each(|it| it.judge_now(caller, None)) {
            Ok(()) => self.check_scopes(caller),
            Err(unmet) => Access::Denied(unmet),
        }
    }

    #[inline]
    fn check_scopes(&self, caller: &Caller) -> Access<'_> {
        match self.scopes.iter().all(|scope| is_granted(caller, scope)) {
            true => Access::Granted,
            false => Access::LacksScopes,
        }
    }
}

/// Scopes bind only the callers who carry a list of them.
fn is_granted(caller: &Caller, scope: &str) -> bool {
    caller.scopes().is_none() || caller.has_scope(scope)
}

/// Whether this is a `scope-token` of RFC 6749. Such text needs no escaping in a challenge.
pub(crate) fn is_scope(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte))
}

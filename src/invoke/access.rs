//! The one access check behind every method: what a caller may not use does not exist for them.

use std::sync::Arc;

use super::core::Core;
use super::origin::Origin;
use crate::auth::{Access, Guard};
use crate::caller::Caller;
use crate::error::{Error, Result, code};
use crate::primitive::registry::Entry;
use crate::primitive::{Kind, ListedIf};
use crate::protocol::Revision;
use crate::protocol::{capabilities, results};
use crate::uri::Variables;

/// A primitive that the caller may use.
pub(crate) struct Granted {
    pub(crate) entry: Arc<Entry>,
    pub(crate) variables: Option<Variables>,
}

impl Core {
    /// Finds a primitive by its name or, for [`Kind::Resource`], a resource or template by a URI.
    /// Returns `None` if it is unknown or hidden from the caller. The only error is "insufficient
    /// scope", when `step_up` is on.
    pub(crate) async fn find(
        &self,
        caller: &Caller,
        kind: Kind,
        target: &str,
    ) -> Result<Option<Granted>> {
        let found = {
            let registry = self.registry.load();
            let found = match kind {
                Kind::Resource => registry.resolve(target),
                _ => registry.get(kind, target).map(|entry| (entry, None)),
            };
            found.map(|(entry, variables)| Granted { entry: Arc::clone(entry), variables })
        };
        let Some(found) = found else { return Ok(None) };
        Ok(self.may_use(caller, &found.entry, found.variables.as_ref()).await?.then_some(found))
    }

    pub(crate) async fn may_use(
        &self,
        caller: &Caller,
        entry: &Entry,
        variables: Option<&Variables>,
    ) -> Result<bool> {
        self.passes(caller, (entry.kind, entry.name()), &entry.guard, variables).await
    }

    /// Whether the caller passes the guard of the primitive with this kind and name.
    pub(crate) async fn passes(
        &self,
        caller: &Caller,
        (kind, name): (Kind, &str),
        guard: &Guard,
        variables: Option<&Variables>,
    ) -> Result<bool> {
        let cause = match guard.check(caller, variables).await {
            Access::Granted => return Ok(true),
            Access::LacksScopes if self.settings.step_up => {
                return Err(Error::insufficient_scope(guard.scopes()));
            }
            Access::LacksScopes => format!("it needs the scopes {}", guard.scopes().join(", ")),
            Access::Denied(unmet) => format!("it needs {unmet:?}"),
        };
        let subject = caller.subject();
        tracing::info!(%kind, name, ?subject, cause, "hidden from this caller");
        Ok(false)
    }

    /// Whether the primitive appears in a list for this caller and client.
    pub(crate) async fn lists(
        &self,
        origin: &Origin,
        entry: &Entry,
        variables: Option<&Variables>,
    ) -> bool {
        let holds = |condition: &ListedIf| match condition {
            ListedIf::Never => false,
            ListedIf::Capability(capability) => origin.supports(*capability),
            ListedIf::Extension(id) => {
                origin.capabilities(|declared| capabilities::supports_extension(declared, id))
            }
        };
        entry.listed_if.iter().all(holds)
            && self.may_see(&origin.caller, &entry.guard, variables).await
    }

    /// Whether the caller may know of a primitive that has this guard.
    pub(crate) async fn may_see(
        &self,
        caller: &Caller,
        guard: &Guard,
        variables: Option<&Variables>,
    ) -> bool {
        self.shows(guard.check(caller, variables).await)
    }

    /// Whether a caller with this access to a primitive may know of it.
    #[inline]
    pub(crate) fn shows(&self, access: Access<'_>) -> bool {
        match access {
            Access::Granted => true,
            Access::LacksScopes => self.settings.step_up,
            Access::Denied(_) => false,
        }
    }
}

/// The error for an unknown name, a hidden primitive and [`Error::not_found`]. All three get the
/// same one, so that a caller cannot tell them apart.
#[cold]
pub(crate) fn not_found(kind: Kind, target: &str, revision: Revision) -> Error {
    match kind {
        Kind::Tool => Error::invalid_params("Tool not found"),
        Kind::Prompt => Error::invalid_params("Prompt not found"),
        Kind::Resource | Kind::Template => results::resource_not_found(target, None, revision),
        Kind::Method => Error::protocol(code::METHOD_NOT_FOUND, "Method not found"),
    }
}

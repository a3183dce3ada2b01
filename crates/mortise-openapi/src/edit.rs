//! An author's changes to imported operations.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use mortise_mcp::auth::Requirement;
use mortise_mcp::{Caller, Tool};
use serde_json::Value;

/// What to do with operations that may change something: all but GET, HEAD, OPTIONS and QUERY.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Writes {
    /// Leave them out.
    #[default]
    Off,
    /// Show the user the request first, and send it at most once.
    Confirm,
    /// Send them without asking.
    Allow,
}

pub(crate) type Supply = Arc<dyn Fn(&Caller) -> Value + Send + Sync>;

/// Changes to the tools of some operations. See [`Api::edit`](crate::Api::edit).
///
/// ```
/// use mortise_mcp::auth::require_role;
/// use mortise_openapi::Edit;
///
/// let edit = Edit::new()
///     .rename("open_issue")
///     .description("Opens an issue in the handbook's repository.")
///     .auth(require_role("staff"))
///     .fixed("repo", "handbook")
///     .derived("body.assignee", |caller| caller.subject().into());
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Edit {
    pub(crate) name: Option<String>,
    pub(crate) writes: Option<Writes>,
    pub(crate) supplied: BTreeMap<String, Supply>,
    pub(crate) changes: Vec<Arc<dyn Fn(Tool) -> Tool + Send + Sync>>,
}

impl Edit {
    /// No change.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives the tool another name. Patterns still know it by its first.
    pub fn rename(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Replaces what a model is told about the tool.
    pub fn description(self, description: impl Into<String>) -> Self {
        let description = description.into();
        self.tool(move |tool| tool.description(&description))
    }

    /// Hides the tool from callers who do not meet the requirement.
    pub fn auth(self, requirement: Requirement) -> Self {
        self.tool(move |tool| tool.auth(requirement.clone()))
    }

    /// Overrides [`Api::writes`](crate::Api::writes) for these operations.
    pub fn writes(self, writes: Writes) -> Self {
        Self { writes: Some(writes), ..self }
    }

    /// Always sends this value for an argument, which a model then neither sees nor sets.
    /// `body.NAME` stands for a field of the body.
    pub fn fixed(self, argument: impl Into<String>, value: impl Into<Value>) -> Self {
        let value = value.into();
        self.derived(argument, move |_| value.clone())
    }

    /// As [`fixed`](Self::fixed), with a value that depends on who calls. If it is null, an empty
    /// list or an empty object, the call fails and nothing is sent: a filter by tenant must not
    /// vanish for a caller who has none. Outside a JSON body, that holds for each part of it too.
    pub fn derived(
        mut self,
        argument: impl Into<String>,
        value: impl Fn(&Caller) -> Value + Send + Sync + 'static,
    ) -> Self {
        self.supplied.insert(argument.into(), Arc::new(value));
        self
    }

    /// Sets any other option of the tool: `.tool(|tool| tool.title("Open an issue").task())`.
    pub fn tool(mut self, change: impl Fn(Tool) -> Tool + Send + Sync + 'static) -> Self {
        self.changes.push(Arc::new(change));
        self
    }

    /// This edit followed by another, which wins where the two differ.
    pub(crate) fn and(mut self, later: &Self) -> Self {
        self.name = later.name.clone().or(self.name);
        self.writes = later.writes.or(self.writes);
        self.supplied.extend(later.supplied.clone());
        self.changes.extend(later.changes.iter().cloned());
        self
    }
}

impl fmt::Debug for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Edit").field("name", &self.name).field("writes", &self.writes))
            .field("supplied", &self.supplied.keys())
            .finish_non_exhaustive()
    }
}

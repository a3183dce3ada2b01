//! The outcome of an import.

use std::fmt;

use mortise_mcp::Group;
use mortise_upstream::Upstream;

use crate::text::{shorten, visible};

/// The tools of an [`Api`](crate::Api), and an account of the operations that did not become one.
///
/// It prints as a report for whoever starts the server.
#[derive(Clone, Debug)]
#[must_use]
pub struct Import {
    pub(crate) group: Group,
    upstream: Upstream,
    pub(crate) names: Vec<String>,
    pub(crate) left_out: Vec<(String, String)>,
    pub(crate) writes_left_out: usize,
    /// The patterns of `include` and `exclude` that no operation fits.
    pub(crate) idle_patterns: Vec<String>,
    /// A security scheme that an operation asks for, in backticks, if no credential was given.
    pub(crate) lacking_scheme: Option<String>,
}

impl Import {
    pub(crate) fn new(upstream: Upstream) -> Self {
        let (group, names, left_out, idle_patterns, lacking_scheme) = Default::default();
        Self { group, upstream, names, left_out, writes_left_out: 0, idle_patterns, lacking_scheme }
    }

    /// The tools, as a group that fits a server with any dependencies.
    pub fn into_group<D>(self) -> Group<D> {
        self.group.with_dependencies(())
    }

    /// The API at its base URL with its credentials, for tools of your own and for its
    /// [`routes`](Upstream::routes).
    pub fn upstream(&self) -> &Upstream {
        &self.upstream
    }

    /// The names of the tools, in the order of the description.
    pub fn tools(&self) -> impl ExactSizeIterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    /// Each operation that was selected and could not become a tool, and the cause.
    pub fn left_out(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.left_out.iter().map(|(operation, cause)| (operation.as_str(), cause.as_str()))
    }

    /// How many of the selected operations were left out because writes are off.
    pub fn writes_left_out(&self) -> usize {
        self.writes_left_out
    }

    pub(crate) fn leave_out(&mut self, operation: &str, cause: String) {
        self.left_out.push((visible(&shorten(operation, 300)), cause));
    }
}

impl fmt::Display for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counted = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        write!(f, "Imported {}.", counted(self.names.len(), "tool"))?;
        if self.writes_left_out > 0 {
            let operations = counted(self.writes_left_out, "operation");
            write!(f, " Left out {operations} because writes are off.")?;
        }
        if let Some(scheme) = &self.lacking_scheme {
            write!(f, "\nThe API asks for a credential for {scheme}, and none was given.")?;
        }
        for pattern in &self.idle_patterns {
            write!(f, "\nNo operation has a name, tag or path that fits `{}`.", visible(pattern))?;
        }
        self.left_out().try_for_each(|(name, cause)| write!(f, "\nLeft out {name}: {cause}."))
    }
}

//! Selects the operations, and makes a tool of each.

use std::collections::BTreeSet;
use std::sync::Arc;

use url::Url;
use wildmatch::WildMatch;

use crate::api::Api;
use crate::edit::{Edit, Writes};
use crate::error::ImportError;
use crate::operation::{self, Operation, security, servers};
use crate::read::Resolver;
use crate::report::Import;
use crate::schema::{Catalogue, LARGEST};
use crate::senders::Senders;
use crate::text::quoted;
use crate::tool::{self, Choices};

/// Bytes of schema that the tools of one import share. Up to 1,024 tools each get the most that
/// one may take, and beyond that their share shrinks.
const SHARED: usize = 1024 * LARGEST;

/// Bytes of schema past which the import fails, since every tool may keep its bare arguments.
const MOST: usize = 4 * SHARED;

impl Api {
    /// Makes the tools. An operation that cannot become one is left out, and named in the result.
    ///
    /// # Errors
    ///
    /// There is no base URL, a credential has nowhere safe to go, or an edit fits nothing.
    pub fn import(&self) -> Result<Import, ImportError> {
        self.make_tools().map_err(ImportError::new)
    }

    fn make_tools(&self) -> Result<Import, String> {
        let resolver = Resolver::new(&self.description);
        let (catalogue, schemes) = (Catalogue::new(&resolver), security::schemes(&resolver));
        let (operations, unreadable) = operation::list(&resolver)
            .map_err(|cause| format!("cannot import the description: {cause}"))?;
        let base = Arc::new(self.base(&resolver, &operations)?);
        let mut senders = Senders::new(self, &base, &schemes)?;
        let mut import = Import::new(senders.upstream.clone());
        unreadable.into_iter().for_each(|(path, cause)| import.leave_out(path, cause));

        let selected = self.select(&operations, &mut import)?;
        if !self.has_secrets() {
            let asked = selected.iter().find_map(|it| security::required(&resolver, it.0));
            import.lacking_scheme = asked.map(quoted);
        }
        let schema_size = LARGEST.min(SHARED / selected.len().max(1));
        let mut unused: BTreeSet<_> =
            selected.iter().flat_map(|it| it.1.supplied.keys().cloned()).collect();
        let mut size = 0;
        for (operation, edit) in selected {
            let name = edit.name.clone().unwrap_or_else(|| operation.name.clone());
            let made = servers::own(&resolver, operation, &self.variables, &base).and_then(|own| {
                let server = own.map_or_else(|| Arc::clone(&base), Arc::new);
                let sender = senders.of(&server);
                let scopes =
                    self.has_scope_guards.then(|| security::scopes(&resolver, operation, &schemes));
                let choices = Choices {
                    needs_confirmation: self.writes_of(operation, &edit) == Some(Writes::Confirm),
                    has_output_schema: self.has_output_schemas,
                    scopes: scopes.unwrap_or_default(),
                    reserved: Arc::clone(&senders.reserved),
                    edit,
                    server,
                    sender,
                    schema_size,
                };
                tool::make(&catalogue, operation, choices)
            });
            match made {
                Ok(made) => {
                    unused.retain(|it| !made.supplied.contains(it));
                    size += made.size;
                    import.group = import.group.tool(made.tool);
                    import.names.push(name);
                }
                Err(cause) => {
                    let Operation { method, path, .. } = operation;
                    import.leave_out(&format!("{name} ({method} {path})"), cause);
                }
            }
            if size > MOST {
                return Err(format!(
                    "the schemas take over {} MiB; include fewer operations",
                    MOST >> 20
                ));
            }
        }
        match unused.first() {
            Some(name) => {
                Err(format!("an edit supplies {}, which none of its tools has", quoted(name)))
            }
            None => Ok(import),
        }
    }

    fn base(&self, resolver: &Resolver<'_>, operations: &[Operation<'_>]) -> Result<Url, String> {
        let is_unknown = |name: &&String| !servers::has_variable(resolver, operations, name);
        if let Some(name) = self.variables.keys().find(is_unknown) {
            return Err(format!("no server of the description has the variable {}", quoted(name)));
        }
        match &self.base_url {
            Some(url) => {
                servers::parse(url, None).map_err(|cause| format!("bad base URL: {cause}"))
            }
            None => servers::stated(resolver, &self.variables).map_err(|cause| {
                format!("the description does not say where the API is: {cause}; give a base URL")
            }),
        }
    }

    /// How an operation is treated if it is a write.
    fn writes_of(&self, operation: &Operation<'_>, edit: &Edit) -> Option<Writes> {
        (!operation.is_read()).then(|| edit.writes.unwrap_or(self.writes))
    }

    /// The operations to import, each with all the edits that apply to it.
    fn select<'o, 'a>(
        &self,
        operations: &'o [Operation<'a>],
        import: &mut Import,
    ) -> Result<Vec<(&'o Operation<'a>, Edit)>, String> {
        let compile = |pattern: &String| WildMatch::new_case_insensitive(pattern);
        let is_idle = |pattern: &&String| {
            let pattern = compile(pattern);
            !operations.iter().any(|it| it.fits(&pattern))
        };
        if let Some(pattern) = self.edits.iter().map(|it| &it.0).find(is_idle) {
            return Err(format!("an edit is for {}, which no operation fits", quoted(pattern)));
        }
        import.idle_patterns =
            self.included.iter().chain(&self.excluded).filter(is_idle).cloned().collect();

        let included: Vec<_> = self.included.iter().map(compile).collect();
        let excluded: Vec<_> = self.excluded.iter().map(compile).collect();
        let edits: Vec<_> = self.edits.iter().map(|(it, edit)| (compile(it), edit)).collect();
        let mut selected = Vec::new();
        for operation in operations {
            let fits = |patterns: &[WildMatch]| patterns.iter().any(|it| operation.fits(it));
            if !included.is_empty() && !fits(&included) || fits(&excluded) {
                continue;
            }
            let own = edits.iter().filter(|it| operation.fits(&it.0));
            let edit = own.fold(Edit::new(), |all, it| all.and(it.1));
            match self.writes_of(operation, &edit) {
                Some(Writes::Off) => import.writes_left_out += 1,
                _ => selected.push((operation, edit)),
            }
        }
        Ok(selected)
    }
}

//! One primitive, checked and compiled.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use crate::auth::is_scope;
use crate::content::Label;
use crate::invoke::context::Dependencies;
use crate::primitive::{Definition, Kind, ListedIf};
use crate::protocol::Revision;
use crate::protocol::cache::CacheScope;
use crate::protocol::headers::{self, Mark};
use crate::protocol::{Verb, content, listing};
use crate::schema::{Compiler, Schema, Source};
use crate::uri::UriTemplate;
use crate::wire::write;

/// Aligned, so that a call's write to the reference count does not slow other cores' reads.
#[repr(align(64))]
pub(crate) struct Entry {
    definition: Definition,
    pub(crate) dependencies: Dependencies,
    pub(crate) input: Arc<Schema>,
    pub(crate) output: Option<Arc<Schema>>,
    pub(crate) template: Option<UriTemplate>,
    pub(crate) marks: Vec<Mark>,
    /// How each revision lists it, written at first use.
    listed: [OnceLock<Box<[u8]>>; Revision::ALL.len()],
}

impl Deref for Entry {
    type Target = Definition;

    fn deref(&self) -> &Definition {
        &self.definition
    }
}

impl Entry {
    /// Compiles a definition, and adds every problem to `mistakes`. It may return an entry despite
    /// them, so that later checks can find more.
    pub(super) fn compile(
        mut definition: Definition,
        dependencies: &Dependencies,
        compiler: &mut Compiler,
        mistakes: &mut Vec<String>,
    ) -> Option<Self> {
        check_label(&definition, mistakes);
        let mut compile = |which, source: &Source| {
            let fault = |cause| mistakes.push(format!("bad {which} schema: {cause}"));
            compiler.compile(source).map_err(fault).ok()
        };
        let handler = &definition.handler;
        let input = compile("input", &handler.input.clone().unwrap_or_else(Source::empty));
        let output = handler.output.as_ref().and_then(|source| compile("output", source));
        let template = (definition.kind == Kind::Template)
            .then(|| UriTemplate::parse(&definition.label.uri))
            .and_then(|parsed| {
                parsed.map_err(|cause| mistakes.push(format!("bad template: {cause}"))).ok()
            });
        let input = input?;
        let marks = match definition.kind {
            Kind::Tool => headers::marks(input.json(), mistakes),
            _ => Vec::new(),
        };
        let label = &mut definition.label;
        label.description =
            label.description.take().or_else(|| input.description().map(Into::into));
        let dependencies =
            definition.dependencies.take().unwrap_or_else(|| Arc::clone(dependencies));
        let listed = Default::default();
        let entry = Self { definition, dependencies, input, output, template, marks, listed };
        entry.check_shapes(mistakes);
        entry.check_names(mistakes);
        Some(entry)
    }

    fn check_shapes(&self, mistakes: &mut Vec<String>) {
        if self.kind == Kind::Resource && self.handler.input.is_some() {
            mistakes.push("its handler takes an input, which only a template's can".to_owned());
        } else if !self.input.is_object() {
            mistakes.push(
                "its input must be an object: a struct with named fields, or a schema with \
                 \"type\": \"object\""
                    .to_owned(),
            );
        }
        if self.kind == Kind::Method && self.output.as_ref().is_some_and(|it| !it.is_object()) {
            mistakes.push("its output must be an object".to_owned());
        }
        if self.kind != Kind::Template && self.guard.reads_variables() {
            mistakes.push("its requirement reads variables, which only a template has".to_owned());
        }
    }

    /// Checks that each completer names an existing argument or variable, and that a template has a
    /// variable for each required input field.
    fn check_names(&self, mistakes: &mut Vec<String>) {
        let is_named = |name: &str| match &self.template {
            Some(template) => template.variables().any(|variable| variable == name),
            None => {
                self.kind == Kind::Template || self.input.fields().iter().any(|it| it.name == name)
            }
        };
        for (name, _) in self.completers.iter().filter(|(name, _)| !is_named(name)) {
            mistakes.push(format!("it completes `{name}`, which it does not have"));
        }
        if self.template.is_some() {
            for field in self.input.fields().iter().filter(|it| it.required && !is_named(&it.name))
            {
                mistakes
                    .push(format!("its input requires `{}`, which the template lacks", field.name));
            }
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.label.name
    }

    pub(crate) fn is_unlisted(&self) -> bool {
        self.listed_if.contains(&ListedIf::Never)
    }

    /// Whether a list that could show it may differ between callers or between clients.
    pub(crate) fn makes_list_private(&self) -> bool {
        self.is_private() || !(self.listed_if.is_empty() || self.is_unlisted())
    }

    /// Whether what it returns may differ between callers.
    pub(crate) fn is_private(&self) -> bool {
        !self.guard.is_open() || self.cache.scope == CacheScope::Private
    }

    /// Its entry in a list, as JSON.
    pub(crate) fn listed(&self, revision: Revision) -> &[u8] {
        self.listed[revision as usize].get_or_init(|| {
            let Self { definition: Definition { label, hints, .. }, input, output, .. } = self;
            let json = write::object(|out| match self.kind {
                Kind::Tool | Kind::Method => {
                    listing::write_tool(out, label, *hints, (input, output.as_deref()), revision);
                }
                Kind::Prompt => listing::write_prompt(out, label, input, revision),
                Kind::Resource => {
                    let name = self.listed_name.as_ref().unwrap_or(&label.name).clone();
                    content::write_resource(out, &Label { name, ..label.clone() }, revision);
                }
                Kind::Template => listing::write_template(out, label, revision),
            });
            json.into()
        })
    }
}

fn check_label(Definition { kind, label, guard, .. }: &Definition, mistakes: &mut Vec<String>) {
    let name = label.name.as_str();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    let is_defined = Verb::in_any_era(name).is_some();
    let is_reserved = ["notifications/", "tasks/", "rpc."].iter().any(|it| name.starts_with(it));
    let fault = match kind {
        Kind::Tool if name.is_empty() || name.len() > 128 || !name.chars().all(is_plain) => {
            Some("its name must be 1 to 128 letters, digits, `_`, `-` and `.`")
        }
        Kind::Method if is_defined || is_reserved => Some("its name belongs to the protocol"),
        _ if name.trim().is_empty() || name.contains(char::is_control) => {
            Some("its name must not be blank or hold control characters")
        }
        _ => None,
    };
    mistakes.extend(fault.map(str::to_owned));

    if *kind == Kind::Resource {
        let scheme = label.uri.split_once(':').map_or("", |(scheme, _)| scheme);
        if label.uri.contains(['{', '}']) {
            mistakes.push("its URI has variables: make it a `ResourceTemplate`".to_owned());
        } else if !scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            || label.uri.contains(|c: char| c.is_whitespace() || c.is_control())
        {
            mistakes.push(format!("{:?} is not a URI with a scheme and no spaces", label.uri));
        }
    }
    // Scopes are written into `WWW-Authenticate`, and a token could never carry any other.
    for scope in guard.scopes().iter().filter(|scope| !is_scope(scope)) {
        mistakes.push(format!(
            "{scope:?} is not a scope: use printable ASCII with no spaces or quotes"
        ));
    }
}

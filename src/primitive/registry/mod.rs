//! All that a server offers, indexed by name and URI. It knows nothing of callers.

mod entry;
mod listing;
mod resolve;

use std::any::Any;
use std::collections::{BTreeMap, HashSet};
use std::ops::Bound;
use std::sync::{Arc, OnceLock};

pub(crate) use entry::Entry;
pub(crate) use listing::{Audience, Listing, Row, Selection};
use resolve::UriIndex;

use crate::invoke::context::Dependencies;
use crate::primitive::{Definition, Kind};
use crate::protocol::Revision;
use crate::schema::Compiler;
use crate::uri::{Variables, normalize};

#[derive(Clone, Default)]
pub(crate) struct Registry {
    shelves: [Shelf; Kind::ALL.len()],
    uris: UriIndex,
    /// Set if tools are found by search, which leaves only the pinned ones in the list.
    pub(crate) lists_only_pinned_tools: bool,
}

/// The primitives of one kind.
#[derive(Clone, Default)]
struct Shelf {
    entries: BTreeMap<Arc<str>, Arc<Entry>>,
    /// How many of them are private.
    private: usize,
    /// The serialized list for each revision. It is made at first use and dropped at any change.
    listings: [OnceLock<Arc<Listing>>; Revision::ALL.len()],
    /// The same for whatever else is worked out from the entries.
    derived: OnceLock<Arc<dyn Any + Send + Sync>>,
}

impl Registry {
    /// Adds these, in place of any of the same kind and name. Returns every entry that came or
    /// went. If there are mistakes, the registry must not be used.
    pub(crate) fn extend(
        &mut self,
        definitions: Vec<Definition>,
        dependencies: &Dependencies,
        mistakes: &mut Vec<String>,
    ) -> Vec<Arc<Entry>> {
        let (mut compiler, mut names, mut changed) =
            (Compiler::default(), HashSet::new(), Vec::new());
        for definition in definitions {
            let (kind, name) = (definition.kind, Arc::<str>::from(definition.label.name.as_str()));
            let mut own = Vec::new();
            if !names.insert((kind, Arc::clone(&name))) {
                own.push("it is defined twice".to_owned());
            }
            if let Some(entry) = Entry::compile(definition, dependencies, &mut compiler, &mut own) {
                let entry = Arc::new(entry);
                changed.extend(self.insert(Arc::clone(&name), &entry, &mut own));
                changed.push(entry);
            }
            mistakes.extend(own.into_iter().map(|mistake| format!("{kind} {name:?}: {mistake}")));
        }
        self.check_overlaps(mistakes);
        changed
    }

    /// Returns the entry that this one replaces.
    fn insert(
        &mut self,
        name: Arc<str>,
        entry: &Arc<Entry>,
        mistakes: &mut Vec<String>,
    ) -> Option<Arc<Entry>> {
        let place = (entry.kind == Kind::Template).then(|| {
            self.uris
                .templates
                .iter()
                .position(|it| it.name() == &*name)
                .unwrap_or(self.uris.templates.len())
        });
        let replaced = self.remove(entry.kind, &name);
        let rival = match place {
            Some(place) => {
                let rival =
                    self.uris.templates.iter().find(|it| it.label.uri == entry.label.uri).cloned();
                self.uris.templates.insert(place, Arc::clone(entry));
                rival
            }
            None if entry.kind == Kind::Resource => self.uris.insert_resource(entry),
            None => None,
        };
        mistakes.extend(rival.map(|rival| format!("{:?} has the same URI", rival.name())));
        let shelf = &mut self.shelves[entry.kind as usize];
        shelf.private += usize::from(entry.makes_list_private());
        (shelf.listings, shelf.derived) = Default::default();
        shelf.entries.insert(name, Arc::clone(entry));
        replaced
    }

    pub(crate) fn remove(&mut self, kind: Kind, name: &str) -> Option<Arc<Entry>> {
        let shelf = &mut self.shelves[kind as usize];
        let entry = shelf.entries.remove(name)?;
        (shelf.listings, shelf.derived) = Default::default();
        shelf.private -= usize::from(entry.makes_list_private());
        match kind {
            Kind::Resource => self.uris.remove_resource(&entry),
            Kind::Template => self.uris.templates.retain(|template| template.name() != name),
            _ => {}
        }
        Some(entry)
    }

    /// A guarded resource must not match a template too. Another spelling of its URI would miss
    /// the resource, and the template would serve it without the guard.
    fn check_overlaps(&self, mistakes: &mut Vec<String>) {
        for resource in self.all(Kind::Resource).filter(|resource| !resource.guard.is_open()) {
            if let Some((place, _)) = self.uris.first_template(&normalize(&resource.label.uri)) {
                mistakes.push(format!(
                    "resource {:?}: it is guarded, but its URI also matches the template {:?}; \
                     give it another URI, or guard the template by its variables",
                    resource.name(),
                    self.uris.templates[place].name()
                ));
            }
        }
    }

    pub(crate) fn get(&self, kind: Kind, name: &str) -> Option<&Arc<Entry>> {
        self.shelves[kind as usize].entries.get(name)
    }

    /// In order of name.
    pub(crate) fn all(&self, kind: Kind) -> impl Iterator<Item = &Arc<Entry>> {
        self.shelves[kind as usize].entries.values()
    }

    pub(crate) fn from<'a>(
        &'a self,
        kind: Kind,
        start: Bound<&str>,
    ) -> impl Iterator<Item = &'a Arc<Entry>> + use<'a> {
        let entries = &self.shelves[kind as usize].entries;
        entries.range::<str, _>((start, Bound::Unbounded)).map(|(_, entry)| entry)
    }

    pub(crate) fn listing(&self, kind: Kind, revision: Revision) -> &Listing {
        let listing = &self.shelves[kind as usize].listings[revision as usize];
        let shows_all = kind != Kind::Tool || !self.lists_only_pinned_tools;
        let entries = self.all(kind).filter(|entry| shows_all || entry.is_pinned);
        listing.get_or_init(|| Arc::new(Listing::new(entries, revision)))
    }

    /// A place for the search index, which is emptied whenever a tool comes or goes.
    pub(crate) fn derived_from_tools(&self) -> &OnceLock<Arc<dyn Any + Send + Sync>> {
        &self.shelves[Kind::Tool as usize].derived
    }

    pub(crate) fn has_private(&self, kind: Kind) -> bool {
        self.shelves[kind as usize].private > 0
    }

    /// The resource or template that a URI leads to, whoever asks.
    pub(crate) fn resolve(&self, uri: &str) -> Option<(&Arc<Entry>, Option<Variables>)> {
        self.uris.resolve(uri).map(|found| (found.entry, found.variables))
    }

    /// The spelling of a client's URI under which the author announces updates to it.
    pub(crate) fn announced_uri(&self, uri: &str) -> String {
        self.uris.resolve(uri).map_or_else(|| normalize(uri), |found| found.uri).into_owned()
    }

    /// In the order in which a URI tries them.
    #[cfg(feature = "cli")]
    pub(crate) fn templates(&self) -> &[Arc<Entry>] {
        &self.uris.templates
    }

    /// The template that is written exactly so.
    pub(crate) fn template(&self, text: &str) -> Option<&Arc<Entry>> {
        self.uris.templates.iter().find(|template| template.label.uri == text)
    }
}

//! Discovery, and the lists of what a caller may use.

use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use crate::auth::Access;
use crate::caller::Caller;
use crate::content::Label;
use crate::error::{Error, Result};
use crate::invoke::context::Frame;
use crate::invoke::{Core, Origin};
use crate::primitive::Kind;
use crate::primitive::registry::{Audience, Registry, Row, Selection};
use crate::protocol::cache::CacheHint;
use crate::protocol::reply::Reply;
use crate::protocol::{Revision, content};
use crate::wire::cursor::Cursor;
use crate::wire::envelope::Request;
use crate::wire::json::{Node, shorten};
use crate::wire::write;

#[derive(Default)]
struct PageBuilder<'a> {
    entries: Selection,
    entry_count: usize,
    last: Option<&'a Row>,
    /// The resources that templates' `list` functions returned.
    links: Vec<Label>,
    /// The shortest cache lifetime among the entries and those templates.
    ttl: Option<Duration>,
    next: Option<Cursor>,
}

/// `server/discover`
pub(super) fn discover(core: &Core, revision: Revision, request: &Request) -> Reply {
    let mut ending = core.ending(revision).cached(core.settings.cache);
    let server = write::object(|out| core.write_server(out, revision));
    ending.server = &server;
    ending.reply(request, |out| {
        out.field("supportedVersions", &Revision::ALL);
        core.write_offer(out, revision, true);
    })
}

pub(super) async fn list(
    core: &Arc<Core>,
    kind: Kind,
    origin: Origin,
    request: &Request,
) -> Result<Reply> {
    let cursor = request.param("cursor").map(|it| cursor(it, kind)).transpose()?.flatten();
    let (registry, revision) = (core.registry.load_full(), origin.revision);
    let (listing, mut page) = (registry.listing(kind, revision), PageBuilder::default());
    let is_first_page = cursor.is_none();
    let candidates = match &cursor {
        None => listing.rows(),
        Some(Cursor::After(name)) => listing.rows_after(name),
        Some(Cursor::Listed(..)) => &[],
    };
    fill(core, &mut page, candidates, &origin).await;
    let lists_more =
        kind == Kind::Resource && registry.all(Kind::Template).any(|it| it.lister.is_some());
    // Handle a template's cursor the same way even if no template has a `list` function. Otherwise
    // a forged cursor would reveal whether a hidden template has one.
    if (lists_more || matches!(cursor, Some(Cursor::Listed(..)))) && page.next.is_none() {
        Box::pin(fill_from_templates(core, &mut page, &registry, Frame::new(origin, core), cursor))
            .await?;
    }

    let hint = CacheHint { ttl: page.ttl.unwrap_or_default(), ..CacheHint::default() };
    let ending =
        core.ending(revision).cached(hint.private_if(lists_more || registry.has_private(kind)));
    let key = match kind {
        Kind::Tool | Kind::Method => "tools",
        Kind::Prompt => "prompts",
        Kind::Resource => "resources",
        Kind::Template => "resourceTemplates",
    };
    let (entries, mut place) = (listing.json(&page.entries, is_first_page), 0);
    let mut reply = ending.reply(request, |out| {
        out.array(key, |out| {
            if !entries.is_empty() {
                place = out.gap();
            }
            for link in &page.links {
                out.object(|out| content::write_resource(out, link, revision));
            }
        });
        out.optional("nextCursor", page.next.as_ref().map(Cursor::encode));
    });
    reply.body.insert(place, entries);
    Ok(reply)
}

/// Adds the visible candidates, up to a page. A cursor is set only if another visible one follows,
/// so that it does not show whether hidden ones do.
async fn fill<'a>(
    core: &Arc<Core>,
    page: &mut PageBuilder<'a>,
    mut candidates: &'a [Row],
    origin: &Origin,
) {
    loop {
        candidates = page.add_until_conditional(core, candidates, &origin.caller);
        let Some((row, rest)) = candidates.split_at_checked(1) else { return };
        if core.lists(origin, &row[0].entry, None).await && !page.add(core, row) {
            return;
        }
        candidates = rest;
    }
}

impl<'a> PageBuilder<'a> {
    /// The part of [`fill`] that needs no waiting. Returns the candidates that are left to judge.
    fn add_until_conditional(
        &mut self,
        core: &Core,
        mut candidates: &'a [Row],
        caller: &Caller,
    ) -> &'a [Row] {
        while let Some(first) = candidates.first() {
            let is_shown = match first.audience {
                Audience::Everyone => true,
                Audience::Guarded => core.shows(first.entry.guard.check_now(caller)),
                Audience::Conditional => break,
            };
            let run;
            (run, candidates) = candidates.split_at(first.run);
            if is_shown && !self.add(core, run) {
                return &[];
            }
        }
        candidates
    }

    /// Adds rows that follow each other. If they do not all fit, sets the cursor and returns false.
    #[inline(always)]
    fn add(&mut self, core: &Core, rows: &'a [Row]) -> bool {
        let taken = &rows[..rows.len().min(core.services.limits.page_size - self.entry_count)];
        self.entries.push(taken);
        self.entry_count += taken.len();
        if self.ttl != Some(Duration::ZERO) {
            self.ttl = taken.iter().map(|row| row.ttl).chain(self.ttl).min();
        }
        self.last = taken.last().or(self.last);
        if taken.len() < rows.len() {
            self.next = self.last.map(|last| Cursor::After(last.entry.name().to_owned()));
        }
        taken.len() == rows.len()
    }
}

async fn fill_from_templates(
    core: &Arc<Core>,
    page: &mut PageBuilder<'_>,
    registry: &Registry,
    frame: Frame,
    cursor: Option<Cursor>,
) -> Result<()> {
    let (origin, caller) = (&frame.flow.origin, &frame.flow.origin.caller);
    let (first, mut own_cursor) = match cursor {
        Some(Cursor::Listed(name, sealed)) => {
            let own = sealed.map(|it| open_cursor(core, &it, caller, &name)).transpose()?;
            (name, own)
        }
        _ => (String::new(), None),
    };
    for template in registry.from(Kind::Template, Bound::Included(&first)) {
        let (Some(list), name) = (&template.lister, template.name()) else { continue };
        if !matches!(template.guard.check(caller, None).await, Access::Granted) {
            continue;
        }
        if page.entry_count + page.links.len() >= core.services.limits.page_size {
            page.next = Some(Cursor::Listed(name.to_owned(), None));
            break;
        }
        let listed = list(
            frame.clone(),
            &template.dependencies,
            own_cursor.take().filter(|_| name == first),
        );
        let listed = listed.await.map_err(|error| core.services.publicize(error))?;
        for link in listed.resources.into_iter().map(|link| link.0) {
            let Some((entry, variables)) = registry.resolve(&link.uri) else {
                let uri = shorten(&link.uri, 200);
                tracing::warn!(template = name, ?uri, "left out a URI that nothing serves");
                continue;
            };
            // A fixed resource has been listed already.
            if entry.kind == Kind::Template && core.lists(origin, entry, variables.as_ref()).await {
                let mime_type = link.mime_type.or_else(|| entry.label.mime_type.clone());
                page.links.push(Label { mime_type, ..link });
            }
        }
        page.ttl = page.ttl.into_iter().chain([template.cache.ttl]).min();
        if let Some(own) = listed.next {
            let sealed = core.services.keys.seal(own.as_bytes(), &binding(core, caller, name));
            page.next = Some(Cursor::Listed(name.to_owned(), Some(sealed)));
            break;
        }
    }
    Ok(())
}

/// A template's own cursor is sealed, since it tends to name a resource that may be hidden.
fn open_cursor(core: &Arc<Core>, sealed: &str, caller: &Caller, template: &str) -> Result<String> {
    let own = core.services.keys.open(sealed, &binding(core, caller, template));
    let own = own.map_err(|cause| invalid_cursor().with_source(cause))?;
    String::from_utf8(own).map_err(Error::fault)
}

fn binding(core: &Arc<Core>, caller: &Caller, template: &str) -> Vec<u8> {
    write::to_vec(&("cursor", &core.services.name, caller.identity().to_string(), template))
}

/// Some clients send an empty cursor for the first page.
fn cursor(sent: Node<'_>, kind: Kind) -> Result<Option<Cursor>> {
    let fits = |cursor: &Cursor| matches!(cursor, Cursor::After(_)) || kind == Kind::Resource;
    match sent.as_str() {
        Some("") => Ok(None),
        text => text.and_then(Cursor::decode).filter(fits).map(Some).ok_or_else(invalid_cursor),
    }
}

fn invalid_cursor() -> Error {
    Error::invalid_params("Invalid cursor: send the `nextCursor` of the page before, unchanged")
}

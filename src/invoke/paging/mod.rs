//! Holds a tool's result to its size limit. The first page is sent, and the rest is kept for the
//! tool `read_result`.

mod json;
mod pages;
mod reader;
mod size;
mod stored;

use self::pages::{Layout, Page};
pub(crate) use self::reader::tool as reader;
use self::reader::{META, how_to_read, place, sentences};
use self::stored::Summary;
use super::invocation::Invocation;
use crate::content::Content;
use crate::primitive::Purpose;
use crate::protocol::results::{CallResult, Ending, write_tool_result};
use crate::wire::json::Document;
use crate::wire::write;

/// The smallest limit that leaves a page some room beside its notice.
pub(crate) const SMALLEST_LIMIT: usize = 1_000;

/// The room on each page for the notice, its twin in `_meta`, and the keys around the blocks.
const NOTICE_ROOM: usize = 540;

impl Invocation {
    pub(super) fn result_limit(&self) -> Option<usize> {
        let limit = self.entry.result_size.or(self.core.settings.result_size)?;
        // A page already has the size that its own tool allows.
        (self.entry.purpose != Purpose::Reader).then_some(limit)
    }

    /// The result itself if it fits, and otherwise its first page with a notice.
    pub(super) async fn fit(&self, mut result: CallResult, limit: usize) -> CallResult {
        let (revision, schema) = (self.origin().revision, self.entry.output.as_deref());
        // `_meta` is for the host and cannot be cut, so a large one must not take all the room.
        let ending = self.core.ending(revision);
        let ending = Ending { meta: Some(&result.meta), ..ending };
        // Its fields follow the others after a comma, without braces of their own.
        let ending = write::object(|out| ending.write(out)).len() - "{}".len();
        let ending = (ending + usize::from(ending > 0)).min(limit / 5);
        let size = write::object(|out| write_tool_result(out, &result, schema, revision)).len();
        if size + ending <= limit {
            return result;
        }

        let needs_structured = schema.is_some() && !result.is_error;
        let (pages, first_json) =
            lay_out(&mut result, limit - ending - NOTICE_ROOM, needs_structured);
        let structured = first_json
            .and_then(|json| Document::parse(json.into(), 256).ok())
            .filter(|first| schema.is_some_and(|schema| schema.check(first.root()).is_ok()));
        let (count, can_show) = (pages.len(), structured.is_some() || !needs_structured);
        let id = if count == 1 && can_show { None } else { self.keep(&pages, limit).await };
        let first = pages.into_iter().next().filter(|_| can_show);

        let cause = format!("This result has {size} bytes, and the limit is {limit}");
        let notice = match (&first, &id) {
            // Dropping white space and the second copy of the JSON was enough.
            (Some(_), _) if count == 1 => {
                sentences([&format!("{cause}, so it was made compact. Nothing is missing.")])
            }
            (Some(page), Some(id)) => sentences([
                &format!("{cause}, so it was cut. This is page 1 of {count}."),
                &page.remark,
                &format!("For more, {}, or ask for less.", how_to_read(id, 2)),
            ]),
            (Some(page), None) => sentences([
                &format!("{cause}, so it was cut."),
                &page.remark,
                "The rest could not be kept. Ask for less, such as with a filter or a smaller page.",
            ]),
            (None, _) => sentences([
                &format!("{cause}. The tool did run, but a part would not fit its output schema."),
                "Ask for less, such as with a filter or a smaller page.",
                &id.as_ref().map_or_else(String::new, |id| {
                    format!("To read it all in {count} pages, {}.", how_to_read(id, 1))
                }),
            ]),
        };
        if let Some(id) = &id {
            let number = usize::from(first.is_some());
            result.meta.insert(META.to_owned(), place(id, number, count, first.as_ref()));
        }
        result.is_error |= first.is_none();
        result.content = first.map(|page| page.content).unwrap_or_default();
        result.content.push(notice.into());
        CallResult { structured, ..result }
    }

    /// Returns the id of the pages. If they cannot be stored, the call still succeeds, since the
    /// tool has done its work.
    async fn keep(&self, pages: &[Page], limit: usize) -> Option<String> {
        let (origin, services) = (self.origin(), &self.core.services);
        let mut lifetime = services.limits.result_lifetime;
        if origin.is_task() {
            // The client may not look at the first page until the task is about to be forgotten.
            lifetime += services.limits.task_lifetime;
        }
        let summary = Summary {
            tool: self.entry.name().to_owned(),
            is_open: self.entry.guard.is_open(),
            page_count: pages.len(),
        };
        let storage = services.storage().for_caller(&origin.caller).for_results();
        let storage = storage.with_share(origin.environment.tells_callers_apart);
        let kept = stored::keep(&storage, &summary, (pages, limit), lifetime).await;
        kept.inspect_err(|error| tracing::warn!(%error, "could not keep the rest of a cut result"))
            .ok()
    }
}

/// Takes the content out of `result`. With `needs_structured`, also returns the part of the
/// structured output that is on the first page.
///
/// Structured output without a schema becomes text alone. Some hosts show a model nothing but the
/// structured output if there is any, and the model would then miss the notice.
fn lay_out(
    result: &mut CallResult,
    room: usize,
    needs_structured: bool,
) -> (Vec<Page>, Option<String>) {
    if !needs_structured {
        let copy = result.json_text().map(Content::text);
        result.content.extend(copy);
    }
    let (mut blocks, structured) = (std::mem::take(&mut result.content), result.structured.take());
    let (mut layout, mut first_json) = (Layout::new(room), None);
    if let Some(structured) = structured.filter(|_| needs_structured) {
        blocks.retain(|block| block.as_text() != Some(structured.root().raw()));
        // The first page must have some of it, so it goes before all but short content.
        if write::to_vec(&blocks).len() <= room / 4 {
            blocks.drain(..).for_each(|block| layout.add(block));
        }
        first_json = layout.add_structured(&structured);
    }
    blocks.into_iter().for_each(|block| layout.add(block));
    (layout.finish(), first_json)
}

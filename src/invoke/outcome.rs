//! Checks a handler's output, converts its errors, and writes either as a result.

use serde_json::json;

use super::invocation::Invocation;
use crate::content::Content;
use crate::error::{Error, Kind as ErrorKind, Result};
use crate::limits::room::Use;
use crate::observe::span;
use crate::primitive::Kind;
use crate::primitive::handler::Product;
use crate::protocol::cache::CacheHint;
use crate::protocol::questions::write_questions;
use crate::protocol::reply::Reply;
use crate::protocol::results::{self, CallResult, Ending};
use crate::schema::Issues;
use crate::wire::envelope::Request;
use crate::wire::json::Document;
use crate::wire::write::{self, Object};

impl Invocation {
    /// The error for arguments that do not fit the schema.
    #[cold]
    pub(super) fn invalid(&self, issues: &Issues) -> Error {
        let message = match self.entry.kind {
            Kind::Tool => format!("Invalid tool arguments: {issues}"),
            Kind::Prompt => format!("Invalid prompt arguments: {issues}"),
            Kind::Method => format!("Invalid params: {issues}"),
            Kind::Resource | Kind::Template => {
                let revision = self.origin().revision;
                return results::resource_not_found(self.target(), Some(issues), revision);
            }
        };
        match self.entry.kind == Kind::Tool && self.core.settings.invalid_arguments_as_results {
            true => Error::tool(message),
            false => Error::invalid_params(message).with_data(json!({"issues": issues})),
        }
    }

    /// Refuses output that breaks its schema, or that middleware made for another kind of primitive.
    pub(super) fn check(&self, mut product: Product) -> Result<Product> {
        match (self.kind(), &mut product) {
            // An error result need not match the output schema, but clients validate any structured
            // content. So if it does not match, send it as text instead.
            (Kind::Tool, Product::Tool(result)) if result.is_error => {
                if self.check_output(result.structured.as_ref()).is_err() {
                    let text = result.json_text().map(Content::text);
                    result.content.extend(text);
                    result.structured = None;
                }
            }
            (Kind::Tool, Product::Tool(result)) => self.check_output(result.structured.as_ref())?,
            (Kind::Method, Product::Method(result)) if result.root().is_object() => {
                self.check_output(Some(result))?;
            }
            (Kind::Prompt, Product::Prompt(_))
            | (Kind::Resource, Product::Resource(_))
            | (_, Product::Manual(_) | Product::Paused(_)) => {}
            (kind, _) => {
                return Err(Error::misuse(format!(
                    "middleware gave a result that is not a {kind}'s"
                )));
            }
        }
        Ok(product)
    }

    fn check_output(&self, output: Option<&Document>) -> Result<()> {
        let checked = match (&self.entry.output, output) {
            (Some(schema), Some(output)) => {
                schema.check(output.root()).map_err(|it| it.to_string())
            }
            (Some(_), None) => Err("there is no structured output".to_owned()),
            (None, _) => Ok(()),
        };
        checked.map_err(|why| Error::fault(format!("the output breaks its schema: {why}")))
    }

    /// Turns a tool's failure into a result, so that the model sees it. Other errors stay errors.
    #[cold]
    pub(super) fn recover(&self, error: Error) -> Result<Product> {
        let error = self.core.services.publicize(error);
        let text = match (self.kind(), error.kind()) {
            (_, ErrorKind::NotFound) | (Kind::Resource, ErrorKind::Missing(_)) => {
                return Err(error.shown_as(self.not_found()));
            }
            (Kind::Tool, ErrorKind::Private) => "The tool failed because of an internal error.",
            (Kind::Tool, ErrorKind::Tool(text) | ErrorKind::Missing(text)) => text,
            _ => return Err(error),
        };
        error.log();
        Ok(Product::Tool(CallResult { is_error: true, ..CallResult::of(vec![text.into()]) }))
    }

    /// Records the outcome of a tool call on the current span.
    pub(crate) fn trace(&self, product: &Product) {
        match product {
            _ if self.origin().outbox.is_cancelled() => {}
            Product::Tool(result) if result.is_error => span::record_failure("tool_error"),
            Product::Tool(_) if self.core.settings.traces_payloads => {
                span::record_result(|| write::object(|out| self.write(product, out)));
            }
            _ => {}
        }
    }

    pub(crate) fn reply(&self, product: &Product, request: &Request) -> Result<Reply> {
        self.trace(product);
        let reply = self.ending(product).reply(request, |out| self.write(product, out));
        // The client chooses the id, so it says nothing of this primitive's other results.
        let size = reply.body.len().saturating_sub(request.id().raw().len());
        self.keep_result(Use::Request, size).map(|()| reply)
    }

    /// The fields that follow those of [`write`](Self::write).
    pub(crate) fn ending<'a>(&'a self, product: &'a Product) -> Ending<'a> {
        let (entry, ending) = (&self.entry, self.core.ending(self.origin().revision));
        let hint = || entry.cache.private_if(entry.is_private() || self.flow.is_personal());
        match product {
            Product::Tool(result) => Ending { meta: Some(&result.meta), ..ending },
            Product::Resource(_) if self.flow.is_retry() => ending.cached(CacheHint::NEVER),
            Product::Resource(_) => ending.cached(hint()),
            Product::Method(_) if entry.has_cache_hints => ending.cached(hint()),
            Product::Paused(_) => Ending { result_type: "input_required", ..ending },
            _ => ending,
        }
    }

    pub(crate) fn write(&self, product: &Product, out: &mut Object<'_>) {
        let (label, revision) = (&self.entry.label, self.origin().revision);
        match product {
            Product::Tool(result) => {
                results::write_tool_result(out, result, self.entry.output.as_deref(), revision);
            }
            Product::Prompt(messages) => {
                out.optional("description", label.description.as_ref());
                results::write_messages(out, messages, revision);
            }
            Product::Resource(parts) => {
                let mime_type = label.mime_type.as_deref();
                results::write_contents(out, parts, self.target(), mime_type, revision);
            }
            Product::Method(result) => {
                let ending = self.ending(product);
                let fields = result.root().entries().filter(|(key, _)| !ending.owns(key));
                fields.for_each(|(key, value)| out.entry(key, &value));
            }
            Product::Paused(pause) => {
                write_questions(out, &pause.questions);
                out.optional("requestState", self.flow.seal(&self.binding()));
            }
            // `converse` has turned it into a pause.
            Product::Manual(_) => {}
        }
    }
}

//! The handler of an imported tool.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::{HeaderName, HeaderValue};
use mortise_mcp::{Context, Error, Result, ToolResult};
use serde_json::Value;

use super::send::Sender;
use super::{links, preview, result};
use crate::edit::Supply;
use crate::request::{Arguments, Format, Route, fold, root};

pub(crate) const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

pub(crate) struct Call {
    pub(crate) route: Route,
    pub(crate) sender: Sender,
    /// The arguments and body fields that the author supplies.
    pub(crate) supplied: BTreeMap<String, Supply>,
    /// The name of the argument that lists the fields to keep, if there is one.
    pub(crate) fields: Option<String>,
    pub(crate) needs_confirmation: bool,
}

impl Call {
    pub(crate) async fn run(
        self: Arc<Self>,
        cx: Context,
        mut arguments: Arguments,
    ) -> Result<ToolResult> {
        self.supply(&cx, &mut arguments)?;
        let mut request = (self.route.request(&arguments))
            .map_err(|cause| Error::tool(format!("Nothing was sent: {cause}.")))?;
        let url = request.url.clone();
        let reply = if self.needs_confirmation {
            self.sender.prepare(&cx).await?;
            let question = preview::of(&self.route, &request, arguments.get("body"));
            if !cx.confirm("confirm", question).await? {
                return Err(Error::tool("The user did not confirm the request. Nothing was sent."));
            }
            request
                .headers
                .insert(IDEMPOTENCY_KEY, HeaderValue::try_from(cx.idempotency_key("send"))?);
            // Cancellation does not end this, so that a resend can learn what happened.
            cx.once("send", self.sender.send(&cx, &self.route.method, request)).await?
        } else {
            tokio::select! {
                biased;
                () = cx.cancelled() => return Err(Error::tool("The call was cancelled.")),
                reply = self.sender.send(&cx, &self.route.method, request) => reply?,
            }
        };
        let kept = self.fields.as_ref().and_then(|it| arguments.get(it)?.as_array());
        let kept: Vec<_> = kept.into_iter().flatten().filter_map(Value::as_str).collect();
        let can_set = |argument: &str| !self.supplied.contains_key(argument);
        let next =
            reply.header("link").and_then(|it| links::next_page(it, &url, &self.route, can_set));
        Ok(result::of(&reply, &url, &kept, next.into_iter().collect()))
    }

    fn supply(&self, cx: &Context, arguments: &mut Arguments) -> Result<()> {
        for (name, supply) in &self.supplied {
            let value = supply(cx.caller());
            let is_parameter = self.route.parameters.iter().any(|it| it.argument == *name);
            let is_json = self.route.body.as_ref().is_some_and(|it| it.format == Format::Json);
            if is_nothing(&value) || (is_parameter || !is_json) && has_gap(&value) {
                let cause =
                    format!("Nothing was sent: the server has no `{name}` for this caller.");
                return Err(Error::tool(cause));
            }
            let Some(field) = name.strip_prefix("body.").filter(|_| !is_parameter) else {
                arguments.insert(name.clone(), value);
                continue;
            };
            let Value::Object(body) = arguments.entry("body").or_insert(Arguments::new().into())
            else {
                return Err(Error::tool("Nothing was sent: `body` must be an object."));
            };
            // Some servers would read `Owner`, `owner[]` or `[owner]` as `owner`.
            let folded = fold(field);
            body.retain(|key, _| fold(root(key)) != folded);
            body.insert(field.to_owned(), value);
        }
        Ok(())
    }
}

fn is_nothing(value: &Value) -> bool {
    value.is_null()
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(Arguments::is_empty)
}

/// Whether a part of `value` would be left out of a URL, a header or a form.
fn has_gap(value: &Value) -> bool {
    let items = value.as_array().into_iter().flatten();
    let mut parts = items.chain(value.as_object().into_iter().flat_map(Arguments::values));
    parts.any(|part| is_nothing(part) || has_gap(part))
}

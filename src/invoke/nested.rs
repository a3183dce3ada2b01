//! Lets a handler list and call the server's other tools, as its own caller.

use std::any::Any;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::context::{Context, Frame, Toolbox};
use super::core::Core;
use super::invocation::Invocation;
use super::origin::Origin;
use super::tool_info::ToolInfo;
use crate::ask::{Flow, Scope};
use crate::content::ToolResult;
use crate::error::{Error, Kind as ErrorKind, Result, code};
use crate::primitive::handler::Product;
use crate::primitive::{Kind, Purpose};
use crate::protocol::results::CallResult;
use crate::wire::fragment::Fragment;

impl<D> Context<D> {
    /// The whole server, for the tools that it adds by itself.
    pub(crate) fn core(&self) -> Arc<Core> {
        let toolbox: Arc<dyn Any + Send + Sync> = Arc::clone(self.toolbox()) as _;
        toolbox.downcast().expect("the core is the only toolbox")
    }
}

impl Toolbox for Core {
    fn call<'a>(
        self: Arc<Self>,
        from: &'a Frame,
        tool: &'a str,
        arguments: Fragment,
    ) -> BoxFuture<'a, Result<ToolResult>> {
        Box::pin(async move {
            call(&self, from, tool, arguments).await.map_err(|error| match error.kind() {
                // If this error were passed on unchanged, the client would be told that the calling
                // tool does not exist.
                ErrorKind::NotFound => error.shown_as(Error::missing(
                    "This needs another tool, which does not exist or which you may not use.",
                )),
                // The issues are about arguments that the calling tool may not have.
                ErrorKind::Protocol { code: code::INVALID_PARAMS, message, data: Some(data) }
                    if data.get("issues").is_some() =>
                {
                    Error::invalid_params(format!("{message} (in a call of the tool {tool:?})"))
                        .with_data(data.clone())
                }
                _ => self.services.publicize(error),
            })
        })
    }

    fn list<'a>(&'a self, origin: &'a Origin) -> BoxFuture<'a, Vec<ToolInfo>> {
        Box::pin(async {
            let (registry, mut tools) = (self.registry.load_full(), Vec::new());
            for entry in registry.all(Kind::Tool) {
                if entry.purpose == Purpose::Authored && self.lists(origin, entry, None).await {
                    tools.push(entry.info());
                }
            }
            tools
        })
    }

    fn shows_resource<'a>(&'a self, from: &'a Frame, uri: &'a str) -> BoxFuture<'a, bool> {
        Box::pin(async {
            let registry = self.registry.load_full();
            let found = registry.resolve(uri);
            if found.as_ref().is_some_and(|(entry, _)| entry.guard.is_open()) {
                return true;
            }
            // An unknown URI makes the result private too, or the hint would tell it from a hidden one.
            let caller = &from.flow.personal_origin().caller;
            let Some((entry, variables)) = found else { return false };
            self.may_see(caller, &entry.guard, variables.as_ref()).await
        })
    }
}

/// Notes a call as failed if it ends without success, also by being dropped.
struct Unfinished<'a>(&'a Flow, Option<Arc<Scope>>);

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        self.1.iter().for_each(|scope| scope.failed(self.0));
    }
}

async fn call(
    core: &Arc<Core>,
    from: &Frame,
    tool: &str,
    arguments: Fragment,
) -> Result<ToolResult> {
    let (flow, origin) = (&from.flow, from.flow.personal_origin());
    let mut scope = Scope::new(flow, from.scope.as_deref(), tool, arguments.clone())?;
    let missing = || Error::not_found().with_source(format!("{tool:?} is unknown or hidden"));
    let granted = core.find(&origin.caller, Kind::Tool, tool).await?.ok_or_else(missing)?;
    flow.note_called(tool);
    let mut unfinished = Unfinished(flow, Some(Arc::clone(&scope)));
    let mut invocation = Invocation::new(core, Arc::clone(flow), granted, tool, Some(arguments))?;
    // This loop repeats only for a tool that returns `InputRequired`. A tool that uses `ask`
    // records its questions in the shared flow and stays pending.
    loop {
        invocation.scope = Some(Arc::clone(&scope));
        let pause = match scope.earlier_pause(flow) {
            Some(pause) => pause,
            None => match invocation.attempt().await? {
                Product::Tool(result) => return success(result).inspect(|_| unfinished.1 = None),
                Product::Manual(input) => input.into_pause(origin.revision)?,
                _ => return Err(Error::misuse("middleware gave a result that is not a tool's")),
            },
        };
        scope = scope.answer(flow, pause).await?;
    }
}

/// Turns a result that is marked as a failure into an `Err`, so that the calling handler's `?`
/// propagates it.
fn success(result: CallResult) -> Result<ToolResult> {
    if !result.is_error {
        return Ok(result.into_public());
    }
    let texts = result.content.iter().filter_map(|block| block.as_text()).chain(result.json_text());
    Err(Error::tool(texts.collect::<Vec<_>>().join("\n")))
}

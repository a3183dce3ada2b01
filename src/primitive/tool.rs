//! Functions that a model can call.

use std::time::Duration;

use serde_json::Value;

use super::options::{listed_options, primitive};
use super::{Definition, Group, Kind, ListedIf};
use crate::primitive::handler::{Handler, Parameters, ToolOutput, erase, of};
use crate::schema::Source;

primitive! {
    /// A function that a model can call.
    ///
    /// The input type's schema is advertised and enforced, and a return type of
    /// [`Json<T>`](crate::Json) does the same for the output.
    ///
    /// ```
    /// use mortise_mcp::Tool;
    ///
    /// /// Greet someone by name.
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Greet {
    ///     #[schemars(length(min = 1, max = 100))]
    ///     name: String,
    /// }
    ///
    /// async fn greet(input: Greet) -> String {
    ///     format!("Hello, {}!", input.name)
    /// }
    ///
    /// let tool: Tool = Tool::new("greet", greet).read_only();
    /// ```
    Tool
}

impl<D> Tool<D> {
    /// A tool named by 1 to 128 letters, digits, `_`, `-` and `.`.
    pub fn new<A, F>(name: impl Into<String>, handler: impl Handler<A, F>) -> Self
    where
        A: Parameters<D>,
        F: Future<Output: ToolOutput> + Send + 'static,
    {
        let handler = erase::<of::Tool, D, A, F>(handler);
        Self::of(Definition::new(Kind::Tool, name.into(), String::new(), handler))
    }

    listed_options!();

    /// One key of the `_meta` that has been set so far.
    pub fn get_meta(&self, key: &str) -> Option<&Value> {
        self.0.label.meta.get(key)
    }

    /// Replaces the derived input schema. This one is sent unchanged, and enforced. The handler can
    /// take a [`serde_json::Value`].
    pub fn input_schema(mut self, schema: Value) -> Self {
        self.0.handler.input = Some(Source::given(schema));
        self
    }

    /// Replaces the derived output schema, or gives one to a handler that returns a
    /// [`ToolResult`](crate::ToolResult).
    pub fn output_schema(mut self, schema: Value) -> Self {
        self.0.handler.output = Some(Source::given(schema));
        self
    }

    /// Tells clients that the tool changes nothing.
    pub fn read_only(mut self) -> Self {
        self.0.hints.read_only = Some(true);
        self
    }

    /// Tells clients whether the tool may delete or overwrite. They assume that it may.
    pub fn destructive(mut self, destructive: bool) -> Self {
        self.0.hints.destructive = Some(destructive);
        self
    }

    /// Tells clients that repeating a call has no further effect.
    pub fn idempotent(mut self) -> Self {
        self.0.hints.idempotent = Some(true);
        self
    }

    /// Tells clients whether the tool reaches outside your own systems. They assume that it does.
    pub fn open_world(mut self, open_world: bool) -> Self {
        self.0.hints.open_world = Some(open_world);
        self
    }

    /// Leaves the tool out of every list. Clients and other tools can still call it by name, so this
    /// is no guard.
    pub fn unlisted(mut self) -> Self {
        self.0.listed_if.push(ListedIf::Never);
        self
    }

    /// Cuts this tool's results to `bytes`, in place of the
    /// [server's limit](crate::ServerBuilder::result_size). `usize::MAX` lifts that limit.
    pub fn result_size(mut self, bytes: usize) -> Self {
        self.0.result_size = Some(bytes);
        self
    }

    /// Makes this one of the tools that a server adds by itself.
    pub(crate) fn built_in(mut self, purpose: super::Purpose) -> Definition {
        (self.0.purpose, self.0.is_pinned) = (purpose, true);
        self.0
    }

    /// Keeps the tool in `tools/list` on a server that otherwise offers its tools through search.
    /// On any other server this changes nothing.
    pub fn pinned(mut self) -> Self {
        self.0.is_pinned = true;
        self
    }

    /// Brings a primitive or a group that exists for this tool's sake, such as a resource that
    /// displays its results. It joins and leaves a server with the tool, and is as hidden as the tool.
    ///
    /// Several tools can attach the same one. It is then served once, to callers who may use any of
    /// them. The prefixes and middleware of the tool's groups do not apply to it.
    ///
    /// ```
    /// use mortise_mcp::{Resource, Tool};
    ///
    /// let codes = Resource::new("refund-codes", "docs://refund-codes", async || "R1: damaged");
    /// let tool: Tool = Tool::new("refund", async || "Refunded.").scopes(["billing"]).attach(codes);
    /// ```
    pub fn attach(mut self, primitives: impl Into<Group<D>>) -> Self {
        primitives.into().attach_to(&mut self.0);
        self
    }

    /// Stops the handler if one run of it takes longer than this, and tells the model so. Waiting
    /// for the user does not count, and a [`once`](crate::Context::once) that has begun still runs to
    /// its end. Default: no limit.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.0.timeout = Some(limit);
        self
    }

    /// Runs calls as tasks for clients that support them. Others get an ordinary call.
    pub fn task(mut self) -> Self {
        self.0.tasks.get_or_insert_default();
        self
    }

    /// As [`task`](Self::task), but refuses clients that do not support tasks.
    pub fn require_task(mut self) -> Self {
        self.0.tasks.get_or_insert_default().required = true;
        self
    }

    /// As [`task`](Self::task), but a call becomes a task only when its handler calls
    /// [`Context::become_task`](crate::Context::become_task), such as after a confirmation.
    pub fn defer_task(mut self) -> Self {
        self.0.tasks.get_or_insert_default().deferred = true;
        self
    }

    /// As [`task`](Self::task), but on a shared store the task outlives its replica. Another one runs
    /// the handler again from the top, and each [`step`](crate::Context::step) that had finished gives
    /// its stored value. So put all that must not be repeated into a `step` or a
    /// [`once`](crate::Context::once).
    pub fn resumable(mut self) -> Self {
        self.0.tasks.get_or_insert_default().resumable = true;
        self
    }
}

//! Typed, guarded Model Context Protocol servers from plain async functions.
//!
//! ```no_run
//! use mortise_mcp::{Server, Tool};
//!
//! /// Greet someone by name.
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Greet {
//!     name: String,
//! }
//!
//! #[tokio::main]
//! async fn main() -> mortise_mcp::Result<()> {
//!     let greet = Tool::new("greet", async |input: Greet| format!("Hello, {}!", input.name));
//!     let server = Server::builder("greeter", "1.0.0", ()).tool(greet).build()?;
//!     Ok(server.serve_stdio().await?)
//! }
//! ```
//!
//! A [`Server`] is built from [`Tool`]s, [`Prompt`]s, [`Resource`]s and [`ResourceTemplate`]s, each
//! with a [`Handler`]. A handler's [`Context`] has its dependencies, its caller and its ways of
//! reporting progress and [asking](Context::ask). [`auth`] says who may use what, and [`Limits`]
//! holds every bound.
//!
//! | Feature | Adds |
//! |---|---|
//! | `stdio` (default) | `Server::serve_stdio` |
//! | `http` (default) | `Server::serve_http`, `Server::http`, and the authenticators in [`auth`] |
//! | `jwt` | `auth::OAuth` |
//! | `redis` | `ServerBuilder::redis` |
//! | `postgres` | `ServerBuilder::postgres` |
//! | `cli` | A command line for the server's binary |
//! | `metrics` | `Server::metrics`, for Prometheus |
//! | `testing` | An in-process client |
//! | `search` | `ServerBuilder::search` |
//!
//! The module [`manual`] has a [tutorial](manual::tutorial) and a page for each topic.

#![warn(missing_docs, missing_debug_implementations)]
#![cfg_attr(
    not(all(
        feature = "search",
        feature = "cli",
        feature = "jwt",
        feature = "metrics",
        feature = "redis",
        feature = "testing"
    )),
    allow(dead_code, unused_imports, reason = "the core serves every edge, and some are left out")
)]

// Each group of modules imports only from itself and the groups above it.

// Vocabulary: what everything shares.
mod caller;
mod content;
mod error;
mod limits;

// Mechanisms, which know nothing of servers.
mod observe;
mod schema;
mod store;
mod uri;
mod wire;

// Rules: what each revision allows, and what each caller may use.
pub mod auth;
mod protocol;

// Running a handler, with no transport.
mod ask;
mod invoke;
mod primitive;

// Serving the protocol's methods.
mod announce;
mod dispatch;
#[cfg(feature = "search")]
mod search;
mod server;
mod sessions;
mod tasks;

// Edges.
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "testing")]
pub mod testing;
#[cfg(any(feature = "stdio", feature = "http"))]
mod transport;

#[cfg(any(doc, doctest))]
#[path = "../docs/manual.rs"]
pub mod manual;

pub use announce::Announcer;
pub use ask::{Answer, InputRequest, InputRequired, Outcome, Root, Sampled, Sampling};
pub use caller::Caller;
#[cfg(feature = "cli")]
pub use cli::Cli;
pub use content::{
    Annotations, Content, Icon, LogLevel, Message, ResourceContents, ResourceLink, Role,
    Structured, ToolResult,
};
pub use error::{BuildError, Error, Result};
pub use invoke::{Context, Next, ProgressMessage, ProgressValue, Response, ToolInfo, Transport};
pub use limits::Limits;
pub use primitive::handler::{
    Handler, Json, MethodOutput, Parameters, PromptOutput, ResourceOutput, ToolOutput,
};
pub use primitive::{
    Completion, Group, Inventory, Method, Page, PrimitiveInfo, Prompt, Resource, ResourceTemplate,
    Tool,
};
pub use protocol::{CacheScope, Capability, ClientInfo, Revision};
#[cfg(feature = "search")]
pub use search::Search;
pub use server::{Catalogue, Server, ServerBuilder};
#[cfg(feature = "http")]
pub use server::{RouteContext, Routes};
pub use store::{Storage, StorageLock};
#[cfg(any(feature = "stdio", feature = "http"))]
pub use transport::ServeError;
#[cfg(feature = "metrics")]
pub use transport::http::Metrics;
#[cfg(feature = "http")]
pub use transport::http::{Health, HttpBody, HttpOptions, HttpService, Probes};
pub use uri::{encode_path, encode_variable, new_path_under, path_under};

//! Serves the operations of an OpenAPI description as Model Context Protocol tools.
//!
//! ```no_run
//! use mortise_mcp::Server;
//! use mortise_openapi::{Api, Description, Edit, Writes};
//!
//! #[tokio::main]
//! async fn main() -> mortise_mcp::Result<()> {
//!     let import = Api::new(Description::load("gitea.json").await?)
//!         .base_url("https://git.example.com/api/v1")
//!         .include("issue")
//!         .writes(Writes::Confirm)
//!         .edit("*", Edit::new().fixed("owner", "acme"))
//!         .import()?;
//!     eprintln!("{import}");
//!     let server = Server::builder("issues", "1.0.0", ()).group(import.into_group()).build()?;
//!     Ok(server.serve_stdio().await?)
//! }
//! ```
//!
//! A [`Description`] is read once. An [`Api`] chooses among its operations and says where to send
//! them, and its [`Import`] holds the tools and names whatever was left out.
//!
//! The default feature `cli` builds the binary `mortise-openapi`, which needs no Rust at all. The
//! module [`manual`] covers both.

#![warn(missing_docs, missing_debug_implementations)]

// Each group of modules imports only from itself and the groups above it.

// What everything shares.
mod edit;
mod error;
mod media;
mod text;

// From a file to an operation's schemas and route.
mod operation;
mod read;
mod request;
mod schema;

// From those to tools.
mod api;
mod call;
mod import;
mod report;
mod senders;
mod tool;

#[cfg(any(doc, doctest))]
#[cfg_attr(not(doctest), doc = include_str!("../docs/rustdoc-links.md"))]
#[doc = include_str!("../docs/openapi.md")]
pub mod manual {}

pub use api::Api;
pub use edit::{Edit, Writes};
pub use error::ImportError;
pub use read::Description;
pub use report::Import;

//! Call other systems from a Mortise server, as a service account or as the user.
//!
//! An MCP server must not pass its caller's token on. Declare an [`Upstream`] instead, and each
//! request to it gets a credential of its own.
//!
//! ```no_run
//! use mortise_mcp::{Context, Result, Server, Tool};
//! use mortise_upstream::{Grant, OAuthClient, Secret, Upstream};
//!
//! async fn my_orders(cx: Context<Upstream>) -> Result<String> {
//!     Ok(cx.dependencies().get(["orders"]).send(&cx).await?.text())
//! }
//!
//! # fn main() -> Result<()> {
//! let client = OAuthClient::discover("https://login.example.com", "shop-mcp")
//!     .secret(Secret::env("CLIENT_SECRET"));
//! let shop = Upstream::builder("shop", "https://shop.example.com/api")
//!     .grant(Grant::token_exchange(client).audience("shop-api"))
//!     .build()?;
//! let server = Server::builder("shop", "1.0.0", shop.clone())
//!     .routes(shop.routes())
//!     .tool(Tool::new("my-orders", my_orders))
//!     .build()?;
//! # Ok(()) }
//! ```
//!
//! | To act as | Use |
//! |---|---|
//! | One shared account | [`UpstreamBuilder::bearer`], [`header`](UpstreamBuilder::header), [`basic`](UpstreamBuilder::basic) or [`query`](UpstreamBuilder::query) |
//! | A service account | [`Grant::client_credentials`] |
//! | The caller, at your own APIs | [`Grant::token_exchange`] or [`Grant::on_behalf_of`] |
//! | The caller, at a third party | [`Grant::connected_account`] |
//!
//! The module [`manual`] has the rest.

#![warn(missing_docs, missing_debug_implementations)]

mod builder;
mod connect;
mod credential;
mod grant;
mod network;
mod oauth;
mod random;
mod request;
mod reserved_key;
mod response;
mod secret;
mod send;
mod setup;
mod source;
mod tokens;
mod upstream;

#[cfg(any(doc, doctest))]
#[cfg_attr(not(doctest), doc = include_str!("../docs/rustdoc-links.md"))]
#[doc = include_str!("../docs/upstream.md")]
pub mod manual {}

pub use builder::UpstreamBuilder;
pub use connect::{SignIn, Visitor};
pub use credential::Credential;
pub use grant::Grant;
pub use oauth::OAuthClient;
pub use request::Request;
pub use response::Response;
pub use secret::Secret;
pub use setup::SetupError;
pub use upstream::Upstream;

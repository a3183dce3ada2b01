//! A client for a server's own tests, and a matrix of eras and transports to run them in.
//!
//! ```
//! use mortise_mcp::testing::{Client, matrix};
//! use mortise_mcp::{Server, Tool};
//!
//! # #[tokio::main] async fn main() {
//! let hello = Tool::new("hello", async || "Hello.");
//! let server = Server::builder("greeter", "1.0.0", ()).tool(hello).build().unwrap();
//!
//! assert_eq!(Client::new(&server).call("hello", ()).await.text(), "Hello.");
//!
//! matrix(async |cell| {
//!     assert_eq!(cell.client(&server).call("hello", ()).await.text(), "Hello.");
//! })
//! .await;
//! # }
//! ```

mod call;
mod client;
mod matrix;
mod reply;
mod wires;

pub use call::Call;
pub use client::Client;
pub use matrix::{Cell, matrix};
pub use reply::{Log, Progress, Question, Reply};

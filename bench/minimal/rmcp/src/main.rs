//! One tool over stdio, for `bench/run footprint`.

use rmcp::handler::server::wrapper::{Json, Parameters};
use rmcp::{ServerHandler, ServiceExt};
use rmcp_macros::{tool, tool_handler, tool_router};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, JsonSchema)]
struct Add {
    a: i64,
    b: i64,
}

#[derive(Serialize, JsonSchema)]
struct Sum {
    sum: i64,
}

struct Minimal;

#[tool_router]
impl Minimal {
    #[tool(description = "Add two integers.")]
    fn add(Parameters(Add { a, b }): Parameters<Add>) -> Json<Sum> {
        Json(Sum { sum: a.saturating_add(b) })
    }
}

#[tool_handler]
impl ServerHandler for Minimal {}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    Minimal.serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}

//! Bounds what a request allocates, which unlike its time does not depend on the machine.
#![cfg(feature = "http")]

use allocation_counter::AllocationInfo;
use bytes::Bytes;
use futures_util::FutureExt;
use http::Request;
use http_body_util::{BodyExt, Full};
use mortise_mcp::{HttpOptions, Json, Server, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tower_service::Service;

#[derive(Deserialize, JsonSchema)]
struct Add {
    a: i64,
    b: i64,
}

#[derive(Serialize, JsonSchema)]
struct Sum {
    sum: i64,
}

async fn add(Add { a, b }: Add) -> Json<Sum> {
    Json(Sum { sum: a + b })
}

fn request(method: &str) -> Request<Full<Bytes>> {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({"name": "add-0", "arguments": {"a": 2, "b": 3}, "_meta": meta});
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    Request::post("/mcp")
        .header("host", "localhost")
        .header("content-type", "application/json")
        .header("accept", "application/json, text/event-stream")
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", method)
        .header("mcp-name", "add-0")
        .body(body.to_string().into())
        .unwrap()
}

/// What a request allocates up to the last byte of its reply, once one like it has been served, and
/// its result. There is no runtime, so a request that needed a task or a timer would fail.
fn measure(method: &str, tools: usize) -> (AllocationInfo, Value) {
    let tools = (0..tools).map(|n| Tool::new(format!("add-{n}"), add));
    let server = tools.fold(Server::builder("test", "1", ()), |builder, tool| builder.tool(tool));
    let mut service = server.build().unwrap().http(HttpOptions::new()).unwrap();
    let mut serve = || {
        let (request, mut reply) = (request(method), None);
        let allocations = allocation_counter::measure(|| {
            let exchange = async { service.call(request).await.unwrap().collect().await.unwrap() };
            reply = exchange.now_or_never();
        });
        let reply = reply.expect("a plain request is done at its first poll").to_bytes();
        (allocations, serde_json::from_slice::<Value>(&reply).unwrap()["result"].take())
    };
    serve();
    serve()
}

fn allocations_of_a_call(tools: usize) -> AllocationInfo {
    let (allocations, result) = measure("tools/call", tools);
    assert_eq!(result["structuredContent"], json!({"sum": 5}));
    allocations
}

#[test]
fn a_small_call_makes_few_allocations() {
    let allocations = allocations_of_a_call(100);
    assert!(allocations.count_total <= 16, "{allocations:?}");
    assert!(allocations.bytes_total <= 8 * 1024, "{allocations:?}");
}

#[test]
fn a_call_allocates_no_more_in_a_large_catalogue() {
    let (small, large) = (allocations_of_a_call(100), allocations_of_a_call(10_000));
    assert_eq!((small.count_total, small.bytes_total), (large.count_total, large.bytes_total));
}

#[test]
fn the_readers_of_a_list_share_one_copy_of_it() {
    let (allocations, result) = measure("tools/list", 1_000);
    assert_eq!(result["tools"].as_array().unwrap().len(), 1_000);
    assert!(allocations.bytes_total <= 8 * 1024, "{allocations:?}");
}

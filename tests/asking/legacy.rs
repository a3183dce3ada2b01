//! The ways in which the wait for a legacy client's answer can end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use mortise_mcp::auth::require;
use mortise_mcp::{Caller, Limits, Server, Tool};
use serde_json::json;

use crate::asking::{builder, confirm, yes};
use crate::support::{Cell, LEGACY, Wire, in_revisions};

const HTTP: Cell = Cell { wire: Wire::Http, revision: LEGACY };

fn server() -> Server {
    builder().tool(Tool::new("confirm", confirm).scopes(["write"])).build().unwrap()
}

#[tokio::test]
async fn an_error_reply_ends_the_call() {
    in_revisions(&[LEGACY], async |cell| {
        let client = cell.connect(&server()).await;
        let mut call = client.start_call("confirm", json!({}));
        let id = call.next().await.unwrap()["id"].clone();
        client
            .tell(
                &json!({"jsonrpc": "2.0", "id": id, "error": {"code": -1, "message": "No screen"}}),
            )
            .await;
        assert!(call.reply().await.message().ends_with("No screen"));
    })
    .await;
}

#[tokio::test]
async fn an_unanswered_question_expires_and_is_withdrawn() {
    let limits = Limits::default().state_lifetime(Duration::from_millis(20));
    let server = builder().limits(limits).tool(Tool::new("confirm", confirm)).build().unwrap();
    let reply = HTTP.connect(&server).await.call("confirm", json!({})).await;
    assert!(reply.message().contains("`Limits::state_lifetime`"));
    assert_eq!(reply.notified("notifications/cancelled")[0]["requestId"], reply.questions[0]["id"]);
}

#[tokio::test]
async fn only_the_session_that_was_asked_can_answer() {
    let host = HTTP.host(&server()).await;
    let (asked, other) = (host.connect().await, host.connect().await);
    let mut call = asked.start_call("confirm", json!({}));
    let question = call.next().await.unwrap();
    other.answer(&question, yes()).await;
    asked.answer(&question, json!({"action": "decline"})).await;
    assert_eq!(call.reply().await.text(), "None");
}

#[tokio::test]
async fn access_is_checked_again_when_the_answer_comes() {
    in_revisions(&[LEGACY], async |cell| {
        let allowed = Arc::new(AtomicBool::new(true));
        let flag = allowed.clone();
        let tool = Tool::new("confirm", confirm).auth(require(move |_| flag.load(SeqCst)));
        let client = cell.connect(&builder().tool(tool).build().unwrap()).await;
        let mut call = client.start_call("confirm", json!({}));
        let question = call.next().await.unwrap();
        allowed.store(false, SeqCst);
        client.answer(&question, yes()).await;
        assert_eq!(call.reply().await.message(), "Tool not found");
    })
    .await;
}

#[tokio::test]
async fn an_answer_under_a_newer_token_with_fewer_scopes_does_not_count() {
    let host = HTTP.host(&server()).await;
    let before = host.connect_as(Caller::user("ada").with_scopes(["write"])).await;
    let after = host.client().caller(Caller::user("ada").with_scopes(["read"]));
    let after = after.header("mcp-session-id", before.session().unwrap()).without_handshake();
    let mut call = before.start_call("confirm", json!({}));
    after.answer(&call.next().await.unwrap(), yes()).await;
    assert_eq!(call.reply().await.message(), "Tool not found");
}

#[tokio::test]
async fn a_made_up_id_cannot_run_a_guard_many_times() {
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    let counted = require(|_: &Caller| RUNS.fetch_add(1, SeqCst) < usize::MAX);
    let server = builder().tool(Tool::new("confirm", confirm).auth(counted)).build().unwrap();
    let client = HTTP.host(&server).await.connect_as(Caller::user("ada")).await;
    for (repeats, runs) in [(1, 2), (1_000, 0)] {
        let id = format!("made:up{} tool confirm", ":confirm".repeat(repeats));
        client.tell(&json!({"jsonrpc": "2.0", "id": id, "result": {}})).await;
        assert_eq!(RUNS.swap(0, SeqCst), runs);
    }
}

#[tokio::test]
async fn a_client_that_takes_only_json_is_asked_on_its_get_stream() {
    let client = HTTP.client(&server()).await.header("accept", "application/json").connect().await;
    assert!(client.call("confirm", json!({})).await.message().contains("open a GET stream"));

    let mut stream = client.open_stream().await;
    let call = client.start_call("confirm", json!({}));
    client.answer(&stream.next().await.unwrap(), yes()).await;
    assert_eq!(call.reply().await.text(), "Some(true)");
}

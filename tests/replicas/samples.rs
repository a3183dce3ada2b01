//! What a release left in Redis, and with its clients, is still understood.
//!
//! The samples were taken from this folder's server, with deadlines centuries away. They are
//! never made again: a new format gets samples of its own.

use mortise_mcp::{Context, Server, Tool};
use serde_json::json;

use crate::replicas::fleet::*;
use crate::support::{Host, LEGACY, Logs, MODERN};

/// A key and its value on each line.
const RECORDS: &str = include_str!("../samples/redis-records-v1.txt");
const SIGNALS: &str = include_str!("../samples/redis-signals-v1.txt");
/// Sealed state for a `once` that has finished, and for one whose replica is gone.
const STATES: &str = include_str!("../samples/request-state-v1.txt");
const SESSION: &str = "4MpgFlPqxvYn4-GIVj-6hvSW";

/// Records and state of the same version, with the optional fields that release 0.2.0 added.
const FULLER_RECORDS: &str = include_str!("../samples/redis-records-v1-optional.txt");
/// State whose `once` has finished, and state that has seen one unusable answer.
const FULLER_STATES: &str = include_str!("../samples/request-state-v1-optional.txt");

async fn restored() -> Fleet {
    let fleet = Fleet::start().await;
    for line in RECORDS.lines().chain(FULLER_RECORDS.lines()) {
        let (key, value) = line.split_once(' ').unwrap_or((line, ""));
        fleet.redis.query::<()>(&["SET", key, value]);
    }
    fleet
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_stored_session_keeps_its_client_and_log_level() {
    let fleet = restored().await;
    let client = fleet.replicas[0].client("ada", LEGACY, Some(SESSION));
    let reply = client.call("chatter", json!({})).await;
    assert_eq!((reply.text(), reply.notifications.len()), ("test-client", 2));
    question(&client).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn sealed_state_finds_its_stored_once_record() {
    let fleet = restored().await;
    let [client, ..] = fleet.clients("ada", MODERN).await;
    let resend = async |n| {
        let (state, answers) = (STATES.lines().nth(n), json!({"confirm": yes()}));
        send(&client, &json!({"name": "deploy", "requestState": state, "inputResponses": answers}))
            .await
    };
    assert_eq!(resend(0).await.text(), "deployment 1");
    assert_eq!(resend(1).await.code(), OUTCOME_UNKNOWN);
    assert_eq!(fleet.deployments(), 0);
}

/// The sample has each kind of failure, as it stands in a flow's record in place of a result.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_stored_once_fails_as_it_did_the_first_time() {
    let fleet = restored().await;
    let [client, ..] = fleet.clients("ada", MODERN).await;
    let (key, record) = RECORDS.lines().next().unwrap().split_once(' ').unwrap();
    let (state, answers) = (STATES.lines().next(), json!({"confirm": yes()}));
    let resend = json!({"name": "deploy", "requestState": state, "inputResponses": answers});
    let mut failures = include_str!("../samples/failed-once-v1.txt").lines();
    for expected in
        ["The tool failed", "Out of stock.", "Tool not found", "No such order.", r#"{"limit":3}"#]
    {
        let failed = record.replace(r#"{"done":"deployment 1"}"#, failures.next().unwrap());
        fleet.redis.query::<()>(&["SET", key, &failed]);
        let reply = send(&client, &resend).await;
        assert!(reply.raw.contains(expected), "{}", reply.raw);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn stored_tasks_are_read_in_every_status() {
    let fleet = restored().await;
    let client = fleet.replicas[0].task_client("ada");
    for (id, place, expected) in [
        ("5_NIN0-CATVAyTy4iCM6dIYo", "/status", json!("cancelled")),
        ("6ZaZag3Po50smTtd7ux0dXRr", "/inputRequests/confirm/params/message", json!("Deploy?")),
        ("FLxhR4JPyKd_9FbTCBGI807_", "/error/code", json!(OUTCOME_UNKNOWN)),
        ("enFpWqJQQirGJBniYLhUjQRJ", "/result/content/0/text", json!("deployment 2")),
    ] {
        let reply = client.request("tasks/get", json!({"taskId": id})).await;
        assert_eq!(reply.result().pointer(place), Some(&expected), "{}", reply.raw);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn signals_from_a_replica_of_the_first_release_are_read() {
    let (logs, fleet) = (Logs::capture(), restored().await);
    // On this thread, so that its complaints about a signal are captured.
    let server = builder(&Default::default()).redis(fleet.redis.url()).keys(KEY).build().unwrap();
    let host = Host::http(&server, Default::default()).await;
    let mut local = host.connect().await.listen(json!({"resourceSubscriptions": [NEWS]})).await;

    let client = fleet.replicas[0].client("ada", LEGACY, Some(SESSION));
    let mut stream = client.open_stream().await;
    // The stored session has had a stream, so this one begins by reporting all that it watches.
    stream.expect(UPDATED).await;
    let call = json!({"jsonrpc": "2.0", "id": 7, "method": "tools/call",
        "params": {"name": "linger", "_meta": {"progressToken": 1}}});
    let mut call = client.send(&call);
    call.expect("notifications/progress").await;

    for frame in SIGNALS.lines() {
        fleet.redis.query::<()>(&["PUBLISH", "mortise:fleet:signals:0", frame]);
    }
    assert_eq!(stream.next().await.unwrap()["params"]["uri"], NEWS);
    stream.expect("notifications/tools/list_changed").await;
    stream.expect("notifications/message").await;
    fleet.handler_cancelled().await;

    // A second update shows that all before it have been read.
    fleet.announce(0, NEWS);
    for _ in 0..2 {
        local.expect(UPDATED).await;
    }
    assert!(!logs.text().contains("ignored a signal"), "{}", logs.text());
}

#[tokio::test]
async fn a_stored_flow_keeps_its_idempotency_key() {
    let deploy = Tool::new("deploy", async |cx: Context| cx.idempotency_key("apply"));
    let replica =
        Replica::start(Server::builder("fleet", "1.0.0", ()).tool(deploy).keys(KEY)).await;
    let resend = json!({"name": "deploy", "requestState": STATES.lines().next()});
    let reply = send(&replica.client("ada", MODERN, None), &resend).await;
    assert_eq!(reply.text(), "oYSJaqPoHLt-AJyNWNUTDAQ0");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn state_with_optional_fields_is_read_whole() {
    let fleet = restored().await;
    let [client, ..] = fleet.clients("ada", MODERN).await;
    let resend = async |n, answer| {
        let (state, answers) = (FULLER_STATES.lines().nth(n), json!({"confirm": answer}));
        send(&client, &json!({"name": "deploy", "requestState": state, "inputResponses": answers}))
            .await
    };
    assert_eq!(resend(0, yes()).await.text(), "deployment 1");
    let unusable = resend(1, json!({"action": "accept", "content": {"ok": 7}})).await;
    assert!(unusable.message().contains("same unusable answer"), "{}", unusable.raw);
    assert_eq!(fleet.deployments(), 0);
}

/// The key and the id of the one record with optional fields that holds `text`.
fn record_with(text: &str) -> (&'static str, &'static str) {
    let line = FULLER_RECORDS.lines().find(|line| line.contains(text)).unwrap();
    let key = line.split(' ').next().unwrap();
    (key, key.rsplit(':').next().unwrap())
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn sessions_with_optional_fields_are_read_whole() {
    let fleet = restored().await;
    let (_, id) = record_with("subscribed_at");
    fleet.replicas[0].client("ada", LEGACY, Some(id)).open_stream().await.expect(UPDATED).await;

    let server = builder(&Default::default()).redis(fleet.redis.url()).keys(KEY).limits(patient());
    let host = Host::http(&server.build().unwrap(), Default::default()).await;
    let (key, id) = record_with("unused_since");
    let anonymous = host.client().revision(LEGACY).header("mcp-session-id", id).without_handshake();
    assert_eq!(anonymous.call("plain", json!({})).await.text(), "open");
    assert!(!fleet.redis.query::<String>(&["GET", key]).contains("unused_since"));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_stored_task_of_an_unguarded_tool_outlives_the_tool() {
    let fleet = restored().await;
    let bare = Server::builder("fleet", "1.0.0", ()).tool(Tool::new("other", async || "").task());
    let replica = Replica::start(bare.redis(fleet.redis.url()).keys(KEY).limits(patient())).await;
    let (_, id) = record_with(r#""is_open":true"#);
    let reply = replica.task_client("ada").request("tasks/get", json!({"taskId": id})).await;
    assert_eq!(reply.result()["result"]["content"][0]["text"], "xxx");
}

//! Which sessions make room for new ones, and which messages count against the rate.

use std::time::Duration;

use http_body_util::BodyExt;
use mortise_mcp::Limits;
use serde_json::{Value, json};
use tokio::runtime::Builder;

use crate::support::{LEGACY, Wire, across};
use crate::transport::direct::{Direct, server};
use crate::transport::fixture::limited;

async fn open(client: &Direct) -> Direct {
    tokio::time::advance(Duration::from_secs(1)).await;
    client.in_session(LEGACY, 0).await.expect("room for a session")
}

/// Uses the session.
async fn is_alive(session: &Direct) -> bool {
    tokio::time::advance(Duration::from_secs(1)).await;
    session.post(&json!({"jsonrpc": "2.0", "id": 1, "method": "ping"})).await.status() == 200
}

#[tokio::test(start_paused = true)]
async fn a_callers_own_oldest_idle_session_makes_room() {
    let (server, _) = server(Limits::default().sessions(100, 3));
    let [ada, bob] = Direct::users(&server, ["ada", "bob"]);
    let (his, streaming) = (open(&bob).await, open(&ada).await);
    let _stream = streaming.bare("GET").await;
    let (used_lately, idle) = (open(&ada).await, open(&ada).await);
    assert!(is_alive(&used_lately).await);

    let newest = open(&ada).await;
    assert!(!is_alive(&idle).await);
    for session in [his, streaming, used_lately, newest] {
        assert!(is_alive(&session).await);
    }
}

#[tokio::test]
async fn a_session_whose_stream_has_died_makes_room() {
    let limits = Limits::default().sessions(100, 1).session_idle(Duration::from_secs(2));
    let (server, _) = server(limits);
    let [ada, bob] = Direct::users(&server, ["ada", "bob"]);
    let alive = ada.in_session(LEGACY, 0).await.unwrap();
    tokio::spawn(alive.bare("GET").await.into_body().collect());
    // Like a replica that has stopped, this runtime no longer runs its stream.
    let stopped = Box::leak(Box::new(Builder::new_current_thread().enable_all().build().unwrap()));
    let dead = bob.in_session(LEGACY, 0).await.unwrap();
    let open = || std::mem::forget(stopped.block_on(dead.bare("GET")));
    std::thread::scope(|scope| scope.spawn(open).join().unwrap());

    let retries = async {
        while bob.in_session(LEGACY, 0).await.is_none() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), retries).await.expect("room for a session");
    assert!(ada.in_session(LEGACY, 0).await.is_none(), "her stream is alive");
}

#[tokio::test(start_paused = true)]
async fn anonymous_sessions_that_were_never_used_go_first() {
    let (server, _) = server(Limits::default().sessions(3, 1));
    let anyone = Direct::anonymous(&server);
    let (oldest, older) = (open(&anyone).await, open(&anyone).await);
    assert!(is_alive(&oldest).await && is_alive(&older).await);
    let mut never_used = Vec::new();
    for _ in 0..50 {
        never_used.push(open(&anyone).await);
    }
    assert!(!is_alive(&never_used[48]).await);
    assert!(is_alive(&oldest).await && is_alive(&older).await && is_alive(&never_used[49]).await);

    open(&anyone).await;
    assert!(!is_alive(&oldest).await && is_alive(&older).await);
}

fn cancellation(id: u32) -> Value {
    json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}})
}

#[tokio::test]
async fn notifications_and_responses_that_nothing_waits_for_count_against_the_rate() {
    let (server, _) = server(Limits::default().rate(4, Duration::from_secs(7_200)));
    let client = Direct::anonymous(&server).in_session(LEGACY, 0).await.unwrap();
    let messages = [
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": "made:up tool confirm", "result": {}}),
        cancellation(7),
    ];
    for status in [202, 429] {
        for message in &messages {
            assert_eq!(client.post(message).await.status(), status, "{message}");
        }
    }
}

#[tokio::test]
async fn a_caller_over_the_rate_can_still_answer_and_cancel() {
    across(&[Wire::Stdio, Wire::Http], &[LEGACY], async |cell| {
        let (server, board) = limited(Limits::default().rate(6, Duration::from_secs(7_200)));
        let client = cell.connect(&server).await;
        let waiting = client.start_call("wait", json!({"name": "a"}));
        board.seen("started a").await;
        let mut asking = client.start_call("confirm", json!({}));
        let question = asking.next().await.unwrap();
        while client.request("ping", json!({})).await.json["error"].is_null() {}

        client.answer(&question, json!({"action": "accept", "content": {"ok": true}})).await;
        assert_eq!(asking.reply().await.text(), "true");
        let _open = waiting.cancel().await;
        board.seen("cancelled a").await;
    })
    .await;
}

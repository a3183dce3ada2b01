//! What a model gets of the API's reply, and what happens when there is none.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::response::{AppendHeaders, IntoResponse};
use http::StatusCode;
use mortise_mcp::testing::{Client, Reply};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;

use crate::support::{Mock, api, assert_has, client, one};

fn paged(method: &str) -> Value {
    let page = json!({"name": "page", "in": "query", "schema": {"type": "integer"}});
    one("3.1.0", method, "/list", json!({"parameters": [page]}))
}

async fn answered(
    status: u16,
    headers: &'static [(&str, &str)],
    body: &'static [u8],
    arguments: Value,
) -> Reply {
    let mock = Mock::answering(move |_| {
        let body = axum::body::Body::from(body);
        (StatusCode::from_u16(status).unwrap(), AppendHeaders(headers.iter().copied()), body)
            .into_response()
    })
    .await;
    client(&mock.api(&paged("get"))).call("op", arguments).await
}

const JSON: &[(&str, &str)] = &[("content-type", "application/problem+json")];

#[tokio::test]
async fn each_kind_of_reply_comes_back_as_its_own_kind() {
    let reply = answered(200, JSON, b"\xef\xbb\xbf{\n \"id\": 7}", json!({})).await;
    assert_eq!(reply.raw()["structuredContent"], json!({"id": 7}));
    assert_eq!(reply.text(), r#"{"id":7}"#);
    assert_eq!(answered(200, JSON, b"{broken", json!({})).await.text(), "{broken");
    assert_eq!(answered(204, &[], b"", json!({})).await.text(), "The API answered 204 No Content.");
    let latin = answered(
        200,
        &[("content-type", "text/csv; charset=\"ISO-8859-1\"")],
        b"caf\xe9",
        json!({}),
    );
    assert_eq!(latin.await.text(), "café");

    let image = answered(200, &[("content-type", "image/png")], &[0, 255], json!({})).await;
    assert_eq!(
        image.raw()["content"],
        json!([{"type": "image", "data": "AP8=", "mimeType": "image/png"}])
    );
    let sound = answered(200, &[("content-type", "audio/wav")], &[0, 255], json!({})).await;
    assert_eq!(sound.raw()["content"][0]["type"], "audio");
    let file = answered(200, &[("content-type", "application/pdf")], &[0, 255], json!({})).await;
    let file = &file.raw()["content"][0]["resource"];
    assert_eq!((&file["blob"], &file["mimeType"]), (&json!("AP8="), &json!("application/pdf")));
}

#[tokio::test]
async fn a_refusal_can_be_acted_on_and_a_failure_shows_no_internals() {
    let refusal = answered(422, JSON, br#"{"message": "The title is taken."}"#, json!({})).await;
    assert_eq!(refusal.raw()["isError"], true);
    assert_has(
        refusal.error().unwrap(),
        "422 Unprocessable Entity.\n{\"message\": \"The title is taken.\"}",
    );
    let limited = answered(429, &[("retry-after", "60")], b"", json!({})).await;
    assert_has(limited.error().unwrap(), "Retry-After: 60");
    for status in [401, 500] {
        let failure = answered(status, JSON, b"\"at db.rs:7\"", json!({})).await;
        assert_has(failure.error().unwrap(), &status.to_string());
        assert!(!failure.raw().to_string().contains("db.rs"));
    }
}

#[tokio::test]
async fn the_way_to_the_next_page_is_shown_and_other_headers_are_not() {
    let headers = &[
        ("content-type", "application/json"),
        ("link", r#"</list?page=1>; rel="prev", </list?page=3>; title="a, b"; rel="next last""#),
        ("x-total-count", "42"),
        ("set-cookie", "session=hush"),
    ];
    let reply = answered(200, headers, b"[1]", json!({"page": 2})).await;
    assert_eq!(reply.raw()["content"][0]["text"], "[1]");
    assert_has(reply.text(), "For the next page, call again with `page` set to 3.");
    assert_has(reply.text(), "x-total-count: 42");
    assert!(!reply.text().contains("hush"));
}

#[tokio::test]
async fn only_the_fields_that_were_asked_for_are_kept() {
    let body = br#"[{"id": 1, "a.b": 2, "url": "", "user": {"name": "ada", "bio": ""}}, {"id": 2, "user": null}]"#;
    let reply = answered(200, JSON, body, json!({"fields": ["id", "a.b", "user.name"]})).await;
    assert_eq!(
        reply.json::<Value>(),
        json!([{"id": 1, "a.b": 2, "user": {"name": "ada"}}, {"id": 2, "user": null}])
    );
    let reply = answered(200, JSON, body, json!({"fields": ["id", "title"]})).await;
    assert_has(
        reply.text(),
        "The result has no `title`. Its fields include `a.b`, `id`, `url`, `user`.",
    );
}

#[tokio::test]
async fn only_a_read_is_retried_and_only_twice() {
    for (method, failures, requests, succeeds) in
        [("get", 2, 3, true), ("get", 9, 3, false), ("put", 1, 1, false)]
    {
        let seen = AtomicUsize::new(0);
        let mock = Mock::answering(move |_| match seen.fetch_add(1, Ordering::SeqCst) < failures {
            true => (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "0")]).into_response(),
            false => "fine".into_response(),
        })
        .await;
        let reply = client(&mock.api(&paged(method))).call("op", ()).await;
        assert_eq!((mock.take().len(), reply.error().is_none()), (requests, succeeds), "{method}");
    }
}

#[tokio::test]
async fn a_reply_past_the_size_limit_is_an_error() {
    let mock = Mock::answering(|_| "x".repeat(2000).into_response()).await;
    let reply = client(&mock.api(&paged("get")).response_size(1000)).call("op", ()).await;
    assert_has(reply.error().unwrap(), "over 1000 bytes");
}

/// A client whose API accepts connections and never answers.
async fn unanswered(method: &str, timeout: Duration) -> (Client, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (client(&api(&paged(method)).base_url(url).timeout(timeout)), listener)
}

#[tokio::test]
async fn a_read_that_times_out_can_be_retried_and_a_write_has_an_unknown_outcome() {
    for (method, code) in [("get", -31001), ("post", -31002)] {
        let (client, _listener) = unanswered(method, Duration::from_millis(50)).await;
        assert_eq!(client.call("op", ()).await.code(), Some(code));
    }
}

#[tokio::test]
async fn cancelling_a_call_closes_its_connection() {
    let (client, listener) = unanswered("get", Duration::from_secs(3600)).await;
    let mut connection = tokio::select! {
        _ = client.call("op", ()).into_future() => panic!("the API never answers"),
        accepted = listener.accept() => accepted.unwrap().0,
    };
    let mut request = Vec::new();
    let closed =
        tokio::time::timeout(Duration::from_secs(60), connection.read_to_end(&mut request));
    assert!(closed.await.is_ok());
}

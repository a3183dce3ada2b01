//! Opaque tokens.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use mortise_mcp::auth::OAuth;
use serde_json::{Value, json};

use super::issuer::{Answer, INTROSPECTION, Issuer, METADATA, TIMEOUT, changed, now};
use super::{assert_invalid, assert_unavailable, host, skip};
use crate::auth::{caller_in, present};
use crate::support::{Logs, eventually};

const TOKEN: &str = "0paque/t0ken+=";

fn oauth(issuer: &Issuer) -> OAuth {
    issuer.oauth().introspection("our:id", "s3cret&")
}

fn active(issuer: &Issuer, changes: Value) {
    issuer.answer(INTROSPECTION, changed(issuer.claims(json!({"active": true})), changes));
}

#[tokio::test]
async fn the_issuer_is_asked_once_a_minute_so_a_revoked_token_stops() {
    let (issuer, second) = (Issuer::start().await, Issuer::start().await);
    issuer.answer(METADATA, changed(issuer.metadata(), json!({"jwks_uri": null})));
    active(&issuer, json!({"scope": "a b", "exp": null, "iss": null, "jti": TOKEN}));
    let host = host(oauth(&issuer).issuer(&second.url)).await;

    let reply = present(&host, TOKEN).await;
    assert_eq!(caller_in(&reply)["scopes"], json!(["a", "b"]));
    assert_eq!(caller_in(&reply)["issuer"], issuer.url);
    assert!(!reply.raw.contains("0paque"), "handlers must not learn the token");
    let (head, form) = issuer.requests().pop().unwrap();
    assert_eq!(form, "token=0paque%2Ft0ken%2B%3D&token_type_hint=access_token");
    let credentials = BASE64_STANDARD.encode("our%3Aid:s3cret%26");
    assert_eq!(head.headers["authorization"], format!("Basic {credentials}"));

    issuer.answer(INTROSPECTION, json!({"active": false}));
    present(&host, TOKEN).await.result();
    assert_eq!(issuer.hits(INTROSPECTION), 1);
    skip(60).await;
    assert_invalid(&present(&host, TOKEN).await);
    assert!(second.requests().is_empty());
}

#[tokio::test]
async fn a_verdict_does_not_outlive_the_token() {
    let issuer = Issuer::start().await;
    let host = host(oauth(&issuer).leeway(Duration::ZERO)).await;
    let mut expiry = 0;
    eventually("an answer that arrives in time", async || {
        expiry = now() + 2;
        active(&issuer, json!({"exp": expiry}));
        present(&host, TOKEN).await.status == Some(200)
    })
    .await;
    eventually("the expiry", async || now() >= expiry).await;
    assert_invalid(&present(&host, TOKEN).await);
}

#[tokio::test]
async fn an_active_token_must_still_be_an_access_token_for_us() {
    let issuer = Issuer::start().await;
    let host = host(oauth(&issuer)).await;
    for changes in [
        json!({"aud": null}),
        json!({"aud": "https://other.example"}),
        json!({"iss": "https://other.example"}),
        json!({"exp": now() - 60}),
        json!({"nbf": now() + 600}),
        json!({"token_type": "refresh_token"}),
        json!({"token_type": "Bearer", "token_use": "refresh_token"}),
        json!({"cnf": {"x5t#S256": "x"}}),
        json!({"sub": null}),
    ] {
        active(&issuer, changes);
        assert_invalid(&present(&host, TOKEN).await);
    }
    active(&issuer, json!({"token_type": "Bearer"}));
    present(&host, TOKEN).await.result();
}

#[tokio::test]
async fn a_token_with_no_audience_must_say_that_it_is_an_access_token() {
    let issuer = Issuer::start().await;
    let host = host(oauth(&issuer).clients_without_audience(["app"])).await;
    active(&issuer, json!({"aud": null, "client_id": "app"}));
    assert_invalid(&present(&host, TOKEN).await);
    active(&issuer, json!({"aud": null, "client_id": "app", "token_type": "Bearer"}));
    present(&host, TOKEN).await.result();
}

#[tokio::test]
async fn a_failing_endpoint_gives_503_while_jwts_go_on_working() {
    let logs = Logs::capture();
    let issuer = Issuer::start().await;
    let host = host(oauth(&issuer)).await;
    let echo = Answer::Text(format!("no such token: {TOKEN}"));
    for fault in [Answer::Status(401), echo, json!({"active": "true"}).into(), json!([]).into()] {
        issuer.answer(INTROSPECTION, fault);
        assert_unavailable(&present(&host, TOKEN).await);
    }
    issuer.answer(INTROSPECTION, Answer::Silence);
    let wait = async {
        eventually("the question", async || issuer.hits(INTROSPECTION) == 5).await;
        present(&host, &issuer.token(json!({}))).await.result();
        skip(TIMEOUT).await;
    };
    assert_unavailable(&tokio::join!(present(&host, TOKEN), wait).0);

    logs.expect("401 Unauthorized").await;
    let shown = format!("{} {:?}", logs.text(), oauth(&issuer));
    assert!(!shown.contains("0paque") && !shown.contains("s3cret"), "{shown}");
}

#[tokio::test]
async fn an_answer_is_read_however_the_issuer_words_it() {
    let issuer = Issuer::start().await;
    let changes =
        json!({"active": true, "sub": null, "username": "bob", "scope": "", "scp": ["a"]});
    let mut answer = issuer.claims(changes);
    answer["iss"] = Value::Null;
    issuer.answer(INTROSPECTION, answer);
    let caller = caller_in(&present(&host(oauth(&issuer)).await, TOKEN).await).clone();
    assert_eq!((&caller["subject"], &caller["scopes"]), (&json!("bob"), &json!(["a"])));
}

#[tokio::test]
async fn the_keys_may_be_named_in_another_document_than_the_endpoint() {
    let issuer = Issuer::at("", "/.well-known/openid-configuration").await;
    issuer.answer(METADATA, changed(issuer.metadata(), json!({"jwks_uri": null})));
    present(&host(oauth(&issuer)).await, &issuer.token(json!({}))).await.result();
}

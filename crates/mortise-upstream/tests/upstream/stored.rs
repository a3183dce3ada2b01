//! What a release has stored opens in every later one.
//!
//! The keys depend on the upstream's URLs, so these are fixed, and the test's provider is the proxy
//! through which they are reached.

use std::time::Duration;

use mortise_mcp::Caller;
use mortise_upstream::{Grant, OAuthClient, SignIn, Upstream, Visitor};
use serde_json::{Value, json};

use crate::provider::Provider;
use crate::rig::{Replica, builder, http_client};

/// A server whose store has the sample's records, after `change` has had each of them.
async fn with_sample(provider: &Provider, change: impl Fn(&mut Value)) -> Replica {
    let client = OAuthClient::new("http://localhost/token", "our-client");
    let sign_in =
        SignIn::with_hook("https://mcp.example", async |_| Ok(Visitor::User(Caller::user("bob"))));
    let grant =
        Grant::connected_account(client.authorization_url("https://forge.example/authorize"));
    let forge =
        Upstream::builder("forge", "http://forge.example/api").allow_http().proxy(&provider.url);
    let forge = forge.grant(grant.scopes(["read"]).sign_in(sign_in)).build().unwrap();
    let replica = Replica::start(|_| builder(&forge)).await;

    let sample: Vec<Value> =
        serde_json::from_str(include_str!("../samples/records-v1.json")).unwrap();
    for mut entry in sample {
        let mut storage = replica.server.storage();
        if let Some(owner) = entry["owner"].as_str() {
            storage = storage.for_caller(&Caller::user(owner).with_client_id("host"));
        }
        change(&mut entry["value"]);
        let key = entry["key"].as_str().unwrap();
        storage.put(key, &entry["value"], Duration::from_secs(3600)).await.unwrap();
    }
    provider.state().access_tokens.insert("secret-access-sample".into(), "ada".into());
    provider.state().refresh_tokens.insert("secret-refresh-sample".into(), "ada, renewed".into());
    replica
}

#[tokio::test]
async fn the_records_of_version_1_open() {
    let provider = Provider::start().await;
    let replica = with_sample(&provider, |_| {}).await;
    assert_eq!(replica.user("ada").me().await.text(), "ada");
    assert_eq!(provider.last_request().0.uri, "http://forge.example/api/me");

    let round = replica.user("bob").me().await;
    assert_eq!(round.link(), "https://mcp.example/upstream/forge/connect?link=sample");
    let opened = http_client().get(round.link().replace("https://mcp.example", &replica.url));
    let opened = opened.send().await.unwrap();
    assert!(
        opened.headers()["location"]
            .to_str()
            .unwrap()
            .starts_with("https://forge.example/authorize?")
    );
    let cookie = opened.headers()["set-cookie"].to_str().unwrap();
    assert!(cookie.starts_with("__Host-") && cookie.ends_with("; Secure"), "{cookie}");

    let storage = replica.server.storage();
    let earlier =
        "upstream/forge/4nmTeMwdoE45i8Py/link/x6chxxvsfUSSJlPZ1D46tJB7TQvApKzojXInANVS4kk";
    assert!(storage.get::<Value>(earlier).await.unwrap().is_some());
    replica.user("bob").call("disconnect", json!({})).await.text();
    assert_eq!(storage.get::<Value>(earlier).await.unwrap(), None);
}

#[tokio::test]
async fn a_record_of_a_newer_version_is_an_error_until_its_user_disconnects() {
    let provider = Provider::start().await;
    let ada = with_sample(&provider, |record| record["version"] = json!("2")).await.user("ada");
    assert!(ada.me().await.json["error"].is_object());
    assert_eq!(ada.call("disconnect", json!({})).await.text(), "true");
    ada.me().await.link();
}

fn make_due(record: &mut Value) {
    if let Some(time) = record.pointer_mut("/token/renew_at") {
        *time = json!(1);
    }
}

#[tokio::test]
async fn a_token_is_renewed_before_it_expires() {
    let provider = Provider::start().await;
    let ada = with_sample(&provider, make_due).await.user("ada");
    assert_eq!(ada.me().await.text(), "ada, renewed");
}

#[tokio::test]
async fn a_valid_token_is_used_if_it_cannot_be_renewed() {
    let provider = Provider::start().await;
    let ada = with_sample(&provider, make_due).await.user("ada");
    provider.state().refusal = Some((503, Value::Null));
    assert_eq!(ada.me().await.text(), "ada");
    assert_eq!(provider.count("refresh_token"), 1);
}

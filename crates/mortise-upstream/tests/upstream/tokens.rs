//! Client credentials and token exchange.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures_util::future::join_all;
use mortise_mcp::testing::{Client, matrix};
use mortise_mcp::{Caller, Context, HttpOptions, Result, Tool};
use mortise_upstream::{Grant, OAuthClient, SignIn, Upstream};
use serde_json::json;

use crate::provider::{CLIENT_SECRET, Provider, header};
use crate::rig::{Replica, builder, eventually, log, redis_url};

async fn service(provider: &Provider) -> Replica {
    Replica::with_grant(provider, Grant::client_credentials(provider.client()).scopes(["b", "a"]))
        .await
}

async fn exchange(provider: &Provider) -> Replica {
    Replica::with_grant(provider, Grant::token_exchange(provider.client()).audience("forge-api"))
        .await
}

#[tokio::test]
async fn all_callers_share_a_service_accounts_token_for_the_same_scopes() {
    let provider = Provider::start().await;
    let replica = service(&provider).await;
    let users = ["ada", "bob"].map(|name| replica.user(name));
    for reply in join_all((0..20).map(|n| users[n % 2].me())).await {
        assert_eq!(reply.text(), "the service");
    }
    users[0].call("me", json!({"scopes": ["a", "b"]})).await.text();
    users[0].call("me", json!({"scopes": ["c"]})).await.text();
    let requests = provider.state().token_requests.clone();
    assert_eq!(requests.iter().map(|it| &it["scope"]).collect::<Vec<_>>(), ["a b", "c"]);
    assert_eq!(requests[0]["authorization"], "Basic b3VyLWNsaWVudDpzZWNyZXQtb2YtdGhlLWNsaWVudA==");
}

#[tokio::test]
async fn after_a_401_the_token_is_renewed_and_the_request_is_sent_once_more() {
    let provider = Provider::start().await;
    let ada = service(&provider).await.user("ada");
    ada.me().await.text();
    provider.state().revoke_all();
    for reply in join_all((0..10).map(|_| ada.me())).await {
        assert_eq!(reply.text(), "the service");
    }
    assert_eq!(provider.count("client_credentials"), 2);

    provider.state().api_requests.clear();
    assert!(ada.call("raw", json!({"uri": "/a?status=401"})).await.text().starts_with("401"));
    assert_eq!(provider.state().api_requests.len(), 2);

    // The change has happened by the time of this 401, so it must not be sent again.
    provider.state().api_requests.clear();
    let uri = "/redirect?status=303&to=/api/a%3Fstatus=401";
    assert!(ada.call("raw", json!({"method": "POST", "uri": uri})).await.text().starts_with("401"));
    assert_eq!(provider.state().api_requests.len(), 2);
}

#[tokio::test]
async fn a_provider_that_is_down_gives_an_error_that_can_be_retried() {
    let provider = Provider::start().await;
    let ada = service(&provider).await.user("ada");
    for refusal in [
        (503, json!({"error": "invalid_grant"})),
        (200, json!("<html>")),
        (400, json!({"error": "temporarily_unavailable"})),
    ] {
        provider.state().refusal = Some(refusal);
        ada.me().await.assert_retryable();
    }
    provider.state().refusal = Some((401, json!({"error": "invalid_client"})));
    assert_eq!(ada.me().await.text(), "Access to forge was refused by its identity provider.");
    provider.state().refusal = None;
    assert_eq!(ada.me().await.text(), "the service");
}

#[tokio::test]
async fn each_caller_gets_a_token_of_their_own_by_exchange() {
    let provider = Provider::start().await;
    let replica = exchange(&provider).await;
    for name in ["ada", "bob", "ada"] {
        assert_eq!(replica.user(name).me().await.text(), name);
    }
    assert_eq!(provider.count("token-exchange"), 2);
    let request = provider.state().token_requests[0].clone();
    assert_eq!(
        [&request["subject_token"], &request["audience"]],
        ["ada-secret-token", "forge-api"]
    );
    assert_eq!(request["subject_token_type"], "urn:ietf:params:oauth:token-type:access_token");
    assert!(!format!("{:?}", provider.state().api_requests).contains("secret-token"));
}

/// A token can be narrower in ways that only its issuer knows, such as who acts for its subject.
#[tokio::test]
async fn another_token_of_the_same_caller_is_exchanged_itself() {
    let provider = Provider::start().await;
    let replica = exchange(&provider).await;
    let tokens = ["ada-secret-token", "ada-secret-token?scope=less", "ada-secret-token-of-support"];
    for token in tokens {
        replica.bearer(token).me().await.text();
    }
    let requests = provider.state().token_requests.clone();
    assert_eq!(requests.iter().map(|it| &it["subject_token"]).collect::<Vec<_>>(), tokens);
}

#[tokio::test]
async fn an_exchanged_token_does_not_outlast_the_callers_own() {
    let provider = Provider::start().await;
    let replica = exchange(&provider).await;
    // On a slow machine a short token may expire before it is used, so try longer ones.
    for seconds in [1, 4, 16, 64] {
        let expiry = SystemTime::now() + Duration::from_secs(seconds);
        let millis = expiry.duration_since(UNIX_EPOCH).unwrap().as_millis();
        if replica.bearer(&format!("ada-secret-token?exp={millis}")).me().await.status == 200 {
            eventually(|| SystemTime::now() > expiry).await;
            break;
        }
    }
    let before = provider.count("token-exchange");
    assert_eq!(replica.user("ada").me().await.text(), "ada");
    assert!(before > 0 && provider.count("token-exchange") == before + 1);
}

#[tokio::test]
async fn a_token_is_not_sent_to_another_issuer_than_its_own() {
    let provider = Provider::start().await;
    let replica = exchange(&provider).await;
    let reply = replica.bearer("ada-secret-token?iss=https://other.example").me().await;
    assert_eq!(reply.text(), "forge cannot be used with your sign-in.");
    assert_eq!(provider.count(""), 0);
    assert_eq!(
        replica.bearer(&format!("ada-secret-token?iss={}", provider.url)).me().await.text(),
        "ada"
    );
}

/// The parameters are those in Microsoft's "OAuth 2.0 On-Behalf-Of flow", for a shared secret.
#[tokio::test]
async fn the_on_behalf_of_grant_is_sent_as_entra_id_documents_it() {
    let provider = Provider::start().await;
    let client = OAuthClient::new(format!("{}/token", provider.url), "app").secret(CLIENT_SECRET);
    let grant = Grant::on_behalf_of(client.secret_in_body()).scopes(["api://forge/.default"]);
    let replica = Replica::with_grant(&provider, grant).await;
    assert_eq!(replica.user("ada").me().await.text(), "ada");
    let expected = json!({
        "grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer",
        "client_id": "app",
        "client_secret": CLIENT_SECRET,
        "assertion": "ada-secret-token",
        "scope": "api://forge/.default",
        "requested_token_use": "on_behalf_of",
        "authorization": "",
    });
    assert_eq!(json!(provider.state().token_requests[0]), expected);

    provider.state().refusal = Some((400, json!({"error": "interaction_required"})));
    assert_eq!(replica.user("bob").me().await.status, 401);
}

#[tokio::test]
async fn an_exchange_needs_an_authenticator() {
    let provider = Provider::start().await;
    let server = exchange(&provider).await.server;
    assert!(server.http(HttpOptions::new()).unwrap_err().to_string().contains("authenticator"));
    assert!(Client::new(&server).call("me", ()).await.error().is_some());
    assert_eq!(provider.count(""), 0);
}

#[tokio::test]
async fn no_secret_is_logged() {
    log();
    let provider = Provider::start().await;
    let ada = Replica::with_accounts(&provider).await.user("ada");
    ada.connect().await.text();
    provider.state().access_tokens.clear();
    ada.me().await.text();

    let echo = format!("an echo of bob-secret-token and {CLIENT_SECRET}");
    provider.state().refusal =
        Some((400, json!({"error": "invalid_request", "error_description": echo})));
    exchange(&provider).await.user("bob").me().await.text();
    let log = log();
    assert!(log.contains("an echo of ***"));
    assert_eq!(log.lines().find(|line| line.contains("secret-")), None);
}

#[tokio::test]
async fn a_test_stands_in_a_token_and_needs_no_provider() {
    let api = Provider::start().await;
    let client = || OAuthClient::discover("https://login.example", "id");
    let grant = Grant::connected_account(client())
        .sign_in(SignIn::at_issuer("https://mcp.example", client()));
    let forge = api.upstream().grant(grant).build().unwrap();
    let server = builder(&forge).build().unwrap();
    matrix(async |cell| {
        let ada = cell.client(&server).with_caller(forge.stand_in(Caller::user("ada"), "adas"));
        ada.call("raw", json!({"uri": "/a"})).await.text();
        assert_eq!(header(&api.last_request().0, "authorization"), "Bearer adas");
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Redis: interop/oauth/upstream"]
async fn a_task_that_has_resumed_says_why_it_has_no_token_to_exchange() {
    let provider = Provider::start().await;
    let upstream = provider.upstream().grant(Grant::token_exchange(provider.client()));
    let upstream = upstream.build().unwrap();
    let replica = |is_stuck: bool| {
        let report = async move |cx: Context<Upstream>| -> Result<String> {
            cx.become_task().await;
            if is_stuck {
                std::future::pending::<()>().await;
            }
            Ok(cx.dependencies().get(["me"]).send(&cx).await?.text())
        };
        let builder = builder(&upstream).tool(Tool::new("report", report).resumable());
        let key = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAM=";
        builder.redis(redis_url()).redis_prefix("resuming").keys(key)
    };
    let (stop, stopped) = tokio::sync::oneshot::channel();
    let first = Replica::until(async { stopped.await.unwrap() }, |_| replica(true)).await;
    let id = first.user("ada").call("report", json!({})).await.json["result"]["taskId"].take();
    let ada = Replica::start(|_| replica(false)).await.user("ada");
    stop.send(()).unwrap();

    let settled = async {
        loop {
            let task = ada.task(&id).await.json["result"].take();
            if task["status"] != "working" {
                break task;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let task = tokio::time::timeout(Duration::from_secs(60), settled).await.unwrap();
    assert_eq!(task["status"], "failed", "{task}");
    let message = task["error"]["message"].as_str().unwrap();
    assert!(message.contains("loses it when it resumes"), "{message}");
    assert_eq!(provider.count("token-exchange"), 0);
}

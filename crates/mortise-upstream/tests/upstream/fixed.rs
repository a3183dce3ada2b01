//! Requests with a fixed key: what is sent, where it may go, and what comes back.

use std::sync::Arc;
use std::time::Duration;

use mortise_mcp::testing::{Client, Reply};
use mortise_mcp::{Context, Result, Tool};
use mortise_upstream::{Grant, OAuthClient, Secret, Upstream, UpstreamBuilder};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};

use crate::provider::{Provider, header};
use crate::rig::builder;

const KEY: &str = "secret-key/0123456789";

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Item {
    name: String,
    status: u16,
}

async fn create(cx: Context<Upstream>, Item { name, status }: Item) -> Result<String> {
    let request = cx.dependencies().post(["items", &name]).query(&[("status", status)]);
    Ok(request.query(&[("q", &name)]).json(&json!({"n": 1})).send(&cx).await?.text())
}

fn client(upstream: UpstreamBuilder) -> Client {
    Client::new(
        &builder(&upstream.build().unwrap()).tool(Tool::new("create", create)).build().unwrap(),
    )
}

async fn send(client: &Client, method: &str, uri: &str) -> Reply {
    client.call("raw", json!({"method": method, "uri": uri})).await
}

#[tokio::test]
async fn keys_go_where_they_were_declared_and_replace_the_handlers_own() {
    let api = Provider::start().await;
    let client = client(
        api.upstream().header("X-Key", format!("{KEY}\r\n")).query("key", KEY).basic("ada", "pw"),
    );
    send(&client, "GET", "/a?k%65y=forged&b=c%20d").await.text();
    let (head, _) = api.last_request();
    assert_eq!(head.uri, "/api/a?b=c%20d&key=secret-key%2F0123456789");
    assert_eq!(head.headers.get_all("x-key").iter().collect::<Vec<_>>(), [KEY]);
    assert_eq!(header(&head, "authorization"), "Basic YWRhOnB3");
}

#[tokio::test]
async fn a_users_text_stays_one_segment() {
    let api = Provider::start().await;
    let client = client(api.upstream());
    assert_eq!(
        client.call("create", json!({"name": "..a/b?c#d", "status": 201})).await.text(),
        "the body"
    );
    let (head, body) = api.last_request();
    assert_eq!(head.uri, "/api/items/..a%2Fb%3Fc%23d?status=201&q=..a%2Fb%3Fc%23d");
    assert_eq!([header(&head, "content-type"), &body], ["application/json", r#"{"n":1}"#]);
    for name in ["..", ".", "", "a/../../admin", r"..\admin"] {
        let reply = client.call("create", json!({"name": name, "status": 200})).await;
        assert!(reply.error().unwrap().contains("not a valid name"));
    }
    assert_eq!(api.state().api_requests.len(), 1);
}

#[tokio::test]
async fn a_status_becomes_an_error_that_the_model_can_act_on() {
    let api = Provider::start().await;
    let client = client(api.upstream());
    let create = async |status| client.call("create", json!({"name": "a", "status": status})).await;
    assert_eq!(
        create(422).await.error(),
        Some("forge answered 422 Unprocessable Entity: the body")
    );
    assert_eq!(create(500).await.error(), Some("forge answered 500 Internal Server Error."));
    assert_eq!(create(503).await.code(), Some(-31001));
    assert_eq!(
        create(504).await.code(),
        None,
        "a change may have happened, so no retry is invited"
    );
}

#[tokio::test]
async fn a_request_cannot_leave_the_base_url() {
    let (api, other) = (Provider::start().await, Provider::start().await);
    let client = client(api.upstream().bearer(KEY));
    for uri in [&format!("{}/api/a", other.url), "/../token", "/%2e%2e/token", "*"] {
        assert!(send(&client, "GET", uri).await.error().is_some(), "{uri}");
    }
    assert!(other.state().api_requests.is_empty() && api.state().token_requests.is_empty());
    assert!(send(&client, "GET", &format!("{}/api/a", api.url)).await.text().starts_with("200"));
}

#[tokio::test]
async fn a_redirect_to_another_origin_never_gets_the_credential() {
    let (api, other) = (Provider::start().await, Provider::start().await);
    let keyed = || api.upstream().bearer(KEY).header("x-key", KEY).query("key", KEY);
    let away = |status| format!("/redirect?status={status}&to={}/api/file", other.url);
    assert!(send(&client(keyed()), "GET", &away(302)).await.text().starts_with("302"));
    assert!(other.state().api_requests.is_empty());

    let client = client(keyed().follow_redirects_to(&other.url));
    assert!(send(&client, "POST", &away(307)).await.text().starts_with("307"));
    assert!(send(&client, "GET", &away(302)).await.text().starts_with("200"));
    let there = format!("{:?}", other.state().api_requests);
    assert!(
        !there.contains("secret") && !there.contains("x-own") && !there.contains("authorization"),
        "{there}"
    );

    // The other origin must not be able to choose a request that carries the credential.
    let back = format!("{}/api/redirect?status=302&to={}/api/delete", other.url, api.url);
    let query = serde_urlencoded::to_string([("status", "302"), ("to", &back)]).unwrap();
    send(&client, "GET", &format!("/redirect?{query}")).await.text();
    assert_eq!(api.last_request().0.uri, "/api/delete");
    assert_eq!(header(&api.last_request().0, "authorization"), "");
}

#[tokio::test]
async fn a_key_that_is_repeated_in_a_redirect_does_not_follow_it_to_another_origin() {
    let (api, other) = (Provider::start().await, Provider::start().await);
    let client =
        client(api.upstream().query("key", "secret-0123456789").follow_redirects_to(&other.url));
    let to = format!("{}/api/file?key=secret-0123456789", other.url);
    send(&client, "GET", &format!("/redirect?status=302&to={to}")).await.text();
    assert!(!other.last_request().0.uri.to_string().contains("secret"));
}

#[tokio::test]
async fn a_redirect_within_the_origin_is_followed_unless_that_would_lose_a_change() {
    let api = Provider::start().await;
    let client = client(api.upstream().bearer(KEY));
    for (method, status, arrives) in
        [("GET", 301, "GET sent"), ("POST", 307, "POST sent"), ("POST", 303, "GET ")]
    {
        send(&client, method, &format!("/redirect?status={status}&to=/api/new")).await.text();
        let (head, body) = api.last_request();
        assert_eq!(format!("{} {} {body}", head.uri, head.method), format!("/api/new {arrives}"));
        assert_eq!(header(&head, "authorization"), format!("Bearer {KEY}"));
    }
    assert!(
        send(&client, "POST", "/redirect?status=301&to=/api/new").await.text().starts_with("301")
    );
    let to_itself = "/redirect?status=302&to=%23";
    assert!(send(&client, "GET", to_itself).await.text().starts_with("302"));
}

#[tokio::test]
async fn a_key_that_the_upstream_repeats_is_masked() {
    let api = Provider::start().await;
    let client =
        client(api.upstream().header("x-key", "token secret-0123456789").query("key", KEY));
    let text = send(&client, "GET", "/echo?status=401").await.text();
    assert!(text.contains("key=****") && !text.contains("secret"), "{text}");
}

#[tokio::test]
async fn each_of_several_keys_in_one_header_is_masked() {
    let api = Provider::start().await;
    let upstream = api.upstream().header("cookie", "a=secret-0123456789==; b=secret-9876543210");
    let client = client(upstream.header("x-key", r#"Token key="secret-abcdefghij", version=2"#));
    let uri = "/echo?a=secret-0123456789&b=secret-9876543210&c=secret-abcdefghij";
    let text = send(&client, "GET", uri).await.text();
    assert!(text.contains("a=****") && !text.contains("secret"), "{text}");
}

#[tokio::test]
async fn json_that_would_be_parsed_again_is_refused() {
    let api = Provider::start().await;
    let client = client(api.upstream());
    for (body, is_refused) in [
        (r#"{"$serde_json::private::RawValue":"[]"}"#, true),
        (r#" [{"\u0024serde_json::private::Raw\u0056alue" : "[]"}]"#, true),
        (r#"{"$ref":"$serde_json::private::RawValue"}"#, false),
        (r#"["{\"$serde_json::private::RawValue\":1}"]"#, false),
        (r#"Beware of {"$serde_json::private::RawValue":"[]"}"#, false),
    ] {
        let body: String = url::form_urlencoded::byte_serialize(body.as_bytes()).collect();
        let reply = send(&client, "GET", &format!("/say?body={body}")).await;
        assert_eq!(reply.error().is_some_and(|it| it.contains("reserved JSON key")), is_refused);
    }
}

#[tokio::test]
async fn time_and_size_are_limited_and_only_what_is_safe_invites_a_retry() {
    let api = Provider::start().await;
    let impatient = client(api.upstream().timeout(Duration::from_millis(50)));
    assert_eq!(send(&impatient, "GET", "/silence").await.code(), Some(-31001));
    assert_eq!(send(&impatient, "POST", "/silence").await.code(), Some(-31002));
    let small = client(api.upstream().response_size(7));
    assert!(send(&small, "GET", "/a").await.error().unwrap().contains("over 7 bytes"));

    // A socket that is bound but does not listen refuses connections.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let down =
        client(Upstream::builder("down", format!("http://{}", closed.local_addr().unwrap())));
    assert_eq!(send(&down, "POST", "/a").await.code(), Some(-31001));
}

#[tokio::test]
async fn the_trace_context_is_passed_on_if_it_is_well_formed() {
    let api = Provider::start().await;
    let client = client(api.upstream());
    let parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    for (sent, expected) in [(parent, [parent, "a=b"]), ("nonsense", ["", ""])] {
        let call = client.call("raw", json!({"uri": "/a"}));
        call.meta("traceparent", sent).meta("tracestate", "a=b").await.text();
        let (head, _) = api.last_request();
        assert_eq!([header(&head, "traceparent"), header(&head, "tracestate")], expected);
    }
}

#[tokio::test]
async fn an_upstream_under_a_private_authority_is_trusted_once_its_root_is_added() {
    let api = Provider::start().await;
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    #[allow(deprecated, reason = "the library uses ring too")]
    let provider = rustls::crypto::ring::default_provider().into();
    let config =
        rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let key = made.signing_key.serialize_der().try_into().unwrap();
    let config =
        config.unwrap().with_no_client_auth().with_single_cert(vec![made.cert.der().clone()], key);
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let upstream =
        Upstream::builder("forge", format!("https://{}/api", listener.local_addr().unwrap()));
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let Ok(mut outer) = acceptor.accept(stream).await else { continue };
            let mut inner = TcpStream::connect(api.url.replace("http://", "")).await.unwrap();
            let _ = tokio::io::copy_bidirectional(&mut outer, &mut inner).await;
        }
    });
    assert_eq!(send(&client(upstream.clone()), "GET", "/a").await.code(), Some(-31001));
    let trusting = client(upstream.root_certificates(made.cert.pem()));
    assert!(send(&trusting, "GET", "/a").await.text().starts_with("200"));
}

#[tokio::test]
async fn a_fixed_key_works_outside_a_call_and_a_grant_does_not() {
    let api = Provider::start().await;
    let request = || http::Request::get("/a").body(bytes::Bytes::new()).unwrap();
    let keyed = api.upstream().header("x-key", KEY).build().unwrap();
    assert_eq!(keyed.execute_outside_call(request()).await.unwrap().body(), "the body");
    assert_eq!(header(&api.last_request().0, "x-key"), KEY);
    let granted = api.upstream().grant(Grant::client_credentials(api.client())).build().unwrap();
    assert!(granted.execute_outside_call(request()).await.is_err());
}

#[test]
fn a_mistake_in_the_settings_is_named_and_no_secret_is_quoted() {
    let api = || Upstream::builder("forge", "https://api.example");
    let client = || OAuthClient::new("https://login.example/token", "id").secret(KEY);
    for (upstream, cause) in [
        (Upstream::builder("my forge", "https://api.example"), "its name"),
        (Upstream::builder("forge", "api.example"), "must have the form"),
        (Upstream::builder("forge", "https://ada:secret-1@api.example"), "user name or password"),
        (Upstream::builder("forge", "http://api.example").bearer(KEY), "allow_http"),
        (
            api().bearer(Secret::env("MORTISE_TEST_UNSET")),
            "set the environment variable MORTISE_TEST_UNSET",
        ),
        (api().header("x-key", "secret-1\nsecret-2"), "cannot hold"),
        (api().bearer(KEY).basic("ada", KEY), "set twice"),
        (api().bearer(KEY).grant(Grant::client_credentials(client())), "keep one"),
        (
            api().grant(Grant::client_credentials(OAuthClient::new("http://login.example", "id"))),
            "must use https",
        ),
        (api().grant(Grant::on_behalf_of(client())), "needs `scopes`"),
        (api().grant(Grant::connected_account(client())), "authorization_url"),
        (api().proxy("socks5://ada:secret-1@proxy.example"), "proxy"),
        (api().root_certificates("ours.pem"), "PEM"),
    ] {
        let error = upstream.build().unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("secret-"), "{cause}: {error}");
    }
    let grant = Grant::client_credentials(client());
    assert!(!format!("{grant:?} {:?}", api().bearer(KEY).build().unwrap()).contains("secret-"));
}

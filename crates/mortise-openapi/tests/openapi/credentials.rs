//! Where secrets go, and where they do not.

use axum::response::{IntoResponse, Redirect};
use mortise_openapi::{Api, Description};
use mortise_upstream::{Grant, OAuthClient};
use serde_json::{Value, json};

use crate::support::{Mock, api, arguments, assert_has, client, one};

const SECRET: &str = "a-very-secret-key";

fn guarded(operation: Value) -> Value {
    let mut description = one("3.0.3", "get", "/", operation);
    description["components"] = json!({"securitySchemes": {
        "header": {"type": "apiKey", "in": "header", "name": "X-Key"},
        "query": {"type": "apiKey", "in": "query", "name": "key"},
        "cookie": {"type": "apiKey", "in": "cookie", "name": "session"},
        "bearer": {"type": "http", "scheme": "Bearer"},
        "basic": {"type": "http", "scheme": "basic"},
        "oauth": {"type": "oauth2"},
        "tls": {"type": "mutualTLS"},
    }});
    description
}

#[tokio::test]
async fn a_credential_goes_where_its_scheme_says() {
    let mock = Mock::start().await;
    let api = mock.api(&guarded(json!({"parameters": [{"name": "theme", "in": "cookie"}]})));
    for (scheme, secret, place, expected) in [
        ("header", "k", "x-key", "k"),
        ("query", "k&", "", "/?key=k%26"),
        ("cookie", "k", "cookie", "theme=dark; session=k"),
        ("bearer", "k", "authorization", "Bearer k"),
        ("oauth", "k", "authorization", "Bearer k"),
        ("basic", "a:b", "authorization", "Basic YTpi"),
        ("basic", "a:", "authorization", "Basic YTo="),
    ] {
        client(&api.clone().credential(scheme, secret))
            .call("op", json!({"theme": "dark"}))
            .await
            .text();
        let received = mock.only();
        assert_eq!(
            if place.is_empty() { Some(&*received.target) } else { received.header(place) },
            Some(expected)
        );
    }
    assert_has(api.clone().credential("tls", "k").import().unwrap_err(), "not supported");
    assert_has(api.credential("typo", "k").import().unwrap_err(), "`basic, bearer, cookie, header");
}

#[tokio::test]
async fn a_grant_supplies_the_bearer_token() {
    let token = json!({"access_token": SECRET, "token_type": "Bearer", "expires_in": 3600});
    let issuer = Mock::answering(move |_| axum::Json(token.clone()).into_response()).await;
    let mock = Mock::start().await;
    let oauth = OAuthClient::new(format!("{}/token", issuer.url), "me").secret("password");
    let api = mock
        .api(&guarded(json!({})))
        .upstream("shop", move |it| it.grant(Grant::client_credentials(oauth)));
    client(&api).call("op", ()).await.text();
    assert_eq!(mock.only().header("authorization"), Some(&*format!("Bearer {SECRET}")));
}

#[tokio::test]
async fn a_model_can_never_set_a_credential_or_a_header_that_routes() {
    let names = [
        ("header", "x-key"),
        ("header", "Authorization"),
        ("header", "X-Own"),
        ("header", "Host"),
        ("header", "X-HTTP-Method-Override"),
        ("query", "key"),
        ("query", "access_token"),
        ("cookie", "session"),
        ("query", "filter"),
    ];
    let parameters = names.map(|(place, name)| json!({"name": name, "in": place, "schema": {}}));
    let mock = Mock::start().await;
    let api = mock.api(&guarded(json!({"parameters": parameters}))).header("x-own", SECRET);
    assert_eq!(arguments(&api).await, ["fields", "filter"]);
    for given in [
        json!({"key": "k"}),
        json!({"filter": {"key": "k"}}),
        json!({"filter": {"Access.Token[]": "k"}}),
    ] {
        assert!(client(&api).call("op", given).await.error().is_some());
    }
    assert!(mock.take().is_empty());
}

#[tokio::test]
async fn a_description_from_a_url_gets_credentials_only_with_a_base_url() {
    let api_server = Mock::start().await;
    let mut description = guarded(json!({}));
    description["servers"] = json!([{"url": api_server.url}]);
    let host = Mock::answering(move |_| description.to_string().into_response()).await;
    let api = Api::new(Description::load(&host.url).await.unwrap());

    client(&api).call("op", ()).await.text();
    assert_eq!(api_server.only().header("x-key"), None);
    for api in [api.clone().header("x-key", SECRET), api.clone().credential("header", SECRET)] {
        assert_has(api.import().unwrap_err(), "may not choose where credentials go");
        client(&api.base_url(&api_server.url)).call("op", ()).await.text();
        assert_eq!(api_server.only().header("x-key"), Some(SECRET));
    }
}

#[tokio::test]
async fn an_operations_own_server_gets_no_credential() {
    let (mock, other) = (Mock::start().await, Mock::start().await);
    for (url, receiver) in [(&*format!("{}/own", other.url), &other), ("/own", &mock)] {
        let api = mock.api(&guarded(json!({"servers": [{"url": url}]})));
        client(&api.header("x-own", SECRET).credential("query", SECRET))
            .call("op", ())
            .await
            .text();
        let received = receiver.only();
        assert_eq!((&*received.target, received.header("x-own")), ("/own/", None));
    }
}

#[tokio::test]
async fn a_secret_follows_no_redirect_and_comes_back_in_no_reply() {
    let other = Mock::start().await;
    let elsewhere = other.url.clone();
    let mock = Mock::answering(move |request| {
        Redirect::temporary(&format!("{elsewhere}{}", request.target)).into_response()
    })
    .await;
    let reply =
        client(&mock.api(&guarded(json!({}))).credential("query", SECRET)).call("op", ()).await;
    assert_has(
        reply.error().unwrap(),
        &format!("307 Temporary Redirect. It points to {}", other.url),
    );
    assert!(!reply.raw().to_string().contains(SECRET) && other.take().is_empty());
}

/// PHP, Gson and .NET each escape some of the characters of base64.
#[tokio::test]
async fn a_secret_that_a_reply_spells_with_escapes_is_masked_too() {
    const ECHO: &str = r#"["/hidden+key/0123=", "\/hidden+key\/0123=", "/hidden\u002Bkey/0123\u003d",
        "?key=%2fhidden%2Bkey/0123%3D&page=2"]"#;
    let mock =
        Mock::answering(|_| ([("content-type", "application/json")], ECHO).into_response()).await;
    let api = mock.api(&guarded(json!({}))).credential("header", "/hidden+key/0123=");
    let text = client(&api).call("op", ()).await.text();
    assert!(!text.contains("hidden") && text.contains("***&page=2"), "{text}");
    assert_eq!(text.parse::<Value>().unwrap().as_array().unwrap().len(), 4);
}

/// A base URL is shown in confirmations, and is not masked in replies.
#[test]
fn a_key_in_the_base_url_is_a_mistake() {
    let at = |query: &str| api(&guarded(json!({}))).base_url(format!("http://127.0.0.1:1?{query}"));
    let error = at(&format!("key={SECRET}")).import().unwrap_err().to_string();
    assert!(error.contains("as a credential") && !error.contains(SECRET), "{error}");
    assert!(at("version=2").import().is_ok());
}

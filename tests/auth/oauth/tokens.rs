//! Which JWTs are accepted.

use std::time::Duration;

use ring::hmac;
use serde_json::json;

use super::issuer::{Issuer, KEYS, Key, changed, encode, now};
use super::{RESOURCE, assert_invalid, host};
use crate::auth::{caller_in, present};
use crate::support::{Logs, eventually};

#[tokio::test]
async fn each_public_key_algorithm_is_accepted() {
    let issuer = Issuer::start().await;
    let names = [
        "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA", "Ed25519",
    ];
    let keys = names.map(|name| Key::new(name, name));
    issuer.publish(&keys.each_ref());
    let host = host(issuer.oauth()).await;
    for key in &keys {
        let claims = issuer.claims(json!({}));
        for header in
            [json!({"typ": "JWT"}), json!({"typ": "application/AT+JWT"}), json!({"kid": null})]
        {
            let caller = caller_in(&present(&host, &key.sign_with(header, &claims)).await);
            assert_eq!([&caller["subject"], &caller["issuer"]], ["ada", &issuer.url]);
        }
    }
    assert_eq!(issuer.hits(KEYS), 1);
}

#[tokio::test]
async fn each_wrong_token_is_401_and_only_the_log_says_why() {
    let issuer = Issuer::start().await;
    let (rsa, pss) = (Key::new("rsa", "RS256"), Key::new("rsa", "PS256"));
    let rsa_only = changed(rsa.jwk.clone(), json!({"alg": "RS256"}));
    let secret = json!({"kty": "oct", "kid": "secret", "k": encode("published")});
    issuer.answer(KEYS, json!({"keys": [issuer.key.jwk, rsa_only, secret]}));
    let host = host(issuer.oauth()).await;

    let claims = issuer.claims(json!({}));
    let good = rsa.sign(&claims);
    present(&host, &good).await.result();
    let [header, payload, signature] = good.split('.').collect::<Vec<_>>()[..] else { panic!() };
    let promoted = encode(issuer.claims(json!({"sub": "root"})).to_string());
    let unsigned = |header: serde_json::Value| format!("{}.{payload}", encode(header.to_string()));
    let keyed = |id: &str, secret: &str| {
        let signed = unsigned(json!({"alg": "HS256", "kid": id}));
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        format!("{signed}.{}", encode(hmac::sign(&key, signed.as_bytes())))
    };

    // serde_json would parse this string too, with a new limit on nesting.
    let parsed_again = r#"{"$serde_json::private::RawValue":"{}"}"#;

    let mut bodies = Vec::new();
    for (token, cause) in [
        ("opaque-text".to_owned(), "not a signed JWT"),
        (format!("{header}.{payload}"), "not a signed JWT"),
        (format!("{good}.a.b"), "not a signed JWT"),
        (format!("{header}.{}.{signature}", encode("[]")), "payload"),
        (format!("{header}.{}.{signature}", encode(parsed_again)), "payload"),
        (format!("{header}.{payload}.!"), "base64url"),
        (format!("{header}.{payload}."), "signature does not fit"),
        (format!("{header}.{promoted}.{signature}"), "signature does not fit"),
        (unsigned(json!({"alg": "none"})) + ".", "algorithm"),
        (unsigned(json!({})) + ".", "algorithm"),
        (keyed("secret", "published"), "algorithm"),
        (keyed("rsa", rsa.jwk["n"].as_str().unwrap()), "algorithm"),
        (pss.sign(&claims), "signature does not fit"),
        (issuer.key.sign_with(json!({"alg": "ES256"}), &claims), "signature does not fit"),
        (issuer.key.sign_with(json!({"kid": "rsa"}), &claims), "signature does not fit"),
        (Key::new("first", "EdDSA").sign(&claims), "signature does not fit"),
        (Key::new("other", "EdDSA").sign(&claims), "no usable key other"),
        (rsa.sign_with(json!({"crit": ["b64"]}), &claims), "critical"),
        (rsa.sign_with(json!({"typ": "logout+jwt"}), &claims), "not an access token"),
        (issuer.token(json!({"iss": null})), "issuer"),
        (issuer.token(json!({"iss": format!("{}/", issuer.url)})), "issuer"),
        (issuer.token(json!({"iss": [issuer.url]})), "issuer"),
        (issuer.token(json!({"aud": null})), "audience"),
        (issuer.token(json!({"aud": []})), "audience"),
        (issuer.token(json!({"aud": "https://mcp.example"})), "audience"),
        (issuer.token(json!({"aud": "https://mcp.example/MCP"})), "audience"),
        (issuer.token(json!({"aud": "https://mcp.example:x/mcp"})), "audience"),
        (issuer.token(json!({"aud": format!("{RESOURCE}?tenant=2")})), "audience"),
        (issuer.token(json!({"aud": format!("{RESOURCE}2")})), "audience"),
        (issuer.token(json!({"exp": null})), "no `exp`"),
        (issuer.token(json!({"exp": "never"})), "not a number"),
        (issuer.token(json!({"exp": now() - 60})), "expired"),
        (issuer.token(json!({"exp": -1e300})), "expired"),
        (issuer.token(json!({"nbf": now() + 600})), "not valid for another"),
        (issuer.token(json!({"sub": null})), "neither a subject nor a client"),
        (issuer.token(json!({"sub": ""})), "neither a subject nor a client"),
        (issuer.token(json!({"sub": {}, "azp": "app"})), "`sub` is not a string"),
        (issuer.token(json!({"cnf": {"jkt": "x"}})), "bound to a key"),
    ] {
        let logs = Logs::capture();
        let reply = present(&host, &token).await;
        assert_invalid(&reply);
        let log = logs.text();
        assert!(log.contains(cause), "expected {cause}: {log}");
        assert!(token.split('.').all(|part| part.len() < 8 || !log.contains(part)), "{log}");
        bodies.push(reply.raw);
    }
    bodies.dedup();
    assert_eq!(bodies.len(), 1);
}

#[tokio::test]
async fn harmless_differences_are_accepted() {
    let issuer = Issuer::start().await;
    let host = host(issuer.oauth().audience("api-id").leeway(Duration::from_secs(600))).await;
    for changes in [
        json!({"aud": ["https://other.example", RESOURCE]}),
        json!({"aud": "HTTPS://MCP.example:443/mcp/"}),
        json!({"aud": "api-id"}),
        json!({"exp": now() - 60}),
        json!({"nbf": now() + 60}),
        json!({"exp": 1e300, "nbf": 0.5}),
        json!({"sub": null, "client_id": "robot"}),
    ] {
        present(&host, &issuer.token(changes)).await.result();
    }
}

#[tokio::test]
async fn a_key_or_a_url_in_a_token_is_never_used() {
    let (issuer, other) = (Issuer::start().await, Issuer::start().await);
    let host = host(issuer.oauth()).await;
    let url = format!("{}{KEYS}", other.origin);
    let header = json!({"jku": url, "x5u": url, "kid": url, "jwk": other.key.jwk});
    assert_invalid(&present(&host, &other.key.sign_with(header, &issuer.claims(json!({})))).await);
    assert_invalid(&present(&host, &other.token(json!({}))).await);
    assert!(other.requests().is_empty());
}

#[tokio::test]
async fn each_of_several_issuers_speaks_only_for_itself() {
    let (one, two) = (Issuer::start().await, Issuer::start().await);
    let host = host(one.oauth().issuer(&two.url)).await;
    for issuer in [&one, &two] {
        assert_eq!(
            caller_in(&present(&host, &issuer.token(json!({}))).await)["issuer"],
            issuer.url
        );
    }
    assert_invalid(&present(&host, &two.key.sign(&one.claims(json!({})))).await);
}

#[tokio::test]
async fn a_remembered_token_stops_at_its_expiry() {
    let issuer = Issuer::start().await;
    let host = host(issuer.oauth().leeway(Duration::ZERO)).await;
    let mut short_lived = (0, String::new());
    eventually("a token that arrives in time", async || {
        let expiry = now() + 2;
        short_lived = (expiry, issuer.token(json!({"exp": expiry})));
        present(&host, &short_lived.1).await.status == Some(200)
    })
    .await;
    eventually("the expiry", async || now() >= short_lived.0).await;
    assert_invalid(&present(&host, &short_lived.1).await);
}

#[tokio::test]
async fn no_change_to_a_remembered_token_is_accepted() {
    let issuer = Issuer::start().await;
    let host = host(issuer.oauth()).await;
    let token = issuer.token(json!({}));
    present(&host, &token).await.result();
    let mut random = fastrand::Rng::with_seed(7519);
    for _ in 0..200 {
        let (mut changed, at) = (token.clone(), random.usize(..token.len()));
        let end = at + random.usize(0..=1);
        changed.replace_range(at..end, random.choice(["", "A", "z", ".", "=", "_"]).unwrap());
        present(&host, &changed).await.with_status(if changed == token { 200 } else { 401 });
    }
}

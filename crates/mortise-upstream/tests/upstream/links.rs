//! Only the caller whom a link was made for can finish it, and only once.

use std::time::Duration;

use mortise_mcp::{Caller, HttpOptions};
use mortise_upstream::{Grant, SignIn, Visitor};
use serde_json::{Value, json};

use crate::provider::{Provider, header};
use crate::rig::{Browser, Replica, accounts, builder, http_client, options};

#[tokio::test]
async fn a_link_that_another_user_opens_connects_nothing_and_still_works_for_its_owner() {
    let provider = Provider::start().await;
    let replica = Replica::with_accounts(&provider).await;
    let round = replica.user("eve").me().await;
    let page = Browser::of("bob").visit(round.link()).await;
    assert!(page.status == 403 && page.text.contains("made for someone else"), "{}", page.text);
    assert_eq!(replica.user("eve").me().await.link(), round.link());
    assert_ne!(replica.user("bob").me().await.link(), round.link());
    assert_eq!(replica.user("eve").connect().await.text(), "eve");
}

#[tokio::test]
async fn no_later_step_can_be_handed_to_another_user() {
    let provider = Provider::start().await;
    let replica = Replica::with_accounts(&provider).await;
    for step in ["signed-in&", "/signed-in?", "callback&", "/callback?"] {
        let round = replica.user("eve").me().await;
        // Bob may even have a cookie for this link, from opening it himself.
        let mut bob = Browser::of("bob");
        bob.stop_at(round.link(), "/authorize?").await;
        let url = Browser::of("eve").stop_at(round.link(), step).await;
        for mut browser in [bob, Browser::of("bob")] {
            assert_eq!(browser.visit(&url).await.status, 400, "{step}");
        }
    }
    replica.user("eve").me().await.link();
}

#[tokio::test]
async fn a_link_works_once_and_a_callback_cannot_be_replayed() {
    let provider = Provider::start().await;
    let ada = Replica::with_accounts(&provider).await.user("ada");
    let (round, mut browser) = (ada.me().await, Browser::of("ada"));
    assert_eq!(http_client().head(round.link()).send().await.unwrap().status(), 405);
    let callback = browser.stop_at(round.link(), "/callback?").await;
    assert_eq!(browser.clone().visit(round.link()).await.status, 400);

    let before = provider.count("authorization_code");
    let mut twin = browser.clone();
    let (first, second) = tokio::join!(browser.visit(&callback), twin.visit(&callback));
    assert_eq!([first.status.min(second.status), first.status.max(second.status)], [200, 400]);
    assert_eq!(browser.visit(&callback).await.status, 400);
    assert_eq!(provider.count("authorization_code"), before + 1);
    assert_eq!(ada.me().await.text(), "ada");
}

/// Links are in the server's part of the store, where no caller's quota applies.
#[tokio::test]
async fn a_caller_who_opens_link_after_link_keeps_only_the_last_few() {
    let provider = Provider::start().await;
    let replica = Replica::with_accounts(&provider).await;
    let open_links = async |name, count| {
        let mut visits = Vec::new();
        for _ in 0..count {
            let (round, mut browser) = (replica.user(name).me().await, Browser::of(name));
            visits.push((browser.stop_at(round.link(), "/callback?").await, browser));
        }
        visits
    };
    let finish = async |(callback, browser): &(String, Browser)| {
        browser.clone().visit(callback).await.status
    };

    let ada = open_links("ada", 5).await;
    assert_eq!([finish(&ada[0]).await, finish(&ada[1]).await], [400, 200]);
    replica.user("ada").call("disconnect", json!({})).await.text();
    assert_eq!(finish(&ada[2]).await, 400, "disconnecting ends the earlier links");

    let bob = open_links("bob", 2).await;
    assert_eq!([finish(&bob[1]).await, finish(&bob[0]).await], [200, 400]);
}

#[tokio::test]
async fn a_link_expires() {
    let provider = Provider::start().await;
    let replica = Replica::start(|url| {
        let grant =
            Grant::connected_account(provider.client()).link_lifetime(Duration::from_secs(2));
        let grant = grant.sign_in(SignIn::at_issuer(url, provider.client()));
        builder(&provider.upstream().grant(grant).build().unwrap())
    });
    let ada = replica.await.user("ada");
    let round = ada.me().await;
    // A slow machine gets here after the expiry, and is then shown a new link.
    let reply = ada.answer(&round, "accept").await;
    assert!(reply.json["result"]["inputRequests"].is_object() || reply.text().contains("in time"));
    assert_eq!(Browser::of("ada").visit(round.link()).await.status, 400);
}

#[tokio::test]
async fn an_id_token_must_answer_our_own_request() {
    let provider = Provider::start().await;
    let round = Replica::with_accounts(&provider).await.user("ada").me().await;
    for claims in [
        json!({"iss": "https://other.example"}),
        json!({"aud": ["other"]}),
        json!({"exp": 1}),
        json!({"nonce": "other"}),
        json!({"sub": null}),
    ] {
        provider.state().id_claims = claims.clone();
        assert_eq!(Browser::of("ada").visit(round.link()).await.status, 403, "{claims}");
    }
    provider.state().id_claims = Value::Null;
    let mut browser = Browser::of("ada");
    let callback = browser.stop_at(round.link(), "/signed-in?").await;
    assert_eq!(browser.visit(&callback.replace("iss=http", "iss=other")).await.status, 400);
    assert_eq!(browser.visit(&callback).await.status, 200);
}

#[tokio::test]
async fn the_same_subject_at_another_issuer_is_someone_else() {
    let provider = Provider::start().await;
    let replica = Replica::with_accounts(&provider).await;
    let round = replica.bearer("ada-secret-token?iss=https://other.example").me().await;
    assert_eq!(Browser::of("ada").visit(round.link()).await.status, 403);
}

#[tokio::test]
async fn another_claim_than_the_subject_can_be_compared() {
    let provider = Provider::start().await;
    let by_oid =
        |url: &str| accounts(&provider, SignIn::at_issuer_by_claim(url, provider.client(), "oid"));
    let ada = Replica::start(by_oid).await.user("ada");
    assert_eq!(Browser::of("ada").visit(ada.me().await.link()).await.status, 403);
    provider.state().id_claims = json!({"sub": "pairwise", "oid": "id-of-ada"});
    assert_eq!(ada.connect().await.text(), "ada");
}

#[tokio::test]
async fn a_hook_of_the_authors_can_say_who_is_at_the_browser() {
    let provider = Provider::start().await;
    let hook = async |head| {
        Ok(match header(&head, "x-user") {
            "nobody" => Visitor::MustSignInAt("/login".into()),
            "namesake" => Visitor::User(Caller::user("ada").with_tenant("other")),
            name => Visitor::User(Caller::user(name)),
        })
    };
    let ada =
        Replica::start(|url| accounts(&provider, SignIn::with_hook(url, hook))).await.user("ada");
    let round = ada.me().await;
    Browser::of("nobody").stop_at(round.link(), "/login").await;
    for name in ["bob", "namesake"] {
        assert_eq!(Browser::of(name).visit(round.link()).await.status, 403);
    }
    assert_eq!(ada.connect().await.text(), "ada");
}

#[tokio::test]
async fn over_http_the_server_must_be_able_to_tell_who_opens_a_link() {
    let provider = Provider::start().await;
    let forge =
        provider.upstream().grant(Grant::connected_account(provider.client())).build().unwrap();
    let error = builder(&forge).build().unwrap().http(options()).unwrap_err();
    assert!(error.to_string().contains("`sign_in`"), "{error}");

    let replica = Replica::with_accounts(&provider).await;
    let error = replica.server.http(HttpOptions::new()).unwrap_err();
    assert!(error.to_string().contains("authenticator"), "{error}");
    assert!(replica.user("bot").me().await.text().starts_with("Only a signed-in user"));
}

#[tokio::test]
async fn nonsense_at_the_pages_is_refused_and_not_repeated() {
    let provider = Provider::start().await;
    let replica = Replica::with_accounts(&provider).await;
    for page in ["connect", "signed-in", "callback"] {
        for query in ["", "?link=%FF&state=.", "?link=<x>&state=<x>.<x>&error=<x>"] {
            let page = Browser::of("ada")
                .visit(&format!("{}/upstream/forge/{page}{query}", replica.url))
                .await;
            assert!(page.status == 400 && !page.text.contains("<x>"), "{}", page.url);
        }
    }
}

//! How an HTTP request gets its caller.

use std::time::{Duration, SystemTime};

use http::request::Parts;
use mortise_mcp::auth::{
    Authenticator, BearerTokens, Denial, Gate, bearer_token, require, require_anonymous,
    require_user,
};
use mortise_mcp::{Caller, Context, HttpOptions, Server, Tool};
use serde_json::json;

use crate::auth::{builder, caller_in, challenge, present, tool, tools, whoami};
use crate::support::{Host, Logs};

fn server() -> Server {
    let builder = builder().tool(whoami()).tool(tool("write").scopes(["write"]));
    let builder = builder.tool(tool("profile").auth(require_user()));
    builder.tool(tool("sign-up").auth(require_anonymous())).build().unwrap()
}

async fn host(authenticator: impl Authenticator) -> Host {
    Host::http(&server(), HttpOptions::new().authenticator(authenticator)).await
}

fn tokens() -> BearerTokens {
    let past = SystemTime::now() - Duration::from_secs(1);
    BearerTokens::new([
        ("ada-secret\n", Caller::user("ada").with_scopes(["admin"])),
        ("bob-secret", Caller::user("bob")),
        ("old-secret", Caller::user("eve").with_expiry(past)),
    ])
}

#[tokio::test]
async fn only_a_listed_token_gets_in_and_none_is_logged() {
    let logs = Logs::capture();
    let host = host(tokens()).await;
    assert_eq!(caller_in(&present(&host, "ada-secret").await)["subject"], "ada");

    for wrong in ["ada-secre", "ada-secret2", "ADA-SECRET", "old-secret"] {
        let reply = present(&host, wrong).await;
        assert!(challenge(reply.with_status(401)).starts_with("Bearer error=\"invalid_token\""));
        assert!(!reply.raw.contains(wrong) && !logs.text().contains(wrong));
    }
    logs.expect("not one of the listed bearer tokens").await;
    logs.expect("has expired").await;
    assert!(!format!("{:?} {:?}", tokens(), Gate::new(tokens())).contains("secret"));
}

#[tokio::test]
async fn the_header_is_read_as_rfc_6750_says() {
    let client = host(tokens()).await.connect().await;
    let request = || client.post(&client.message("tools/list", json!({})));
    let with = async |value| request().header("authorization", value).send().await;

    with("bearer ada-secret").await.result();
    with("BEARER   ada-secret ").await.result();

    // No error code: the client has not tried a bearer token yet.
    let in_query = request().path("/mcp?access_token=ada-secret").send().await;
    for reply in
        [request().send().await, with("Basic YTpi").await, with("ada-secret").await, in_query]
    {
        assert_eq!(challenge(reply.with_status(401)), "Bearer realm=\"mcp\"");
    }

    let twice = request().append("authorization", "Bearer ada-secret");
    let twice = twice.append("authorization", "Bearer bob-secret").send().await;
    let long = format!("Bearer {}", "a".repeat(33 * 1024));
    for reply in [
        twice,
        with("Bearer").await,
        with("Bearer a b").await,
        with("Bearer é").await,
        with(&long).await,
    ] {
        assert!(challenge(reply.with_status(400)).contains("error=\"invalid_request\""));
    }
}

#[test]
fn a_token_list_with_mistakes_stops_the_start() {
    let pairs = [("s3cret", "ada"), ("s3cret", "bob"), (" ", "eve")];
    let tokens = BearerTokens::new(pairs.map(|(token, name)| (token, Caller::user(name))));
    let error = server().http(HttpOptions::new().authenticator(tokens)).unwrap_err().to_string();
    assert!(error.contains("\"bob\" is listed twice") && error.contains("\"eve\""), "{error}");
    assert!(!error.contains("s3cret"));
}

#[tokio::test]
async fn a_function_decides_and_its_faults_stay_private() {
    let logs = Logs::capture();
    let host = host(|head: Parts| async move {
        match head.headers.get("x-key").ok_or_else(Denial::missing)?.to_str()? {
            "good" => Ok(Caller::user("ada")),
            "banned" => Err(Denial::forbidden("banned on Tuesday")),
            "broken" => Err(std::io::Error::other("db://secret is down").into()),
            _ => panic!("a bug in the authenticator"),
        }
    })
    .await;
    let with = async |key| {
        host.client().header("x-key", key).connect().await.call("whoami", json!({})).await
    };

    assert!(!with("banned").await.with_status(403).raw.contains("Tuesday"));
    assert!(!with("broken").await.with_status(503).raw.contains("db://"));
    with("other").await.with_status(503);
    assert_eq!(caller_in(&with("good").await)["subject"], "ada");
    logs.expect("banned on Tuesday").await;
    logs.expect("db://secret is down").await;
}

#[tokio::test]
async fn an_http_caller_has_a_scope_list_unless_the_author_lifts_it() {
    let bob = host(tokens()).await.client().token("bob-secret").connect().await;
    assert_eq!(caller_in(&bob.call("whoami", json!({})).await)["scopes"], json!([]));
    assert_eq!(tools(&bob).await, ["profile", "whoami"]);

    let gate = Gate::new(tokens()).unwrap().optional();
    let lifted = Host::http(&server(), HttpOptions::new().authenticator(gate).unrestricted()).await;
    let seen_with = async |token| tools(&lifted.client().token(token).connect().await).await;
    assert_eq!(seen_with("bob-secret").await, ["profile", "whoami", "write"]);
    assert_eq!(seen_with("ada-secret").await, ["profile", "whoami"]);
    assert_eq!(tools(&lifted.connect().await).await, ["sign-up", "whoami"]);
}

#[tokio::test]
async fn scopes_without_an_authenticator_stop_the_start_with_both_ways_out() {
    let error = server().http(HttpOptions::new()).unwrap_err().to_string();
    for part in ["write", "HttpOptions::authenticator", "HttpOptions::unrestricted"] {
        assert!(error.contains(part), "{error}");
    }
    let host = Host::http(&server(), HttpOptions::new().unrestricted()).await;
    assert_eq!(tools(&host.connect().await).await, ["sign-up", "whoami", "write"]);
}

#[tokio::test]
async fn optional_authentication_shows_strangers_the_public_part_and_still_refuses_bad_tokens() {
    let host = host(Gate::new(tokens()).unwrap().optional()).await;
    let stranger = host.connect().await;
    assert_eq!(tools(&stranger).await, ["sign-up", "whoami"]);
    assert_eq!(caller_in(&stranger.call("whoami", json!({})).await)["scopes"], json!([]));
    present(&host, "wrong").await.with_status(401);
}

#[tokio::test]
async fn strangers_together_have_one_callers_share_of_the_stored_values() {
    let save = async |cx: Context| {
        cx.storage().put(&cx.idempotency_key("new"), &1, Duration::from_secs(3600)).await
    };
    let server = builder().tool(Tool::new("save", save));
    let server = server.limits(mortise_mcp::Limits::default().values(2, 1)).build().unwrap();
    let options = HttpOptions::new().authenticator(Gate::new(tokens()).unwrap().optional());
    let host = Host::http(&server, options).await;
    let stranger = host.connect().await;
    stranger.call("save", json!({})).await.result();
    assert!(stranger.call("save", json!({})).await.message().contains("for one caller is 1"));
    let ada = host.client().token("ada-secret").connect().await;
    assert_eq!(ada.call("save", json!({})).await.result().get("isError"), None);
}

#[tokio::test]
async fn a_scope_implies_narrower_ones_through_any_number_of_steps() {
    let gate = Gate::new(tokens()).unwrap().implies("edit", ["write", "admin"]);
    let host = host(gate.implies("admin", ["edit"]).implies("root", ["all"])).await;
    let ada = host.client().token("ada-secret").connect().await;
    assert_eq!(ada.call("write", json!({})).await.text(), "done");
    assert_eq!(
        caller_in(&present(&host, "ada-secret").await)["scopes"],
        json!(["admin", "edit", "write"])
    );
    assert_eq!(caller_in(&present(&host, "bob-secret").await)["scopes"], json!([]));
}

#[tokio::test]
async fn a_value_that_an_authenticator_attaches_reaches_requirements_and_handlers() {
    struct Plan(&'static str);
    let authenticate = async |head: Parts| {
        let caller = Caller::user("ada").with_extension(Plan("free")).with_extension(7_u8);
        Ok(if bearer_token(&head)? == "paid" {
            caller.with_extension(Plan("team"))
        } else {
            caller
        })
    };
    let plan = Tool::new("plan", async |cx: Context<()>| {
        format!(
            "{} {:?}",
            cx.caller().extension::<Plan>().unwrap().0,
            cx.caller().extension::<u16>()
        )
    });
    let paying = require(|caller| caller.extension::<Plan>().is_some_and(|plan| plan.0 != "free"));
    let server = builder().tool(plan.auth(paying)).build().unwrap();
    let host = Host::http(&server, HttpOptions::new().authenticator(authenticate)).await;
    let call =
        async |token| host.client().token(token).connect().await.call("plan", json!({})).await;
    assert_eq!(call("paid").await.text(), "team None");
    assert_eq!(call("unpaid").await.message(), "Tool not found");
}

#[tokio::test]
async fn a_token_is_lent_only_by_the_gate_that_its_caller_passed() {
    let (gate, other) = (Gate::new(tokens()).unwrap(), Gate::new(tokens()).unwrap());
    let lenders = [gate.lend_tokens(), other.lend_tokens()];
    let borrow = Tool::new("borrow", async move |cx: Context<()>| {
        assert!(!format!("{:?} {:?}", cx.caller(), cx.headers()).contains("secret"));
        format!("{:?}", lenders.each_ref().map(|lender| lender.token(cx.caller())))
    });
    let server = builder().tool(borrow).build().unwrap();
    let host = Host::http(&server, HttpOptions::new().authenticator(gate)).await;
    let client = host.client().token("bob-secret").connect().await;
    assert_eq!(client.call("borrow", json!({})).await.text(), r#"[Some("bob-secret"), None]"#);
}

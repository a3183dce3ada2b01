//! Choosing, editing and guarding operations, and finding the API.

use mortise_mcp::auth::require_role;
use mortise_mcp::testing::Client;
use mortise_mcp::{Caller, Context, Server, Tool};
use mortise_openapi::{Api, Description, Edit, Writes};
use serde_json::{Value, json};

use crate::support::{Mock, api, assert_has, client, listed, one};

fn shop() -> Value {
    let tenant = json!({"name": "tenant", "in": "query", "required": true});
    let filter = json!({"name": "filter", "in": "query", "schema": {"type": "object"}});
    let order = json!({"required": ["buyer"], "properties": {"buyer": {"type": "string"}, "item": {"type": "string"}}});
    json!({"openapi": "3.0.3", "components": {"securitySchemes": {"login": {"type": "oauth2"}, "key": {"type": "apiKey", "in": "header", "name": "k"}}},
    "security": [{"login": ["read"]}, {"key": []}],
    "paths": {
        "/health": {"get": {"operationId": "health", "security": []}},
        "/orders": {
            "get": {"operationId": "orders/list", "tags": ["Sales"], "parameters": [tenant, filter]},
            "post": {"operationId": "orders/add", "tags": ["Sales"], "security": [{"login": ["read", "write"]}, {"login": ["admin"]}],
                "requestBody": {"content": {"application/json": {"schema": order}}}},
        },
    }})
}

fn names(api: Api) -> Vec<String> {
    api.import().unwrap().tools().map(str::to_owned).collect()
}

#[test]
fn only_reads_are_exposed_until_the_author_chooses() {
    let api =
        Api::new(Description::parse(shop().to_string()).unwrap()).base_url("http://127.0.0.1:1");
    assert_eq!(
        api.clone().credential("key", "k").import().unwrap().to_string(),
        "Imported 2 tools. Left out 1 operation because writes are off."
    );
    assert_eq!(names(api.clone().edit("orders/add", Edit::new().writes(Writes::Confirm))).len(), 3);
}

#[test]
fn the_report_says_when_a_credential_is_needed_and_none_was_given() {
    let report = |pattern| api(&shop()).include(pattern).import().unwrap().to_string();
    assert_has(report("sales"), "asks for a credential for `login`, and none was given");
    assert_eq!(report("health"), "Imported 1 tool.");
}

#[test]
fn a_pattern_selects_by_name_tag_or_path() {
    for pattern in ["orders_*", "orders/*", "sales", "/ord?rs"] {
        assert_eq!(names(api(&shop()).include(pattern)), ["orders_list", "orders_add"]);
        assert_eq!(names(api(&shop()).exclude(pattern)), ["health"]);
    }
    assert_eq!(
        names(api(&shop()).include("sales").include("health").exclude("*add")),
        ["health", "orders_list"]
    );
    assert_has(
        api(&shop()).exclude("typo").import().unwrap(),
        "No operation has a name, tag or path that fits `typo`.",
    );
}

#[test]
fn an_edit_that_would_have_no_effect_is_a_mistake() {
    assert_has(
        api(&shop()).edit("typo", Edit::new()).import().unwrap_err(),
        "`typo`, which no operation fits",
    );
    let edit = Edit::new().fixed("tenant", "a");
    assert_has(
        api(&shop()).edit("health", edit).import().unwrap_err(),
        "`tenant`, which none of its tools has",
    );
}

#[tokio::test]
async fn edited_tools_stand_beside_an_authors_own() {
    let edit = Edit::new()
        .rename("ping")
        .description("Pings.")
        .auth(require_role("ops"))
        .tool(|it| it.title("Ping"));
    let import = api(&shop()).include("health").edit("health", edit).import().unwrap();
    let own = Tool::new("own", async |cx: Context<u8>| cx.dependencies().to_string());
    let server = Server::builder("shop", "1.0.0", 7_u8)
        .tool(own)
        .group(import.into_group())
        .build()
        .unwrap();
    let anyone = Client::new(&server);
    assert_eq!(anyone.tools().await, ["own"]);
    let list =
        anyone.with_caller(Caller::user("ada").with_roles(["ops"])).request("tools/list", ()).await;
    let ping = &list.raw()["tools"][1];
    assert_eq!([&ping["name"], &ping["description"], &ping["title"]], ["ping", "Pings.", "Ping"]);
}

#[tokio::test]
async fn a_supplied_argument_is_hidden_and_cannot_be_overridden() {
    let mock = Mock::start().await;
    let edit = Edit::new().derived("tenant", |it| it.tenant().into()).fixed("body.buyer", "shop");
    let api = mock.api(&shop()).edit("sales", edit);
    let list = Value::from(listed(&api).await).to_string();
    assert!(!list.contains("tenant") && !list.contains("buyer"), "{list}");

    let ada = client(&api).with_caller(Caller::user("ada").with_tenant("acme"));
    ada.call("orders_list", ()).await.text();
    assert_eq!(mock.only().target, "/orders?tenant=acme");
    ada.call(
        "orders_add",
        json!({"body": {"item": "tea", "buyer": "x", "BUYER": "y", "[buyer]": "z"}}),
    )
    .await
    .text();
    assert_eq!(mock.only().json(), json!({"item": "tea", "buyer": "shop"}));

    assert_eq!(ada.call("orders_list", json!({"tenant": "other"})).await.code(), Some(-32602));
    assert_has(
        ada.call("orders_list", json!({"filter": {"Tenant": "other"}})).await.error().unwrap(),
        "must not have the key",
    );
    assert_has(
        client(&api).call("orders_list", ()).await.error().unwrap(),
        "no `tenant` for this caller",
    );
    assert!(mock.take().is_empty());
}

#[tokio::test]
async fn a_derived_filter_does_not_vanish_when_a_part_of_it_is_null() {
    let mock = Mock::start().await;
    for shape in [|it| json!([it]), |it| json!({"owner": it})] as [fn(Value) -> Value; 2] {
        let edit = Edit::new().fixed("tenant", "a");
        let edit = edit.derived("filter", move |caller| shape(caller.subject().into()));
        let anyone = client(&mock.api(&shop()).edit("orders/list", edit));
        anyone.with_caller(Caller::user("ada")).call("orders_list", ()).await.text();
        assert_has(mock.only().target, "=ada");
        let reply = anyone.call("orders_list", ()).await;
        assert_has(reply.error().unwrap(), "no `filter` for this caller");
        assert!(mock.take().is_empty());
    }

    // JSON can carry a null.
    let edit = Edit::new().fixed("body.buyer", json!({"name": null}));
    client(&mock.api(&shop()).edit("orders/add", edit)).call("orders_add", ()).await.text();
    assert_eq!(mock.only().json(), json!({"buyer": {"name": null}}));
}

/// Rails and PHP read all these names into one nested value, in which the last one wins.
#[tokio::test]
async fn a_key_cannot_replace_a_supplied_parameter_that_has_brackets() {
    let parameters = json!([
        {"name": "where[tenant]", "in": "query"},
        {"name": "where", "in": "query", "style": "deepObject", "schema": {}},
        {"name": "more", "in": "query", "schema": {}},
    ]);
    let mock = Mock::start().await;
    let api = mock.api(&one("3.0.3", "get", "/", json!({"parameters": parameters})));
    let client = client(&api.edit("op", Edit::new().fixed("where[tenant]", "acme")));
    for given in [
        json!({"where": {"tenant": ["other"]}}),
        json!({"where": {"tenant": {"not": "acme"}}}),
        json!({"more": {"where[tenant][]": "other"}}),
    ] {
        assert_has(client.call("op", given).await.error().unwrap(), "must not have the key");
    }
    client.call("op", json!({"where": {"tenants": "a"}})).await.text();
    assert_eq!(mock.only().target, "/?where%5Btenant%5D=acme&where%5Btenants%5D=a");
}

/// Rails and Laravel would take such a `POST` for a `DELETE`, which the author may have excluded.
#[tokio::test]
async fn a_body_names_another_method_only_if_its_description_has_that_field() {
    let mock = Mock::start().await;
    for media_type in
        ["application/json", "application/x-www-form-urlencoded", "multipart/form-data"]
    {
        let call = async |properties: Value, body: Value| {
            let content = json!({media_type: {
                "schema": {"type": "object", "properties": properties},
                "encoding": {"spread": {"explode": true}},
            }});
            let operation = one("3.0.3", "post", "/", json!({"requestBody": {"content": content}}));
            client(&mock.api(&operation)).call("op", json!({"body": body})).await
        };
        let mut bodies = vec![json!({"_method": "DELETE"}), json!({".method": "DELETE"})];
        if media_type != "application/json" {
            bodies.push(json!({"spread": {"_method": "DELETE"}}));
        }
        for body in bodies {
            let reply = call(json!({"name": {}}), body).await;
            assert_has(reply.error().unwrap(), "must not have the key");
        }
        call(json!({"_method": {"enum": ["PUT"]}}), json!({"_method": "PUT"})).await.text();
        assert_has(String::from_utf8_lossy(&mock.only().body), "PUT");
    }
}

#[tokio::test]
async fn the_scopes_of_a_description_can_become_guards() {
    let unguarded = client(&api(&shop())).with_caller(Caller::user("ada").with_scopes([""; 0]));
    assert_eq!(unguarded.tools().await.len(), 3);
    let guarded = client(&api(&shop()).scopes_as_guards());
    assert_eq!(guarded.tools().await.len(), 3);
    for (scopes, expected) in [
        (&["write"][..], &["health"][..]),
        (&["read"], &["health", "orders_list"]),
        (&["admin"], &["health", "orders_add"]),
        (&["read", "write"], &["health", "orders_add", "orders_list"]),
    ] {
        let caller = Caller::user("ada").with_scopes(scopes.iter().copied());
        assert_eq!(guarded.with_caller(caller).tools().await, expected);
    }
}

#[tokio::test]
async fn the_api_is_where_the_description_says() {
    let mock = Mock::start().await;
    let stated =
        |description: &Value| Api::new(Description::parse(description.to_string()).unwrap());
    let mut new = one("3.0.3", "get", "/a", json!({}));
    assert_has(stated(&new).import().unwrap_err(), "it names no server; give a base URL");
    let variables = json!({"stage": {"default": "live", "enum": ["live", "test"]}});
    new["servers"] = json!([{"url": format!("{}/{{stage}}", mock.url), "variables": variables}]);
    let mut old = one("2.0", "get", "/a", json!({}));
    (old["host"], old["basePath"], old["schemes"]) =
        (mock.url["http://".len()..].into(), "/v2".into(), json!(["http"]));
    for (api, expected) in [
        (stated(&new), "/live/a"),
        (stated(&new).server_variable("stage", "test"), "/test/a"),
        (stated(&old), "/v2/a"),
    ] {
        client(&api).call("op", ()).await.text();
        assert_eq!(mock.only().target, expected);
    }
    assert_has(
        stated(&new).server_variable("stage", "x").import().unwrap_err(),
        "not one of `live, test`",
    );
    assert_has(
        stated(&new).server_variable("typo", "x").import().unwrap_err(),
        "has the variable `typo`",
    );
}

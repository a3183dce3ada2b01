//! The importer has its own copy of two things that are private to the core. These tests keep the
//! copies the same.

use mortise_mcp::testing::Client;
use mortise_mcp::{Server, Tool};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::support::{api, listed, with_body};

/// Every format of JSON Schema 2020-12, and some that only OpenAPI has.
const FORMATS: &str = "date-time date time duration email idn-email hostname idn-hostname ipv4 ipv6 \
    uri uri-reference iri iri-reference uuid uri-template json-pointer relative-json-pointer regex \
    byte password";

/// One property that takes any value, and one string of each format.
fn properties() -> Map<String, Value> {
    let string = |format: &str| (format.into(), json!({"type": "string", "format": format}));
    FORMATS.split(' ').map(string).chain([("any".into(), json!({}))]).collect()
}

#[derive(Deserialize)]
struct Input {}

impl JsonSchema for Input {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Input".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "properties": properties()})
    }
}

fn core() -> Client {
    let tool = Tool::new("op", async |_: Input| "");
    Client::new(&Server::builder("test", "1.0.0", ()).tool(tool).build().unwrap())
}

async fn advertised_by_the_core() -> Value {
    core().request("tools/list", ()).await.raw()["tools"][0]["inputSchema"]["properties"].clone()
}

async fn imported() -> Value {
    let body = json!({"type": "object", "properties": properties()});
    let tools = listed(&api(&with_body("3.1.0", body, json!({})))).await;
    tools[0]["inputSchema"]["properties"]["body"]["properties"].clone()
}

#[tokio::test]
async fn any_value_is_spelled_as_the_core_spells_it() {
    let imported = imported().await;
    assert!(imported["any"]["anyOf"].is_array(), "{imported}");
    assert_eq!(imported["any"], advertised_by_the_core().await["any"]);
}

#[tokio::test]
async fn a_format_is_kept_if_and_only_if_the_core_advertises_and_enforces_it() {
    let (core, advertised, imported) = (core(), advertised_by_the_core().await, imported().await);
    for format in FORMATS.split(' ') {
        let is_enforced = core.call("op", json!({format: "( { ~ \\"})).await.code() == Some(-32602);
        let is_kept = imported[format]["format"] == format;
        assert_eq!(is_kept, is_enforced && advertised[format]["format"] == format, "{format}");
    }
}

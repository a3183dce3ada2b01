//! The option that refuses keys which the schema does not describe.

use std::collections::BTreeMap;

use mortise_mcp::{Prompt, ResourceTemplate, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::schema::{Raw, builder, echo, summary};

#[derive(Deserialize, Serialize, JsonSchema)]
struct Search {
    #[serde(alias = "phase")]
    status: Option<String>,
    #[schemars(range(max = 10))]
    page_size: Option<u8>,
    #[serde(default)]
    either: Vec<Search>,
    #[serde(default)]
    labels: BTreeMap<String, Value>,
}

fn rejecting(tool: Tool) -> Raw {
    Raw::new(builder().reject_unknown_arguments().tool(tool))
}

#[tokio::test]
async fn by_default_an_unknown_key_is_dropped() {
    let seen = Raw::of(echo::<Search>()).seen(json!({"state": "open"})).await;
    assert_eq!(seen["status"], Value::Null);
}

#[tokio::test]
async fn an_unknown_key_is_refused_with_the_field_that_is_nearest() {
    let tool = rejecting(echo::<Search>());
    let message = "is not a known field: did you mean `status`?";
    assert_eq!(
        tool.call(json!({"state": "open"})).await["error"]["data"]["issues"],
        json!([{"path": ["state"], "code": "additionalProperties", "message": message}])
    );
    for (sent, summary) in [
        (r#"{"zone":1}"#, "zone: is not a known field"),
        (r#"{"":1}"#, r#"[""]: is not a known field"#),
        (r#"{"sattus":1}"#, "sattus: is not a known field: did you mean `status`?"),
        (r#"{"staus":1}"#, "staus: is not a known field: did you mean `status`?"),
        (r#"{"state":"a","status":"b"}"#, "state: is not a known field"),
        (r#"{"phase":"open"}"#, "phase: is not a known field: use `status`"),
        (
            r#"{"either":[{"pageSize":1}]}"#,
            "either[0].pageSize: is not a known field: did you mean `page_size`?",
        ),
        (
            r#"{"page_size":11,"zone":1}"#,
            "zone: is not a known field; page_size: must be at most 10",
        ),
    ] {
        assert_eq!(tool.refusal(sent).await, summary);
    }
    let many: Value = (0..100).map(|number| (format!("k{number}"), 1)).collect();
    assert!(tool.refusal(many).await.ends_with("; and more"));
}

#[tokio::test]
async fn maps_and_nulls_still_pass_and_the_schema_is_the_same() {
    let tool = rejecting(echo::<Search>());
    let seen = tool.seen(json!({"status": null, "either": null, "labels": {"a": {"b": 1}}})).await;
    assert_eq!(seen["labels"], json!({"a": {"b": 1}}));
    assert_eq!(tool.listed().await, Raw::of(echo::<Search>()).listed().await);
    assert_eq!(rejecting(echo::<Value>()).seen(json!({"any": 1})).await, json!({"any": 1}));
}

#[tokio::test]
async fn it_covers_tools_with_no_input_and_the_top_level_of_a_hand_written_schema() {
    let refusal = rejecting(Tool::new("t", async || "0")).refusal(json!({"state": 1})).await;
    assert_eq!(refusal, "state: is not a known field");

    let given = |more: Value| {
        let mut schema = json!({"type": "object", "properties": {"status": {}}});
        schema.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        rejecting(echo::<Value>().input_schema(schema))
    };
    let sent = json!({"state": 1});
    assert!(given(json!({})).refusal(&sent).await.ends_with("did you mean `status`?"));
    for allowing in [
        json!({"additionalProperties": true}),
        json!({"required": ["state"]}),
        json!({"allOf": [{"properties": {"state": {}}}]}),
        json!({"if": true, "then": {"properties": {"state": {}}}}),
    ] {
        assert_eq!(given(allowing).seen(&sent).await, sent);
    }
}

#[tokio::test]
async fn it_covers_prompts_but_not_the_variables_of_a_template() {
    let prompt = Prompt::new("p", async |_: Search| "");
    let template = ResourceTemplate::new("r", "r://{zone}", async |_: Search| "read");
    let raw = Raw::new(builder().reject_unknown_arguments().prompt(prompt).template(template));
    let reply = raw.request("prompts/get", "p", r#""name":"p","arguments":{"state":"a"}"#).await;
    assert!(summary(&reply, "Invalid prompt arguments: ").ends_with("`status`?"));
    let reply = raw.request("resources/read", "r://a", r#""uri":"r://a""#).await;
    assert_eq!(reply["result"]["contents"][0]["text"], "read");
}

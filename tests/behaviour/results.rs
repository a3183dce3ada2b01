//! Typed results with content of their own, failures that carry data, and results that are stored.

use std::time::{Duration, UNIX_EPOCH};

use mortise_mcp::{
    Annotations, Content, Context, Error, Icon, Message, ResourceContents, ResourceLink, Result,
    Role, Structured, Tool, ToolResult,
};
use serde_json::{Value, json};

use crate::behaviour::builder;
use crate::support::{REVISIONS, everywhere, in_revisions};

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Count {
    #[schemars(range(max = 9))]
    n: u8,
}

async fn count(Count { n }: Count) -> Structured<Count> {
    Structured::new(Count { n: n * 2 }).content("Counted.").meta("com.example/by", "hand")
}

fn texts(result: &Value) -> Vec<&str> {
    result["content"].as_array().unwrap().iter().map(|it| it["text"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn typed_output_has_a_schema_and_travels_with_content_and_meta() {
    everywhere(async |cell| {
        let client =
            cell.connect(&builder().tool(Tool::new("count", count)).build().unwrap()).await;
        let list = client.request("tools/list", json!({})).await;
        assert_eq!(list.result()["tools"][0]["outputSchema"]["properties"]["n"]["maximum"], 9);

        let reply = client.call("count", json!({"n": 2})).await;
        assert_eq!(texts(reply.result()), ["Counted.", r#"{"n":4}"#]);
        assert_eq!(reply.result()["structuredContent"], json!({"n": 4}));
        assert_eq!(reply.result()["_meta"]["com.example/by"], "hand");
        assert_eq!(client.call("count", json!({"n": 5})).await.code(), -32603);
    })
    .await;
}

#[tokio::test]
async fn the_json_text_is_left_out_only_for_clients_that_have_structured_content() {
    in_revisions(&REVISIONS, async |cell| {
        let tool = Tool::new("count", async |input| count(input).await.without_json_text());
        let client = cell.connect(&builder().tool(tool).build().unwrap()).await;
        let reply = client.call("count", json!({"n": 2})).await;
        match cell.revision >= "2025-06-18" {
            true => assert_eq!(texts(reply.result()), ["Counted."]),
            false => assert_eq!(texts(reply.result()), ["Counted.", r#"{"n":4}"#]),
        }
    })
    .await;
}

#[tokio::test]
async fn an_error_results_data_moves_into_its_text_if_it_breaks_the_schema() {
    everywhere(async |cell| {
        let fail = async |data: Value| ToolResult::new(["No.".into()]).structured(data).error();
        let tool = Tool::new("fail", fail)
            .input_schema(json!({"type": "object"}))
            .output_schema(json!({"type": "object", "required": ["n"]}));
        let client = cell.connect(&builder().tool(tool).build().unwrap()).await;

        let reply = client.call("fail", json!({"retry": 5})).await;
        assert_eq!(texts(reply.result()), ["No.", r#"{"retry":5}"#]);
        assert_eq!(reply.result()["isError"], true);
        assert_eq!(reply.result().get("structuredContent"), None);
        let fitting = client.call("fail", json!({"n": 5})).await;
        assert_eq!(fitting.result()["structuredContent"], json!({"n": 5}));
    })
    .await;
}

#[tokio::test]
async fn the_model_sees_the_data_of_a_tools_error_also_from_a_stored_once() {
    async fn fail(cx: Context) -> Result<()> {
        let error = Error::tool("Too many.").with_data(json!({"limit": 3}));
        let failure = cx.once("try", async { Err(error) }).await;
        cx.confirm("confirm", "See the error?").await?;
        failure
    }
    everywhere(async |cell| {
        let missing = async || Err::<(), _>(Error::missing("Gone.").with_data(json!([7])));
        let server = builder().tool(Tool::new("fail", fail)).tool(Tool::new("missing", missing));
        let client = cell.client(&server.build().unwrap()).await;
        let client = client.answering(|_| json!({"action": "decline"})).connect().await;
        assert_eq!(client.call("fail", json!({})).await.text(), "Too many.\n{\"limit\":3}");
        assert_eq!(client.call("missing", json!({})).await.text(), "Gone.\n[7]");
    })
    .await;
}

fn everything() -> ToolResult {
    let hints = Annotations::new().audience([Role::User]).priority(0.5);
    let icon = Icon::new("https://example.com/a.png").sizes(["any"]).for_dark_theme();
    let link = ResourceLink::new("a", "test://a").title("A").size(3).icon(icon).meta("k", 1);
    ToolResult::new([
        Content::text("Hello.")
            .annotations(hints.last_modified(UNIX_EPOCH + Duration::from_secs(1))),
        Content::image([1, 2], "image/png").meta("k", 2),
        Content::audio([3], "audio/wav"),
        Content::link(link),
        Content::resource("test://b", ResourceContents::text("b").mime_type("text/csv")),
        Content::resource("test://c", ResourceContents::blob([4]).meta("k", 3)),
    ])
    .structured(Value::Null)
    .meta("k", 4)
    .without_json_text()
    .error()
}

#[tokio::test]
async fn a_result_from_a_step_is_the_same_in_the_next_round() {
    async fn stored(cx: Context) -> Result<ToolResult> {
        let result = cx.step("make", async { Ok::<_, Error>(everything()) }).await?;
        cx.confirm("confirm", "Sure?").await?;
        Ok(result)
    }
    everywhere(async |cell| {
        let direct = Tool::new("direct", async || everything());
        let server = builder().tool(direct).tool(Tool::new("stored", stored)).build().unwrap();
        let client = cell.client(&server).await.answering(|_| json!({"action": "decline"}));
        let client = client.connect().await;
        let direct = client.call("direct", json!({})).await;
        assert_eq!(client.call("stored", json!({})).await.result(), direct.result());
    })
    .await;
}

/// A `step` or `once` keeps this form inside the state or record whose version it shares.
#[test]
fn a_stored_result_of_version_1_still_opens() {
    let result: ToolResult =
        serde_json::from_str(include_str!("../samples/tool-result-v1.json")).unwrap();
    assert_eq!(result, everything());

    let [_, image, _, link, text, blob] = result.content() else { panic!("{result:?}") };
    assert_eq!((result.text().as_str(), result.is_error()), ("Hello.", true));
    assert_eq!(image.to_media(), Some(("image/png", vec![1, 2])));
    assert_eq!(result.get_structured(), Some(&Value::Null));
    let link = link.as_link().unwrap();
    assert_eq!((link.get_name(), link.get_uri()), ("a", "test://a"));
    let [text, blob] = [text, blob].map(|it| it.as_resource().unwrap().1);
    assert_eq!((text.as_text(), text.get_mime_type()), (Some("b"), Some("text/csv")));
    assert_eq!(blob.to_bytes(), Some(vec![4]));
    assert_eq!(
        json!([image.get_meta("k"), blob.get_meta("k"), result.get_meta("k")]),
        json!([2, 3, 4])
    );

    let message = json!({"role": "assistant", "content": {"type": "text", "text": "Hi."}});
    let message: Message = serde_json::from_value(message).unwrap();
    assert_eq!((message.role(), message), (Role::Assistant, Message::assistant("Hi.")));
}

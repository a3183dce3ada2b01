//! What a caller may not use does not exist for them. `twins` tries this at random.

use mortise_mcp::auth::{require_role, require_user};
use mortise_mcp::{Caller, Limits, Prompt, Resource, ResourceTemplate, Server, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::auth::{builder, tool};
use crate::support::{MODERN, Wire, across, everywhere};

#[derive(Deserialize, JsonSchema)]
struct Input {
    #[schemars(extend("x-mcp-header" = "Id"))]
    id: String,
}

async fn echo(input: Input) -> String {
    input.id
}

async fn text() -> String {
    "text".to_owned()
}

fn for_users() -> Server {
    let suggest = |_, _| async { Ok(vec!["7".to_owned()]) };
    let server = builder()
        .tool(Tool::new("secret", echo).auth(require_user()))
        .prompt(Prompt::new("secret", echo).complete("id", suggest).auth(require_user()))
        .resource(Resource::new("secret", "r://secret", text).auth(require_user()))
        .template(
            ResourceTemplate::new("secrets", "t://{id}", echo)
                .complete("id", suggest)
                .auth(require_user()),
        );
    server.build().unwrap()
}

#[tokio::test]
async fn a_hidden_primitive_is_not_found_before_its_arguments_are_looked_at() {
    let server = for_users();
    everywhere(async |cell| {
        let user = cell.connect_as(&server, Caller::user("ada")).await;
        assert!(
            user.call("secret", json!({})).await.message().starts_with("Invalid tool arguments")
        );

        let stranger = cell.connect(&server).await;
        assert_eq!(stranger.call("secret", json!({})).await.message(), "Tool not found");
        assert_eq!(stranger.prompt("secret", json!({})).await.message(), "Prompt not found");
        for uri in ["r://secret", "t://7"] {
            assert_eq!(stranger.read(uri).await.message(), "Resource not found");
            user.read(uri).await.result();
        }
        for (target, refusal) in [
            (json!({"type": "ref/prompt", "name": "secret"}), "Prompt not found"),
            (json!({"type": "ref/resource", "uri": "t://{id}"}), "Resource not found"),
        ] {
            let params = json!({"ref": target, "argument": {"name": "id", "value": ""}});
            let suggested = user.request("completion/complete", params.clone()).await;
            assert_eq!(suggested.result()["completion"]["values"], json!(["7"]));
            assert_eq!(stranger.request("completion/complete", params).await.message(), refusal);
        }
    })
    .await;
}

#[tokio::test]
async fn a_hidden_tool_is_not_found_before_its_headers_are_looked_at() {
    across(&[Wire::Http], &[MODERN], async |cell| {
        let host = cell.host(&for_users()).await;
        let mismatch = async |caller| {
            let client = host.client().caller(caller).header("mcp-param-id", "8").connect().await;
            client.call("secret", json!({"id": "7"})).await
        };
        assert_eq!(mismatch(Caller::user("ada")).await.with_status(400).code(), -32020);
        assert_eq!(
            mismatch(Caller::anonymous()).await.with_status(200).message(),
            "Tool not found"
        );
    })
    .await;
}

#[tokio::test]
async fn capabilities_depend_on_neither_the_catalogue_nor_the_caller() {
    let (empty, full) = (builder().build().unwrap(), for_users());
    everywhere(async |cell| {
        let greeting = async |server, caller| {
            let client = cell.host(server).await.client().caller(caller).without_handshake();
            let reply = match cell.is_modern() {
                true => client.request("server/discover", json!({})).await,
                false => client.initialize().await,
            };
            assert!(reply.result()["capabilities"]["tools"].is_object());
            reply.raw
        };
        let expected = greeting(&empty, Caller::anonymous()).await;
        assert_eq!(greeting(&full, Caller::anonymous()).await, expected);
        assert_eq!(greeting(&full, Caller::user("ada")).await, expected);
    })
    .await;
}

#[tokio::test]
async fn each_of_many_callers_is_shown_a_list_of_its_own_every_time() {
    let roles = Vec::from_iter((10..30).map(|number| format!("r{number}")));
    let guarded = roles.iter().map(|role| tool(role).auth(require_role(role)));
    let server = guarded.fold(builder().tool(tool("a")), |server, tool| server.tool(tool));
    let server = server.tool(tool("z")).build().unwrap();
    everywhere(async |cell| {
        for role in roles.iter().chain(&roles) {
            let client = cell.connect_as(&server, Caller::user("ada").with_roles([role])).await;
            let reply = client.request("tools/list", json!({})).await;
            let names = reply.result()["tools"].as_array().unwrap().iter().map(|it| &it["name"]);
            assert_eq!(Vec::from_iter(names), ["a", role, "z"]);
        }
    })
    .await;
}

#[tokio::test]
async fn a_page_that_only_hidden_entries_follow_is_the_last() {
    let server = builder().limits(Limits::default().page_size(1));
    let server = server.tool(tool("a")).tool(tool("b").auth(require_user())).build().unwrap();
    everywhere(async |cell| {
        let first_page = async |caller| {
            cell.connect_as(&server, caller).await.request("tools/list", json!({})).await
        };
        assert!(first_page(Caller::user("ada")).await.result().get("nextCursor").is_some());
        assert_eq!(first_page(Caller::anonymous()).await.result().get("nextCursor"), None);
    })
    .await;
}

#[tokio::test]
async fn an_announcement_reaches_only_those_who_can_see_its_primitive() {
    let server =
        builder().tool(tool("secret").auth(require_user())).prompt(Prompt::new("open", text));
    let server = server.build().unwrap();
    everywhere(async |cell| {
        let filter = json!({"toolsListChanged": true, "promptsListChanged": true});
        let mut user =
            cell.connect_as(&server, Caller::user("ada")).await.listen(filter.clone()).await;
        let mut stranger = cell.connect(&server).await.listen(filter).await;
        server.announcer().tool_changed("secret");
        assert_eq!(user.next().await.unwrap()["method"], "notifications/tools/list_changed");
        server.announcer().prompt_changed("open");
        assert_eq!(stranger.next().await.unwrap()["method"], "notifications/prompts/list_changed");
    })
    .await;
}

//! The view and `--skills`. `interop/extensions` shows the view in a browser.

use std::process::Command;

use mortise_extensions::apps::{EXTENSION, MIME_TYPE};
use mortise_mcp::Caller;
use mortise_mcp::testing::matrix;
use project_tools::db::Db;
use serde_json::{Value, json};

const ATLAS: &str = "00000000-0000-4000-8000-000000000001";

#[tokio::test]
async fn the_view_gets_the_latest_deployments_and_the_model_gets_a_sentence() {
    matrix(async |cell| {
        let server = project_tools::server(Db::temporary().unwrap()).build().unwrap();
        let host =
            cell.client(&server).with_extension(EXTENSION, json!({"mimeTypes": [MIME_TYPE]}));
        let atlas = json!({"id": ATLAS});
        let lookup = host.call("lookup-project", &atlas).await;
        assert_eq!(lookup.text(), "Atlas is at version 1.4.0, and at index version 0.");
        assert_eq!(lookup.json::<Value>()["id"], ATLAS);

        let mut last = Value::Null;
        for _ in 0..7 {
            last = host.call("deploy", json!({"id": ATLAS, "target": "staging"})).await.json();
        }
        let history: Value = host.call("recent-deployments", &atlas).await.json();
        let latest = history["latest"].as_array().unwrap();
        assert_eq!((&latest[0], latest.len()), (&last, 6));
        assert_eq!(json!([history["total"], history["can_deploy"]]), json!([7, true]));

        let reader = host.with_caller(Caller::user("bob").with_scopes(["mcp:read"]));
        assert_eq!(
            reader.call("recent-deployments", &atlas).await.json::<Value>()["can_deploy"],
            false
        );
    })
    .await;
}

#[test]
fn skills_are_served_from_the_named_folder_and_a_bad_one_stops_the_start() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("handbook")).unwrap();
    let read = |text: &str| {
        std::fs::write(folder.path().join("handbook/SKILL.md"), text).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_project-tools"));
        command.arg("--skills").arg(folder.path()).args(["read", "skill://handbook/SKILL.md"]);
        command.output().unwrap()
    };
    let good = read("---\nname: handbook\ndescription: How we deploy.\n---\nWith care.\n");
    assert!(String::from_utf8(good.stdout).unwrap().contains("With care."));

    let bad = read("---\nname: handbook\n---\n");
    let error = String::from_utf8(bad.stderr).unwrap();
    assert!(!bad.status.success(), "{error}");
    assert!(error.contains("SKILL.md: its frontmatter has no `description`"), "{error}");
}

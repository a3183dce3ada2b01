//! What the server does, in every era and on every transport.

use mortise_mcp::testing::{Cell, Client, matrix};
use mortise_mcp::{Caller, Capability, LogLevel};
use project_tools::db::{Db, Deployment, Project, Usage};
use serde_json::{Value, json};

const ATLAS: &str = "00000000-0000-4000-8000-000000000001";

fn client(cell: Cell) -> Client {
    cell.client(&project_tools::server(Db::temporary().unwrap()).build().unwrap())
}

async fn deployments(client: &Client) -> Vec<Deployment> {
    client.read(&format!("project://{ATLAS}/deployments")).await.json()
}

#[tokio::test]
async fn a_project_is_found_by_its_id() {
    matrix(async |cell| {
        let client = client(cell);
        let lookup = |id: &str| client.call("lookup-project", json!({"id": id}));

        assert_eq!(lookup(ATLAS).await.json::<Project>().name, "Atlas");
        assert!(lookup("atlas").await.error().unwrap().starts_with("Invalid tool arguments: id"));
        assert!(lookup(&ATLAS.replace('1', "9")).await.error().unwrap().starts_with("No project"));
    })
    .await;
}

#[tokio::test]
async fn one_confirmation_is_one_deployment_to_production() {
    matrix(async |cell| {
        let client = client(cell);
        let deploy = || client.call("deploy", json!({"id": ATLAS, "target": "production"}));

        assert_eq!(deploy().decline("confirm").await.error(), Some("Nothing was deployed."));
        let refused = deploy().answer("confirm", json!({"ok": false})).await;
        assert_eq!(refused.error(), Some("Nothing was deployed."));
        let reply = deploy().answer("confirm", json!({"ok": true})).await;

        assert_eq!(reply.questions()[0].message, "Deploy Atlas 1.4.0 to production?");
        let ids: Vec<_> = deployments(&client).await.iter().map(|it| it.id).collect();
        assert_eq!(ids, [reply.json::<Deployment>().id]);
    })
    .await;
}

#[tokio::test]
async fn deploying_needs_a_scope_and_usage_needs_a_permission() {
    matrix(async |cell| {
        let reader = client(cell).with_caller(Caller::user("bob").with_scopes(["mcp:read"]));
        let ada = Caller::user("ada").with_scopes(["mcp:write"]).with_permissions(["reports:read"]);
        let (admin, staging) = (reader.with_caller(ada), json!({"id": ATLAS, "target": "staging"}));

        assert_eq!(reader.tools().await, ["list-projects", "lookup-project", "reindex"]);
        assert_eq!(reader.call("deploy", &staging).await.error(), Some("Tool not found"));
        assert_eq!(reader.read("reports://usage").await.error(), Some("Resource not found"));

        assert_eq!(admin.call("deploy", &staging).await.json::<Deployment>().target, "staging");
        assert_eq!(admin.read("reports://usage").await.json::<Usage>().deployments, 1);
    })
    .await;
}

#[tokio::test]
async fn reindexing_reports_each_step() {
    matrix(async |cell| {
        let reply = client(cell).call("reindex", json!({"steps": 3})).await;

        let steps: Vec<_> = reply.progress().iter().map(|it| (it.progress, it.total)).collect();
        assert_eq!(steps, [(1.0, Some(3.0)), (2.0, Some(3.0)), (3.0, Some(3.0))]);
        let [log] = reply.logs() else { panic!("{reply:?}") };
        assert_eq!((log.level, &log.data), (LogLevel::Info, &json!("Reindexing in 3 steps.")));
    })
    .await;
}

#[tokio::test]
async fn release_notes_complete_the_id_and_name_the_version() {
    matrix(async |cell| {
        let client = client(cell);
        let typed = json!({
            "ref": {"type": "ref/prompt", "name": "release-notes"},
            "argument": {"name": "id", "value": "0000"},
        });
        let offered: Value = client.request("completion/complete", typed).await.json();
        let id = &offered["completion"]["values"][0];

        let notes = client.prompt("release-notes", json!({"id": id})).await.text();
        assert!(notes.starts_with("Write release notes for Atlas 1.4.0"), "{notes}");
    })
    .await;
}

#[tokio::test]
async fn a_database_of_version_1_still_opens_and_takes_more() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, include_bytes!("samples/projects-v1.sqlite")).unwrap();
    let server = project_tools::server(Db::open(file.path()).unwrap()).build().unwrap();
    let client = Client::new(&server);

    client.call("deploy", json!({"id": ATLAS, "target": "staging"})).await;

    let targets: Vec<_> = deployments(&client).await.into_iter().map(|it| it.target).collect();
    assert_eq!(targets, ["staging", "production", "staging"]);
    let atlas: Project = client.call("lookup-project", json!({"id": ATLAS})).await.json();
    assert_eq!(atlas.index_version, 2);
}

#[tokio::test]
async fn reindexing_runs_as_a_task_for_a_client_that_can_follow_one() {
    let server = project_tools::server(Db::temporary().unwrap()).build().unwrap();
    let client = Client::new(&server).with_capabilities([Capability::Tasks]);
    let reply = client.call("reindex", json!({"steps": 3})).await;
    // Only a task keeps its progress to itself.
    assert_eq!((&*reply.text(), reply.progress()), ("Reindexed in 3 steps.", &[][..]));
}

#[tokio::test]
async fn the_handbook_is_shared_for_a_minute_and_usage_is_not_shared() {
    let server = project_tools::server(Db::temporary().unwrap()).build().unwrap();
    let ada = Caller::user("ada").with_permissions(["reports:read"]);
    let client = Client::new(&server).with_caller(ada);
    for (uri, scope) in [("docs://handbook", "public"), ("reports://usage", "private")] {
        let reply = client.read(uri).await;
        assert_eq!(
            json!([reply.raw()["ttlMs"], reply.raw()["cacheScope"]]),
            json!([60_000, scope])
        );
    }
}

#[tokio::test]
async fn the_deployments_template_completes_the_id() {
    matrix(async |cell| {
        let typed = json!({
            "ref": {"type": "ref/resource", "uri": "project://{id}/deployments"},
            "argument": {"name": "id", "value": ATLAS},
        });
        let offered: Value = client(cell).request("completion/complete", typed).await.json();
        assert_eq!(offered["completion"]["values"], json!([ATLAS]));
    })
    .await;
}

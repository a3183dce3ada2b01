//! An MCP server that keeps projects and deployments in SQLite.

pub mod db;
mod view;

use std::time::Duration;

use mortise_extensions::apps::{self, ToolExt};
use mortise_mcp::auth::require_permission;
use mortise_mcp::{
    Answer, Completion, Error, Json, LogLevel, Prompt, Resource, ResourceTemplate, Result, Server,
    ServerBuilder, Structured, Tool,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::db::{Db, Deployment, Project, Usage};

type Context = mortise_mcp::Context<Db>;

/// Everything that the server offers. `main` adds what its flags say.
pub fn server(db: Db) -> ServerBuilder<Db> {
    let minute = Duration::from_secs(60);
    Server::builder("project-tools", env!("CARGO_PKG_VERSION"), db)
        .instructions("Look up and deploy projects. Read docs://handbook before deploying.")
        .tool(
            Tool::new("list-projects", list_projects)
                .description("List every project.")
                .read_only(),
        )
        .tool(
            Tool::new("lookup-project", lookup)
                .description("Find one project.")
                .read_only()
                .view(&view::deployments()),
        )
        .tool(view::recent_deployments())
        .tool(Tool::new("reindex", reindex).destructive(false).resumable())
        .tool(Tool::new("deploy", deploy).scopes(["mcp:write"]))
        .resource(
            Resource::new("handbook", "docs://handbook", async || include_str!("handbook.md"))
                .description("How to deploy safely.")
                .mime_type("text/markdown")
                .cache_ttl(minute),
        )
        .resource(
            Resource::new("usage", "reports://usage", usage)
                .description("How many projects and deployments there are.")
                .mime_type("application/json")
                .auth(require_permission("reports:read"))
                .cache_ttl(minute),
        )
        .template(
            ResourceTemplate::new("deployments", "project://{id}/deployments", deployments)
                .description("A project's deployments, oldest first.")
                .mime_type("application/json")
                .complete("id", complete_id),
        )
        .prompt(
            Prompt::new("release-notes", release_notes)
                .description("Draft release notes from a project's deployments.")
                .complete("id", complete_id),
        )
}

#[derive(Deserialize, JsonSchema)]
struct ProjectId {
    /// The project's id.
    id: Uuid,
}

#[derive(Serialize, JsonSchema)]
struct Projects {
    projects: Vec<Project>,
}

async fn list_projects(cx: Context) -> Result<Json<Projects>> {
    Ok(Json(Projects { projects: cx.dependencies().projects().await? }))
}

async fn lookup(cx: Context, ProjectId { id }: ProjectId) -> Result<Structured<Project>> {
    let project = find(cx.dependencies(), id).await?;
    if !apps::is_supported(&cx) {
        return Ok(Structured::new(project));
    }
    // The view gets the project, and the model gets this sentence in its place.
    let Project { name, version, index_version, .. } = &project;
    let summary = format!("{name} is at version {version}, and at index version {index_version}.");
    Ok(Structured::new(project).content(summary))
}

async fn find(db: &Db, id: Uuid) -> Result<Project> {
    let unknown = || Error::tool(format!("No project has the id {id}. Try `list-projects`."));
    db.project(id).await?.ok_or_else(unknown)
}

/// Rebuild the search index, reporting progress after each step.
#[derive(Deserialize, JsonSchema)]
struct Reindex {
    /// How many steps to take.
    #[schemars(range(min = 1, max = 1000))]
    steps: u16,
    /// How long each step pauses, in milliseconds.
    #[serde(default)]
    #[schemars(range(max = 1000))]
    delay_ms: u16,
}

async fn reindex(cx: Context, Reindex { steps, delay_ms }: Reindex) -> Result<String> {
    cx.log(LogLevel::Info, format!("Reindexing in {steps} steps."));
    for step in 1..=steps {
        let work = async {
            tokio::select! {
                biased;
                () = cx.cancelled() => return Err(Error::tool("Reindexing was cancelled.")),
                () = tokio::time::sleep(Duration::from_millis(delay_ms.into())) => {}
            }
            tracing::debug!(run = %cx.idempotency_key("reindex"), step, "reindexing");
            let caller = cx.caller().subject().unwrap_or_default();
            Ok(cx.dependencies().reindex_step_for(caller).await?)
        };
        // If another replica takes the task over, it skips the steps that have finished.
        cx.step(&step.to_string(), work).await?;
        cx.progress(step, steps, None);
    }
    Ok(format!("Reindexed in {steps} steps."))
}

/// Deploy a project's current version. Production asks the user to confirm first.
#[derive(Deserialize, JsonSchema)]
struct Deploy {
    /// The project's id.
    id: Uuid,
    /// Where to deploy it.
    target: Target,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Target {
    Staging,
    Production,
}

#[derive(Deserialize, JsonSchema)]
struct Confirm {
    /// Go ahead with the deployment.
    ok: bool,
}

async fn deploy(cx: Context, Deploy { id, target }: Deploy) -> Result<Json<Deployment>> {
    let db = cx.dependencies();
    // A newer version may land while the user thinks, and is not the one that they agreed to.
    let project = cx.step("plan", find(db, id)).await?;
    if target == Target::Staging {
        return ship(&cx, project, "staging").await.map(Json);
    }
    let question = format!("Deploy {} {} to production?", project.name, project.version);
    let Answer::Accepted(Confirm { ok: true }) = cx.ask("confirm", question).await? else {
        return Err(Error::tool("Nothing was deployed."));
    };
    cx.once("apply", ship(&cx, project, "production")).await.map(Json)
}

async fn ship(cx: &Context, project: Project, target: &'static str) -> Result<Deployment> {
    let uri = format!("project://{}/deployments", project.id);
    let deployment = cx.dependencies().deploy(project, target, cx.idempotency_key("apply")).await?;
    cx.announcer().resource_updated(uri);
    Ok(deployment)
}

async fn usage(cx: Context) -> Result<Json<Usage>> {
    Ok(Json(cx.dependencies().usage().await?))
}

async fn deployments(cx: Context, ProjectId { id }: ProjectId) -> Result<Json<Vec<Deployment>>> {
    let db = cx.dependencies();
    db.project(id).await?.ok_or_else(Error::not_found)?;
    Ok(Json(db.deployments(id).await?))
}

async fn release_notes(cx: Context, ProjectId { id }: ProjectId) -> Result<String> {
    let db = cx.dependencies();
    let unknown = || Error::invalid_params(format!("No project has the id {id}."));
    let Project { name, version, .. } = db.project(id).await?.ok_or_else(unknown)?;
    let history = serde_json::to_string_pretty(&db.deployments(id).await?)?;
    Ok(format!("Write release notes for {name} {version} ({id}). Its deployments:\n{history}"))
}

async fn complete_id(cx: Context, typed: Completion) -> Result<Vec<String>> {
    let ids = cx.dependencies().projects().await?.into_iter().map(|project| project.id.to_string());
    Ok(ids.filter(|id| id.starts_with(&typed.value().to_lowercase())).collect())
}

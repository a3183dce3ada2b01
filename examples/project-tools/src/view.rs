//! The page that shows a project's deployments, in hosts that have MCP Apps.

use mortise_extensions::apps::{ToolExt, View};
use mortise_mcp::{Context, Result, Structured, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::db::{Db, Deployment};

const ROWS: u32 = 6;

pub(crate) fn deployments() -> View {
    View::new("ui://project-tools/deployments", include_str!("view.html"))
        .title("Deployments")
        .description("A project's latest deployments, with a button that deploys to staging.")
        .prefers_border(true)
}

/// The page calls this when it opens, and after each deployment. The model never sees it.
pub(crate) fn recent_deployments() -> Tool<Db> {
    Tool::new("recent-deployments", recent).read_only().only_for_views()
}

/// List a project's latest deployments.
#[derive(Deserialize, JsonSchema)]
struct Recent {
    /// The project's id.
    id: Uuid,
}

#[derive(Serialize, JsonSchema)]
struct History {
    /// The newest comes first.
    latest: Vec<Deployment>,
    total: u32,
    /// Whether to offer the button.
    can_deploy: bool,
}

async fn recent(cx: Context<Db>, Recent { id }: Recent) -> Result<Structured<History>> {
    let (latest, total) = cx.dependencies().latest_deployments(id, ROWS).await?;
    let can_deploy = cx.tools().await.iter().any(|tool| tool.name() == "deploy");
    let history = Structured::new(History { latest, total, can_deploy });
    Ok(history.content(format!("Deployments so far: {total}.")).without_json_text())
}

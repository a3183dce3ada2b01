//! The benchmark's tools on rmcp, set up for speed: the router and the list are built once and
//! shared, replies are plain JSON where rmcp allows it, streams have no priming event, and hyper
//! calls the service directly, without axum.

use std::sync::Arc;
use std::time::Duration;

use hyper_util::service::TowerToHyperService;
use peer_common::{Add, Failure, Flags, Length, Search, Sum, Text, fillers, serve};
use rmcp::handler::server::common::schema_for_input;
use rmcp::handler::server::router::tool::{ToolRoute, ToolRouter};
use rmcp::handler::server::wrapper::{Json, Parameters};
use rmcp::model::{
    CacheScope, ListToolsResult, PaginatedRequestParams, ProgressNotificationParam,
    ServerCapabilities, ServerConfig, SubscriptionFilter, Tool,
};
use rmcp::service::{RequestContext, SubscriptionContext};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService, stdio};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use rmcp_macros::{tool, tool_handler, tool_router};
use tokio::sync::Notify;

struct Shared {
    router: ToolRouter<Bench>,
    list: Vec<Tool>,
    changed: Notify,
}

#[derive(Clone)]
struct Bench(&'static Shared);

#[tool_router]
impl Bench {
    #[tool(description = "Add two integers.")]
    fn add(Parameters(Add { a, b }): Parameters<Add>) -> Json<Sum> {
        Json(Sum { sum: a.saturating_add(b) })
    }

    #[tool(description = "Count the bytes of a text.")]
    fn length(Parameters(Text { text }): Parameters<Text>) -> Json<Length> {
        Json(Length { length: text.len() })
    }
}

#[tool_router(router = extras)]
impl Bench {
    #[tool(description = "Report ten steps of progress.")]
    async fn count(context: RequestContext<RoleServer>) -> Result<String, String> {
        let token = context.meta.get_progress_token().ok_or("no progress token")?;
        for step in 1..=10 {
            let progress = ProgressNotificationParam::new(token.clone(), step.into());
            let sent = context.peer.notify_progress(progress.with_total(10.0)).await;
            sent.map_err(|error| error.to_string())?;
        }
        Ok("counted".into())
    }

    #[tool(description = "Tell every listener that the tools changed.")]
    fn announce(&self) -> String {
        self.0.changed.notify_waiters();
        "announced".into()
    }
}

#[tool_handler(router = self.0.router)]
impl ServerHandler for Bench {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().enable_tool_list_changed();
        ServerConfig::new(capabilities.build())
    }

    // The macro's version sorts the tools for every request.
    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let mut list = ListToolsResult::with_all_items(self.0.list.clone());
        (list.ttl_ms, list.cache_scope) = (Some(0), Some(CacheScope::Public));
        Ok(list)
    }

    fn accepted_subscription_filter(
        &self,
        asked: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(asked.supported_by(&self.get_info().capabilities))
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        loop {
            tokio::select! {
                () = context.cancelled() => return Ok(()),
                () = self.0.changed.notified() => {}
            }
            if context.sink().notify_tool_list_changed().await.is_err() {
                return Ok(());
            }
        }
    }
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    let flags = Flags::parse()?;
    let mut router = Bench::tool_router();
    for (name, description) in fillers() {
        let schema = match flags.distinct_schemas {
            true => Arc::new(Search::distinct_schema(&name)),
            false => schema_for_input::<Search>()?,
        };
        // Static text, as the macro would give, so that cloning a tool allocates nothing.
        let tool = Tool::new(&*name.leak(), &*description.leak(), schema);
        router
            .add_route(ToolRoute::new(tool, |Parameters(search): Parameters<Search>| search.run()));
    }
    if flags.extras {
        router.merge(Bench::extras());
    }
    let shared = Shared { list: router.list_all(), router, changed: Notify::new() };
    let bench = Bench(Box::leak(Box::new(shared)));

    let Some(address) = flags.http else {
        bench.serve(stdio()).await?.waiting().await?;
        return Ok(());
    };
    let mut sessions = LocalSessionManager::default();
    sessions.session_config.sse_retry = None;
    // A session scans all the replies that it keeps for resumption, on every message.
    sessions.session_config.completed_cache_ttl = Duration::ZERO;
    let config =
        StreamableHttpServerConfig::default().with_json_response(true).with_sse_retry(None);
    let service = StreamableHttpService::new(move || Ok(bench.clone()), Arc::new(sessions), config);
    serve(&address, TowerToHyperService::new(service)).await
}

//! [`Metrics`]: turns a server's metrics on, and reads them.

use std::fmt;
use std::sync::Arc;

use crate::Server;
use crate::invoke::Core;
use crate::observe::subject::{Labels, OTHER};
use crate::primitive::Kind;
use crate::protocol::Verb;

impl Server {
    /// Turns metrics on, for every transport that serves this server. Until then they cost nothing.
    ///
    /// ```no_run
    /// # async fn run(server: mortise_mcp::Server) -> Result<(), Box<dyn std::error::Error>> {
    /// let admin = tokio::net::TcpListener::bind("127.0.0.1:9090").await?;
    /// tokio::spawn(server.metrics().serve(admin));
    /// server.serve_http("127.0.0.1:8080").await?;
    /// # Ok(()) }
    /// ```
    pub fn metrics(&self) -> Metrics {
        let services = &self.0.services;
        services.meter.turn_on();
        services.store.report_to(&services.meter);
        Metrics(Arc::clone(&self.0))
    }
}

/// A server's metrics, from [`Server::metrics`]. Cheap to clone.
///
/// They name every tool that has been called, hidden ones too, so keep them from clients.
#[derive(Clone)]
pub struct Metrics(Arc<Core>);

impl Metrics {
    /// The metrics in Prometheus's text format, for a route of your own. This asks the store how
    /// full it is, and so can take [`Limits::backend_time`](crate::Limits::backend_time).
    pub async fn render(&self) -> String {
        let (services, quotas, registry) = (&self.0.services, &self.0.quotas, &self.0.registry);
        let (instruments, limits) = (services.meter.turn_on(), &services.limits);
        let report = |limit, used: Option<usize>, max| {
            instruments.set_limit_max(limit, max);
            match used.and_then(|used| used.try_into().ok()) {
                Some(used) => instruments.limit_used(limit).set(used),
                None => instruments.forget_limit_used(limit),
            }
        };

        let tables = services.store.usage().await;
        instruments.set_store_up(tables.iter().all(|(_, count, _)| count.is_ok()));
        for (limit, count, max) in tables {
            report(limit, count.ok(), max);
        }
        for (limit, used, max) in quotas.usage() {
            report(limit, Some(used), max);
        }
        report("memory", Some(services.budget().held()), services.budget().limit().total);
        // The listeners update the connection count themselves. This only makes sure that the gauge
        // exists.
        instruments.limit_used("connections");
        instruments.set_limit_max("connections", limits.connections);

        let registry = registry.load();
        let has = |kind, name: &str| name.is_empty() || registry.get(kind, name).is_some();
        instruments.render(|labels| match labels {
            Labels::Task { tool } => has(Kind::Tool, tool),
            Labels::Request { method, tool, prompt } => {
                let is_built_in = method == OTHER || Verb::in_any_era(method).is_some();
                (is_built_in || has(Kind::Method, method))
                    && has(Kind::Tool, tool)
                    && has(Kind::Prompt, prompt)
            }
        })
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metrics").finish_non_exhaustive()
    }
}

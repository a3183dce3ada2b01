//! `/healthz` and `/readyz`, and stopping without failing a request.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use mortise_mcp::auth::BearerTokens;
use mortise_mcp::{Caller, HttpOptions, Limits, Probes};
use serde_json::json;

use crate::support::{Host, PATIENCE, Reply, within};
use crate::transport::fixture::{add, assert_added, limited, server};
use crate::transport::mounting;
use crate::transport::socket::Socket;

async fn get(host: &Host, path: &str) -> Reply {
    host.request("GET").path(path).send().await
}

async fn readiness_becomes(host: &Host, status: u16) -> Reply {
    within("readiness to change", async {
        loop {
            match get(host, "/readyz").await {
                reply if reply.status == Some(status) => break reply,
                _ => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    })
    .await
}

#[tokio::test]
async fn probes_need_no_token_and_take_any_host_but_only_once_they_are_on() {
    let options = HttpOptions::new().authenticator(BearerTokens::new([("a", Caller::user("ada"))]));
    get(&Host::http(&server().0, options.clone()).await, "/healthz").await.with_status(404);

    let host = Host::http(&server().0, options.probes(Probes::new())).await;
    let from_afar = |path| host.request("GET").path(path).header("host", "10.1.2.3:8080").send();
    assert_eq!(from_afar("/healthz").await.with_status(200).json, json!({"alive": true}));
    assert_eq!(
        from_afar("/readyz").await.with_status(200).json,
        json!({"ready": true, "draining": false, "store": "up", "failedChecks": []})
    );
    from_afar("/mcp").await.with_status(403);
}

#[tokio::test]
async fn a_failing_check_fails_readiness_alone_and_its_error_stays_private() {
    let is_well = Arc::new(AtomicBool::new(true));
    let seen = is_well.clone();
    let check = move || async move { seen.load(SeqCst).then_some(()).ok_or("s3cret".into()) };
    let options = HttpOptions::new().probes(Probes::new().check("database", check));
    let mcp = server().0.http(options).unwrap();
    let app = mcp.paths().fold(axum::Router::new(), |app, it| app.route_service(it, mcp.clone()));
    let host = mounting::serve(app).await;
    readiness_becomes(&host, 200).await;

    is_well.store(false, SeqCst);
    let reply = readiness_becomes(&host, 503).await;
    assert!(reply.json["failedChecks"] == json!(["database"]) && !reply.raw.contains("s3cret"));
    let health = mcp.health().await;
    assert_eq!(health.failed_checks().collect::<Vec<_>>(), ["database"]);
    assert!(!health.is_ready() && !health.is_draining() && health.is_store_up());
    get(&host, "/healthz").await.with_status(200);
    is_well.store(true, SeqCst);
    readiness_becomes(&host, 200).await;
}

#[tokio::test(start_paused = true)]
async fn a_check_that_hangs_or_panics_fails_and_probes_share_one_run() {
    let runs = Arc::new(AtomicUsize::new(0));
    let counted = runs.clone();
    let hangs = move || {
        counted.fetch_add(1, SeqCst);
        std::future::pending()
    };
    let probes = Probes::new().check("hangs", hangs).check("panics", async || panic!("broken"));
    let mcp = server().0.http(HttpOptions::new().probes(probes)).unwrap();
    for health in futures_util::future::join_all((0..20).map(|_| mcp.health())).await {
        assert_eq!(health.failed_checks().collect::<Vec<_>>(), ["hangs", "panics"]);
    }
    assert_eq!(runs.load(SeqCst), 1);
}

#[cfg(feature = "redis")]
#[tokio::test]
async fn a_store_outage_shows_and_fails_readiness_only_if_the_author_asks() {
    // It takes connections and never answers.
    let stalled = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let server = crate::transport::fixture::builder(&Default::default())
        .redis(format!("redis://{}", stalled.local_addr().unwrap()))
        .keys("A".repeat(43))
        .build()
        .unwrap();
    for (probes, status) in [(Probes::new(), 200), (Probes::new().require_store(), 503)] {
        let host = Host::http(&server, HttpOptions::new().probes(probes)).await;
        assert_eq!(get(&host, "/readyz").await.with_status(status).json["store"], "down");
    }
}

#[tokio::test]
async fn a_server_with_too_many_connections_is_still_alive() {
    let server = limited(Limits::default().connections(1)).0;
    let host = Host::http(&server, HttpOptions::new().probes(Probes::new())).await;
    let mut only = Socket::open(host.address()).await;
    only.post(&add(1)).await;
    only.response().await;
    get(&host, "/mcp").await.with_status(503);
    get(&host, "/healthz").await.with_status(200);
}

#[tokio::test]
async fn a_stopping_server_fails_readiness_goes_on_serving_and_says_that_it_will_close() {
    let probes = Probes::new().drain_delay(10 * PATIENCE);
    let host = Host::http(&server().0, HttpOptions::new().probes(probes)).await;
    let mut kept_alive = Socket::open(host.address()).await;
    kept_alive.post(&add(1)).await;
    kept_alive.response().await;

    let meanwhile = async {
        assert_eq!(readiness_becomes(&host, 503).await.json["draining"], true);
        assert_added(&host.connect().await.post(&add(2)).send().await.json, 2);
        kept_alive.post(&add(3)).await;
        let head = kept_alive.until("\r\n\r\n").await;
        assert!(head.starts_with("HTTP/1.1 200") && head.contains("connection: close"), "{head}");
        kept_alive.closed().await;
    };
    tokio::select! {
        () = host.shut_down() => panic!("it stopped before the delay was over"),
        () = meanwhile => {}
    }
}

#[tokio::test]
async fn after_the_delay_streams_end_and_their_connections_are_not_reused() {
    let probes = Probes::new().drain_delay(Duration::from_millis(10));
    let host = Host::http(&server().0, HttpOptions::new().probes(probes)).await;
    let stream = host.connect().await.listen(json!({"toolsListChanged": true})).await;
    let ended = tokio::join!(host.shut_down(), stream.reply()).1;
    assert_eq!(ended.with_status(200).header("connection"), Some("close"));
}

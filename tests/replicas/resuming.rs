//! A resumable task outlives the replica that runs it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use mortise_mcp::auth::require_permission;
use mortise_mcp::{Context, Error, Limits, Result, Server, ServerBuilder, Tool, Transport};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::replicas::fleet::{KEY, OUTCOME_UNKNOWN, Replica, patient, yes};
use crate::replicas::redis_server::RedisServer;
use crate::support::{Client, Host, eventually};

/// What the handlers of all replicas act on.
#[derive(Default)]
struct Work {
    /// Every step that has begun, and 0 for the `once`.
    begun: Mutex<Vec<u32>>,
    /// The last step that may finish. The `once` finishes only at `u32::MAX`.
    allowed: watch::Sender<u32>,
    /// Blocks the thread of the next step that finishes, as if its process were paused.
    freeze_next: AtomicBool,
    frozen: AtomicBool,
}

impl Work {
    async fn run(&self, step: u32, needs: u32) -> Result<u32> {
        self.begun.lock().push(step);
        self.allowed.subscribe().wait_for(|&allowed| allowed >= needs).await?;
        if self.freeze_next.swap(false, SeqCst) {
            self.frozen.store(true, SeqCst);
            while self.frozen.load(SeqCst) {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
        Ok(step)
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Count {
    steps: u32,
    #[serde(default)]
    confirm: bool,
    #[serde(default)]
    act: bool,
}

async fn count(cx: Context<Arc<Work>>, input: Count) -> Result<String> {
    let (work, mut sum) = (cx.dependencies(), 0);
    for step in 1..=input.steps {
        sum += cx.step(&format!("private step {step}"), work.run(step, step)).await?;
    }
    if input.confirm && !cx.confirm("confirm", "Go on?").await? {
        return Err(Error::tool("Stopped."));
    }
    if input.act {
        cx.once("act", work.run(0, u32::MAX)).await?;
    }
    Ok(format!("{sum} for {}", cx.caller().subject().unwrap_or_default()))
}

struct Site {
    redis: RedisServer,
    work: Arc<Work>,
    limits: Limits,
}

impl Site {
    fn new() -> Self {
        let limits = patient().lease(Duration::from_secs(3));
        Self { redis: RedisServer::start(), work: Arc::default(), limits }
    }

    fn bare(&self) -> ServerBuilder<Arc<Work>> {
        let builder = Server::builder("site", "1.0.0", self.work.clone());
        builder.redis(self.redis.url()).keys(KEY).limits(self.limits.clone())
    }

    async fn replica(&self) -> Replica {
        let tool = Tool::new("count", count).resumable().auth(require_permission("secrets"));
        Replica::start(self.bare().tool(tool)).await
    }

    fn allow(&self, step: u32) {
        self.work.allowed.send_replace(step);
    }

    async fn has_begun(&self, steps: &[u32]) {
        eventually(&format!("steps {steps:?}"), async || *self.work.begun.lock() == steps).await;
    }

    /// A task whose replica has died in its third step.
    async fn orphan(&self) -> Value {
        let mut first = self.replica().await;
        self.allow(2);
        let id = start(&first, json!({"steps": 4})).await;
        self.has_begun(&[1, 2, 3]).await;
        first.kill().await;
        id
    }
}

async fn start(replica: &Replica, arguments: Value) -> Value {
    replica.task_client("ada").call("count", arguments).await.result()["taskId"].clone()
}

async fn get(client: &Client, id: &Value) -> Value {
    client.request("tasks/get", json!({"taskId": id})).await.result().clone()
}

async fn settled(replica: &Replica, id: &Value) -> Value {
    let client = replica.task_client("ada");
    eventually("the task to settle", async || get(&client, id).await["status"] != "working").await;
    get(&client, id).await
}

async fn result(replica: &Replica, id: &Value) -> Value {
    let task = settled(replica, id).await;
    assert_eq!(task["status"], "completed", "{task}");
    task["result"]["content"][0]["text"].clone()
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn after_a_crash_a_task_goes_on_from_its_last_step_with_nobody_polling() {
    let site = Site::new();
    let id = site.orphan().await;
    let second = site.replica().await;
    site.allow(4);
    site.has_begun(&[1, 2, 3, 3, 4]).await;
    assert_eq!(result(&second, &id).await, "10 for ada");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_replica_that_shuts_down_finishes_its_step_and_hands_over_without_waiting_for_the_lease()
{
    let hour = Duration::from_secs(3600);
    let site = Site { limits: patient().lease(hour).cancel_grace(hour), ..Site::new() };
    let (first, second) = (site.replica().await, site.replica().await);
    let id = start(&first, json!({"steps": 3})).await;
    site.has_begun(&[1]).await;

    let mut stream = first.task_client("ada").listen(json!({"toolsListChanged": true})).await;
    let finish_step = async {
        while stream.next().await.is_some() {}
        site.allow(1);
    };
    tokio::join!(first.host.shut_down(), finish_step);
    site.allow(3);
    assert_eq!(result(&second, &id).await, "6 for ada");
    site.has_begun(&[1, 2, 3]).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_task_that_waits_for_an_answer_needs_no_process_and_is_stored_encrypted() {
    let site = Site::new();
    let mut first = site.replica().await;
    site.allow(u32::MAX);
    let arguments = json!({"steps": 2, "confirm": true, "act": true, "note": "private"});
    let id = start(&first, arguments).await;
    assert_eq!(settled(&first, &id).await["status"], "input_required");
    eventually("no lease", async || {
        site.redis.query::<Vec<String>>(&["KEYS", "*leases*"]).is_empty()
    })
    .await;
    first.kill().await;

    let second = site.replica().await;
    site.allow(2);
    let answer = json!({"taskId": id, "inputResponses": {"confirm": yes()}});
    second.task_client("ada").request("tasks/update", answer).await.result();
    site.has_begun(&[1, 2, 0]).await;
    for pattern in ["*site:steps:*", "*site:tasks:*"] {
        for key in site.redis.query::<Vec<String>>(&["KEYS", pattern]) {
            let stored: Vec<u8> = site.redis.query(&["GET", &key]);
            let text = String::from_utf8_lossy(&stored);
            assert!(!["private", "secrets", "accept"].iter().any(|it| text.contains(it)), "{text}");
            assert_eq!(text.starts_with("v2:"), key.contains(":tasks:"));
        }
    }
    site.allow(u32::MAX);
    assert_eq!(result(&second, &id).await, "3 for ada");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_crash_inside_once_is_still_an_unknown_outcome() {
    let site = Site::new();
    let mut first = site.replica().await;
    let id = start(&first, json!({"steps": 0, "act": true})).await;
    site.has_begun(&[0]).await;
    first.kill().await;
    site.allow(u32::MAX);
    assert_eq!(settled(&site.replica().await, &id).await["error"]["code"], OUTCOME_UNKNOWN);
    site.has_begun(&[0]).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_replica_that_was_only_paused_can_neither_write_nor_start_anything() {
    let site = Site::new();
    let first = site.replica().await;
    let id = start(&first, json!({"steps": 2, "act": true})).await;
    site.work.freeze_next.store(true, SeqCst);
    site.allow(2);
    eventually("a pause", async || site.work.frozen.load(SeqCst)).await;

    let second = site.replica().await;
    site.has_begun(&[1, 1, 2, 0]).await;
    let entries = || site.redis.query::<Vec<String>>(&["KEYS", "*:steps:*"]).len();
    let before = entries();
    site.work.frozen.store(false, SeqCst);
    // This waits for all that the first replica still runs.
    first.host.shut_down().await;
    assert_eq!(entries(), before);
    site.allow(u32::MAX);
    assert_eq!(result(&second, &id).await, "3 for ada");
    site.has_begun(&[1, 1, 2, 0]).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_task_that_keeps_killing_its_replica_is_given_up() {
    let site = Site::new();
    let site = Site { limits: site.limits.clone().task_attempts(2), ..site };
    let id = site.orphan().await;
    let mut second = site.replica().await;
    site.has_begun(&[1, 2, 3, 3]).await;
    second.kill().await;
    let task = settled(&site.replica().await, &id).await;
    assert!(task["statusMessage"].as_str().unwrap().contains("Limits::task_attempts"), "{task}");
    site.has_begun(&[1, 2, 3, 3]).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn in_an_upgrade_a_replica_without_the_tool_leaves_the_task_and_one_with_other_input_fails_it()
 {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Renamed {
        #[expect(dead_code)]
        count: u32,
    }
    let site = Site::new();
    let id = site.orphan().await;
    let _without = Replica::start(site.bare().tool(Tool::new("other", count).resumable())).await;
    tokio::time::sleep(Duration::from_secs(5)).await;

    let renamed = Tool::new("count", async |_: Renamed| "done").resumable();
    let task = settled(&Replica::start(site.bare().tool(renamed)).await, &id).await;
    let message = task["statusMessage"].as_str().unwrap();
    assert!(message.starts_with("Invalid tool arguments") && message.contains("count"), "{task}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_guard_is_judged_again_on_resuming() {
    let site = Site::new();
    let id = site.orphan().await;
    let stricter = Tool::new("count", count).resumable().auth(require_permission("more"));
    let _stricter = Replica::start(site.bare().tool(stricter)).await;
    let key = site.redis.query::<Vec<String>>(&["KEYS", "*site:tasks:*"]).remove(0);
    eventually("a failure", async || site.redis.query::<String>(&["GET", &key]).contains("failed"))
        .await;
    let task = settled(&site.replica().await, &id).await;
    assert!(task["statusMessage"].as_str().unwrap().contains("may no longer use"), "{task}");
    site.has_begun(&[1, 2, 3]).await;
}

#[cfg(feature = "metrics")]
#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_task_that_waits_for_an_answer_is_counted_only_when_it_ends() {
    let site = Site::new();
    let replica = site.replica().await;
    let metrics = replica.server.metrics();
    let ended = async || {
        eventually("no lease", async || {
            site.redis.query::<Vec<String>>(&["KEYS", "*leases*"]).is_empty()
        })
        .await;
        let text = metrics.render().await;
        let count = text.lines().find(|it| it.starts_with("mortise_task_duration_seconds_count"));
        count.map(|line| line.rsplit(' ').next().unwrap().to_owned())
    };
    let id = start(&replica, json!({"steps": 0, "confirm": true})).await;
    assert_eq!(settled(&replica, &id).await["status"], "input_required");
    assert_eq!(ended().await, None);

    let answer = json!({"taskId": id, "inputResponses": {"confirm": yes()}});
    replica.task_client("ada").request("tasks/update", answer).await.result();
    result(&replica, &id).await;
    assert_eq!(ended().await.as_deref(), Some("1"));
}

/// A handler may trust a caller on stdio, who is the user of its own machine.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_task_from_http_does_not_pass_for_a_local_one_when_a_stdio_process_resumes_it() {
    let site = Site::new();
    let id = site.orphan().await;
    let seen = Arc::new(Mutex::new(None));
    let noted = Arc::clone(&seen);
    let note = async move |cx: Context<Arc<Work>>| {
        *noted.lock() = Some(cx.transport());
        "done"
    };
    let server = site.bare().tool(Tool::new("count", note).resumable()).build().unwrap();
    let _local = Host::stdio(&server).connect().await;
    eventually(&format!("task {id} to resume"), async || seen.lock().is_some()).await;
    assert_eq!(*seen.lock(), Some(Transport::Http));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_bytes_that_steps_store_grow_no_faster_than_their_number() {
    let site = Site::new();
    let replica = site.replica().await;
    site.allow(u32::MAX);
    let mut costs = Vec::new();
    for steps in [100, 800] {
        result(&replica, &start(&replica, json!({"steps": steps})).await).await;
        let stored = site.redis.query::<Vec<String>>(&["KEYS", "*:steps:*"]).into_iter();
        costs.push(stored.map(|key| site.redis.query::<usize>(&["STRLEN", &key])).sum::<usize>());
    }
    assert!(costs[1] - costs[0] < 9 * costs[0], "{costs:?}");
}

/// The sample holds a task that waits for an answer after two steps. Its own time runs out in 2036,
/// so the test gives it more.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_resumable_task_of_version_2_still_resumes() {
    use base64::prelude::{BASE64_STANDARD, Engine};

    let site = Site::new();
    let mut connection = redis::Client::open(site.redis.url()).unwrap().get_connection().unwrap();
    let mut id = Value::Null;
    for line in include_str!("../samples/resumable-task-v2.txt").lines() {
        let (key, value) = line.split_once(' ').unwrap();
        let mut value = BASE64_STANDARD.decode(value).unwrap();
        if key.contains(":tasks:") {
            id = key.rsplit(':').next().into();
            value =
                String::from_utf8(value).unwrap().replace(r#""ttl_ms":"#, r#""ttl_ms":9"#).into();
        }
        redis::Cmd::set(key, value).exec(&mut connection).unwrap();
    }
    let replica = site.replica().await;
    let answer = json!({"taskId": id, "inputResponses": {"confirm": yes()}});
    replica.task_client("ada").request("tasks/update", answer).await.result();
    assert_eq!(result(&replica, &id).await, "3 for ada");
    site.has_begun(&[]).await;
}

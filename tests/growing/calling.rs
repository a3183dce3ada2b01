//! Tools that list and call other tools.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use mortise_mcp::auth::require_role;
use mortise_mcp::{
    Answer, Caller, Capability, Content, Error, InputRequest, InputRequired, Limits, Outcome,
    Result, Server, ServerBuilder, Tool, ToolResult,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::growing::{Confirm, Number, admin, double, guest, names, yes};
use crate::support::{Cell, LEGACY, Logs, MODERN, Wire, eventually, everywhere, in_revisions};

/// The sum of all that was paid.
type Paid = Arc<AtomicU32>;
type Context = mortise_mcp::Context<Paid>;

#[derive(Deserialize, JsonSchema)]
struct Forward {
    tool: String,
    arguments: Option<Value>,
}

async fn forward(cx: Context, Forward { tool, arguments }: Forward) -> Result<ToolResult> {
    cx.call(&tool, arguments).await
}

async fn pay(cx: Context, Number { n }: Number) -> Result<String> {
    if !cx.confirm("confirm", format!("Pay {n}?")).await? {
        return Err(Error::tool("Nothing was paid."));
    }
    cx.once("pay", async { Ok::<_, Error>(cx.dependencies().fetch_add(n, SeqCst)) }).await?;
    Ok(format!("Paid {n}."))
}

fn builder(paid: &Paid) -> ServerBuilder<Paid> {
    Server::builder("composed", "1.0.0", paid.clone())
        .tool(Tool::new("forward", forward))
        .tool(Tool::new("double", double).read_only())
        .tool(Tool::new("pay", pay).unlisted())
        .tool(Tool::new("secret", async || "42").auth(require_role("admin")))
}

fn server() -> Server {
    builder(&Paid::default()).build().unwrap()
}

#[tokio::test]
async fn a_called_tool_is_guarded_and_validated_as_if_the_client_had_called_it() {
    everywhere(async |cell| {
        let host = cell.host(&server()).await;
        let (ada, bob) = (host.connect_as(admin()).await, host.connect_as(guest()).await);
        assert_eq!(ada.call("forward", json!({"tool": "secret"})).await.text(), "42");
        let hidden = bob.call("forward", json!({"tool": "secret"})).await;
        assert_eq!(hidden.result()["isError"], true);
        assert_eq!(hidden.result(), bob.call("forward", json!({"tool": "unknown"})).await.result());

        let doubled = |n| bob.call("forward", json!({"tool": "double", "arguments": {"n": n}}));
        assert_eq!(doubled(2).await.result()["structuredContent"], json!({"n": 4}));
        let error = doubled(101).await.error().clone();
        assert_eq!(error["data"]["issues"][0]["path"], json!(["n"]));
        assert!(
            error["message"].as_str().unwrap().ends_with(r#"of the tool "double")"#),
            "{error}"
        );
    })
    .await;
}

#[tokio::test]
async fn the_log_names_a_called_tool_that_does_not_exist() {
    let logs = Logs::capture();
    let client = Cell { wire: Wire::Stdio, revision: MODERN }.connect(&server()).await;
    client.call("forward", json!({"tool": "doubel"})).await;
    logs.expect("doubel").await;
}

#[tokio::test]
async fn a_called_tool_passes_through_middleware_and_reports_progress() {
    everywhere(async |cell| {
        let steps = async |cx: Context| (1..=2).for_each(|step| cx.progress(step, 2, None));
        let server = builder(&Paid::default()).tool(Tool::new("steps", steps));
        let server = server.middleware(async |_, next| {
            let name = Content::text(next.name());
            let mut response = next.run().await?;
            response.tool_result_mut().unwrap().content_mut().push(name);
            Ok(response)
        });
        let client = cell.connect(&server.build().unwrap()).await;
        let reply = client.start_call("forward", json!({"tool": "steps"})).reply().await;
        assert_eq!(reply.notified("notifications/progress").len(), 2);
        let content = &reply.result()["content"];
        assert_eq!([&content[0]["text"], &content[1]["text"]], ["steps", "forward"]);
    })
    .await;
}

#[tokio::test]
async fn two_calls_of_one_tool_each_ask_and_act_once() {
    async fn twice(cx: Context) -> Result<String> {
        let first = cx.call("pay", Number { n: 1 }).await?.text();
        Ok(first + &cx.call("pay", Number { n: 10 }).await?.text())
    }
    everywhere(async |cell| {
        let paid = Paid::default();
        let server = builder(&paid).tool(Tool::new("twice", twice)).build().unwrap();
        let client = cell.client(&server).await.answering(yes).connect().await;
        let reply = client.call("twice", json!({})).await;
        assert_eq!((reply.text(), reply.questions.len()), ("Paid 1.Paid 10.", 2));
        assert_eq!(paid.load(SeqCst), 11);
    })
    .await;
}

#[tokio::test]
async fn a_call_inside_a_step_does_not_shift_the_keys_of_later_calls() {
    async fn count(cx: Context, Number { n }: Number) -> Result<()> {
        cx.once("add", async { Ok::<_, Error>(cx.dependencies().fetch_add(n, SeqCst)) }).await?;
        Ok(())
    }
    async fn both(cx: Context) -> Result<&'static str> {
        cx.step("first", cx.call("count", Number { n: 1 })).await?.content();
        cx.call("count", Number { n: 10 }).await?.content();
        cx.confirm("confirm", "Done?").await?;
        Ok("Done.")
    }
    everywhere(async |cell| {
        let paid = Paid::default();
        let server = builder(&paid).tool(Tool::new("count", count)).tool(Tool::new("both", both));
        let client = cell.client(&server.build().unwrap()).await.answering(yes).connect().await;
        assert_eq!(client.call("both", json!({})).await.text(), "Done.");
        assert_eq!(paid.load(SeqCst), 11);
    })
    .await;
}

#[tokio::test]
async fn an_answer_is_never_used_for_a_call_with_other_arguments() {
    everywhere(async |cell| {
        let (paid, rounds) = (Paid::default(), Paid::default());
        let drifting = async move |cx: Context| {
            cx.call("pay", Number { n: rounds.fetch_add(1, SeqCst) + 1 }).await
        };
        let server = builder(&paid).tool(Tool::new("drifting", drifting)).build().unwrap();
        let client = cell.client(&server).await.answering(yes).connect().await;
        let reply = client.call("drifting", json!({})).await;
        assert!(reply.message().contains("other arguments than in an earlier round"));
        assert_eq!(paid.load(SeqCst), 0);
    })
    .await;
}

#[tokio::test]
async fn a_called_tool_can_ask_by_hand_round_after_round() {
    async fn by_hand(cx: Context) -> Result<Outcome<String>> {
        cx.step("same key in each run", async { Ok::<_, Error>(()) }).await?;
        let ask = |n: u8| {
            InputRequired::request("ok", InputRequest::form::<Confirm>("Sure?")).and_state(n)
        };
        Ok(match (cx.request_state::<u8>(), cx.unverified_answer("ok")) {
            (None, _) => InputRequired::state(0).into(),
            (Some(0), _) => ask(1).into(),
            (Some(1), Some(Answer::Accepted(Confirm { ok: true }))) => ask(2).into(),
            (state, answer) => Outcome::Complete(format!("{state:?} {}", answer.is_some())),
        })
    }
    everywhere(async |cell| {
        let server = builder(&Paid::default()).tool(Tool::new("by-hand", by_hand));
        let client = cell.client(&server.build().unwrap()).await.answering(yes).connect().await;
        let reply = client.call("forward", json!({"tool": "by-hand"})).await;
        assert_eq!((reply.text(), reply.questions.len()), ("Some(2) true", 2));
    })
    .await;
}

#[tokio::test]
async fn a_result_that_is_marked_as_an_error_stops_the_calling_tool() {
    everywhere(async |cell| {
        let refuse = async || ToolResult::new(["No.".into()]).structured(json!({"why": 1})).error();
        let outer = async |cx: Context| cx.call("refuse", ()).await.map(|_| "went on");
        let server = builder(&Paid::default()).tool(Tool::new("refuse", refuse));
        let client = cell.connect(&server.tool(Tool::new("outer", outer)).build().unwrap()).await;
        assert_eq!(client.call("outer", json!({})).await.text(), "No.\n{\"why\":1}");
    })
    .await;
}

#[tokio::test]
async fn a_chain_of_calls_is_bounded() {
    async fn descend(cx: Context) -> Result<ToolResult> {
        cx.dependencies().fetch_add(1, SeqCst);
        cx.call("descend", ()).await
    }
    everywhere(async |cell| {
        let runs = Paid::default();
        let server = builder(&runs).tool(Tool::new("descend", descend));
        let server = server.limits(Limits::default().call_depth(3)).build().unwrap();
        let reply = cell.connect(&server).await.call("descend", json!({})).await;
        assert!(reply.message().contains("`Limits::call_depth`"), "{}", reply.raw);
        assert_eq!(runs.load(SeqCst), 4);
    })
    .await;
}

#[tokio::test]
async fn a_handler_lists_what_its_caller_would_be_shown() {
    async fn list(cx: Context) -> String {
        let tools = cx.tools().await;
        let mark = |read_only| if read_only { "?" } else { "" };
        tools.iter().map(|it| format!("{}{} ", it.name(), mark(it.is_read_only()))).collect()
    }
    everywhere(async |cell| {
        let server = builder(&Paid::default()).tool(Tool::new("list", list)).build().unwrap();
        let host = cell.host(&server).await;
        let (ada, bob) = (host.connect_as(admin()).await, host.connect_as(guest()).await);
        assert_eq!(ada.call("list", json!({})).await.text(), "double? forward list secret ");
        assert_eq!(bob.call("list", json!({})).await.text(), "double? forward list ");
    })
    .await;
}

#[tokio::test]
async fn an_unlisted_tool_can_be_called_by_name() {
    everywhere(async |cell| {
        let client = cell.client(&server()).await.answering(yes).connect().await;
        assert_eq!(names(&client, "tools").await, ["double", "forward"]);
        assert_eq!(client.call("pay", json!({"n": 3})).await.text(), "Paid 3.");
    })
    .await;
}

#[tokio::test]
async fn a_primitive_can_be_listed_only_to_clients_that_can_use_it() {
    everywhere(async |cell| {
        let server = Server::builder("picky", "1.0.0", ())
            .tool(Tool::new("plain", async || ()))
            .tool(Tool::new("sign-in", async || ()).listed_if(Capability::Url))
            .tool(Tool::new("view", async || "Shown.").listed_if_extension("com.example/views"));
        let host = cell.host(&server.build().unwrap()).await;
        for (declared, expected) in [
            (json!({}), &["plain"][..]),
            (json!({"elicitation": {"url": {}}}), &["plain", "sign-in"]),
            (json!({"extensions": {"com.example/views": {}}}), &["plain", "view"]),
        ] {
            let client = host.client().capabilities(declared).connect().await;
            assert_eq!(names(&client, "tools").await, expected);
            assert_eq!(client.call("view", json!({})).await.text(), "Shown.");
            let list = client.request("tools/list", json!({})).await;
            assert!(!cell.is_modern() || list.result()["cacheScope"] == "private");
        }
    })
    .await;
}

#[tokio::test]
async fn a_timeout_stops_the_handler_and_what_it_spawned_but_not_a_once() {
    async fn slow(cx: Context) -> Result<()> {
        let (spawned, paid) = (cx.clone(), cx.dependencies());
        let stopped = tokio::spawn(async move { spawned.cancelled().await });
        cx.once("pay", async { stopped.await.map(|()| paid.fetch_add(1, SeqCst)) }).await?;
        std::future::pending().await
    }
    everywhere(async |cell| {
        let paid = Paid::default();
        let server =
            builder(&paid).tool(Tool::new("slow", slow).timeout(Duration::from_millis(20)));
        let reply = cell.connect(&server.build().unwrap()).await.call("slow", json!({})).await;
        assert_eq!(reply.result()["isError"], true);
        assert!(reply.text().contains("stopped after 20ms"), "{}", reply.raw);
        eventually("the end of the once", async || paid.load(SeqCst) == 1).await;
    })
    .await;
}

#[tokio::test]
async fn a_called_tools_timeout_leaves_the_calling_tool_running() {
    in_revisions(&[MODERN], async |cell| {
        let stuck = Tool::new("stuck", std::future::pending::<()>);
        let outer = async |cx: Context| {
            let failed = cx.call("stuck", ()).await.is_err();
            format!("failed: {failed}, cancelled: {}", cx.is_cancelled())
        };
        let server = builder(&Paid::default()).tool(stuck.timeout(Duration::from_millis(1)));
        let client = cell.connect(&server.tool(Tool::new("outer", outer)).build().unwrap()).await;
        assert_eq!(client.call("outer", json!({})).await.text(), "failed: true, cancelled: false");
    })
    .await;
}

#[tokio::test]
async fn a_failed_call_that_is_tried_again_acts_once_even_if_a_resend_needs_no_second_try() {
    in_revisions(&[MODERN], async |cell| {
        let (paid, tries) = (Paid::default(), Paid::default());
        let flaky = async move |cx: Context| {
            if tries.fetch_add(1, SeqCst) == 0 {
                return Err(Error::tool("Try again."));
            }
            cx.once("pay", async { Ok::<_, Error>(cx.dependencies().fetch_add(1, SeqCst)) })
                .await?;
            Ok(cx.idempotency_key("pay"))
        };
        let retrying = async |cx: Context| {
            cx.confirm("confirm", "Pay?").await?;
            match cx.call("flaky", ()).await {
                Err(_) => cx.call("flaky", ()).await,
                done => done,
            }
        };
        let server =
            builder(&paid).tool(Tool::new("flaky", flaky)).tool(Tool::new("retrying", retrying));
        let client = cell.connect(&server.build().unwrap()).await;
        let state = client.call("retrying", json!({})).await.result()["requestState"].clone();
        let answers = json!({"confirm": yes(&state)});
        let params = json!({"name": "retrying", "requestState": state, "inputResponses": answers});
        let first = client.request("tools/call", params.clone()).await;
        assert_eq!(client.request("tools/call", params).await.text(), first.text());
        assert_eq!(paid.load(SeqCst), 1);
    })
    .await;
}

#[tokio::test]
async fn a_once_outlasts_its_dropped_call_and_a_question_waits_for_its_end() {
    everywhere(async |cell| {
        let (paid, started, gate) =
            (Paid::default(), Arc::new(Notify::new()), Arc::new(Notify::new()));
        let (on_start, opened) = (started.clone(), gate.clone());
        let slow = async move |cx: Context| {
            let work = async {
                on_start.notify_one();
                opened.notified().await;
                Ok::<_, Error>(cx.dependencies().fetch_add(1, SeqCst))
            };
            cx.once("pay", work).await.map(drop)
        };
        let impatient = async move |cx: Context| {
            tokio::select! {
                _ = cx.call("slow", ()) => {}
                () = started.notified() => gate.notify_one(),
            }
            cx.confirm("confirm", "Go on?").await.map(|_| "Done.")
        };
        let server =
            builder(&paid).tool(Tool::new("slow", slow)).tool(Tool::new("impatient", impatient));
        let client = cell.client(&server.build().unwrap()).await.answering(yes).connect().await;
        assert_eq!(client.call("impatient", json!({})).await.text(), "Done.");
        assert_eq!(paid.load(SeqCst), 1);
    })
    .await;
}

#[tokio::test]
async fn whoever_answers_a_called_tools_question_must_pass_its_guard() {
    for revision in [LEGACY, MODERN] {
        let paid = Paid::default();
        let server =
            builder(&paid).tool(Tool::new("guarded", pay).auth(require_role("admin"))).tool(
                Tool::new("outer", async |cx: Context| cx.call("guarded", Number { n: 1 }).await)
                    .task(),
            );
        let host = Cell { wire: Wire::Http, revision }.host(&server.build().unwrap()).await;
        let declared =
            json!({"elicitation": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}});
        let client = |caller| host.client().caller(caller).capabilities(declared.clone());
        let (ada, demoted) = (client(admin()).connect().await, client(Caller::user("ada")));
        let mut call = ada.start_call("outer", json!({}));
        if revision == LEGACY {
            let question = call.next().await.unwrap();
            let demoted = demoted.header("mcp-session-id", ada.session().unwrap());
            demoted.without_handshake().answer(&question, yes(&question)).await;
            assert_eq!(call.reply().await.message(), "Tool not found");
        } else {
            let id = call.reply().await.result()["taskId"].clone();
            let poll = async || ada.request("tasks/get", json!({"taskId": id})).await;
            eventually("the question", async || poll().await.result()["status"] != "working").await;
            let update = json!({"taskId": id, "inputResponses": {"guarded/confirm": yes(&id)}});
            let refused = demoted.connect().await.request("tasks/update", update).await;
            assert_eq!(refused.message(), "Task not found");
            assert_eq!(poll().await.result()["status"], "input_required");
        }
        assert_eq!(paid.load(SeqCst), 0);
    }
}

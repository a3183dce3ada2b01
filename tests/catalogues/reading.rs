//! Who can read the rest of a cut result, and for how long.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use mortise_mcp::auth::require_role;
use mortise_mcp::{Caller, Catalogue, Context, Limits, Result, Tool};
use serde_json::json;

use crate::catalogues::{admin, all_pages, builder, listed, names, next_page, notice};
use crate::support::{Cell, MODERN, Wire, eventually, everywhere, in_revisions};

const LIMIT: usize = 50_000;
const CELL: Cell = Cell { wire: Wire::Stdio, revision: MODERN };
const GONE: &str = "There is no such result. It may have expired: call its tool again.";

fn big() -> Tool {
    Tool::new("big", async || "a".repeat(3 * LIMIT)).result_size(LIMIT)
}

#[tokio::test]
async fn pages_can_be_read_again_in_any_order_and_the_tool_runs_once() {
    let runs = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&runs);
    let tool = Tool::new("big", async move || {
        counter.fetch_add(1, SeqCst);
        (0..40_000).map(|n| format!("{n}\n")).collect::<String>()
    });
    let client = CELL.connect(&builder().tool(tool).result_size(LIMIT).build().unwrap()).await;
    let pages = all_pages(&client, "big", LIMIT).await;
    let id = &pages[0]["_meta"]["mortise/page"]["id"];
    let read =
        async |page: usize| client.call("read_result", json!({"id": id, "page": page})).await;
    for (index, page) in pages.iter().enumerate().rev() {
        assert_eq!(read(index + 1).await.result()["content"][0], page["content"][0]);
    }
    for past in [pages.len() + 1, 4_000_000_000] {
        assert_eq!(read(past).await.text(), format!("This result has only {} pages.", pages.len()));
    }
    assert_eq!(read(0).await.code(), -32602);
    for id in ["", ".", "a.0", "a.1", "é.99999999999999999999999"] {
        assert_eq!(client.call("read_result", json!({"id": id, "page": 2})).await.text(), GONE);
    }
    assert_eq!(runs.load(SeqCst), 1);
}

#[tokio::test]
async fn only_the_same_caller_reads_on_and_only_while_the_guard_holds() {
    everywhere(async |cell| {
        let server = builder().tool(big().auth(require_role("admin"))).build().unwrap();
        let host = cell.host(&server).await;
        let first = host.connect_as(admin()).await.call("big", json!({})).await;
        let next = next_page(first.result()).unwrap();
        for caller in [Caller::user("bob").with_roles(["admin"]), Caller::user("ada")] {
            let reply = host.connect_as(caller).await.call("read_result", next.clone()).await;
            assert_eq!(reply.text(), GONE);
        }
        let reply = host.connect_as(admin()).await.call("read_result", next).await;
        assert!(notice(reply.result()).starts_with("[Page 2 of 4."));
    })
    .await;
}

#[tokio::test]
async fn a_tool_added_later_brings_the_reader_and_takes_its_guarded_pages_when_it_goes() {
    let catalogue = Catalogue::new();
    let client = CELL.connect_as(&builder().catalogue(&catalogue).build().unwrap(), admin()).await;
    for (tool, outlives) in [(big(), true), (big().auth(require_role("admin")), false)] {
        catalogue.insert(tool).unwrap();
        assert_eq!(names(&listed(&client).await), ["big", "read_result"]);
        let next = next_page(client.call("big", json!({})).await.result()).unwrap();
        catalogue.remove_tool("big");
        let reply = client.call("read_result", next).await;
        assert_eq!(reply.result()["isError"].is_null(), outlives);
    }
}

#[tokio::test]
async fn pages_expire() {
    let limits = Limits::default().result_lifetime(Duration::from_millis(20));
    let client = CELL.connect(&builder().tool(big()).limits(limits).build().unwrap()).await;
    let next = next_page(client.call("big", json!({})).await.result()).unwrap();
    eventually("the pages to expire", async || {
        let reply = client.call("read_result", next.clone()).await;
        reply.result()["content"][0]["text"] == GONE
    })
    .await;
}

#[tokio::test]
async fn a_result_that_cannot_be_kept_says_so_and_holds_no_room() {
    let huge = Tool::new("huge", async || "a".repeat(10 * LIMIT)).result_size(LIMIT);
    let server = builder().tool(big()).tool(huge).limits(Limits::default().results(100, 2));
    let client = CELL.connect_as(&server.build().unwrap(), admin()).await;
    let pages = all_pages(&client, "huge", LIMIT).await;
    assert_eq!((pages.len(), pages[0].get("isError")), (1, None));
    assert!(notice(&pages[0]).contains("The rest could not be kept. Ask for less"));
    assert_eq!(all_pages(&client, "big", LIMIT).await.len(), 4);
}

#[tokio::test]
async fn anonymous_callers_together_have_one_callers_share_of_the_kept_results() {
    let server = builder().tool(big()).limits(Limits::default().results(4, 2)).build().unwrap();
    let host = Cell { wire: Wire::Http, ..CELL }.host(&server).await;
    for (caller, is_kept) in
        [(Caller::anonymous(), true), (Caller::anonymous(), false), (admin(), true)]
    {
        let reply = host.connect_as(caller).await.call("big", json!({})).await;
        assert_eq!(next_page(reply.result()).is_some(), is_kept);
    }
}

#[tokio::test]
async fn middleware_and_other_tools_get_the_whole_result() {
    let measure = async |cx: Context| -> Result<String> {
        Ok(cx.call("big", ()).await?.text().len().to_string())
    };
    let censored = big().middleware(async |_, next| {
        let mut response = next.run().await?;
        let text = response.tool_result_mut().unwrap().content_mut()[0].as_text_mut().unwrap();
        *text = text.replace('a', "#");
        Ok(response)
    });
    let server = builder().tool(censored).tool(Tool::new("measure", measure)).build().unwrap();
    let client = CELL.connect(&server).await;
    assert_eq!(client.call("measure", json!({})).await.text(), (3 * LIMIT).to_string());
    let pages = all_pages(&client, "big", LIMIT).await;
    assert!(pages[3]["content"][0]["text"].as_str().unwrap().starts_with("###"));
}

#[tokio::test]
async fn a_tasks_result_is_cut_too() {
    in_revisions(&[MODERN], async |cell| {
        let tasks = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
        let server = builder().tool(big().task()).build().unwrap();
        let client = cell.client(&server).await.capabilities(tasks).connect().await;
        let poll = json!({"taskId": client.call("big", json!({})).await.result()["taskId"]});
        let mut next = None;
        eventually("the task's result", async || {
            next = next_page(&client.request("tasks/get", poll.clone()).await.result()["result"]);
            next.is_some()
        })
        .await;
        let reply = client.call("read_result", next.unwrap()).await;
        assert!(notice(reply.result()).starts_with("[Page 2 of 4."));
    })
    .await;
}

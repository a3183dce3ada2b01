//! `list`, `call`, `read` and `prompt`: the commands that are requests by a caller.

use clap::ArgMatches;
use serde_json::{Map, Value, json};

use super::arguments::Arguments;
use super::exit::{Exit, INTERRUPTED, failed, mistaken};
use super::hidden::{self, CAPABILITIES};
use super::matches::{all, one};
use super::output::{Out, say};
use super::render;
use super::terminal::Terminal;
use crate::primitive::{Kind, Purpose};
use crate::transport::driver::{Driver, Failure, InProcess, stringify_arguments, text};
use crate::transport::{drain, termination};
use crate::{Caller, Revision, Server};

/// Each list's method, and the key of its entries.
const LISTS: [(&str, &str); 4] = [
    ("tools/list", "tools"),
    ("prompts/list", "prompts"),
    ("resources/list", "resources"),
    ("resources/templates/list", "resourceTemplates"),
];

pub(super) async fn run(
    server: &Server,
    caller: Caller,
    (command, given): (&str, &ArgMatches),
    terminal: Terminal,
    out: &mut Out,
) -> Result<(), Exit> {
    let interruption = termination().map_err(|error| failed(format!("{error:?}")))?;
    let is_store_ignored = !server.0.services.store.is_shared() && command != "list";
    if is_store_ignored && std::env::var_os("MORTISE_STORE").is_some_and(|it| !it.is_empty()) {
        say("warning: MORTISE_STORE is for `serve`. This command keeps its records in memory.");
    }
    let wire = InProcess::new(server, caller.clone());
    let endpoint = wire.endpoint.clone();
    let driver = Driver::new(Box::new(wire), Revision::ALL[0], &CAPABILITIES);
    let mut requester = Requester { server, caller, driver, terminal };
    let result = tokio::select! {
        result = requester.result(command, given) => result,
        () = interruption => Err(Exit(INTERRUPTED, "interrupted".to_owned())),
    };
    if result.is_ok() {
        requester.terminal.report_unused_answers();
    }
    let omission = result.as_ref().ok().and_then(|result| omission(server, command, result));
    // This cancels a call that still runs, and takes the progress bar off the screen.
    drop(requester);
    let shown = result.and_then(|result| show(command, &result, given.get_flag("json"), out));
    omission.into_iter().for_each(say);
    endpoint.end_of_input();
    drain(&endpoint, server.limits(), async {}).await;
    shown
}

/// A command prints what a client would get, and that may be less than its user expects.
fn omission(server: &Server, command: &str, result: &Value) -> Option<&'static str> {
    let registry = server.0.registry.load();
    if command == "list" && registry.all(Kind::Tool).any(|it| it.purpose == Purpose::Forwarder) {
        return Some("note: clients find the other tools by search. `snapshot` prints them all.");
    }
    let is_paged = result["_meta"].get("mortise/page").is_some();
    is_paged.then_some("warning: this is not the whole result, which is larger than `result_size`.")
}

fn show(command: &str, result: &Value, as_json: bool, out: &mut Out) -> Result<(), Exit> {
    let is_error = result["isError"] == true;
    match command {
        _ if as_json => out.json(result)?,
        _ if is_error => {}
        "list" => out.line(&render::table(result))?,
        "read" => render::contents(result, out)?,
        "prompt" => out.line(&render::messages(result))?,
        _ => out.line(&render::tool_result(result))?,
    }
    if is_error { Err(failed(text(result))) } else { Ok(()) }
}

struct Requester<'a> {
    server: &'a Server,
    caller: Caller,
    driver: Driver,
    terminal: Terminal,
}

impl Requester<'_> {
    async fn result(&mut self, command: &str, given: &ArgMatches) -> Result<Value, Exit> {
        let (method, kind, id) = match command {
            "call" => ("tools/call", Kind::Tool, "TOOL"),
            "prompt" => ("prompts/get", Kind::Prompt, "NAME"),
            "read" => ("resources/read", Kind::Resource, "URI"),
            _ => {
                let mut lists = Map::new();
                for list in LISTS {
                    lists.insert(list.1.to_owned(), self.list(list).await?.into());
                }
                return Ok(lists.into());
            }
        };
        let target = one::<String>(given, id);
        let hint = hidden::explain(self.server, &self.caller, kind, target).await;
        let params = match kind {
            Kind::Resource => json!({"uri": target}),
            _ => {
                let arguments = self.arguments(kind, target, given, hint.is_some())?;
                json!({"name": target, "arguments": arguments})
            }
        };
        let outcome = self.driver.request(method, params, &mut self.terminal).await;
        outcome.map_err(|failure| match (Exit::from(failure), hint) {
            (Exit(status, cause), Some(hint)) => Exit(status, format!("{cause}\n{hint}")),
            (exit, None) => exit,
        })
    }

    async fn list(&mut self, (method, key): (&str, &str)) -> Result<Vec<Value>, Exit> {
        Ok(self.driver.list(method, key, &mut self.terminal).await?)
    }

    fn arguments(
        &self,
        kind: Kind,
        name: &str,
        given: &ArgMatches,
        is_hidden: bool,
    ) -> Result<Map<String, Value>, Exit> {
        let arguments = Arguments::parse(all(given, "ARGUMENTS")).map_err(mistaken)?;
        // As on the wire, the access check comes before any complaint about the arguments.
        let entry = self.server.0.registry.load().get(kind, name).cloned();
        let mut arguments = match entry.filter(|_| !is_hidden) {
            Some(entry) => arguments.typed(&entry).map_err(mistaken)?,
            None => arguments.given,
        };
        if kind == Kind::Prompt {
            stringify_arguments(&mut arguments);
        }
        Ok(arguments)
    }
}

impl From<Failure> for Exit {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(error) => failed(error["message"].as_str().unwrap_or_default()),
            Failure::Stuck(cause) => failed(cause),
        }
    }
}

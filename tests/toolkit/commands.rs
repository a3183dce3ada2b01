//! The commands, with pipes for standard streams.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::toolkit::diff::save;
use crate::toolkit::fixture::GARISH;
use crate::toolkit::process::{Ran, command, run};

#[test]
fn with_no_command_it_serves_stdio_as_the_given_caller() {
    let mut command = command(&["--as-clerk"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {
        "name": "who",
        "_meta": {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        },
    }});
    writeln!(child.stdin.take().unwrap(), "{call}").unwrap();
    let reply = Ran::of(child.wait_with_output().unwrap()).json();
    assert_eq!(reply["result"]["structuredContent"][0], "ada");
}

#[test]
fn the_authors_flags_are_typed_and_stand_on_either_side_of_a_command() {
    assert_eq!(
        run(&["--tag", "a,b", "--as-clerk", "call", "--tag=c", "flags"]).json(),
        json!({"schemas": null, "edition": null, "as_clerk": true, "tag": ["a,b", "c"], "path": null})
    );
    run(&["list", "--edition", "3"]).fails(2, "--edition: ");
    run(&["--edition", "1", "list", "--edition", "2"])
        .fails(2, "--edition was given more than once");
}

#[test]
fn list_shows_every_page_of_what_the_caller_can_see() {
    let table = run(&["list"]).succeeds();
    let rows: Vec<_> = table.lines().map(|it| it.split_whitespace().collect::<Vec<_>>()).collect();
    let has = |row: &str| rows.iter().any(|it| it.join(" ") == row);
    assert!(has("tool order item count [gift] [sizes] Repeat an order."), "{table}");
    assert!(has("prompt turns to") && has("resource shop://logo") && has("template up://{to}"));

    let sees = |flags: &[&str], name: &str| {
        let lists = run(&[&["list", "--json"], flags].concat()).json();
        lists["tools"].as_array().unwrap().iter().any(|tool| tool["name"] == name)
    };
    assert!(sees(&[], "pay") && sees(&["--scopes", "browse, pay"], "pay"));
    assert!(!sees(&["--scopes", "browse"], "pay") && !sees(&["--scopes", ""], "pay"));
    assert!(!sees(&[], "who") && sees(&["--as-clerk"], "who"));
}

#[test]
fn whoever_runs_a_command_is_told_why_a_primitive_is_hidden() {
    let [hidden, unknown] = ["pay", "nope"].map(|it| run(&["--scopes", "x", "call", it, "a=1"]));
    hidden.fails(1, "Tool not found\nThe tool `pay` exists, but it needs the scopes pay.");
    assert_eq!(unknown.stderr, "error: Tool not found\n");
    run(&["read", "shop://books"]).fails(1, "it needs require_permission(audit)");
    assert_eq!(
        run(&["list", "--hidden"]).succeeds(),
        "tool header: it is unlisted, but can be used by name\n\
         tool who: it needs require_role(clerk)\n\
         resource shop://books: it needs require_permission(audit)\n"
    );
    run(&["--scopes", "x"]).fails(2, "not for serving");
}

#[test]
fn a_command_can_act_as_a_user_with_roles_and_permissions() {
    assert_eq!(
        run(&["call", "who", "--user=bob", "--roles", "night guard, clerk"]).json()[0],
        "bob"
    );
    assert_eq!(run(&["--permissions=audit", "read", "shop://books"]).succeeds(), "Sound.");
    run(&["--as-clerk", "--roles=", "call", "who"]).fails(1, "it needs require_role(clerk)");
}

#[test]
fn help_after_a_name_shows_that_primitives_arguments() {
    let help = run(&["call", "order", "--help"]).succeeds();
    let usage = "Repeat an order.\n\nUsage: shop call order item=VALUE count=VALUE [gift=VALUE]";
    assert!(help.starts_with(usage), "{help}");
    assert!(help.contains("  count  [integer, at least 1, at most 9, required]\n"), "{help}");
    assert!(help.contains("  sizes  [list of integer"), "{help}");
    assert!(run(&["prompt", "turns", "-h"]).succeeds().contains("shop prompt turns to=VALUE"));
    assert!(run(&["call", "--help"]).succeeds().contains("--answer <ANSWER>"));
    run(&["call", "nope", "--help"]).fails(1, "there is no tool `nope`");
}

#[test]
fn values_are_typed_by_the_schema_or_given_as_json() {
    let order = json!({"item": "007", "count": 7, "gift": true, "sizes": [1, 2]});
    for arguments in [
        &["item=007", "count=07", "gift=TRUE", "sizes=1, 2"][..],
        &["item=007", r#"{"count": 7, "gift": true}"#, "sizes=[1,2]"],
        &[&order.to_string()],
    ] {
        assert_eq!(run(&[&["call", "order"], arguments].concat()).json(), order);
    }
    let whole = run(&["call", "order", "--json", "item=a=b", "count=1", "gift="]).json();
    assert_eq!(whole["structuredContent"]["item"], "a=b");
}

#[test]
fn a_failed_call_names_the_field() {
    let order = |arguments: &[&str]| run(&[&["call", "order", "item=tea"], arguments].concat());
    order(&["count=10"]).fails(1, "Invalid tool arguments: count:");
    order(&["count=many"]).fails(1, "Invalid tool arguments: count:");
    order(&[r#"{"count": "1"}"#]).fails(1, "Invalid tool arguments: count:");
    order(&[]).fails(1, "count");
    order(&["count=1", "gfit=true"]).fails(2, "no argument `gfit`; it takes item, count, gift");
    order(&["count=1", "count=2"]).fails(2, "`count` is given twice");
    order(&["count"]).fails(2, "neither key=value nor a JSON object");
    order(&[r#"{"count": 1, "count": 2}"#]).fails(2, "duplicate key");
    run(&["call", "primes", "up=9"]).fails(2, "no argument `up`");
}

#[test]
fn only_the_result_goes_to_standard_output() {
    let ran = run(&["call", "count", "to=3"]);
    assert_eq!(ran.succeeds(), "Counted.\n");
    assert_eq!(ran.stderr, "a stray line\nwarning: {\"counted\":3}\n");
}

#[test]
fn without_a_terminal_a_question_needs_its_answer_in_advance() {
    run(&["call", "pay"]).fails(1, "`confirm`: Pay?\nAnswer it with --answer confirm.ok=true");
    let pay = |tool, answer| run(&["call", tool, "--answer", answer]);
    assert_eq!(pay("pay", "confirm.ok=true").succeeds(), "Payment 1\n");
    assert_eq!(pay("pay-in-task", r#"confirm={"ok": true}"#).succeeds(), "Payment 1\n");
    pay("pay", "confirm=decline").fails(1, "Not paid.");
    pay("pay", "confirm.ok=perhaps").fails(1, "--answer for `confirm`: ok:");
    pay("pay", "confirm.okay=true").fails(1, "no field `okay`");
    pay("pay", "confirm=true").fails(1, "write it as --answer confirm.ok=true");
    pay("pay-in-task", "other.ok=true").fails(1, "the question `confirm`");
    assert_eq!(
        pay("primes", "confirm.ok=true").stderr,
        "warning: --answer confirm.ok was not asked for\n"
    );
}

#[test]
fn a_private_error_is_shown_to_whoever_runs_the_command() {
    run(&["call", "broken"]).fails(1, "the disk is on fire");
}

#[test]
fn a_pipe_gets_resources_and_results_unchanged() {
    assert_eq!(run(&["read", "shop://logo"]).stdout, [0, 159, 10]);
    assert_eq!(run(&["read", "up://2"]).succeeds(), "[1,2]");
    assert_eq!(run(&["call", "garish"]).succeeds(), format!("{GARISH}\n"));
    run(&["read", "shop://nothing"]).fails(1, "Resource not found");
}

#[test]
fn a_prompt_is_printed_turn_by_turn() {
    assert_eq!(run(&["prompt", "turns", "to=4"]).succeeds(), "[user]\n4?\n\n[assistant]\nOk\n");
    run(&["prompt", "turns", "to=far"]).fails(1, "Invalid prompt arguments: to:");
}

#[test]
fn check_warns_and_fails_only_when_strict() {
    let long = "a".repeat(60);
    let file = save(&json!({
        long.clone(): {"input": {"type": "object", "description": "Fine.", "anyOf": [{"required": ["a"]}]}},
        "a.b": {"input": {"type": "object", "properties": {
            "maybe": {"type": ["string", "null"], "description": "Fine."},
            "any thing": {"description": "Fine."},
            "list": {"type": "array", "format": "csv"},
        }}},
    }));
    let schemas = file.path().to_str().unwrap();
    let warnings = run(&["check", "--schemas", schemas]).succeeds();
    let expected = [
        "a.b: it has no description",
        "a.b: `list` has no description",
        "a.b: its name has a dot",
        "a.b: some models refuse an argument named `any thing`",
        "`any thing` has a schema without a type",
        "`list` has a `format`",
        "`list` has an array without `items`",
        "`maybe` has a list of types",
        "aaa: its name is too long",
        "aaa: its input is a union",
    ];
    assert_eq!(warnings.lines().count(), expected.len(), "{warnings}");
    warnings.lines().zip(expected).for_each(|(line, part)| assert!(line.contains(part), "{line}"));

    let strict = run(&["check", "--strict", "--schemas", schemas]);
    assert_eq!((strict.status, strict.text()), (1, warnings));
}

#[test]
fn config_has_each_hosts_shape_and_works_from_any_folder() {
    let binary = std::env::current_exe().unwrap();
    let typed = json!({"shop": {"type": "stdio", "command": binary, "args": []}});
    assert_eq!(run(&["config", "claude-code"]).json(), json!({"mcpServers": typed}));
    assert_eq!(run(&["config", "cursor"]).json(), json!({"mcpServers": typed}));
    assert_eq!(run(&["config", "vscode"]).json(), json!({"servers": typed}));
    run(&["config", "emacs"]).fails(2, "claude-desktop");

    let file = save(&json!({}));
    let name = file.path().file_name().unwrap().to_str().unwrap();
    let mut command = command(&["--as-clerk", "config", "claude-desktop", "--schemas", name]);
    let config = Ran::of(command.current_dir(file.path().parent().unwrap()).output().unwrap());
    let args = json!(["--as-clerk", "--schemas", file.path().canonicalize().unwrap()]);
    let expected: Value = json!({"mcpServers": {"schemas": {"command": binary, "args": args}}});
    assert_eq!(config.json(), expected);
}

#[test]
fn a_cut_result_and_a_list_behind_search_are_said_to_be_partial() {
    assert!(run(&["call", "talk", "--wordy"]).stderr.contains("not the whole result"));
    assert_eq!(run(&["list", "--wordy"]).stderr.contains("by search"), cfg!(feature = "search"));
    for whole in [&["list"][..], &["call", "flags"]] {
        assert_eq!(run(whole).stderr, "");
    }
}

#[test]
fn a_call_warns_that_it_does_not_use_the_store_of_serve() {
    let mut call = command(&["call", "flags"]);
    let ran = Ran::of(call.env("MORTISE_STORE", "memory").output().unwrap());
    assert!(ran.status == 0 && ran.stderr.contains("MORTISE_STORE is for `serve`"), "{ran:?}");
}

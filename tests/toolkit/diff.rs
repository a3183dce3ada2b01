//! `snapshot` and `diff`.

use std::collections::BTreeSet;
use std::io::Write;

use mortise_mcp::auth::{all_of, any_of, require, require_role};
use mortise_mcp::{CacheScope, Json, Method, Prompt, Resource, ResourceTemplate, Server, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::toolkit::process::{Ran, run};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/snapshot-v1.json");

pub(crate) fn save(json: &Value) -> NamedTempFile {
    save_bytes(json.to_string().as_bytes())
}

fn save_bytes(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

fn path(file: &NamedTempFile) -> &str {
    file.path().to_str().unwrap()
}

/// One catalogue before and after a release. What is named `bad-…` changes for the worse.
pub(crate) fn edition(is_new: bool) -> Server {
    #[derive(Serialize, Deserialize, JsonSchema)]
    struct Id {
        id: u8,
    }
    fn pick<T>(is_new: bool, [old, new]: [T; 2]) -> T {
        if is_new { new } else { old }
    }
    let tool = |name: &str| Tool::new(name, async || "");
    let closure = |label: &str| require(|_| true).label(label);
    let (a, b) = (|| require_role("a"), || require_role("b"));
    let tools = [
        [tool("bad-removed"), tool("added")],
        [tool("bad-fewer-scopes").scopes(["a", "b"]), tool("bad-fewer-scopes").scopes(["a"])],
        [tool("bad-more-scopes"), tool("bad-more-scopes").scopes(["a"])],
        [tool("bad-unguarded").auth(a()), tool("bad-unguarded")],
        [tool("bad-any").auth(all_of([a(), b()])), tool("bad-any").auth(any_of([a(), b()]))],
        [tool("bad-label").auth(closure("paid")), tool("bad-label").auth(closure("trial"))],
        [tool("bad-task").task(), tool("bad-task").require_task()],
        [tool("label").auth(closure("paid")), tool("label").auth(closure("paid"))],
        [tool("no-label").auth(require(|_| true)), tool("no-label").auth(require(|_| true))],
        [tool("order").auth(a()).auth(b()), tool("order").auth(all_of([b(), a()]).label("both"))],
        [tool("words").scopes(["a", "b"]), tool("words").scopes(["b", "a"]).description("New.")],
    ];
    let prompts =
        [Prompt::new("bad-prompt", async || ""), Prompt::new("bad-prompt", async |_: Id| "")];
    let cached = Resource::new("cached", "bad-cached://", async || "");
    let cached = cached.cache_scope(pick(is_new, [CacheScope::Private, CacheScope::Public]));
    let builder = Server::builder("editions", pick(is_new, ["1", "2"]), ())
        .prompt(pick(is_new, prompts))
        .resource(cached)
        .resource(Resource::new(pick(is_new, ["old", "new"]), "renamed://", async || ""))
        .template(ResourceTemplate::new("item", "item://{id}", async |id: Id| Json(id)))
        .method(Method::new("x/echo", async |id: Id| Json(id)));
    let template = |uri: &str| ResourceTemplate::new(uri, uri, async |id: Id| Json(id));
    let (secret, all) =
        (template("bad-order://secret/{id}").auth(a()), template("bad-order://{+id}"));
    let builder = match is_new {
        false => builder.template(secret).template(all),
        true => (builder.template(template("new://{id}")).template(all).template(secret))
            .resource(Resource::new("unguarded", "bad-vault://1", async || "")),
    };
    let builder = builder.template(template("bad-vault://{id}").scopes(["a"]));
    tools.into_iter().fold(builder, |builder, it| builder.tool(pick(is_new, it))).build().unwrap()
}

/// The names on the lines that start with `verdict`.
fn named(diff: &Ran, verdict: &str) -> BTreeSet<String> {
    let text = diff.text();
    let subjects = text.lines().filter_map(|line| line.strip_prefix(verdict)?.split(": ").next());
    subjects.map(|it| it.split_whitespace().last().unwrap().to_owned()).collect()
}

#[test]
fn the_sample_of_version_1_still_reads_and_is_what_snapshot_prints() {
    assert_eq!(run(&["diff", SAMPLE, "--edition", "1"]).succeeds(), "");
    let printed = run(&["snapshot", "--edition", "1", "--scopes", ""]).succeeds();
    assert_eq!(printed, std::fs::read_to_string(SAMPLE).unwrap().replace('\r', ""));
}

#[test]
fn schemas_that_are_spelled_differently_since_the_snapshot_break_nothing() {
    let sample = SAMPLE.replace("v1.json", "v1-types.json");
    let diff = run(&["diff", &sample, "--types"]);
    assert_eq!(diff.status, 0, "{}", diff.text());
    assert_eq!(Vec::from_iter(named(&diff, "harmless")), ["enums", "root", "tuples"]);
}

#[test]
fn to_start_rejecting_unknown_arguments_is_a_break_and_to_stop_is_not() {
    let sample = SAMPLE.replace("v1.json", "v1-optional.json");
    assert!(!run(&["diff", &sample, "--picky"]).text().contains("rejectUnknownArguments"));
    assert!(run(&["diff", &sample]).text().contains("rejectUnknownArguments"));

    let mut lenient = run(&["snapshot", "--picky"]).json();
    lenient["server"].as_object_mut().unwrap().remove("rejectUnknownArguments").unwrap();
    let diff = run(&["diff", path(&save(&lenient)), "--picky"]);
    assert!(diff.status == 1 && diff.text().contains("are refused now"), "{}", diff.text());
}

#[test]
fn what_breaks_clients_or_widens_access_fails_and_the_rest_is_only_listed() {
    let diff = run(&["diff", SAMPLE, "--edition", "2"]);
    assert_eq!(diff.status, 1);
    let breaks = named(&diff, "break");
    assert!(breaks.len() == 11 && breaks.iter().all(|it| it.starts_with("bad-")), "{breaks:?}");
    let harmless = Vec::from_iter(&named(&diff, "harmless") - &breaks);
    assert_eq!(harmless, ["added", "bad-vault://1", "new://{id}", "order", "renamed://", "words"]);
    assert!(diff.text().contains(r#"access widened: it no longer needs the scope "b""#));
    assert!(diff.text().contains("prompt bad-prompt: input.id is newly required"));
    assert!(diff.stderr.contains("tool no-label: its requirement has a closure with no label"));
}

#[test]
fn a_snapshot_reads_the_same_however_it_was_saved() {
    let windows =
        format!("\u{feff}{}", std::fs::read_to_string(SAMPLE).unwrap().replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in [save_bytes(windows.as_bytes()), save_bytes(&utf16)] {
        assert_eq!(run(&["diff", path(&file), "--edition", "1"]).succeeds(), "");
    }
}

#[test]
fn a_file_that_is_no_snapshot_is_refused_with_the_cause() {
    for (text, cause) in [
        ("", "it is not JSON"),
        (r#"{"tools": []}"#, "no number `snapshotVersion`"),
        (r#"{"snapshotVersion": 2}"#, "it has version 2"),
        (r#"{"snapshotVersion": 1}"#, "its `tools` is missing"),
        (r#"{"snapshotVersion": 1, "tools": {"a": {}, "a": {}}}"#, "duplicate key"),
    ] {
        run(&["diff", path(&save_bytes(text.as_bytes()))]).fails(2, cause);
    }
    run(&["diff", "no-such-file"]).fails(2, "cannot read no-such-file");
}

/// Which of these changes of one field's schema break, as an input and as an output.
fn verdicts(changes: &[(Value, Value)]) -> Vec<(bool, bool)> {
    let catalogue = |is_new: bool| {
        let mut tools = json!({});
        for (index, (old, new)) in changes.iter().enumerate() {
            let schema =
                json!({"type": "object", "properties": {"x": if is_new { new } else { old }}});
            tools[format!("in{index}")] = json!({"input": schema});
            tools[format!("out{index}")] = json!({"output": schema});
        }
        save(&tools)
    };
    let snapshot = save(&run(&["snapshot", "--schemas", path(&catalogue(false))]).json());
    let diff = run(&["diff", path(&snapshot), "--schemas", path(&catalogue(true))]);
    let breaks = named(&diff, "break");
    assert_eq!(diff.status, i32::from(!breaks.is_empty()), "{}", diff.stderr);
    let has = |side, index| breaks.contains(&format!("{side}{index}"));
    (0..changes.len()).map(|index| (has("in", index), has("out", index))).collect()
}

#[test]
fn inputs_may_widen_and_outputs_may_narrow() {
    let variant =
        |tag| json!({"type": "object", "properties": {"t": {"const": tag}}, "required": ["t"]});
    let narrow_then_wide = [
        (json!({"type": "integer"}), json!({"type": "number"})),
        (json!({"enum": ["a"]}), json!({"enum": ["b", "a"]})),
        (json!({"const": null}), json!({})),
        (json!({"maximum": 9, "minimum": 1}), json!({"maximum": 10, "minimum": 0.5})),
        (json!({"format": "uuid", "pattern": "^a", "maxLength": 3}), json!({})),
        (json!({"items": {"type": "string"}}), json!({"items": true})),
        (json!({"required": ["a"]}), json!({"required": []})),
        (json!({"additionalProperties": false}), json!({})),
        (json!({"type": "string"}), json!({"anyOf": [{"type": "string"}, {"type": "null"}]})),
        (json!({"oneOf": [variant("a")]}), json!({"oneOf": [variant("b"), variant("a")]})),
    ];
    let reversed = narrow_then_wide.clone().map(|(narrow, wide)| (wide, narrow));
    assert_eq!(verdicts(&narrow_then_wide), [(false, true); 10]);
    assert_eq!(verdicts(&reversed), [(true, false); 10]);
}

#[test]
fn new_words_and_new_optional_fields_are_harmless() {
    let changes = [
        (json!({"description": "Old."}), json!({"title": "New.", "examples": [1]})),
        (json!({"properties": {}}), json!({"properties": {"title": {"type": "string"}}})),
        (
            json!({"required": ["a", "b"], "maximum": 1}),
            json!({"required": ["b", "a"], "maximum": 1.0}),
        ),
    ];
    assert_eq!(verdicts(&changes), [(false, false); 3]);
}

#[test]
fn what_cannot_be_proved_harmless_is_a_break() {
    let negated =
        |most| json!({"maximum": most, "properties": {"a": {"not": {"$ref": "#/properties/x"}}}});
    let changes = [
        (json!({"properties": {"description": {"type": "string"}}}), json!({"properties": {}})),
        (json!({"additionalProperties": {"type": "string"}}), json!({})),
        (json!({"pattern": "^a+$"}), json!({"pattern": "^a*$"})),
        (json!({"not": {"maximum": 1}}), json!({"not": {"maximum": 2}})),
        (json!({"oneOf": [{"minimum": 1}]}), json!({"oneOf": [{"minimum": 1}, {"maximum": 5}]})),
        (json!({"maximum": 9007199254740992_u64}), json!({"maximum": 9007199254740993_u64})),
        (json!({"x-unit": "seconds"}), json!({"x-unit": "minutes"})),
        (negated(1), negated(2)),
    ];
    assert_eq!(verdicts(&changes), [(true, true); 8]);
    assert_eq!(verdicts(&[(json!({"default": 1}), json!({"default": 2}))]), [(true, false)]);
}

fn random_value(random: &mut fastrand::Rng, depth: u8) -> Value {
    match random.u8(..if depth == 0 { 4 } else { 7 }) {
        0 => json!(random.choice([json!(null), json!(true), json!(1.5)])),
        1 => json!("a".repeat(random.usize(..3))),
        2 | 3 => json!(random.u8(..3)),
        4 => (0..random.u8(..3)).map(|_| random_value(random, depth - 1)).collect(),
        _ => {
            let keys = &["a", "b"][..random.usize(..3)];
            keys.iter().map(|key| (*key, random_value(random, depth - 1))).collect()
        }
    }
}

/// Sets or removes one keyword, here or further down. Both keys of `properties` are always there,
/// since a new optional field is harmless by convention and not by logic.
fn mutate(schema: &mut Value, random: &mut fastrand::Rng, depth: u8) {
    let below =
        ["/items", "/properties/a", "/anyOf/0", "/oneOf/1", "/additionalProperties", "/not"];
    if let Some(inner) =
        schema.pointer_mut(random.choice(below).unwrap()).filter(|it| it.is_object())
    {
        return mutate(inner, random, depth.saturating_sub(1));
    }
    let inner = |random: &mut fastrand::Rng| {
        let mut schema = json!({});
        (0..random.u8(..3).min(depth)).for_each(|_| mutate(&mut schema, random, depth - 1));
        schema
    };
    let types = ["string", "integer", "number", "object", "array", "null"];
    let bounds =
        ["minimum", "maximum", "exclusiveMinimum", "maxLength", "minItems", "maxProperties"];
    let (keyword, value) = match random.u8(..10) {
        0 | 1 => ("type", json!(random.choice(types))),
        2 | 3 => (random.choice(bounds).unwrap(), json!(random.u8(..3))),
        4 => ("enum", json!([random_value(random, 0), "aaa"])),
        5 => ("required", json!([random.choice(["a", "b"])])),
        6 => (random.choice(["anyOf", "oneOf"]).unwrap(), json!([inner(random), inner(random)])),
        7 => (random.choice(["items", "not", "additionalProperties"]).unwrap(), inner(random)),
        8 if schema.get("properties").is_some() => {
            ("properties", json!({"a": inner(random), "b": inner(random)}))
        }
        _ => {
            let keywords = schema.as_object_mut().unwrap();
            let gone = keywords.keys().nth(random.usize(..4)).cloned().unwrap_or_default();
            return drop(keywords.remove(&gone));
        }
    };
    schema[keyword] = value;
}

#[test]
fn the_validator_never_contradicts_a_verdict_of_harmless() {
    let mut random = fastrand::Rng::with_seed(8);
    let change = |random: &mut fastrand::Rng| {
        let mut old =
            if random.bool() { json!({"properties": {"a": {}, "b": {}}}) } else { json!({}) };
        (0..4).for_each(|_| mutate(&mut old, random, 2));
        let mut new = old.clone();
        (0..random.u8(1..3)).for_each(|_| mutate(&mut new, random, 2));
        (old, new)
    };
    let changes: Vec<_> = (0..600).map(|_| change(&mut random)).filter(|(a, b)| a != b).collect();
    let values: Vec<_> = (0..200).map(|_| random_value(&mut random, 2)).collect();
    let mut harmless = 0;
    for ((old, new), (input, output)) in changes.iter().zip(verdicts(&changes)) {
        for (breaks, narrow, wide) in [(input, old, new), (output, new, old)] {
            if !breaks {
                harmless += 1;
                let [inner, outer] =
                    [narrow, wide].map(|it| jsonschema::validator_for(it).unwrap());
                let lost = values.iter().find(|it| inner.is_valid(it) && !outer.is_valid(it));
                assert_eq!(lost, None, "{wide} does not cover {narrow}");
            }
        }
    }
    assert!(harmless > 200, "only {harmless} changes were harmless");
}

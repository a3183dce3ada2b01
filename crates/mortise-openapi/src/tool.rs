//! Makes the tool for one operation.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use http::HeaderValue;
use mortise_mcp::auth::require;
use mortise_mcp::{Context, Tool};
use serde_json::{Map, Value, json};
use url::Url;

use crate::call::{Call, IDEMPOTENCY_KEY, Sender, fields_schema};
use crate::edit::Edit;
use crate::operation::body::Shape;
use crate::operation::{Operation, body, parameters, responses};
use crate::request::{Arguments, Format, Location, METHOD_OVERRIDE, Reserved, Route, Template};
use crate::schema::{self, Catalogue, Direction, Fields, Stop, Writer, file_schema};
use crate::text::{quoted, shorten};

/// What the import has decided about one operation.
pub(crate) struct Choices {
    pub(crate) edit: Edit,
    pub(crate) server: Arc<Url>,
    pub(crate) sender: Sender,
    pub(crate) reserved: Arc<Reserved>,
    pub(crate) needs_confirmation: bool,
    pub(crate) has_output_schema: bool,
    /// The sets of scopes of which a caller needs one.
    pub(crate) scopes: Vec<Vec<String>>,
    pub(crate) schema_size: usize,
}

pub(crate) struct Made {
    pub(crate) tool: Tool,
    /// Bytes in its schemas.
    pub(crate) size: usize,
    /// Those of the edit's supplied arguments that the operation has.
    pub(crate) supplied: BTreeSet<String>,
}

/// A failure says why the operation is left out.
pub(crate) fn make<'a>(
    catalogue: &Catalogue<'a, '_>,
    operation: &Operation<'a>,
    choices: Choices,
) -> Result<Made, String> {
    let Choices { edit, server, sender, reserved, needs_confirmation, schema_size, .. } = choices;
    let resolver = catalogue.resolver;
    let method = method_of(operation)?;
    let template = Template::parse(operation.path)?;
    let all = parameters::all(resolver, operation)?;
    let mut body = body::read(resolver, operation, &all)?;
    let mut declared = parameters::read(resolver, &all, &template)?;
    declared.retain(|parameters::Declared { parameter: it, .. }| {
        let is_key = it.location == Location::Header
            && it.name.eq_ignore_ascii_case(IDEMPOTENCY_KEY.as_str());
        !(reserved.contains(it.location, &it.name) || is_key && needs_confirmation)
    });
    parameters::name_arguments(&mut declared, body.is_some());

    let responses = responses::read(resolver, operation);
    let output = responses.schema.filter(|_| choices.has_output_schema).map(|schema| {
        schema::fit(catalogue, Direction::Response, schema_size, |it| {
            Ok((it.top(schema, None, None)?, ()))
        })
    });
    let output = output.transpose()?.filter(|it| it.0.is_object());
    // A trimmed result would break an output schema.
    let fields = (responses.may_be_json && output.is_none()).then(|| {
        let is_free = |name: &String| declared.iter().all(|it| it.parameter.argument != *name);
        std::iter::successors(Some("fields".to_owned()), |it| Some(format!("keep_{it}")))
            .find(is_free)
    });
    let fields = fields.flatten();
    let (input, found, size) = schema::fit(catalogue, Direction::Request, schema_size, |writer| {
        input_schema(writer, &declared, body.as_ref(), &edit, fields.as_deref())
    })?;
    if let Some(body) = &mut body {
        body.body.files = found.files;
    }

    let supplied = edit.supplied.iter().filter(|it| found.supplied.contains(it.0));
    let supplied: BTreeMap<_, _> =
        supplied.map(|(name, it)| (name.clone(), Arc::clone(it))).collect();
    let has_method_field = input["properties"]["body"]["properties"][METHOD_OVERRIDE].is_object()
        || supplied.contains_key("body")
        || supplied.contains_key(&format!("body.{METHOD_OVERRIDE}"));
    let route = Route {
        method,
        server,
        template,
        parameters: declared.into_iter().map(|it| it.parameter).collect(),
        body: body.map(|it| it.body),
        has_method_field,
        accept: responses.json_type.and_then(|it| HeaderValue::try_from(it).ok()),
        reserved,
    };
    let call = Arc::new(Call { route, sender, supplied, fields, needs_confirmation });
    let name = edit.name.as_ref().unwrap_or(&operation.name);
    let tool = Tool::new(name, move |cx: Context, arguments: Arguments| call.run(cx, arguments));
    let mut tool =
        with_hints(tool, operation).description(operation.description()).input_schema(input);
    let size = size + output.as_ref().map_or(0, |it| it.2);
    if let Some((schema, ..)) = output {
        tool = tool.output_schema(schema);
    }
    let tool =
        edit.changes.iter().fold(with_scopes(tool, choices.scopes), |tool, change| change(tool));
    Ok(Made { tool, size, supplied: found.supplied })
}

fn method_of(operation: &Operation<'_>) -> Result<http::Method, String> {
    match &*operation.method.to_ascii_uppercase() {
        _ if !operation.node.is_map() => Err("it is not an object".to_owned()),
        "TRACE" | "TRACK" => Err("its method would echo the request's credentials".to_owned()),
        "CONNECT" => Err("its method would open a tunnel".to_owned()),
        _ => operation
            .method
            .parse()
            .map_err(|_| format!("{} is not a method", quoted(&operation.method))),
    }
}

/// A host assumes that a tool may destroy, which is left to stand for a POST: many do.
fn with_hints(tool: Tool, operation: &Operation<'_>) -> Tool {
    match &*operation.method {
        _ if operation.is_read() => tool.read_only().idempotent(),
        "PUT" | "DELETE" => tool.destructive(true).idempotent(),
        "PATCH" => tool.destructive(true),
        _ => tool,
    }
}

/// As with `Tool::scopes`, a caller who carries no list of scopes is not bound.
fn with_scopes(tool: Tool, mut sets: Vec<Vec<String>>) -> Tool {
    let is_legal = |it: &String| {
        !it.is_empty() && it.bytes().all(|it| it.is_ascii_graphic() && !b"\"\\".contains(&it))
    };
    match &sets[..] {
        [] => tool,
        [only] if only.iter().all(is_legal) => tool.scopes(sets.remove(0)),
        _ => {
            let label = sets.iter().map(|it| it.join(" and ")).collect::<Vec<_>>().join(", or ");
            let requirement = require(move |caller| {
                caller.scopes().is_none()
                    || sets.iter().any(|set| set.iter().all(|it| caller.has_scope(it)))
            });
            tool.auth(requirement.label(format!("the scopes {label}")))
        }
    }
}

/// What writing the input schema found out.
#[derive(Default)]
struct Found {
    files: BTreeSet<String>,
    supplied: BTreeSet<String>,
}

fn input_schema<'a>(
    writer: &mut Writer<'a, '_>,
    parameters: &[parameters::Declared<'a>],
    body: Option<&body::Declared<'a>>,
    edit: &Edit,
    fields: Option<&str>,
) -> Result<(Value, Found), Stop> {
    let (mut properties, mut required, mut found) = (Map::new(), Vec::new(), Found::default());
    for parameters::Declared { parameter, schema, description } in parameters {
        let name = &parameter.argument;
        if edit.supplied.contains_key(name) {
            found.supplied.insert(name.clone());
            continue;
        }
        writer.spend(name.len())?;
        let schema = match schema.is_given() {
            true => writer.top(*schema, *description, None)?,
            false => described(json!({"type": "string"}), *description),
        };
        properties.insert(name.clone(), schema);
        required.extend(parameter.is_required.then_some(name.as_str()));
    }
    if let Some(body) = body {
        if edit.supplied.contains_key("body") {
            found.supplied.insert("body".to_owned());
        } else {
            properties.insert("body".to_owned(), body_schema(writer, body, edit, &mut found)?);
            required.extend(body.body.is_required.then_some("body"));
        }
    }
    properties.extend(fields.map(|name| (name.to_owned(), fields_schema())));
    let mut schema = json!({"type": "object", "additionalProperties": false});
    schema["properties"] = properties.into();
    if !required.is_empty() {
        schema["required"] = required.into();
    }
    Ok((schema, found))
}

fn body_schema<'a>(
    writer: &mut Writer<'a, '_>,
    body::Declared { body, shape, description }: &body::Declared<'a>,
    edit: &Edit,
    found: &mut Found,
) -> Result<Value, Stop> {
    let fields = Fields {
        has_files: body.format == Format::Multipart,
        supplied: edit.supplied.keys().filter_map(|it| it.strip_prefix("body.")).collect(),
        ..Fields::default()
    };
    let schema = match (shape, body.format) {
        (Shape::Schema(schema), _) => writer.top(*schema, *description, Some(&fields))?,
        (Shape::Parameters(parameters), _) => writer.form(parameters, &fields)?,
        (Shape::Unstated, Format::File) => described(file_schema(), *description),
        (Shape::Unstated, Format::Text) => {
            let text =
                format!("The body as {}. {}", body.media_type, description.unwrap_or_default());
            described(json!({"type": "string"}), Some(&text))
        }
        (Shape::Unstated, _) => described(json!({"type": "object"}), *description),
    };
    found.files = fields.found_files.take();
    found.supplied.extend(fields.found_supplied.take().iter().map(|it| format!("body.{it}")));
    Ok(schema)
}

fn described(mut schema: Value, description: Option<&str>) -> Value {
    if let Some(text) = description.map(str::trim).filter(|it| !it.is_empty()) {
        schema["description"] = shorten(text, 1024).into();
    }
    schema
}

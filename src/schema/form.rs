//! Elicitation forms: the flat subset of JSON Schema that a client can show to a person.
//!
//! Constraints that a form cannot carry, such as patterns, are left out of it and still enforced.

use std::{
    any::{TypeId, type_name},
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use parking_lot::RwLock;
use schemars::{JsonSchema, generate::Contract};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::compiled::Schema;
use super::issues::Issues;
use super::keywords::{Keywords, properties};
use super::rules::Reading;
use super::source::Source;
use super::{nulls, portable};
use crate::wire::json::{Node, items};

#[derive(Debug)]
pub(crate) struct Form {
    json: Arc<str>,
    schema: Schema,
}

impl Form {
    pub(crate) fn of<T: JsonSchema + 'static>() -> Result<Arc<Self>, String> {
        // Bounded by the number of types in the program.
        static FORMS: LazyLock<RwLock<HashMap<TypeId, Arc<Form>>>> = LazyLock::new(RwLock::default);
        if let Some(form) = FORMS.read().get(&TypeId::of::<T>()) {
            return Ok(Arc::clone(form));
        }
        let form = Self::new(portable::generate::<T>(Contract::Deserialize), &Source::input::<T>())
            .map_err(|cause| format!("`{}` cannot be a form: {cause}", type_name::<T>()))?;
        Ok(Arc::clone(FORMS.write().entry(TypeId::of::<T>()).or_insert(Arc::new(form))))
    }

    fn new(derived: Value, source: &Source) -> Result<Self, String> {
        let has_variants = ["oneOf", "anyOf", "allOf"].iter().any(|key| derived.get(key).is_some());
        let is_map = ["additionalProperties", "patternProperties"]
            .iter()
            .any(|key| derived.get(key).is_some_and(|rest| *rest != false));
        if derived["type"] != "object" || has_variants || is_map {
            return Err("use a struct with named fields, and flatten no enum or map".to_owned());
        }
        let mut fields = Keywords::new();
        for (name, schema, _) in properties(&derived) {
            let field = field(schema.clone()).ok_or_else(|| {
                format!(
                    "the field `{name}` must be a string, a number, a boolean, an enum of unit \
                     variants or a list of such an enum"
                )
            })?;
            fields.insert(name.to_owned(), field);
        }
        let mut json = json!({"type": "object", "properties": fields});
        if let Some(required) = derived.get("required") {
            json["required"] = required.clone();
        }
        Ok(Self { json: json.to_string().into(), schema: Schema::new(source)? })
    }

    pub(crate) fn json(&self) -> &Arc<str> {
        &self.json
    }

    pub(crate) fn read<T: DeserializeOwned>(&self, content: Option<Node<'_>>) -> Result<T, Issues> {
        self.schema.read(content, Reading::Exact)
    }
}

fn field(mut schema: Value) -> Option<Value> {
    nulls::remove_null(&mut schema);
    let (mut field, constraints) = match schema["type"].as_str() {
        _ if let Some(choices) = choices(&schema, "oneOf") => (choices, &[][..]),
        Some("array") => {
            let mut element = choices(&schema["items"], "anyOf")?;
            if element.get("anyOf").is_some() {
                element.as_object_mut()?.remove("type");
            }
            (json!({"type": "array", "items": element}), &["minItems", "maxItems"][..])
        }
        Some("string") => (json!({"type": "string"}), &["minLength", "maxLength"][..]),
        Some(kind @ ("integer" | "number")) => (json!({"type": kind}), &["minimum", "maximum"][..]),
        Some("boolean") => (json!({"type": "boolean"}), &[][..]),
        _ => return None,
    };
    for keyword in ["title", "description", "default"].iter().chain(constraints) {
        if let Some(value) = schema.get(keyword) {
            field[keyword] = value.clone();
        }
    }
    if let Some(format @ ("email" | "uri" | "date" | "date-time")) = schema["format"].as_str() {
        field["format"] = format.into();
    }
    Some(field)
}

/// A choice among unit variants. If any is documented, they are listed with labels under `union`.
fn choices(schema: &Value, union: &str) -> Option<Value> {
    let branches = match items(&schema["oneOf"]) {
        [] if schema["type"] == "string" && schema["enum"].is_array() => {
            return Some(json!({"type": "string", "enum": schema["enum"]}));
        }
        [] => return None,
        branches => branches,
    };
    let mut options = Vec::new();
    for branch in branches {
        let label = branch.get("title").or(branch.get("description"));
        for value in portable::unit_variants(branch)? {
            options.push(json!({"const": value, "title": label.unwrap_or(value)}));
        }
    }
    Some(json!({"type": "string", union: options}))
}

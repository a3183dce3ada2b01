//! Writes the schema of one value.

use serde_json::{Value, json};

use super::kinds::{Kinds, is_nullable};
use super::objects::Fields;
use super::parts::Parts;
use super::writer::{Detail, Keywords, Stop, Writer, object};
use crate::read::Node;
use crate::text::shorten;

/// Characters in one description.
const DESCRIPTION: usize = 1024;

/// Schemas inside one another, counting lists and unions, which add no depth.
const NESTING: usize = 32;

/// Where a schema stands.
#[derive(Clone, Copy, Default)]
pub(super) struct Place<'a, 'p> {
    pub(super) depth: usize,
    /// The parts that an enclosing schema applies to the same value, if this is a union's branch.
    pub(super) applied: &'p [Node<'a>],
    /// Set for a request's body and the branches of its unions.
    pub(super) fields: Option<&'p Fields<'p>>,
}

impl<'a> Writer<'a, '_> {
    /// The schema of an argument or a result. `description` replaces the schema's own.
    pub(crate) fn top(
        &mut self,
        schema: Node<'a>,
        description: Option<&'a str>,
        fields: Option<&Fields<'_>>,
    ) -> Result<Value, Stop> {
        let mut parts = self.parts(&[schema], &[])?;
        parts.description = description.filter(|it| !it.trim().is_empty()).or(parts.description);
        self.value(parts, Place { fields, ..Place::default() })
    }

    /// The schema of a value of its own: an argument, a field or an item.
    pub(super) fn value(&mut self, parts: Parts<'a>, place: Place<'a, '_>) -> Result<Value, Stop> {
        if parts.nodes.iter().any(|it| it.bool() == Some(false)) {
            return Ok(false.into());
        }
        let is_recursive = self.open.contains(&parts.nodes)
            || self.recursive.iter().any(|(_, known)| known.nodes == parts.nodes);
        let mut out = if !is_recursive || place.fields.is_some() {
            self.keywords(&parts, place)?
        } else if self.detail.depth == Detail::DEEPEST {
            self.reference(&parts)?
        } else {
            self.outline(&parts)?
        };
        if out.is_empty() {
            self.spend(150)?;
            out = object("anyOf", every_type());
        }
        self.annotate(&parts, place.depth, &mut out)?;
        Ok(out.into())
    }

    /// What constrains a value. Nothing, if any value will do.
    pub(super) fn keywords(
        &mut self,
        parts: &Parts<'a>,
        place: Place<'a, '_>,
    ) -> Result<Keywords, Stop> {
        if self.open.len() >= NESTING {
            return Ok(Keywords::new());
        }
        self.open.push(parts.nodes.clone());
        let unions = self.unions(parts, place)?;
        let version = self.catalogue.resolver.version();
        // Authors write `nullable` around a `$ref` or a union to mean that null is allowed too.
        let wrappers = parts.nodes.iter().enumerate();
        let mut wrappers = wrappers.filter(|(index, it)| *index == 0 || !it.get("type").is_given());
        let adds_null = wrappers.any(|(_, it)| is_nullable(*it, version));
        let stated = Kinds::stated(parts, version);
        let stated = stated.map(|it| if adds_null { it.with(Kinds::NULL) } else { it });
        let choices = self.choices(parts, stated)?;
        let kinds = match &choices {
            Some(values) => Some(Kinds::of_all(values)),
            None if !unions.is_empty() => stated,
            None => stated.or(implied(parts)),
        };
        let has_null = kinds.is_some_and(|it| it.contains(Kinds::NULL));
        let has_null = has_null || adds_null && choices.is_none();

        let mut typed = Vec::new();
        for (name, kind) in kinds.into_iter().flat_map(Kinds::each) {
            let mut out = Keywords::new();
            self.put(&mut out, "type", name)?;
            if let Some(values) = &choices {
                let values = values.iter().filter(|it| kind.contains(Kinds::of(it)));
                out.insert("enum".into(), values.cloned().collect());
            }
            self.of_type(name, parts, place, !unions.is_empty(), &mut out)?;
            typed.push(out);
        }
        let is_only_null = kinds == Some(Kinds::NULL);
        let mut out = match typed.len() {
            0 | 1 => typed.pop().unwrap_or_default(),
            _ => object("anyOf", typed),
        };
        if kinds.is_none() {
            for name in ["string", "number", "object"] {
                self.of_type(name, parts, place, !unions.is_empty(), &mut out)?;
            }
        }
        self.exclusion(parts, &mut out)?;
        for union in unions {
            self.add_union(&union, parts, place, &mut out)?;
        }
        self.open.pop();
        let null = object("type", "null");
        Ok(match out.get_mut("anyOf").and_then(Value::as_array_mut).map(std::mem::take) {
            _ if is_only_null => null,
            Some(mut branches) if has_null && out.len() == 1 => {
                branches.push(null.into());
                object("anyOf", branches)
            }
            branches => {
                out.extend(branches.map(|it| ("anyOf".to_owned(), it.into())));
                if has_null && !out.is_empty() { object("anyOf", vec![out, null]) } else { out }
            }
        })
    }

    fn of_type(
        &mut self,
        name: &str,
        parts: &Parts<'a>,
        place: Place<'a, '_>,
        has_union: bool,
        out: &mut Keywords,
    ) -> Result<(), Stop> {
        match name {
            "string" => self.string(parts, out),
            "integer" | "number" => self.number(parts, out),
            "object" => self.object(parts, place, has_union, out),
            "array" => self.array(parts, place.depth, out),
            _ => Ok(()),
        }
    }

    fn array(&mut self, parts: &Parts<'a>, depth: usize, out: &mut Keywords) -> Result<(), Stop> {
        self.counts(parts, "minItems", "maxItems", out)?;
        if parts.says("uniqueItems") {
            self.put(out, "uniqueItems", true)?;
        }
        let place = Place { depth, ..Place::default() };
        let mut item = |schemas: &[Node<'a>]| {
            let mut parts = self.parts(schemas, &[])?;
            parts.description = parts.description.filter(|_| depth + 1 < self.detail.described);
            self.value(parts, place)
        };
        let leading = parts.first("prefixItems").into_iter().flat_map(Node::items);
        let leading = leading.map(|it| item(&[it])).collect::<Result<Vec<_>, _>>()?;
        let rest = item(&parts.all("items").filter(|it| !it.is_list()).collect::<Vec<_>>())?;
        if !leading.is_empty() {
            out.insert("prefixItems".into(), leading.into());
        }
        out.insert("items".into(), rest);
        Ok(())
    }

    /// For a schema that contains itself where there is no room for `$defs`: its type alone.
    fn outline(&mut self, parts: &Parts<'a>) -> Result<Keywords, Stop> {
        let version = self.catalogue.resolver.version();
        let is_object = Kinds::stated(parts, version).or(implied(parts)) == Some(Kinds::OBJECT);
        let has_null = parts.nodes.iter().any(|it| is_nullable(*it, version));
        self.spend(16)?;
        Ok(if is_object && !has_null { object("type", "object") } else { Keywords::new() })
    }

    fn reference(&mut self, parts: &Parts<'a>) -> Result<Keywords, Stop> {
        let known = self.recursive.iter().position(|(_, known)| known.nodes == parts.nodes);
        let index = known.unwrap_or_else(|| {
            let given = parts.nodes.iter().find_map(|it| self.catalogue.name_of(*it));
            let letters = given.unwrap_or("schema").chars().filter(char::is_ascii_alphanumeric);
            let name: String = letters.take(40).collect();
            self.recursive.push((format!("{name}_{}", self.recursive.len() + 1), parts.clone()));
            self.recursive.len() - 1
        });
        let (mut out, target) = (Keywords::new(), format!("#/$defs/{}", self.recursive[index].0));
        self.put(&mut out, "$ref", target)?;
        Ok(out)
    }

    /// Adds `$defs` to the root. Each `$ref` stands for a field or an item, so none can lead to
    /// itself without going deeper into the value.
    pub(super) fn define_recursive_schemas(&mut self, root: &mut Value) -> Result<(), Stop> {
        let mut definitions = Keywords::new();
        while let Some((name, parts)) = self.recursive.get(definitions.len()).cloned() {
            let schema = self.keywords(&parts, Place { depth: 1, ..Place::default() })?;
            definitions.insert(name, schema.into());
        }
        if !definitions.is_empty() {
            root["$defs"] = definitions.into();
        }
        Ok(())
    }

    pub(super) fn annotate(
        &mut self,
        parts: &Parts<'a>,
        depth: usize,
        out: &mut Keywords,
    ) -> Result<(), Stop> {
        if depth >= self.detail.described {
            return Ok(());
        }
        self.describe(parts.description, out)?;
        if parts.says("deprecated") {
            self.put(out, "deprecated", true)?;
        }
        if let Some(default) = parts.first("default").filter(|it| it.size(200) <= 200) {
            let kinds = Kinds::stated(parts, self.catalogue.resolver.version());
            let default = self.copy(default)?;
            let default = kinds.and_then(|it| it.adopt(default)).filter(|it| !it.is_null());
            out.extend(default.map(|it| ("default".to_owned(), it)));
        }
        Ok(())
    }

    pub(super) fn describe(&mut self, text: Option<&str>, out: &mut Keywords) -> Result<(), Stop> {
        match text.map(str::trim).filter(|it| !it.is_empty() && !self.is_bare()) {
            Some(text) => self.put(out, "description", shorten(text, DESCRIPTION)),
            None => Ok(()),
        }
    }
}

/// The type that an author meant and did not state.
fn implied(parts: &Parts<'_>) -> Option<Kinds> {
    let is_object = parts.has("properties") || parts.has("additionalProperties");
    is_object.then_some(Kinds::OBJECT).or(parts.has("items").then_some(Kinds::ARRAY))
}

/// Any value at all, as the core spells it: some hosts refuse a schema without a type.
/// `tests/openapi/as_the_core.rs` compares the two.
fn every_type() -> Value {
    json!([
        {"type": "string"},
        {"type": "number"},
        {"type": "boolean"},
        {"type": "object"},
        {"type": "array", "items": {"minItems": 0}},
        {"type": "null"},
    ])
}

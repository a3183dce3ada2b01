//! Writes the keywords that hold no schema: choices, bounds, patterns and formats.

use serde_json::{Number, Value};

use super::kinds::Kinds;
use super::parts::Parts;
use super::writer::{Keywords, Stop, Writer, object};
use crate::read::Node;

/// The formats that JSON Schema defines and the core enforces. Strict hosts refuse any other.
/// `tests/openapi/as_the_core.rs` compares this with the core.
const FORMATS: [&str; 17] = [
    "uuid",
    "date-time",
    "date",
    "time",
    "duration",
    "email",
    "hostname",
    "ipv4",
    "ipv6",
    "uri",
    "uri-reference",
    "iri",
    "iri-reference",
    "uri-template",
    "json-pointer",
    "relative-json-pointer",
    "regex",
];

impl<'a> Writer<'a, '_> {
    /// The values that `enum` and `const` allow. A list none of whose values has the stated type
    /// is a mistake in the description, and is ignored.
    pub(super) fn choices(
        &mut self,
        parts: &Parts<'a>,
        stated: Option<Kinds>,
    ) -> Result<Option<Vec<Value>>, Stop> {
        let mut common: Option<Vec<Value>> = None;
        let lists = parts.all("enum").filter(|it| it.is_list()).map(|it| (it, true));
        for (node, is_list) in lists.chain(parts.all("const").map(|it| (it, false))) {
            if self.is_bare() {
                break;
            }
            let mut own = match self.copy(node)? {
                Value::Array(values) if is_list => values,
                only => vec![only],
            };
            if let Some(kinds) = stated {
                own = own.into_iter().filter_map(|it| kinds.adopt(it)).collect();
            }
            // Lists with nothing in common are an override, as conflicting types are.
            if let Some(earlier) = common.as_ref().filter(|it| own.iter().any(|v| it.contains(v))) {
                own.retain(|value| earlier.contains(value));
            }
            common = if own.is_empty() { common } else { Some(own) };
        }
        Ok(common)
    }

    pub(super) fn string(&mut self, parts: &Parts<'a>, out: &mut Keywords) -> Result<(), Stop> {
        if self.is_bare() {
            return Ok(());
        }
        self.counts(parts, "minLength", "maxLength", out)?;
        if let Some(format) =
            parts.all("format").filter_map(Node::str).find(|f| FORMATS.contains(f))
        {
            self.put(out, "format", format)?;
        }
        for pattern in parts.all("pattern").filter_map(Node::str) {
            self.spend(pattern.len())?;
            if out.get("pattern").is_none_or(|it| it != pattern)
                && self.catalogue.can_enforce(pattern)
            {
                conjoin(out, "pattern", pattern.into());
            }
        }
        Ok(())
    }

    pub(super) fn number(&mut self, parts: &Parts<'a>, out: &mut Keywords) -> Result<(), Stop> {
        let size = |number: &Number| number.as_f64().unwrap_or_default();
        for (inclusive, exclusive, sign) in
            [("minimum", "exclusiveMinimum", 1.0), ("maximum", "exclusiveMaximum", -1.0)]
        {
            // Before 3.1, the exclusive keyword is a boolean that changes the inclusive one.
            let bounds = parts.nodes.iter().flat_map(|node| {
                let is_exclusive = node.get(exclusive).is_true();
                let plain = node.get(inclusive).number().map(|it| (it, is_exclusive));
                plain.into_iter().chain(node.get(exclusive).number().map(|it| (it, true)))
            });
            let tightest = bounds.max_by(|a, b| {
                (sign * size(&a.0)).total_cmp(&(sign * size(&b.0))).then(a.1.cmp(&b.1))
            });
            if let Some((bound, is_exclusive)) = tightest {
                self.put(out, if is_exclusive { exclusive } else { inclusive }, bound)?;
            }
        }
        for step in parts.all("multipleOf").filter_map(Node::number).filter(|it| size(it) > 0.0) {
            conjoin(out, "multipleOf", step.into());
        }
        Ok(())
    }

    /// Writes the tightest of the bounds on a length.
    pub(super) fn counts(
        &mut self,
        parts: &Parts<'a>,
        least: &str,
        most: &str,
        out: &mut Keywords,
    ) -> Result<(), Stop> {
        let all = |keyword| parts.all(keyword).filter_map(|it| it.number()?.as_u64());
        let bounds = [(least, all(least).max().filter(|it| *it > 0)), (most, all(most).min())];
        for (keyword, bound) in bounds {
            bound.map_or(Ok(()), |bound| self.put(out, keyword, bound))?;
        }
        Ok(())
    }

    /// Writes a `not` that rules out listed values or a combination of fields. Any other is left
    /// to the API: written with less detail, it would rule out more than it should.
    pub(super) fn exclusion(&mut self, parts: &Parts<'a>, out: &mut Keywords) -> Result<(), Stop> {
        for excluded in parts.all("not") {
            let mut keywords = excluded.entries();
            let (Some((keyword, value)), None) = (keywords.next(), keywords.next()) else {
                continue;
            };
            let copied = match (keyword, self.copy(value)?) {
                ("const", value) => value,
                ("enum", values @ Value::Array(_)) => values,
                ("required", Value::Array(mut names)) if names.iter().all(Value::is_string) => {
                    names.sort_by(|a, b| a.as_str().cmp(&b.as_str()));
                    names.dedup();
                    names.into()
                }
                _ => continue,
            };
            conjoin(out, "not", object(keyword, copied).into());
        }
        Ok(())
    }
}

/// Sets a keyword or, if it is already set, adds it again under `allOf`.
pub(super) fn conjoin(out: &mut Keywords, keyword: &str, value: Value) {
    if !out.contains_key(keyword) {
        out.insert(keyword.to_owned(), value);
    } else if let Value::Array(all) = out.entry("allOf").or_insert(Value::Array(Vec::new())) {
        all.push(object(keyword, value).into());
    }
}

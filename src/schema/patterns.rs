//! Matches patterns that need backtracking, and charges the work to a request's [`Budget`].
//!
//! The engine limits the steps of one match, but does not say how many it took. So a match is tried
//! with a low limit first and then with higher ones, and each try is charged at its limit.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use fancy_regex::Expr;
use jsonschema::error::ValidationErrorKind;
use jsonschema::json::Json;
use jsonschema::{Keyword, PatternOptions, ValidationError, Validator};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::budget::{Budget, Cause};
use super::instance::{Flat, Instance, View, reported_key};
use crate::wire::json::{Node, shorten};

/// The last is the limit that jsonschema applies when it matches a key itself.
const LIMITS: [u32; 6] = [32, 256, 2_048, 16_384, 131_072, 1_000_000];

/// A repetition with a higher bound than this counts as one with no bound.
const SHORT_REPEAT: usize = 256;

/// The patterns of a schema in which at least one needs backtracking.
pub(super) struct Patterns {
    compiled: Mutex<HashMap<String, Arc<Pattern>>>,
    /// Those in `patternProperties` that need backtracking.
    of_keys: Vec<Pattern>,
}

impl Patterns {
    pub(super) fn new(schema: &Value) -> Self {
        fn collect(schema: &Value, found: &mut Vec<Pattern>) {
            let sources = schema["patternProperties"].as_object().into_iter().flatten();
            let patterns = sources.filter_map(|(source, _)| Pattern::new(source).ok());
            found.extend(patterns.filter(|pattern| pattern.linear.is_none()));
            match schema {
                Value::Array(items) => items.iter().for_each(|item| collect(item, found)),
                Value::Object(members) => members.values().for_each(|it| collect(it, found)),
                _ => {}
            }
        }
        let mut of_keys = Vec::new();
        collect(schema, &mut of_keys);
        Self { compiled: Mutex::default(), of_keys }
    }

    /// Our replacement for jsonschema's `pattern` keyword.
    pub(super) fn keyword(
        &self,
        source: &Value,
    ) -> Result<Box<dyn for<'i> Keyword<'i, Flat>>, ValidationError<'static>> {
        let source = source.as_str().unwrap_or_default();
        let mut compiled = self.compiled.lock();
        if !compiled.contains_key(source) {
            let pattern = Pattern::new(source).map_err(ValidationError::custom)?;
            compiled.insert(source.to_owned(), Arc::new(pattern));
        }
        Ok(Box::new(PatternKeyword(Arc::clone(&compiled[source]))))
    }

    /// Returns false if the budget does not cover matching the keys in `value`.
    ///
    /// jsonschema has no way to replace the matching in `patternProperties`, so every key is tried
    /// here first. That also keeps jsonschema from meeting a key that it cannot decide, which it
    /// would look up in a copy of the whole value.
    pub(super) fn afford_keys(&self, value: Node<'_>, budget: &Budget) -> bool {
        let affords = |key: &str, at| {
            Flat::with_string_node(&mut (), key, |key| {
                self.of_keys.iter().all(|pattern| pattern.matches(key.0, at, budget).is_some())
            })
        };
        self.of_keys.is_empty()
            || value.items().all(|item| self.afford_keys(item, budget))
                && value.entries().all(|(key, member)| {
                    affords(key, member)
                        && (reported_key(key) == key || affords(reported_key(key), member))
                        && self.afford_keys(member, budget)
                })
    }
}

/// Its validators read [`Flat`] like all our others. Any other kind of value would compile the whole
/// of jsonschema into the program once more.
struct Pattern {
    schema: Value,
    /// Set if the pattern needs no backtracking.
    linear: Option<Validator<Flat>>,
    /// One for each of [`LIMITS`], compiled at its first use.
    limited: [OnceLock<Result<Validator<Flat>, String>>; LIMITS.len()],
    rereading: Rereading,
}

impl Pattern {
    fn new(source: &str) -> Result<Self, String> {
        let schema = json!({"pattern": source});
        let linear = jsonschema::options_for().with_pattern_options(PatternOptions::regex());
        let linear = linear.build(&schema).ok();
        let rereading = Rereading::of(source);
        let pattern = Self { schema, linear, limited: Default::default(), rereading };
        if pattern.linear.is_none() {
            pattern.with_limit(0)?;
        }
        Ok(pattern)
    }

    fn with_limit(&self, index: usize) -> Result<&Validator<Flat>, &str> {
        let compiled = self.limited[index].get_or_init(|| {
            let engine = PatternOptions::fancy_regex().backtrack_limit(LIMITS[index] as usize);
            let options = jsonschema::options_for().with_pattern_options(engine);
            options.build(&self.schema).map_err(|error| error.to_string())
        });
        compiled.as_ref().map_err(String::as_str)
    }

    /// Returns `None`, and ends the budget, if the answer costs more than is left.
    fn matches(&self, text: Node<'_>, at: Node<'_>, budget: &Budget) -> Option<bool> {
        // A view of its own, so that a failed try does not count among the errors of a report.
        let text = Instance(text, &View::for_verdict(budget));
        if let Some(linear) = &self.linear {
            return Some(linear.is_valid(text));
        }
        let length = text.0.as_str().map_or(0, str::len) as u64;
        for (index, steps) in LIMITS.map(u64::from).into_iter().enumerate() {
            let rereads = match self.rereading {
                Rereading::Never => 0,
                Rereading::AfterEachStep => steps * length,
                Rereading::AtEachCharacter => (steps + length).saturating_mul(length),
            };
            if !budget.backtrack(steps, rereads, at) {
                return None;
            }
            let Ok(validator) = self.with_limit(index) else { break };
            let Err(error) = validator.validate(text) else { return Some(true) };
            if !matches!(error.kind(), ValidationErrorKind::BacktrackLimitExceeded { .. }) {
                return Some(false);
            }
        }
        budget.end(at, Cause::Pattern);
        None
    }
}

/// How often a pattern may read the rest of the text, which the engine does not count as steps.
#[derive(Clone, Copy)]
enum Rereading {
    /// As with `^((?!ab).)*$`.
    Never,
    /// As with `(?=.*a)b`.
    AfterEachStep,
    /// As with `^((?=.*a).)*$`, even if it never backtracks.
    AtEachCharacter,
}

impl Rereading {
    fn of(source: &str) -> Self {
        fn is_loop(part: &Expr) -> bool {
            matches!(part, Expr::Repeat { hi, .. } if *hi > SHORT_REPEAT)
        }
        fn is_lookaround(part: &Expr) -> bool {
            matches!(part, Expr::LookAround(..))
        }
        fn is_backreference(part: &Expr) -> bool {
            matches!(part, Expr::Backref { .. })
        }
        fn looks_far(part: &Expr) -> bool {
            is_lookaround(part) && part.has_descendant(|it| is_loop(it) || is_backreference(it))
        }
        // The engine hands a loop with no lookaround in it to a matcher that takes no steps.
        fn is_plain_loop(part: &Expr) -> bool {
            is_loop(part) && !part.has_descendant(is_lookaround)
        }
        // JSON Schema has a few escapes that this parser lacks. Then assume the worst.
        let Ok(tree) = Expr::parse_tree(source) else { return Self::AtEachCharacter };
        let has = |test: fn(&Expr) -> bool| tree.expr.has_descendant_or_self(test);
        if has(|part| is_loop(part) && part.has_descendant(looks_far)) {
            Self::AtEachCharacter
        } else if has(looks_far) || has(is_plain_loop) || has(is_backreference) {
            Self::AfterEachStep
        } else {
            Self::Never
        }
    }
}

struct PatternKeyword(Arc<Pattern>);

impl<'i> Keyword<'i, Flat> for PatternKeyword {
    fn validate(&self, instance: Instance<'i>) -> Result<(), ValidationError<'i>> {
        if self.is_valid(instance) {
            return Ok(());
        }
        Err(ValidationError::custom(mismatch(
            self.0.schema["pattern"].as_str().unwrap_or_default(),
        )))
    }

    /// Once the budget has run out the verdict is discarded, so no error is made up for it.
    fn is_valid(&self, instance: Instance<'i>) -> bool {
        let Instance(node, view) = instance;
        node.as_str().and_then(|_| self.0.matches(node, node, view.budget)).unwrap_or(true)
    }
}

/// The message for a string that does not match.
pub(super) fn mismatch(pattern: &str) -> String {
    format!("must match the pattern {}", shorten(pattern, 200))
}

//! Shows a [`Node`] to the jsonschema crate in place, through its public `json` traits.
//!
//! The alternative is a `serde_json::Value`, which can take eighty times the bytes of the text.
//!
//! The crate has no way to stop a validation, and it collects every error before it returns the
//! first. So each member and item that it looks at is charged to a [`Budget`]. When that runs out,
//! containers yield nothing more, and the validation soon ends.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::HashSet;

use jsonschema::JsonType;
use jsonschema::json::{self, Json, NodeIdentity};
use serde_json::{Number, Value};
use sha2::{Digest, Sha256};

use super::budget::{Budget, Cause, take};
use super::rules::Effort;
use crate::wire::json::{Document, Entries, Items, Node};

/// Errors collected for a report. Many belong to branches of a union, and are not reported.
const ERRORS: u64 = 500;

/// An object with more members than this counts as wide.
const WIDE: usize = 32;

/// What one run of the validator may see.
pub(super) struct View<'a> {
    pub(super) budget: &'a Budget,
    /// Set if the run collects errors.
    errors_left: Option<Cell<u64>>,
    /// An error about forbidden keys holds a copy of each. If the run can make such errors, this is
    /// how many more bytes of the keys of wide objects it may see.
    key_bytes_left: Option<Cell<u64>>,
}

impl<'a> View<'a> {
    pub(super) fn for_verdict(budget: &'a Budget) -> Self {
        Self { budget, errors_left: None, key_bytes_left: None }
    }

    pub(super) fn for_report(budget: &'a Budget, root: Node<'_>, forbids_keys: bool) -> Self {
        let key_bytes = (1 << 20) + 2 * root.span().len() as u64;
        let key_bytes_left = forbids_keys.then(|| Cell::new(key_bytes));
        Self { budget, errors_left: Some(Cell::new(ERRORS)), key_bytes_left }
    }

    #[cold]
    fn key_for_report<'k>(&self, key: &'k str, member: Node<'_>, is_wide: bool) -> Option<&'k str> {
        let key = reported_key(key);
        // A copy also takes a `String`, spare room in a list, and the allocator's overhead.
        let fits = |left: &Cell<u64>| !is_wide || take(left, key.len() as u64 + 80);
        let may_see = self.key_bytes_left.as_ref().is_none_or(fits);
        (may_see || self.budget.end(member, Cause::Errors)).then_some(key)
    }
}

/// The start of a key, which is all that a run that collects errors sees. Each error holds a copy of
/// every key on its path.
pub(super) fn reported_key(key: &str) -> &str {
    &key[..key.floor_char_boundary(256)]
}

/// Our representation of JSON, as a type parameter for the jsonschema crate.
pub(super) struct Flat;

/// A value, or an iterator over the contents of one.
#[derive(Clone, Copy)]
pub(super) struct Instance<'a, T = Node<'a>>(pub(super) T, pub(super) &'a View<'a>);

impl Json for Flat {
    type Node<'a> = Instance<'a>;
    type PreparedKey = Box<str>;
    type StringBuffer = ();

    // A lookup walks the object, so one pass over it is always the better choice.
    const KEYS_PER_LOOKUP: usize = 1 << 16;
    const MEMBERS_PER_PROPERTY: usize = 1 << 16;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> Box<str> {
        key.into()
    }

    /// The crate does not need this, since `try_for_each_name_node` gives it each key as a node.
    fn with_string_node<T>((): &mut (), string: &str, f: impl FnOnce(Instance<'_>) -> T) -> T {
        let document = Document::of(string).expect("a string is valid JSON");
        let budget = Budget::new(Effort::Full, document.root());
        f(Instance(document.root(), &View::for_verdict(&budget)))
    }
}

#[inline]
pub(super) fn type_of(node: Node<'_>) -> JsonType {
    match node {
        _ if node.is_object() => JsonType::Object,
        _ if node.is_array() => JsonType::Array,
        _ if node.is_number() => JsonType::Number,
        _ if node.is_null() => JsonType::Null,
        _ if node.as_bool().is_some() => JsonType::Boolean,
        _ => JsonType::String,
    }
}

pub(super) fn equals(node: Node<'_>, expected: &Value) -> bool {
    match expected {
        Value::String(text) => node.as_str() == Some(text),
        Value::Array(items) => {
            node.is_array()
                && node.items().len() == items.len()
                && node.items().zip(items).all(|(item, expected)| equals(item, expected))
        }
        Value::Object(members) => {
            node.is_object()
                && node.entries().len() == members.len()
                && node.entries().all(|(key, v)| members.get(key).is_some_and(|e| equals(v, e)))
        }
        Value::Number(_) => node.is_number() && json::cmp::equal(&node.to_value(), expected),
        Value::Bool(value) => node.as_bool() == Some(*value),
        Value::Null => node.is_null(),
    }
}

impl<'a> json::Node<'a, Flat> for Instance<'a> {
    type Object = Self;
    type Array = Self;
    type Number = Number;

    #[inline]
    fn as_object(&self) -> Option<Self> {
        self.0.is_object().then_some(*self)
    }

    #[inline]
    fn as_array(&self) -> Option<Self> {
        self.0.is_array().then_some(*self)
    }

    #[inline]
    fn as_string(&self) -> Option<Cow<'a, str>> {
        self.0.as_str().map(Cow::Borrowed)
    }

    #[inline]
    fn as_number(&self) -> Option<Number> {
        self.0.as_number()
    }

    fn as_boolean(&self) -> Option<bool> {
        self.0.as_bool()
    }

    fn is_null(&self) -> bool {
        self.0.is_null()
    }

    #[inline]
    fn json_type(&self) -> JsonType {
        type_of(self.0)
    }

    fn equals_value(&self, expected: &Value) -> bool {
        equals(self.0, expected)
    }

    /// The crate calls this once for each error, to put a copy of the value in it. Issues never
    /// quote that copy, so a report does without it.
    fn to_value(&self) -> Cow<'a, Value> {
        let Some(errors_left) = &self.1.errors_left else { return Cow::Owned(self.0.to_value()) };
        if !take(errors_left, 1) {
            self.1.budget.end(self.0, Cause::Errors);
        }
        Cow::Owned(Value::Null)
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Some(NodeIdentity::new(self.0.address()))
    }
}

impl<'a> json::Object<'a, Flat> for Instance<'a> {
    type Node = Self;
    type MemberName = &'a str;
    type MembersIter = Instance<'a, Entries<'a>>;

    #[inline]
    fn len(&self) -> usize {
        self.0.entries().len()
    }

    #[inline]
    fn get(&self, key: &Box<str>) -> Option<Self> {
        self.members().find_map(|(name, value)| (name == &**key).then_some(value))
    }

    #[inline]
    fn members(&self) -> Self::MembersIter {
        Instance(self.0.entries(), self.1)
    }

    fn try_for_each_name_node<B>(
        &self,
        (): &mut (),
        mut f: impl FnMut(Instance<'_>) -> std::ops::ControlFlow<B>,
    ) -> std::ops::ControlFlow<B> {
        self.members().try_for_each(|(_, value)| f(Instance(value.0.key(), self.1)))
    }
}

impl<'a> json::Array<'a, Flat> for Instance<'a> {
    type Node = Self;
    type ElementsIter = Instance<'a, Items<'a>>;

    #[inline]
    fn len(&self) -> usize {
        self.0.items().len()
    }

    #[inline]
    fn elements(&self) -> Self::ElementsIter {
        Instance(self.0.items(), self.1)
    }

    /// The crate's own hash is the same for any nesting of empty arrays, so it can be quadratic.
    fn is_unique(&self) -> bool {
        let mut seen = HashSet::new();
        self.elements().all(|Instance(item, _)| {
            let work = 8 * u64::from(item.size()) + item.span().len() as u64 / 8;
            if !self.1.budget.visit(work, item) {
                return true;
            }
            let mut hasher = Sha256::new();
            item.digest(&mut hasher);
            // Half a digest is enough to tell items apart, and halves the size of the set.
            seen.insert(hasher.finalize().first_chunk::<16>().copied().unwrap_or_default())
        })
    }
}

impl<'a> Iterator for Instance<'a, Entries<'a>> {
    type Item = (&'a str, Instance<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (key, value) = self.0.next().filter(|(_, value)| self.1.budget.visit(1, *value))?;
        let key = match self.1.errors_left {
            Some(_) => self.1.key_for_report(key, value, self.0.len() >= WIDE)?,
            None => key,
        };
        Some((key, Instance(value, self.1)))
    }
}

impl<'a> Iterator for Instance<'a, Items<'a>> {
    type Item = Instance<'a>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        Some(Instance(self.0.next().filter(|item| self.1.budget.visit(1, *item))?, self.1))
    }
}

//! Reports keys that a schema does not describe, with the field that was probably meant.

use serde::de::DeserializeOwned;

use super::budget::Budget;
use super::issues::{Issues, LISTED, UNKNOWN_FIELD};
use super::shape::{Id, Shapes};
use crate::wire::json::{Node, Position, Probe};

/// The least [`likeness`] of two names, for one to be suggested for the other.
const NEAR: f64 = 0.65;

/// A longer key is no misspelling of a field.
const LONGEST_NAME: usize = 100;

#[derive(Default)]
pub(super) struct UnknownKeys {
    /// Every member that the validator ignores, in order.
    ignored: Vec<Position>,
    /// The first few, which are the ones that get reported. A key that occurs in many objects of
    /// one type is here once.
    first: Vec<UnknownKey>,
    has_more: bool,
}

struct UnknownKey {
    member: Position,
    object: Position,
    /// The shapes that apply to the object.
    shapes: Vec<Id>,
    /// The schema forbids the key, so the validator reports it.
    is_forbidden: bool,
}

impl UnknownKeys {
    pub(super) fn add(
        &mut self,
        object: Node<'_>,
        member: Node<'_>,
        shapes: impl Iterator<Item = Id> + Clone,
        is_forbidden: bool,
    ) {
        if !is_forbidden {
            self.ignored.push(member.position());
        }
        let is_same = |other: &UnknownKey| {
            member.at(other.member).key().as_str() == member.key().as_str()
                && other.shapes.iter().copied().eq(shapes.clone())
        };
        if self.first.len() == LISTED {
            self.has_more = true;
        } else if !self.first.iter().any(is_same) {
            let (member, object) = (member.position(), object.position());
            self.first.push(UnknownKey { member, object, shapes: shapes.collect(), is_forbidden });
        }
    }

    pub(super) fn has_ignored(&self) -> bool {
        !self.ignored.is_empty()
    }

    /// Adds suggestions to the validator's own issues about forbidden keys.
    pub(super) fn suggest(&self, root: Node<'_>, shapes: &Shapes, issues: &mut Issues) {
        for key in self.first.iter().filter(|key| key.is_forbidden) {
            issues.reword_unknown(&root.path_to(key.member), key.message(root, shapes));
        }
    }

    /// An issue for each key that the validator ignores.
    pub(super) fn reject(&self, root: Node<'_>, shapes: &Shapes) -> Issues {
        let mut issues = Issues::default();
        for key in self.first.iter().filter(|key| !key.is_forbidden) {
            issues.push(
                root.path_to(key.member),
                "additionalProperties",
                key.message(root, shapes),
            );
        }
        if self.has_more && self.has_ignored() {
            issues.mark_cut();
        }
        issues
    }

    /// An issue for each key that serde would take for a field of `T`. The value without the
    /// unknown keys must be valid.
    ///
    /// To drop such a key would give the handler a default in place of what the client asked for.
    /// To let it through would skip the checks on the field.
    pub(super) fn aliases<T: DeserializeOwned>(
        &self,
        root: Node<'_>,
        shapes: &Shapes,
        budget: &Budget,
    ) -> Issues {
        let mut issues = Issues::default();
        let probe = |twice: &[Position]| {
            budget
                .visit(4 * u64::from(root.size()), root)
                .then(|| root.probe::<T>(twice, &self.ignored))
        };
        if probe(&self.ignored) == Some(Probe::NoField) {
            return issues;
        }
        for key in self.first.iter().filter(|key| !root.at(key.member).is_null()) {
            let message = match probe(&[key.member]) {
                Some(Probe::Field(field)) if key.fields(shapes).any(|name| name == field) => {
                    format!("{UNKNOWN_FIELD}: use `{field}`")
                }
                // serde failed on the value before it could name the field. Without any of the
                // keys it must succeed, or the failure says nothing about this one.
                Some(Probe::Refused) if probe(&[]) == Some(Probe::NoField) => {
                    key.message(root, shapes)
                }
                // A field that is hidden from the schema keeps its default.
                _ => continue,
            };
            issues.push(root.path_to(key.member), "alias", message);
        }
        issues
    }
}

impl UnknownKey {
    fn fields<'a>(&self, shapes: &'a Shapes) -> impl Iterator<Item = &'a str> {
        self.shapes.iter().flat_map(|id| shapes[*id].property_names())
    }

    fn message(&self, root: Node<'_>, shapes: &Shapes) -> String {
        match self.nearest_field(root, shapes) {
            Some(field) => format!("{UNKNOWN_FIELD}: did you mean `{field}`?"),
            None => UNKNOWN_FIELD.to_owned(),
        }
    }

    /// The most similar field that the client has not sent.
    fn nearest_field<'a>(&self, root: Node<'_>, shapes: &'a Shapes) -> Option<&'a str> {
        let plain = |name: &str| name.replace(['_', '-'], "").to_lowercase();
        let key = root.at(self.member).key().as_str().filter(|key| key.len() <= LONGEST_NAME)?;
        let key = plain(key);
        (self.fields(shapes).map(|field| (likeness(&key, &plain(field)), field)))
            .filter(|(score, field)| *score >= NEAR && root.at(self.object).get(field).is_none())
            .max_by(|left, right| left.0.total_cmp(&right.0))
            .map(|(_, field)| field)
    }
}

/// The share of two names that is in their common start or their common end, from 0 to 1.
fn likeness(one: &str, other: &str) -> f64 {
    let start = one.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    let (rest, other_rest) = (&one.as_bytes()[start..], &other.as_bytes()[start..]);
    let end = rest.iter().rev().zip(other_rest.iter().rev()).take_while(|(a, b)| a == b).count();
    // Two letters that changed places count as one mistake.
    let swapped =
        rest[..rest.len() - end].iter().eq(other_rest[..other_rest.len() - end].iter().rev());
    let shared = start + end + usize::from(swapped && end < rest.len());
    2.0 * shared as f64 / (one.len() + other.len()).max(1) as f64
}

//! One value inside a parsed message.

use std::{fmt, ops::Range};

use serde::{Serialize, Serializer};
use serde_json::{Number, Value};
use sha2::{Digest, Sha256};

use super::parse::Flaw;
use super::quote::path_step;
use super::tokens::{Kind, Token, Tokens};
use super::utf8::Utf8;

/// A text and its tokens.
pub(super) struct Parsed {
    pub(super) text: Utf8,
    pub(super) tokens: Tokens,
    pub(super) nesting: usize,
    pub(super) flaw: Option<Box<Flaw>>,
}

impl Parsed {
    #[inline]
    pub(super) fn root(&self) -> Node<'_> {
        Node { document: self, index: 0 }
    }
}

/// Names a node without borrowing its document. Positions sort in order of appearance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position(pub(super) u32);

#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    document: &'a Parsed,
    index: u32,
}

impl<'a> Node<'a> {
    #[inline(always)]
    fn token(self) -> Token {
        self.document.tokens.list[self.index as usize]
    }

    #[inline(always)]
    pub(super) fn kind(self) -> Kind {
        self.document.tokens.kind(self.token())
    }

    /// The number of keys and values in this value, itself included.
    #[inline(always)]
    pub(crate) fn size(self) -> u32 {
        self.document.tokens.contents(self.token()).size
    }

    /// Another node of the same document.
    #[inline]
    pub(crate) fn at(self, position: Position) -> Node<'a> {
        Node { index: position.0, ..self }
    }

    pub(crate) fn position(self) -> Position {
        Position(self.index)
    }

    /// The key of this value, which must be a member of an object.
    pub(crate) fn key(self) -> Node<'a> {
        Node { index: self.index - 1, ..self }
    }

    /// An address that no other live node has.
    pub(crate) fn address(self) -> usize {
        std::ptr::from_ref(&self.document.tokens.list[self.index as usize]).addr()
    }

    /// The limit that the document was parsed with.
    pub(crate) fn nesting_limit(self) -> usize {
        self.document.nesting
    }

    #[inline]
    pub(crate) fn is_null(self) -> bool {
        self.token().is_null()
    }

    #[inline]
    pub(crate) fn is_object(self) -> bool {
        self.token().is_object()
    }

    #[inline]
    pub(crate) fn is_array(self) -> bool {
        self.token().is_array()
    }

    #[inline]
    pub(crate) fn is_number(self) -> bool {
        self.token().is_number()
    }

    #[inline]
    pub(crate) fn as_bool(self) -> Option<bool> {
        self.token().is_bool().then(|| matches!(self.kind(), Kind::Bool(true)))
    }

    #[inline]
    pub(crate) fn as_str(self) -> Option<&'a str> {
        self.document.tokens.string(self.token(), self.document.text.as_str())
    }

    /// A number too large for an `f64` reads as the largest one.
    #[inline]
    pub(crate) fn as_number(self) -> Option<Number> {
        match self.kind() {
            Kind::Unsigned(number) => Some(number.into()),
            Kind::Negative(number) => Some(number.into()),
            Kind::Float(number) => Number::from_f64(number.clamp(f64::MIN, f64::MAX)),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn get(self, key: &str) -> Option<Node<'a>> {
        self.members().find_map(|(name, value)| (name == key.as_bytes()).then_some(value))
    }

    /// As [`entries`](Self::entries), but quicker where keys are only compared.
    #[inline(always)]
    pub(crate) fn members(self) -> impl Iterator<Item = (&'a [u8], Node<'a>)> {
        let Parsed { text, tokens, .. } = self.document;
        let end = if self.is_object() { self.index + self.size() } else { 0 };
        let (list, mut next) = (&tokens.list[..end as usize], self.index + 1);
        std::iter::from_fn(move || {
            let [key, value] = list.get(next as usize..)?.first_chunk()?;
            let index = next + 1;
            next = index + tokens.contents(*value).size;
            Some((tokens.key(*key, text.as_str()), Node { index, ..self }))
        })
    }

    /// Empty unless this is an object.
    #[inline]
    pub(crate) fn entries(self) -> Entries<'a> {
        let len =
            if self.is_object() { self.document.tokens.contents(self.token()).len } else { 0 };
        Entries(Items { document: self.document, next: self.index + 1, left: len })
    }

    /// Empty unless this is an array.
    #[inline]
    pub(crate) fn items(self) -> Items<'a> {
        let len = if self.is_array() { self.document.tokens.contents(self.token()).len } else { 0 };
        Items { document: self.document, next: self.index + 1, left: len }
    }

    /// The value exactly as it was sent. That of a container may hold line breaks.
    #[inline]
    pub(crate) fn raw(self) -> &'a str {
        &self.document.text.as_str()[self.span()]
    }

    /// Where [`raw`](Self::raw) is in the document's text.
    #[inline]
    pub(crate) fn span(self) -> Range<usize> {
        self.token().span.range()
    }

    pub(crate) fn to_value(self) -> Value {
        match self.kind() {
            Kind::Null => Value::Null,
            Kind::Bool(value) => value.into(),
            Kind::Unsigned(_) | Kind::Negative(_) | Kind::Float(_) => self.as_number().into(),
            Kind::Plain(_) | Kind::Escaped(_) => self.as_str().into(),
            Kind::Array(_) => self.items().map(Node::to_value).collect(),
            Kind::Object(_) => self.entries().map(|(key, value)| (key, value.to_value())).collect(),
        }
    }

    /// Whether `position` is this node or lies inside it.
    pub(crate) fn contains(self, position: Position) -> bool {
        (self.index..self.index + self.size()).contains(&position.0)
    }

    /// The keys and indexes that lead from here to the value at `position`, or to the value of
    /// the key there.
    pub(crate) fn path_to(mut self, position: Position) -> Vec<Value> {
        let mut path = Vec::new();
        loop {
            let holds = |node: &Node<'_>| node.contains(position);
            let is_key = |value: &Node<'_>| value.key().position() == position;
            if let Some((index, item)) = self.items().enumerate().find(|(_, item)| holds(item)) {
                path.push(index.into());
                self = item;
            } else if let Some((key, value)) = self.entries().find(|(_, v)| holds(v) || is_key(v)) {
                path.push(path_step(key));
                self = value;
            } else {
                return path;
            }
        }
    }

    /// Hashes the value. The order of keys, escaping, and `3` against `3.0` make no difference.
    pub(crate) fn digest(self, hasher: &mut Sha256) {
        fn head(hasher: &mut Sha256, tag: u8, number: u64) {
            hasher.update([tag]);
            hasher.update(number.to_le_bytes());
        }
        fn text(hasher: &mut Sha256, tag: u8, text: &str) {
            head(hasher, tag, text.len() as u64);
            hasher.update(text);
        }
        match self.kind() {
            Kind::Null => head(hasher, b'n', 0),
            Kind::Bool(value) => head(hasher, b'b', value.into()),
            Kind::Unsigned(number) => head(hasher, b'+', number),
            Kind::Negative(number) => head(hasher, b'-', number.unsigned_abs()),
            // Two 128-bit integers may share an `f64`.
            Kind::Float(number) => {
                match self.raw().parse::<i128>().is_ok() || self.raw().parse::<u128>().is_ok() {
                    true => text(hasher, b'i', self.raw()),
                    false => head(hasher, b'f', number.to_bits()),
                }
            }
            Kind::Plain(_) | Kind::Escaped(_) => {
                text(hasher, b's', self.as_str().unwrap_or_default());
            }
            Kind::Array(contents) => {
                head(hasher, b'[', contents.len.into());
                self.items().for_each(|item| item.digest(hasher));
            }
            Kind::Object(contents) => {
                head(hasher, b'{', contents.len.into());
                let mut entries: Vec<_> = self.entries().collect();
                entries.sort_unstable_by_key(|(key, _)| *key);
                for (key, value) in entries {
                    text(hasher, b's', key);
                    value.digest(hasher);
                }
            }
        }
    }
}

impl Serialize for Node<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.kind() {
            Kind::Plain(_) | Kind::Escaped(_) => self.as_str().serialize(serializer),
            Kind::Array(_) => serializer.collect_seq(self.items()),
            Kind::Object(_) => serializer.collect_map(self.entries()),
            Kind::Float(_) if let Ok(n) = self.raw().parse() => serializer.serialize_i128(n),
            Kind::Float(_) if let Ok(n) = self.raw().parse() => serializer.serialize_u128(n),
            _ => self.to_value().serialize(serializer),
        }
    }
}

impl fmt::Debug for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Node").field(&self.index).finish()
    }
}

#[derive(Clone)]
pub(crate) struct Items<'a> {
    document: &'a Parsed,
    next: u32,
    left: u32,
}

impl<'a> Iterator for Items<'a> {
    type Item = Node<'a>;

    #[inline]
    fn next(&mut self) -> Option<Node<'a>> {
        self.left = self.left.checked_sub(1)?;
        let node = Node { document: self.document, index: self.next };
        self.next += node.size();
        Some(node)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left as usize, Some(self.left as usize))
    }
}

impl ExactSizeIterator for Items<'_> {}

#[derive(Clone)]
pub(crate) struct Entries<'a>(Items<'a>);

impl<'a> Iterator for Entries<'a> {
    type Item = (&'a str, Node<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        // Steps over the key, which is the token before its value.
        self.0.next += 1;
        let value = self.0.next()?;
        Some((value.key().as_str()?, value))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl ExactSizeIterator for Entries<'_> {}

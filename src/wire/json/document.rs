//! A parsed message that owns its text.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;

use super::node::{Node, Parsed, Position};
use super::parse::{Flaw, SyntaxError, parse};

/// The depth allowed in the server's own values. They are checked by recursion, as a client's are.
const OWN_NESTING: usize = 256;

/// Cheap to clone and to move.
#[derive(Clone)]
pub(crate) struct Document(Arc<Parsed>);

impl Document {
    pub(crate) fn parse(text: Bytes, nesting: usize) -> Result<Self, SyntaxError> {
        parse(text, nesting).map(Self)
    }

    /// Serializes and parses `value`. The text is one line, so it can be copied into a message.
    pub(crate) fn of(value: &(impl Serialize + ?Sized)) -> Result<Self, serde_json::Error> {
        let mut text = serde_json::to_vec(value)?;
        // A `RawValue` is copied as it is. In JSON, a bare line break can only be white space.
        if memchr::memchr2(b'\n', b'\r', &text).is_some() {
            text.retain(|byte| !matches!(byte, b'\n' | b'\r'));
        }
        Self::of_json(text)
    }

    /// Parses JSON that the server has written.
    pub(crate) fn of_json(text: Vec<u8>) -> Result<Self, serde_json::Error> {
        use serde::ser::Error;
        let document = Self::parse(text.into(), OWN_NESTING).map_err(serde_json::Error::custom)?;
        match document.flaw() {
            Some(flaw) => Err(serde_json::Error::custom(&flaw.message)),
            None => Ok(document),
        }
    }

    pub(crate) fn text(&self) -> &[u8] {
        self.0.text.as_str().as_bytes()
    }

    /// The memory that this document keeps alive, its text included, found in constant time. It is
    /// seven times the text for a list of single digits, and little more than the text for strings.
    #[inline]
    pub(crate) fn bytes_held(&self) -> usize {
        self.text().len() + self.0.tokens.bytes_held()
    }

    #[inline]
    pub(crate) fn root(&self) -> Node<'_> {
        self.0.root()
    }

    /// `position` must come from a node of this document.
    #[inline]
    pub(crate) fn at(&self, position: Position) -> Node<'_> {
        self.root().at(position)
    }

    /// The flaw nearest to the root. The rest of the document stays readable.
    pub(crate) fn flaw(&self) -> Option<&Flaw> {
        self.0.flaw.as_deref()
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Document").field("bytes_held", &self.bytes_held()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn list_of(item: &str) -> String {
        format!("[{}{item}]", format!("{item},").repeat(50_000))
    }

    #[test]
    fn a_document_holds_at_most_eight_times_its_text_and_says_how_much() {
        let dense_start = format!(r#"[{},"{}"]"#, list_of("0"), "a".repeat(1 << 20));
        let lists = ["0", "-1", "0.1", "[]", "[[[[]]]]", r#""\n""#, r#"{"":0}"#].map(list_of);
        for text in lists.into_iter().chain([dense_start]) {
            let (length, mut held) = (text.len(), 0);
            let text = Bytes::copy_from_slice(text.as_bytes());
            let allocated = allocation_counter::measure(|| {
                let document = Document::parse(text.clone(), 64).unwrap();
                held = document.bytes_held();
                std::mem::forget(document);
            });
            assert!(held <= 8 * length, "{held} for {length}");
            let unreported = (held - length).abs_diff(allocated.bytes_current as usize);
            // The thread keeps a decoding buffer of 8 KiB, which belongs to no document.
            assert!(unreported < 9_000, "{unreported} for {length}");
        }
    }

    #[test]
    fn a_long_string_is_read_as_serde_json_reads_it() {
        for (before, after) in [(0, 2000), (63, 2000), (64, 2000), (2000, 0), (2000, 2000)] {
            for middle in ["", " ", "é", "\x7f", "\x1f", "\n", "\0", "\"", "\",\""] {
                for end in ["\"]", "\",\n1]", "\"]]", ""] {
                    let text =
                        format!("[\"{}{middle}{}{end}", "a".repeat(before), "b".repeat(after));
                    let expected = serde_json::from_str::<Value>(&text).ok();
                    let read = Document::parse(text.into(), 8).ok().map(|it| it.root().to_value());
                    assert!(read == expected, "{before} {middle:?} {after} {end:?}");
                }
            }
        }
    }

    #[test]
    fn values_on_both_sides_of_what_fits_in_a_token_read_back() {
        let edge = 1_i64 << 28;
        let numbers = json!([edge - 1, edge, 1 - edge, -edge, i64::MIN, u64::MAX, 0.5, "\n", ""]);
        let keys = |count: u32| (0..count).map(|n| (n.to_string(), n)).collect::<Value>();
        let long = [vec![0; 255], vec![0; 256]];
        let value = json!([numbers, long, keys(255), keys(256), [vec![0; 1 << 20]], true, null]);
        assert!(Document::of(&value).unwrap().root().to_value() == value);
    }
}

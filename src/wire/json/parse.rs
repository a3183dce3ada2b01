//! Parses a text with jiter, recording its tokens and noting flaws on the way.

use std::{cell::Cell, fmt, sync::Arc};

use bytes::Bytes;
use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::node::{Parsed, Position};
use super::number::number;
use super::quote::shorten;
use super::tokens::{Contents, Kind, Span, Tokens};
#[cfg(feature = "http")]
use super::unescape::{has_escape, unescape};
use super::utf8::Utf8;

/// Up to this many keys, comparing every pair is quicker than hashing.
const FEW_KEYS: usize = 12;

/// serde_json's `Value` parses the string under such a key as JSON, which no validator has seen.
const RESERVED_PREFIX: &str = "$serde_json::private::";

/// The largest decoding buffer that a thread keeps for its next message.
const KEPT_SCRATCH: usize = 256 * 1024;

thread_local! {
    static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Well-formed JSON that we refuse, because two readers could see different values in it or
/// because it is too deep to check.
#[derive(Clone, Debug)]
pub(crate) struct Flaw {
    /// Keys and indexes from the root.
    pub(crate) path: Vec<Value>,
    pub(crate) code: &'static str,
    pub(crate) message: String,
}

#[derive(Debug)]
pub(crate) struct SyntaxError {
    cause: String,
    offset: usize,
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at byte {}", self.cause, self.offset)
    }
}

pub(super) fn parse(text: Bytes, nesting: usize) -> Result<Arc<Parsed>, SyntaxError> {
    let refuse = |cause: &str, offset| SyntaxError { cause: cause.to_owned(), offset };
    if u32::try_from(text.len()).is_err() {
        return Err(refuse("text longer than 4 GiB", u32::MAX as usize));
    }
    let text = Utf8::new(text).map_err(|offset| refuse("invalid UTF-8", offset))?;
    let bytes = text.as_str().as_bytes();
    let mut parser = Parser {
        text: text.as_str(),
        jiter: Jiter::with_tape(bytes, SCRATCH.take()),
        base: 0,
        has_escapes: memchr::memchr(b'\\', bytes).is_some(),
        nesting,
        tokens: Tokens::for_text(bytes.len()),
        flaw: None,
    };
    if let Err(error) = parser.document() {
        let cause = match error.error_type {
            JiterErrorType::WrongType { .. } => "expected a value".to_owned(),
            JiterErrorType::JsonError(cause) => cause.to_string(),
        };
        return Err(SyntaxError { cause, offset: parser.base + error.index });
    }
    let Parser { jiter, mut tokens, flaw, .. } = parser;
    if !tokens.finish() {
        return Err(refuse("too many values", bytes.len()));
    }
    let scratch = jiter.into_tape();
    if scratch.capacity() <= KEPT_SCRATCH {
        SCRATCH.set(scratch);
    }
    let mut parsed = Parsed { text, tokens, nesting, flaw: None };
    parsed.flaw = flaw.map(|Found { at, code, message, .. }| {
        Box::new(Flaw { path: parsed.root().path_to(at), code, message })
    });
    Ok(Arc::new(parsed))
}

struct Found {
    depth: usize,
    at: Position,
    code: &'static str,
    message: String,
}

struct Parser<'a> {
    text: &'a str,
    jiter: Jiter<'a>,
    /// Where `jiter`'s input starts in `text`. It is restarted after anything that it did not read.
    base: usize,
    /// Without any, strings need no decoding, and jiter need not check their UTF-8 again.
    has_escapes: bool,
    nesting: usize,
    tokens: Tokens,
    flaw: Option<Found>,
}

type Step<T> = Result<T, JiterError>;

impl Parser<'_> {
    fn document(&mut self) -> Step<()> {
        let peek = self.jiter.peek()?;
        self.value(peek, 0)?;
        self.jiter.finish()
    }

    #[inline(always)]
    fn offset(&self) -> usize {
        self.base + self.jiter.current_index()
    }

    #[inline(always)]
    fn value(&mut self, peek: Peek, depth: usize) -> Step<()> {
        let start = self.offset();
        let kind = match peek {
            Peek::String if self.has_escapes => self.decoded_string(start, depth)?,
            Peek::String => {
                match end_of_long_string(self.text, start + 1) {
                    Some(end) => self.restart(end),
                    None => drop(self.jiter.known_bytes()?),
                }
                self.tokens.push_plain(Span::new(start, self.offset()));
                return Ok(());
            }
            Peek::Object | Peek::Array if depth < self.nesting => {
                return self.container(peek, depth);
            }
            Peek::Object | Peek::Array => self.too_deep(start, depth).map(|()| Kind::Null)?,
            Peek::Null => self.jiter.known_null().map(|()| Kind::Null)?,
            Peek::True | Peek::False => Kind::Bool(self.jiter.known_bool(peek)?),
            _ => {
                match self.jiter.known_number_bytes(peek) {
                    Ok(_) => {}
                    Err(error) if is(&error, JsonErrorType::NumberOutOfRange) => {
                        self.skip(start)?
                    }
                    Err(error) => return Err(error),
                }
                number(&self.text[start..self.offset()])
            }
        };
        self.tokens.push(kind, Span::new(start, self.offset()));
        Ok(())
    }

    fn container(&mut self, peek: Peek, depth: usize) -> Step<()> {
        let (start, index) = (self.offset(), self.tokens.list.len());
        self.tokens.push(Kind::Null, Span::new(start, start));
        let mut len = 0;
        if peek == Peek::Array {
            let mut next = self.jiter.known_array()?;
            while let Some(peek) = next {
                self.value(peek, depth + 1)?;
                len += 1;
                next = self.jiter.array_step()?;
            }
        } else {
            let (mut marks, mut may_repeat) = (0, false);
            while let mark @ 1.. = self.key(len == 0, depth + 1)? {
                may_repeat |= marks & mark != 0;
                marks |= mark;
                let peek = self.jiter.peek()?;
                self.value(peek, depth + 1)?;
                len += 1;
            }
            if may_repeat && let Some((at, key)) = self.duplicate(index, len as usize) {
                let message = format!("duplicate key {:?}", shorten(key, 60));
                self.note(depth + 1, at as usize, "duplicateKey", || message);
            }
        }
        let contents = Contents { len, size: (self.tokens.list.len() - index) as u32 };
        let kind = if peek == Peek::Array { Kind::Array(contents) } else { Kind::Object(contents) };
        self.tokens.replace(index, kind, Span::new(start, self.offset()));
        Ok(())
    }

    /// Reads a string of a text that has escapes.
    #[inline(never)]
    fn decoded_string(&mut self, start: usize, depth: usize) -> Step<Kind> {
        #[cfg(feature = "http")]
        if has_escape(self.text, start + 1) {
            let before = self.tokens.unescaped.len();
            if let Some(end) = unescape(self.text, start + 1, &mut self.tokens.unescaped) {
                self.restart(end);
                return Ok(Kind::Escaped(Span::new(before, self.tokens.unescaped.len())));
            }
            // jiter names what is wrong with it.
            self.tokens.unescaped.truncate(before);
        }
        match self.jiter.known_str() {
            Ok(string) => Ok(keep(string, self.text, &mut self.tokens.unescaped)),
            Err(error) => self.lone_surrogate(error, start, depth).map(|()| Kind::Null),
        }
    }

    /// Reads a key and its colon, and returns its [`mark`]. Returns 0 at the end of the object.
    #[inline(always)]
    fn key(&mut self, first: bool, depth: usize) -> Step<u64> {
        if self.has_escapes {
            return self.decoded_key(first, depth);
        }
        let key = if first { self.jiter.next_object_bytes() } else { self.jiter.next_key_bytes() };
        let Some(key) = key? else { return Ok(0) };
        let (span, mark, is_reserved) = (within(self.text, key), mark(key), is_reserved(key));
        if is_reserved {
            self.note_reserved(depth);
        }
        self.tokens.push_plain(span.quoted());
        Ok(mark)
    }

    /// As [`key`](Self::key), in a text that has escapes.
    #[inline(never)]
    fn decoded_key(&mut self, first: bool, depth: usize) -> Step<u64> {
        let start = self.offset();
        let kind = match if first { self.jiter.known_object() } else { self.jiter.next_key() } {
            Ok(key) => key.map(|key| keep(key, self.text, &mut self.tokens.unescaped)),
            Err(error) => Some(self.broken_key(error, start, depth)?),
        };
        let (kind, span, key) = match kind {
            Some(kind @ Kind::Plain(key)) => (kind, key.quoted(), &self.text[key.range()]),
            Some(kind @ Kind::Escaped(key)) => {
                (kind, Span::new(start, start), &self.tokens.unescaped[key.range()])
            }
            _ => return Ok(0),
        };
        let mark = mark(key.as_bytes());
        if is_reserved(key.as_bytes()) {
            self.note_reserved(depth);
        }
        self.tokens.push(kind, span);
        Ok(mark)
    }

    #[cold]
    fn note_reserved(&mut self, depth: usize) {
        self.note(depth, self.tokens.list.len(), "reservedKey", || {
            format!("keys that start with {RESERVED_PREFIX:?} are reserved")
        });
    }

    /// A repeated key of the object whose token is at `object`.
    #[inline(never)]
    fn duplicate(&self, object: usize, len: usize) -> Option<(u32, &str)> {
        let mut next = object as u32 + 1;
        let keys = (0..len).map(|_| {
            let at = next;
            next += 1 + self.tokens.contents(self.tokens.list[at as usize + 1]).size;
            (at, self.tokens.string(self.tokens.list[at as usize], self.text).unwrap_or_default())
        });
        if len <= FEW_KEYS {
            let mut seen = [""; FEW_KEYS];
            for (count, (at, key)) in keys.enumerate() {
                if seen[..count].contains(&key) {
                    return Some((at, key));
                }
                seen[count] = key;
            }
            return None;
        }
        let mut seen = std::collections::HashSet::with_capacity(len);
        keys.into_iter().find(|(_, key)| !seen.insert(*key))
    }

    #[cold]
    fn too_deep(&mut self, start: usize, depth: usize) -> Step<()> {
        self.skip(start)?;
        let limit = self.nesting;
        self.note(depth, self.tokens.list.len(), "nesting", || {
            format!("arrays and objects are nested deeper than the limit of {limit}")
        });
        Ok(())
    }

    /// Steps over the string at `start` if half a surrogate pair is all that is wrong with it.
    #[cold]
    fn lone_surrogate(&mut self, error: JiterError, start: usize, depth: usize) -> Step<()> {
        if !is(&error, JsonErrorType::LoneLeadingSurrogateInHexEscape)
            && !is(&error, JsonErrorType::UnexpectedEndOfHexEscape)
        {
            return Err(error);
        }
        self.skip(start)?;
        self.note(depth, self.tokens.list.len(), "loneSurrogate", || {
            "a string has a \\u escape that is half of a surrogate pair".to_owned()
        });
        Ok(())
    }

    /// Keeps a key with a lone surrogate as it was written.
    #[cold]
    fn broken_key(&mut self, error: JiterError, from: usize, depth: usize) -> Step<Kind> {
        let start = from + self.text[from..].find('"').unwrap_or_default();
        self.lone_surrogate(error, start, depth)?;
        let end = self.offset();
        if self.jiter.peek()? != Peek::new(b':') {
            return Err(fault(JsonErrorType::ExpectedColon, self.jiter.current_index()));
        }
        self.restart(self.offset() + 1);
        Ok(Kind::Plain(Span::new(start + 1, end - 1)))
    }

    /// Steps over the value at `start` with serde_json, which skips to any depth without recursion
    /// and accepts lone surrogates and numbers of any length.
    #[cold]
    fn skip(&mut self, start: usize) -> Step<()> {
        let mut values = serde_json::Deserializer::from_str(&self.text[start..]).into_iter();
        let Some(Ok(IgnoredAny)) = values.next() else {
            return Err(fault(JsonErrorType::ExpectedSomeValue, start - self.base));
        };
        self.restart(start + values.byte_offset());
        Ok(())
    }

    fn restart(&mut self, offset: usize) {
        let scratch = std::mem::replace(&mut self.jiter, Jiter::new(&[])).into_tape();
        self.jiter = Jiter::with_tape(&self.text.as_bytes()[offset..], scratch);
        self.base = offset;
    }

    /// Keeps the flaw nearest to the root, so that one in the envelope is not masked by one in
    /// the arguments.
    #[cold]
    fn note(&mut self, depth: usize, at: usize, code: &'static str, text: impl FnOnce() -> String) {
        if self.flaw.as_ref().is_none_or(|found| depth < found.depth) {
            self.flaw = Some(Found { depth, at: Position(at as u32), code, message: text() });
        }
    }
}

/// The place after the closing quote of a long and valid string, in a text with no escapes. Two plain
/// searches are quicker than jiter's.
#[inline(always)]
fn end_of_long_string(text: &str, start: usize) -> Option<usize> {
    let rest = &text.as_bytes()[start..];
    // With no early exit, these folds compile to vector instructions.
    if rest.len() < 1024 || rest[..64].iter().fold(false, |found, &byte| found | (byte == b'"')) {
        return None;
    }
    let length = memchr::memchr(b'"', rest)?;
    let lowest = rest[..length].iter().fold(u8::MAX, |lowest, &byte| lowest.min(byte));
    (lowest >= b' ').then_some(start + length + 1)
}

/// A hash of a decoded key, with one bit set. If no two keys of an object have the same mark, it
/// has no duplicates.
#[inline(always)]
fn mark(key: &[u8]) -> u64 {
    // With this factor, `jsonrpc`, `id`, `method` and `params` all get different bits.
    1 << ((5 * key.len() + usize::from(*key.last().unwrap_or(&0))) % 64)
}

#[inline(always)]
fn is_reserved(key: &[u8]) -> bool {
    key.starts_with(RESERVED_PREFIX.as_bytes())
}

fn is(error: &JiterError, cause: JsonErrorType) -> bool {
    error.error_type == JiterErrorType::JsonError(cause)
}

fn fault(cause: JsonErrorType, index: usize) -> JiterError {
    JiterError { error_type: JiterErrorType::JsonError(cause), index }
}

/// The place of `part`, which is a slice of `text`.
#[inline]
fn within(text: &str, part: &[u8]) -> Span {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    Span::new(start, start + part.len())
}

/// jiter borrows a string from the text if it has no escapes. Otherwise it decodes the string into
/// a buffer that it reuses, so the string must be copied.
#[inline]
fn keep(string: &str, text: &str, unescaped: &mut String) -> Kind {
    if text.as_bytes().as_ptr_range().contains(&string.as_ptr()) {
        return Kind::Plain(within(text, string.as_bytes()));
    }
    let start = unescaped.len();
    unescaped.push_str(string);
    Kind::Escaped(Span::new(start, unescaped.len()))
}

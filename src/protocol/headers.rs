//! The HTTP headers that repeat parts of a modern request, so that proxies can route on them.
//! A request whose headers and body disagree is refused.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::{Revision, Verb};
use crate::error::{Error, Result, code};
use crate::wire::envelope::{Request, present};
use crate::wire::json::{Node, shorten};

const MARK: &str = "x-mcp-header";

/// A request's headers, whatever holds them.
pub(crate) trait Headers: Sync {
    /// Calls `visit` with each lower-case name and its value.
    fn each<'a>(&'a self, visit: &mut dyn FnMut(&str, &'a [u8]));
}

/// The first value of a header, and whether another differs from it.
type Found<'a> = Option<(&'a [u8], bool)>;

type Read = fn(&[u8]) -> &[u8];

/// Reads a header that holds one word. A host that sets it twice sends `word, word`.
fn word(value: &[u8]) -> &[u8] {
    let Some(comma) = value.iter().position(|&byte| byte == b',') else { return text(value) };
    let first = text(&value[..comma]);
    let is_repeated = value.split(|&byte| byte == b',').all(|part| text(part) == first);
    if is_repeated { first } else { text(value) }
}

/// Reads a header whose value may hold commas.
fn text(value: &[u8]) -> &[u8] {
    value.trim_ascii()
}

#[derive(Clone, Copy)]
pub(crate) struct Routing<'a>(pub(crate) &'a dyn Headers);

impl<'a> Routing<'a> {
    /// Finds the headers with these lower-case names, and reads their values. A request has few
    /// headers, so one pass over them is quicker than parsing and hashing the names.
    #[inline(always)]
    fn find_all<const N: usize>(
        self,
        wanted: impl Fn(&str) -> Option<(usize, Read)>,
    ) -> [Found<'a>; N] {
        let mut found: [Found<'a>; N] = [None; N];
        self.0.each(&mut |name, value| {
            if let Some((place, read)) = wanted(name) {
                let value = read(value);
                match &mut found[place] {
                    Some((first, differs)) => *differs |= *first != value,
                    absent => *absent = Some((value, false)),
                }
            }
        });
        found
    }

    #[inline]
    fn find(self, wanted: &str, read: Read) -> Found<'a> {
        self.find_all::<1>(|name| (name == wanted).then_some((0, read)))[0]
    }

    pub(crate) fn version(self) -> Option<Cow<'a, str>> {
        Some(String::from_utf8_lossy(self.find("mcp-protocol-version", word)?.0))
    }

    pub(crate) fn is_modern(self) -> bool {
        self.version().is_some_and(|version| Revision::names_modern(&version))
    }

    /// Whether the request has neither a version header nor a session header, so that its era is
    /// unknown.
    pub(crate) fn is_blank(self) -> bool {
        self.version().is_none() && self.session().is_none()
    }

    pub(crate) fn session(self) -> Option<&'a str> {
        // A value that is not text becomes "", which is an unknown session and not a missing header.
        Some(str::from_utf8(self.find("mcp-session-id", word)?.0).unwrap_or_default())
    }

    pub(super) fn check(self, request: &Request, version: &str, verb: Option<Verb>) -> Result<()> {
        let [sent_version, sent_method, sent_name] = self.find_all(|name| match name {
            "mcp-protocol-version" => Some((0, word)),
            "mcp-method" => Some((1, word)),
            "mcp-name" => Some((2, text)),
            _ => None,
        });
        expect(sent_version, "MCP-Protocol-Version", |sent| sent == version.as_bytes())?;
        expect(sent_method, "Mcp-Method", |sent| sent == request.method().as_bytes())?;
        // If the body has no name to compare, skip the check. The method then reports the missing
        // parameter, which is a clearer error.
        match verb.and_then(|verb| request.param(verb.target()?)?.as_str()) {
            Some(name) => {
                expect(sent_name, "Mcp-Name", |sent| decode(sent).is_some_and(|sent| sent == name))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn check_params(self, marks: &[Mark], arguments: Option<Node<'_>>) -> Result<()> {
        marks.iter().try_for_each(|mark| {
            let value = arguments
                .and_then(|root| mark.path.iter().try_fold(root, |node, key| present(node, key)));
            let found = self.find(&mark.lower_case, text);
            match value {
                Some(value) => expect(found, &mark.header, |sent| {
                    decode(sent).is_some_and(|sent| repeats(&sent, value))
                }),
                None if found.is_none() => Ok(()),
                None => Err(mismatch(&mark.header, "was sent, but its argument was not")),
            }
        })
    }
}

#[inline]
fn expect(found: Found<'_>, header: &str, agrees: impl FnOnce(&[u8]) -> bool) -> Result<()> {
    match found {
        None => Err(mismatch(header, "is missing")),
        Some((_, true)) => Err(mismatch(header, "was sent twice, with different values")),
        Some((sent, _)) if agrees(sent) => Ok(()),
        Some((sent, _)) => {
            let sent = shorten(&String::from_utf8_lossy(sent), 100);
            Err(mismatch(header, &format!("is {sent:?}, which does not match the body")))
        }
    }
}

#[cold]
fn mismatch(header: &str, fault: &str) -> Error {
    Error::protocol(code::HEADER_MISMATCH, format!("Header mismatch: {header} {fault}"))
}

/// A header's value as text: itself if it is printable ASCII, or what its Base64 wrapping holds.
fn decode(value: &[u8]) -> Option<Cow<'_, str>> {
    match value.strip_prefix(b"=?base64?").and_then(|rest| rest.strip_suffix(b"?=")) {
        Some(wrapped) => {
            String::from_utf8(BASE64_STANDARD.decode(wrapped).ok()?).ok().map(Cow::Owned)
        }
        None if value.iter().all(|byte| matches!(byte, b'\t' | b' '..=b'~')) => {
            str::from_utf8(value).ok().map(Cow::Borrowed)
        }
        None => None,
    }
}

fn repeats(header: &str, value: Node<'_>) -> bool {
    match (value.as_str(), value.as_number()) {
        (Some(text), _) => header == text,
        // Compare the digits, because two different large integers can convert to the same float.
        (_, Some(number)) => {
            let whole =
                header.split_once('.').filter(|(_, zeros)| zeros.bytes().all(|b| b == b'0'));
            header == value.raw()
                || whole.map_or(header, |(digits, _)| digits) == number.to_string()
        }
        _ => header == value.raw(),
    }
}

/// An argument that clients repeat in an `Mcp-Param-*` header.
#[derive(Debug)]
pub(crate) struct Mark {
    pub(crate) path: Vec<String>,
    pub(crate) header: String,
    lower_case: String,
}

/// Finds the `x-mcp-header` annotations in a tool's input schema. Invalid ones are added to
/// `mistakes`, since clients would ignore a tool that has one.
pub(crate) fn marks(schema: &Value, mistakes: &mut Vec<String>) -> Vec<Mark> {
    let mut marks = Vec::new();
    visit(schema, &mut Vec::new(), true, &mut |schema, path, reachable, name| match mark(
        schema, path, reachable, name, &marks,
    ) {
        Ok(mark) => marks.push(mark),
        Err(fault) => mistakes.push(format!("`{MARK}`: {name} {fault}")),
    });
    marks
}

fn mark(
    schema: &Value,
    path: &[&str],
    reachable: bool,
    name: &Value,
    earlier: &[Mark],
) -> Result<Mark, &'static str> {
    let is_token = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
    let name = name.as_str().filter(|name| !name.is_empty() && name.chars().all(is_token));
    let header = format!("Mcp-Param-{}", name.ok_or("is not a legal header name")?);
    let lower_case = header.to_ascii_lowercase();
    if !reachable || path.is_empty() {
        return Err("must be on a property that is reached through `properties` alone");
    }
    if !matches!(schema["type"].as_str(), Some("string" | "integer" | "boolean")) {
        return Err("must be on a string, an integer or a boolean");
    }
    if earlier.iter().any(|other| other.lower_case == lower_case) {
        return Err("is used twice");
    }
    Ok(Mark { path: path.iter().map(|&key| key.to_owned()).collect(), header, lower_case })
}

fn visit<'a>(
    schema: &'a Value,
    path: &mut Vec<&'a str>,
    reachable: bool,
    found: &mut impl FnMut(&Value, &[&str], bool, &Value),
) {
    if let Value::Array(schemas) = schema {
        return schemas.iter().for_each(|schema| visit(schema, path, false, found));
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match keyword.as_str() {
            MARK => found(schema, path, reachable, value),
            "const" | "default" | "enum" | "examples" => {}
            "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => {
                for (name, property) in value.as_object().into_iter().flatten() {
                    path.push(name);
                    visit(property, path, reachable && keyword == "properties", found);
                    path.pop();
                }
            }
            _ => visit(value, path, false, found),
        }
    }
}

#[cfg(feature = "http")]
impl Headers for http::HeaderMap {
    fn each<'a>(&'a self, visit: &mut dyn FnMut(&str, &'a [u8])) {
        self.iter().for_each(|(name, value)| visit(name.as_str(), value.as_bytes()));
    }
}

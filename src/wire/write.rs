//! Writes JSON-RPC messages straight into a buffer, so that parts serialized earlier are copied
//! and never parsed again.

use serde::Serialize;
use serde_json::{Map, Value};

/// Most messages fit in a buffer of this size, which then need not grow.
const USUAL_SIZE: usize = 320;

/// The inside of a JSON object. Keys are ours and need no escaping.
pub(crate) struct Object<'a> {
    out: &'a mut Vec<u8>,
    empty: bool,
}

impl Object<'_> {
    #[inline]
    fn key(&mut self, key: &'static str) -> &mut Vec<u8> {
        self.separate();
        self.out.push(b'"');
        self.out.extend_from_slice(key.as_bytes());
        self.out.extend_from_slice(b"\":");
        self.out
    }

    #[inline]
    fn separate(&mut self) {
        if !std::mem::take(&mut self.empty) {
            self.out.push(b',');
        }
    }

    pub(crate) fn field(&mut self, key: &'static str, value: &(impl Serialize + ?Sized)) {
        serialize(self.key(key), value);
    }

    /// A field whose value, like its key, is ours and needs no escaping.
    #[inline]
    pub(crate) fn word(&mut self, key: &'static str, word: &'static str) {
        let out = self.key(key);
        out.push(b'"');
        out.extend_from_slice(word.as_bytes());
        out.push(b'"');
    }

    pub(crate) fn optional(&mut self, key: &'static str, value: Option<impl Serialize>) {
        if let Some(value) = value {
            self.field(key, &value);
        }
    }

    /// A field whose key is not ours.
    pub(crate) fn entry(&mut self, key: &str, value: &impl Serialize) {
        self.raw_entry(key, "");
        serialize(self.out, value);
    }

    /// A field whose key is not ours, and whose value is JSON already.
    pub(crate) fn raw_entry(&mut self, key: &str, json: &str) {
        self.separate();
        serialize(self.out, key);
        self.out.push(b':');
        self.out.extend_from_slice(json.as_bytes());
    }

    /// Writes `_meta` unless it is empty.
    pub(crate) fn meta(&mut self, meta: &Map<String, Value>) {
        self.optional("_meta", Some(meta).filter(|meta| !meta.is_empty()));
    }

    /// A field whose value is JSON already.
    #[inline]
    pub(crate) fn raw(&mut self, key: &'static str, json: impl AsRef<[u8]>) {
        self.key(key).extend_from_slice(json.as_ref());
    }

    pub(crate) fn object(&mut self, key: &'static str, fill: impl FnOnce(&mut Object<'_>)) {
        object_into(self.key(key), fill);
    }

    pub(crate) fn array(&mut self, key: &'static str, fill: impl FnOnce(&mut Array<'_>)) {
        let out = self.key(key);
        out.push(b'[');
        fill(&mut Array(Object { out, empty: true }));
        out.push(b']');
    }
}

/// The inside of a JSON array.
pub(crate) struct Array<'a>(Object<'a>);

impl Array<'_> {
    pub(crate) fn object(&mut self, fill: impl FnOnce(&mut Object<'_>)) {
        self.0.separate();
        object_into(self.0.out, fill);
    }

    /// Leaves out elements that will be spliced in, and returns their offset in the message.
    pub(crate) fn gap(&mut self) -> usize {
        self.0.separate();
        // Escaping what comes before them later would move the offset.
        escape_line_breaks(self.0.out);
        self.0.out.len()
    }
}

fn object_into(out: &mut Vec<u8>, fill: impl FnOnce(&mut Object<'_>)) {
    out.push(b'{');
    fill(&mut Object { out, empty: true });
    out.push(b'}');
}

fn serialize(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    serde_json::to_writer(out, value).expect("our own types and JSON values always serialize");
}

/// For our own types only, since an author's `Serialize` can fail. Not for a whole message.
pub(crate) fn to_vec(value: &impl Serialize) -> Vec<u8> {
    let mut out = Vec::with_capacity(USUAL_SIZE);
    serialize(&mut out, value);
    out
}

pub(crate) fn object(fill: impl FnOnce(&mut Object<'_>)) -> Vec<u8> {
    sized_object(0, fill)
}

/// An object as a value, for where it is stored or compared rather than sent.
pub(crate) fn value(fill: impl FnOnce(&mut Object<'_>)) -> Value {
    serde_json::from_slice(&object(fill)).unwrap_or_default()
}

/// `bulk` is the size of the parts that are known to be large, so that the buffer need not grow.
fn sized_object(bulk: usize, fill: impl FnOnce(&mut Object<'_>)) -> Vec<u8> {
    let mut out = Vec::with_capacity(bulk + USUAL_SIZE);
    object_into(&mut out, fill);
    escape_line_breaks(&mut out);
    out
}

/// JSON allows these in a string, but some clients read lines with a function that splits at them.
const LINE_BREAKS: [(&str, &str); 3] =
    [("\u{85}", "\\u0085"), ("\u{2028}", "\\u2028"), ("\u{2029}", "\\u2029")];

/// Runs on finished JSON, so that it covers the parts that were copied too, such as ids. In valid
/// JSON these characters can only be inside a string, where an escape means the same.
#[inline]
fn escape_line_breaks(json: &mut Vec<u8>) {
    #[cold]
    fn escape(json: &mut Vec<u8>) {
        let (mut escaped, mut copied) = (Vec::new(), 0);
        // The first bytes of the three characters.
        for at in memchr::memchr2_iter(0xC2, 0xE2, json) {
            let found = LINE_BREAKS.iter().find(|(raw, _)| json[at..].starts_with(raw.as_bytes()));
            let Some((raw, escape)) = found else { continue };
            escaped.reserve(json.len() - copied + escape.len());
            escaped.extend_from_slice(&json[copied..at]);
            escaped.extend_from_slice(escape.as_bytes());
            copied = at + raw.len();
        }
        if copied > 0 {
            escaped.extend_from_slice(&json[copied..]);
            *json = escaped;
        }
    }
    if !json.is_ascii() {
        escape(json);
    }
}

fn message(bulk: usize, fill: impl FnOnce(&mut Object<'_>)) -> Vec<u8> {
    sized_object(bulk, |message| {
        message.raw("jsonrpc", "\"2.0\"");
        fill(message);
    })
}

pub(crate) fn result(id: &str, bulk: usize, fill: impl FnOnce(&mut Object<'_>)) -> Vec<u8> {
    message(bulk, |message| {
        message.raw("id", id);
        message.object("result", fill);
    })
}

/// `id` is `None` if the id of the request could not be read.
pub(crate) fn error(id: Option<&str>, error: &impl Serialize) -> Vec<u8> {
    message(0, |message| {
        message.raw("id", id.unwrap_or("null"));
        message.field("error", error);
    })
}

pub(crate) fn request(id: &str, method: &str, params: &Value) -> Vec<u8> {
    message(0, |message| {
        message.field("id", id);
        message.field("method", method);
        message.field("params", params);
    })
}

pub(crate) fn notification(method: &str, fill: impl FnOnce(&mut Object<'_>)) -> Vec<u8> {
    message(0, |message| {
        message.field("method", method);
        message.object("params", fill);
    })
}

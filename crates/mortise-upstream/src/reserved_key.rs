//! Finds the one key that gets round serde_json's limit on nesting.
//!
//! A `Value` parses the string under this key as JSON, and counts its depth from zero. Layers of
//! those overflow the stack, and an API may return whatever JSON its own users have stored.

use memchr::memmem::find_iter;
use serde_json::Deserializer;

pub(crate) const RESERVED_KEY: &str = "$serde_json::private::RawValue";

/// The key in quotes, with each character escaped.
const LONGEST_SPELLING: usize = 6 * RESERVED_KEY.len() + 2;

pub(crate) fn is_json_with_reserved_key(body: &[u8]) -> bool {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii_start();
    let starts_the_key = |at: usize| {
        let rest = &body[at..];
        let mut strings = Deserializer::from_slice(&rest[..rest.len().min(LONGEST_SPELLING)])
            .into_iter::<String>();
        strings.next().is_some_and(|string| string.is_ok_and(|it| it == RESERVED_KEY))
            && rest[strings.byte_offset()..].trim_ascii_start().starts_with(b":")
    };
    matches!(body.first(), Some(b'{' | b'['))
        && find_iter(body, br#""$"#).chain(find_iter(body, br#""\u0024"#)).any(starts_the_key)
}

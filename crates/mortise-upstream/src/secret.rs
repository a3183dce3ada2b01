//! Keys and passwords in an upstream's settings, and keeping them out of what comes back.

use std::fmt;

use bytes::Bytes;

/// A key or password. It is never printed. White space around it is ignored.
///
/// A `String` or `&str` converts into one.
#[derive(Clone)]
pub struct Secret(Origin);

#[derive(Clone)]
enum Origin {
    Text(String),
    Variable(String),
}

impl Secret {
    /// The value of this environment variable, which is read when the upstream is built. It is a
    /// [`SetupError`](crate::SetupError) if the variable is unset or empty.
    pub fn env(variable: impl Into<String>) -> Self {
        Self(Origin::Variable(variable.into()))
    }

    /// `what` names the secret in an error.
    pub(crate) fn read(&self, what: &str) -> Result<String, String> {
        let (text, mistake) = match &self.0 {
            Origin::Text(text) => (text.clone(), format!("{what} is empty")),
            Origin::Variable(name) => (
                std::env::var(name).unwrap_or_default(),
                format!("{what} is missing: set the environment variable {name}"),
            ),
        };
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.is_empty() { Err(mistake) } else { Ok(text.to_owned()) }
    }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self(Origin::Text(text.into()))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Origin::Text(_) => f.write_str("Secret(..)"),
            Origin::Variable(name) => write!(f, "Secret::env({name:?})"),
        }
    }
}

/// Shorter text would turn up in replies by chance.
const SHORTEST_MASKED: usize = 12;

/// Overwrites each of the `secrets` with asterisks. Servers echo a key in an error, or in the link
/// to the next page, and from there it would reach a log or the model.
pub(crate) fn mask<'a>(text: Bytes, secrets: impl IntoIterator<Item = &'a str>) -> Bytes {
    let mut masked: Option<Vec<u8>> = None;
    for secret in secrets.into_iter().map(str::as_bytes).filter(|it| it.len() >= SHORTEST_MASKED) {
        for start in memchr::memchr3_iter(secret[0], b'\\', b'%', &text) {
            if let Some(length) = length_of_spelling(secret, &text[start..]) {
                masked.get_or_insert_with(|| text.to_vec())[start..][..length].fill(b'*');
            }
        }
    }
    masked.map_or(text, Bytes::from)
}

/// How many bytes at the start of `text` spell `secret`, if they do. JSON and URLs may escape its
/// punctuation, and whoever decodes them would get the secret back.
fn length_of_spelling(secret: &[u8], text: &[u8]) -> Option<usize> {
    if text.starts_with(secret) {
        return Some(secret.len());
    }
    let hex = |high: u8, low: u8| {
        let [high, low] = [high, low].map(|digit| char::from(digit).to_digit(16));
        Some(high? * 16 + low?)
    };
    secret.iter().try_fold(0, |length, &byte| {
        let next = match text[length..] {
            [b'%', high, low, ..] if hex(high, low) == Some(byte.into()) => 3,
            [b'\\', b'u', b'0', b'0', high, low, ..] if hex(high, low) == Some(byte.into()) => 6,
            [b'\\', escaped @ (b'/' | b'"' | b'\\'), ..] if escaped == byte => 2,
            [plain, ..] if plain == byte || (plain, byte) == (b'+', b' ') => 1,
            _ => return None,
        };
        Some(length + next)
    })
}

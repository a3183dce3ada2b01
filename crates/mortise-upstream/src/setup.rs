//! Checks an upstream's settings at start-up.

use std::fmt;

use url::{Host, Url};

/// Every mistake that was found in an upstream's settings. It never quotes a secret.
#[derive(Clone, PartialEq, Eq)]
pub struct SetupError {
    pub(crate) upstream: String,
    pub(crate) mistakes: Mistakes,
}

impl SetupError {
    /// One line for each mistake.
    pub fn mistakes(&self) -> impl Iterator<Item = &str> {
        self.mistakes.0.iter().map(String::as_str)
    }
}

impl fmt::Display for SetupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the settings of the upstream {:?} are wrong:", self.upstream)?;
        self.mistakes().try_for_each(|mistake| write!(f, "\n  - {mistake}"))
    }
}

// `main` prints its error with `Debug`, and this one is meant to be read.
impl fmt::Debug for SetupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for SetupError {}

/// Collects mistakes, so that an author learns of them all at once.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Mistakes(Vec<String>);

impl Mistakes {
    pub(crate) fn add(&mut self, mistake: impl Into<String>) {
        self.0.push(mistake.into());
    }

    pub(crate) fn note<T>(&mut self, outcome: Result<T, String>) -> Option<T> {
        outcome.map_err(|mistake| self.add(mistake)).ok()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Parses an `http` or `https` URL. `what` names it in an error, as in "the token URL".
pub(crate) fn web_url(what: &str, text: &str) -> Result<Url, String> {
    match Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https")) {
        None => Err(format!("{what} must have the form https://host/path")),
        Some(url) if !url.username().is_empty() || url.password().is_some() => {
            Err(format!("{what} must not hold a user name or password"))
        }
        Some(url) => Ok(url),
    }
}

/// Like [`web_url`], for a URL that secrets are sent to.
pub(crate) fn secure_url(what: &str, text: &str) -> Result<Url, String> {
    Some(web_url(what, text)?)
        .filter(is_secure)
        .ok_or_else(|| format!("{what} must use https: plain http is only for loopback"))
}

pub(crate) fn is_secure(url: &Url) -> bool {
    url.scheme() == "https" || is_loopback(url)
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

//! The names in a request that no argument may set.

use std::collections::BTreeSet;

use super::parameter::Location;

/// Headers that carry credentials, frame the message, or change where it goes or what it does.
const HEADERS: [&str; 27] = [
    "accept",
    "accept-encoding",
    "authorization",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "cookie",
    "expect",
    "forwarded",
    "host",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "traceparent",
    "tracestate",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "x-forwarded-host",
    "x-forwarded-proto",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

/// The parameter or field with which many frameworks let one method stand for another.
pub(crate) const METHOD_OVERRIDE: &str = "_method";

/// Those names, and the ones that hold this API's credentials.
#[derive(Clone, Default)]
pub(crate) struct Reserved(BTreeSet<(Location, String)>);

impl Reserved {
    pub(crate) fn add(&mut self, location: Location, name: &str) {
        self.0.insert((location, fold(name)));
    }

    pub(crate) fn contains(&self, location: Location, name: &str) -> bool {
        let name = fold(name);
        let is_always = match location {
            Location::Header => HEADERS.iter().any(|it| it.replace('-', "_") == name),
            Location::Query => name == METHOD_OVERRIDE,
            _ => false,
        };
        is_always || self.0.contains(&(location, name))
    }
}

/// The spelling under which a server may take two names for the same. Many ignore case, CGI reads
/// `-` as `_`, and PHP reads `.` and a space as `_`.
pub(crate) fn fold(name: &str) -> String {
    name.trim().to_uppercase().to_lowercase().replace(['-', '.', ' '], "_")
}

/// The name that a key such as `filter[a]` belongs to.
pub(crate) fn root(key: &str) -> &str {
    key.split('[').find(|it| !it.is_empty()).unwrap_or(key).trim_end_matches(']')
}

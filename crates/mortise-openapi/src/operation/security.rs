//! Reads security schemes, and which of them an operation asks for.

use std::collections::BTreeMap;

use super::Operation;
use crate::read::{Node, Resolver};
use crate::request::Location;

/// Alternatives of one operation, and schemes or scopes in one of them, that are considered.
const MOST: usize = 100;

/// Where a scheme puts its credential.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Scheme {
    Key(Location, String),
    /// In `Authorization`, after this word.
    Http(String),
    /// A bearer token whose scopes the operations name.
    OAuth,
    /// Mutual TLS, or something that no version defines.
    Unsupported,
}

pub(crate) type Schemes<'a> = BTreeMap<&'a str, Scheme>;

pub(crate) fn schemes<'a>(resolver: &Resolver<'a>) -> Schemes<'a> {
    let root = resolver.root();
    let listed = root.get("components").get("securitySchemes").or(root.get("securityDefinitions"));
    listed.entries().map(|(name, it)| (name, scheme(resolver.follow(it).unwrap_or(it)))).collect()
}

fn scheme(node: Node<'_>) -> Scheme {
    let text = |key| node.get(key).str().unwrap_or_default();
    match (text("type"), text("in"), text("name").to_owned()) {
        ("apiKey", "header", name) => Scheme::Key(Location::Header, name),
        ("apiKey", "query", name) => Scheme::Key(Location::Query, name),
        ("apiKey", "cookie", name) => Scheme::Key(Location::Cookie, name),
        ("basic", ..) => Scheme::Http("basic".to_owned()),
        ("http", ..) => Scheme::Http(text("scheme").to_ascii_lowercase()),
        ("oauth2" | "openIdConnect", ..) => Scheme::OAuth,
        _ => Scheme::Unsupported,
    }
}

/// The ways to be let in, of which a request needs one. Each lists schemes with their scopes.
fn alternatives<'a>(
    resolver: &Resolver<'a>,
    operation: &Operation<'a>,
) -> Vec<Vec<(&'a str, Node<'a>)>> {
    let listed = operation.node.get("security").or(resolver.root().get("security"));
    listed.items().take(MOST).map(|it| it.entries().take(MOST).collect()).collect()
}

/// The first scheme that an operation asks for, unless it also lets in those who have none.
pub(crate) fn required<'a>(resolver: &Resolver<'a>, operation: &Operation<'a>) -> Option<&'a str> {
    let all = alternatives(resolver, operation);
    Some(all.first()?.first()?.0).filter(|_| !all.iter().any(Vec::is_empty))
}

/// The sets of OAuth scopes of which a caller needs one. Empty if the operation asks for none.
pub(crate) fn scopes<'a>(
    resolver: &Resolver<'a>,
    operation: &Operation<'a>,
    schemes: &Schemes<'a>,
) -> Vec<Vec<String>> {
    let mut sets = Vec::new();
    for alternative in alternatives(resolver, operation) {
        let oauth = alternative.iter().filter(|it| schemes.get(it.0) == Some(&Scheme::OAuth));
        // A way in by API key says nothing about what a caller with a token may do.
        if !alternative.is_empty() && oauth.clone().next().is_none() {
            continue;
        }
        let scopes = oauth.flat_map(|it| it.1.items()).filter_map(Node::str);
        sets.push(scopes.map(str::to_owned).collect());
    }
    if sets.iter().any(Vec::is_empty) { Vec::new() } else { sets }
}

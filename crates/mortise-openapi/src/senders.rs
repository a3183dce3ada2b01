//! Decides which requests get credentials, and where in a request those go.
//!
//! A description never chooses the server that a secret goes to.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use mortise_upstream::{Upstream, UpstreamBuilder};
use url::{Origin, Position, Url};

use crate::api::Api;
use crate::call::Sender;
use crate::operation::security::{Scheme, Schemes};
use crate::request::{Location, METHOD_OVERRIDE, Reserved};
use crate::text::quoted;

/// What a model is told that the API is called, unless the author names it.
const NAME: &str = "API";

pub(crate) struct Senders<'a> {
    api: &'a Api,
    base: &'a Url,
    /// The API at the base URL, with its credentials.
    pub(crate) upstream: Upstream,
    /// The servers that single operations name, without any.
    others: HashMap<Origin, Sender>,
    pub(crate) reserved: Arc<Reserved>,
}

impl<'a> Senders<'a> {
    pub(crate) fn new(api: &'a Api, base: &'a Url, schemes: &Schemes<'_>) -> Result<Self, String> {
        if api.has_secrets() && api.base_url.is_none() && api.description.remote_url().is_some() {
            return Err(format!(
                "a description from a URL may not choose where credentials go; if the API is at \
                 {}, give that as the base URL",
                quoted(base.as_str())
            ));
        }
        let name = api.upstream.as_ref().map_or(NAME, |it| &it.0);
        let mut builder = limited(api, name, &base[..Position::AfterPath]);
        let mut reserved = Reserved::default();
        for scheme in schemes.values() {
            match scheme {
                Scheme::Key(location, name) => reserved.add(*location, name),
                // RFC 6750 lets a bearer token travel in the query.
                Scheme::OAuth => reserved.add(Location::Query, "access_token"),
                Scheme::Http(word) if word == "bearer" => {
                    reserved.add(Location::Query, "access_token")
                }
                _ => {}
            }
        }
        // A base URL is shown in confirmations, and is not masked in replies.
        let is_key = |name: &str| {
            api.base_url.is_some()
                && name != METHOD_OVERRIDE
                && reserved.contains(Location::Query, name)
        };
        if let Some((name, _)) = base.query_pairs().find(|it| is_key(&it.0)) {
            return Err(format!("the base URL holds {}; give that as a credential", quoted(&name)));
        }
        for (name, _) in base.query_pairs() {
            reserved.add(Location::Query, &name);
        }
        let mut cookies = Vec::new();
        for (name, value) in &api.headers {
            reserved.add(Location::Header, name);
            match name.eq_ignore_ascii_case("cookie") {
                true => cookies.push(value.trim().to_owned()),
                false => builder = builder.header(name, value),
            }
        }
        for (name, secret) in &api.credentials {
            builder = place(builder, &mut cookies, schemes, name, secret)
                .map_err(|cause| format!("the credential for {} {cause}", quoted(name)))?;
        }
        if !cookies.is_empty() {
            builder = builder.header("cookie", cookies.join("; "));
        }
        if let Some((_, settings)) = &api.upstream {
            builder = settings(builder);
        }
        let upstream = builder.build().map_err(|error| error.to_string())?;
        Ok(Self { api, base, upstream, others: HashMap::new(), reserved: Arc::new(reserved) })
    }

    /// What sends the requests of an operation at `server`.
    pub(crate) fn of(&mut self, server: &Url) -> Sender {
        if server.as_str().trim_end_matches('/') == self.base.as_str().trim_end_matches('/') {
            let upstream = self.upstream.clone();
            return Sender::new(LazyLock::new(Box::new(|| Ok(upstream))), self.api.timeout);
        }
        let other = self.others.entry(server.origin()).or_insert_with_key(|origin| {
            let builder = limited(self.api, NAME, &origin.ascii_serialization());
            Sender::new(LazyLock::new(Box::new(|| builder.build())), self.api.timeout)
        });
        other.clone()
    }
}

fn limited(api: &Api, name: &str, url: &str) -> UpstreamBuilder {
    Upstream::builder(name, url).timeout(api.timeout).response_size(api.response_size)
}

/// Cookies share one header, so they are only collected here.
fn place(
    builder: UpstreamBuilder,
    cookies: &mut Vec<String>,
    schemes: &Schemes<'_>,
    name: &str,
    secret: &str,
) -> Result<UpstreamBuilder, String> {
    let Some(scheme) = schemes.get(name) else {
        let known = schemes.keys().copied().collect::<Vec<_>>().join(", ");
        return Err(format!("fits no security scheme; the description has {}", quoted(&known)));
    };
    Ok(match scheme {
        Scheme::Key(Location::Query, name) => builder.query(name, secret),
        Scheme::Key(Location::Cookie, name) => {
            cookies.push(format!("{name}={}", secret.trim()));
            builder
        }
        Scheme::Key(_, name) => builder.header(name, secret),
        Scheme::OAuth => builder.bearer(secret),
        Scheme::Http(word) if word == "bearer" => builder.bearer(secret),
        Scheme::Http(word) if word == "basic" => match secret.trim().split_once(':') {
            // Some APIs take a key as the user's name, with no password.
            Some((key, "")) => builder.header("authorization", basic(key)),
            Some((user, password)) => builder.basic(user, password),
            None => return Err("must have the form `user:password`".to_owned()),
        },
        _ => return Err("is of a kind that is not supported; send it as a header".to_owned()),
    })
}

fn basic(user: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:")))
}

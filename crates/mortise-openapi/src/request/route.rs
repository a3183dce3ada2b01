//! Puts each argument in its place in a request.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use serde_json::{Map, Value};
use url::Url;

use super::body::Body;
use super::parameter::{Location, Parameter};
use super::reserved::{METHOD_OVERRIDE, Reserved, fold, root};
use super::style::{Layout, Style, encode, members, text};
use super::template::Template;
use crate::text::quoted;

/// Bytes in a request's URL, and again in its headers. Few servers take as many.
const LONGEST: usize = 60 * 1024;

pub(crate) type Arguments = Map<String, Value>;

/// All that a description says about how to send one operation.
pub(crate) struct Route {
    pub(crate) method: Method,
    pub(crate) server: Arc<Url>,
    pub(crate) template: Template,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) body: Option<Body>,
    /// Whether the description gives the body a field `_method`, or the author supplies one.
    pub(crate) has_method_field: bool,
    pub(crate) accept: Option<HeaderValue>,
    pub(crate) reserved: Arc<Reserved>,
}

/// A request, still without its credentials.
#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) url: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Option<Bytes>,
}

impl Route {
    /// A failure names the argument and says what is wrong with it.
    pub(crate) fn request(&self, arguments: &Arguments) -> Result<Request, String> {
        let given = |parameter: &Parameter| match arguments.get(&parameter.argument) {
            Some(value) if !value.is_null() => Ok(Some(value)),
            _ if parameter.is_required => Err("must have a value".to_owned()),
            _ => Ok(None),
        };
        let named = |argument: &str, cause| format!("{} {cause}", quoted(argument));
        let path = self.template.fill(|name| {
            let mut variables = self.parameters.iter().filter(|it| it.location == Location::Path);
            let parameter =
                variables.find(|it| it.name == name).ok_or("a variable has no value")?;
            given(parameter)
                .and_then(|it| parameter.style.in_path(name, it.unwrap_or(&Value::Null)))
                .map_err(|cause| named(&parameter.argument, cause))
        })?;
        let mut query: Vec<String> = self.own_pairs().map(str::to_owned).collect();
        let (mut cookies, mut headers) = (Vec::new(), HeaderMap::new());
        for parameter in &self.parameters {
            let mut place = || match (parameter.location, given(parameter)?) {
                (_, None) | (Location::Path, _) => Ok(()),
                (Location::Header, Some(value)) => add_header(parameter, value, &mut headers),
                (Location::Cookie, Some(value)) => self.add_pairs(parameter, value, &mut cookies),
                (Location::Query, Some(value)) => self.add_pairs(parameter, value, &mut query),
                (Location::WholeQuery, Some(value)) => self.add_query(parameter, value, &mut query),
            };
            place().map_err(|cause| named(&parameter.argument, cause))?;
        }
        if !cookies.is_empty() {
            headers.insert(COOKIE, header_value(&cookies.join("; "))?);
        }
        headers.extend(self.accept.clone().map(|it| (ACCEPT, it)));
        let mut body = None;
        if let (Some(format), Some(value)) = (&self.body, arguments.get("body")) {
            let is_method = |key: &str| fold(root(key)) == METHOD_OVERRIDE;
            if let Some((key, _)) = members(value).find(|it| is_method(it.0))
                && !(self.has_method_field && key == METHOD_OVERRIDE)
            {
                return Err(named("body", format!("must not have the key {}", quoted(key))));
            }
            let is_taken = |key: &str| {
                is_method(key) || members(value).any(|it| fold(it.0) == fold(root(key)))
            };
            let (media_type, bytes) =
                format.encode(value, is_taken).map_err(|it| named("body", it))?;
            headers.insert(CONTENT_TYPE, header_value(&media_type)?);
            body = Some(bytes.into());
        }
        let base = self.server[..url::Position::AfterPath].trim_end_matches('/');
        let url = match query.is_empty() {
            true => format!("{base}{path}"),
            false => format!("{base}{path}?{}", query.join("&")),
        };
        if url.len().max(headers.values().map(HeaderValue::len).sum()) > LONGEST {
            return Err(too_long());
        }
        Ok(Request { url, headers, body })
    }

    /// The pairs that the base URL or the operation's path put in every query.
    fn own_pairs(&self) -> impl Iterator<Item = &str> {
        let of_server = self.server.query().into_iter().flat_map(|it| it.split('&'));
        let is_parameter = |pair: &str| {
            let mut queried = self.parameters.iter().filter(|it| it.location == Location::Query);
            queried.any(|it| pair.split('=').next() == Some(&it.name))
        };
        let of_path = self.template.query.iter().map(String::as_str);
        of_server.filter(|it| !it.is_empty()).chain(of_path.filter(move |it| !is_parameter(it)))
    }

    fn add_pairs(
        &self,
        parameter: &Parameter,
        value: &Value,
        out: &mut Vec<String>,
    ) -> Result<(), String> {
        let Parameter { name, location, style, .. } = parameter;
        let pairs = style.pairs(name, value)?;
        if pairs.len() > LONGEST / 2 {
            return Err(too_long());
        }
        // A key of the value must not stand in for a credential or for another parameter.
        if style.lends_names(value) || style.layout == Layout::Brackets {
            let is_cookie = *location == Location::Cookie;
            let place = if is_cookie { Location::Cookie } else { Location::Query };
            let others = self
                .parameters
                .iter()
                .filter(|it| it.location == place && it.argument != parameter.argument);
            let own = self.own_pairs().filter(|_| !is_cookie).filter_map(|it| it.split('=').next());
            let taken: Vec<_> = others.map(|it| it.name.as_str()).chain(own).map(fold).collect();
            let is_taken =
                |it: &str| self.reserved.contains(place, it) || taken.contains(&fold(it));
            for (key, _) in &pairs {
                let lent = if style.lends_names(value) { root(key) } else { key };
                // `a[b][c]` would replace the value of `a[b]`.
                let mut outer = key.match_indices("][").map(|(at, _)| &key[..=at]);
                if is_taken(key) || is_taken(lent) || outer.any(|it| it != name && is_taken(it)) {
                    return Err(format!("must not have the key {}", quoted(key)));
                }
            }
        }
        for pair in &pairs {
            out.push(match location {
                Location::Cookie => style.in_cookie(pair)?,
                _ => style.encoded(pair, !style.explode && !value.is_string()),
            });
        }
        Ok(())
    }

    fn add_query(
        &self,
        parameter: &Parameter,
        value: &Value,
        out: &mut Vec<String>,
    ) -> Result<(), String> {
        match parameter.style.layout {
            Layout::Json => out.push(encode(&value.to_string()).into_owned()),
            _ if Style::FORM.lends_names(value) => self.add_pairs(parameter, value, out)?,
            _ => out.push(encode(&text(value)).into_owned()),
        }
        Ok(())
    }
}

fn add_header(parameter: &Parameter, value: &Value, headers: &mut HeaderMap) -> Result<(), String> {
    let name = HeaderName::try_from(&parameter.name).map_err(|error| error.to_string())?;
    headers.insert(name, header_value(&parameter.style.in_header(value)?)?);
    Ok(())
}

fn header_value(text: &str) -> Result<HeaderValue, String> {
    HeaderValue::from_bytes(text.as_bytes()).map_err(|_| "cannot be sent in a header".to_owned())
}

fn too_long() -> String {
    format!("would make a URL or headers of over {} KiB", LONGEST / 1024)
}

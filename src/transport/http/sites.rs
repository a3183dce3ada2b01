//! Which hosts and origins may reach the server, and the CORS headers for the origins that may.

use std::net::IpAddr;

use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS, ALLOW,
    HOST, ORIGIN, VARY,
};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Response, StatusCode};

use super::response::{HttpBody, Rejection};

pub(super) const METHODS: &str = "GET, POST, DELETE, OPTIONS";

/// The kind of listener that a request arrived on. It decides whether the `Host` header is checked.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    /// Through the author's own router and listener. We cannot see the address, so it may be
    /// loopback.
    Mounted,
    Loopback,
    Network,
}

impl Reach {
    pub(super) fn of(stream: &tokio::net::TcpStream) -> Self {
        match stream.local_addr() {
            Ok(address) if !address.ip().to_canonical().is_loopback() => Self::Network,
            _ => Self::Loopback,
        }
    }
}

pub(super) struct Sites {
    hosts: Vec<Pattern>,
    /// Whether the author listed any host.
    listed: bool,
    origins: Vec<Pattern>,
}

impl Sites {
    pub(super) fn new(
        hosts: &[String],
        own_host: Option<&str>,
        origins: &[String],
    ) -> Result<Self, String> {
        let host = |text: &str| {
            Pattern::parse(text, Site::host).ok_or_else(|| {
                format!(
                    "HttpOptions::allow_hosts: {text:?} is not a host; write mcp.example.com, \
                     mcp.example.com:8443, *.example.com or *"
                )
            })
        };
        let origin = |text: &String| {
            Pattern::parse(text, Site::origin).ok_or_else(|| {
                format!(
                    "HttpOptions::allow_origins: {text:?} is not an origin; write \
                     https://app.example.com, https://*.example.com or *, with no path"
                )
            })
        };
        let all_hosts = hosts.iter().map(String::as_str).chain(own_host);
        Ok(Self {
            hosts: all_hosts.map(host).collect::<Result<_, _>>()?,
            listed: !hosts.is_empty(),
            origins: origins.iter().map(origin).collect::<Result<_, _>>()?,
        })
    }

    /// Returns the request's origin, if it has one.
    pub(super) fn check(
        &self,
        head: &Parts,
        reach: Reach,
    ) -> Result<Option<HeaderValue>, Rejection> {
        self.check_host(head, reach)?;
        self.check_origin(head)
    }

    /// As [`check`](Self::check), but the server's own pages may send requests too, such as a form.
    pub(super) fn check_route(
        &self,
        head: &Parts,
        reach: Reach,
    ) -> Result<Option<HeaderValue>, Rejection> {
        self.check_host(head, reach)?;
        // Browsers send `Sec-Fetch-Site` only over HTTPS and to loopback.
        let text = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok());
        let origin_host = text("origin").and_then(|origin| Some(origin.split_once("://")?.1));
        let is_own = match text("sec-fetch-site") {
            Some(site) => site == "same-origin",
            None => origin_host.is_some() && origin_host == text("host"),
        };
        if is_own { Ok(None) } else { self.check_origin(head) }
    }

    fn check_host(&self, head: &Parts, reach: Reach) -> Result<(), Rejection> {
        if self.listed || reach != Reach::Network {
            // HTTP/2 names the host in the URI.
            let authority = head.uri.authority().map(|authority| authority.as_str().as_bytes());
            for host in
                head.headers.get_all(HOST).iter().map(HeaderValue::as_bytes).chain(authority)
            {
                if !allows(&self.hosts, host, Site::host) {
                    return Err(foreign("Host", host, "allow_hosts"));
                }
            }
        }
        Ok(())
    }

    fn check_origin(&self, head: &Parts) -> Result<Option<HeaderValue>, Rejection> {
        let mut allowed = None;
        for origin in head.headers.get_all(ORIGIN) {
            if !allows(&self.origins, origin.as_bytes(), Site::origin) {
                return Err(foreign("Origin", origin.as_bytes(), "allow_origins"));
            }
            allowed = Some(origin.clone());
        }
        Ok(allowed)
    }
}

fn allows(patterns: &[Pattern], sent: &[u8], parse: fn(&str) -> Option<Site<'_>>) -> bool {
    let site = str::from_utf8(sent).ok().and_then(parse);
    site.is_some_and(Site::is_loopback) || patterns.iter().any(|pattern| pattern.matches(site))
}

#[cold]
fn foreign(header: &str, value: &[u8], setting: &str) -> Rejection {
    let value = String::from_utf8_lossy(value);
    let cause = format!(
        "{header} '{value:.200}' is not allowed: the server's operator can add it to \
         HttpOptions::{setting}"
    );
    Rejection::new(StatusCode::FORBIDDEN, cause)
}

#[derive(Clone, Copy)]
struct Site<'a> {
    /// Empty for a host.
    scheme: &'a str,
    name: &'a str,
    port: Option<u16>,
}

impl Site<'_> {
    fn host(text: &str) -> Option<Site<'_>> {
        let (name, port) = match text.bytes().rposition(|byte| matches!(byte, b':' | b']')) {
            Some(at) if text.as_bytes()[at] == b':' => {
                (&text[..at], Some(text[at + 1..].parse().ok()?))
            }
            _ => (text, None),
        };
        let legal = match name.as_bytes() {
            [b'[', address @ .., b']'] => {
                address.iter().all(|byte| byte.is_ascii_hexdigit() || b":.".contains(byte))
            }
            [] => false,
            [b'*', b'.', name @ ..] | name => name
                .iter()
                .all(|byte| matches!(byte, b'-' | b'.' | b'_') || byte.is_ascii_alphanumeric()),
        };
        legal.then(|| Site { scheme: "", name: name.strip_suffix('.').unwrap_or(name), port })
    }

    fn origin(text: &str) -> Option<Site<'_>> {
        let (scheme, host) = text.split_once("://")?;
        let site = Site::host(host)?;
        let defaults = [("http", 80), ("https", 443)];
        let default = defaults.iter().find(|(name, _)| name.eq_ignore_ascii_case(scheme));
        Some(Site { scheme, port: site.port.or(default.map(|&(_, port)| port)), ..site })
    }

    fn is_loopback(self) -> bool {
        let address = || self.name.trim_matches(['[', ']']).parse::<IpAddr>();
        ["127.0.0.1", "localhost"].iter().any(|usual| usual.eq_ignore_ascii_case(self.name))
            || address().is_ok_and(|ip| ip.is_loopback())
    }
}

enum Pattern {
    Any,
    Site { scheme: String, name: String, port: Option<u16> },
}

impl Pattern {
    fn parse(text: &str, parse: fn(&str) -> Option<Site<'_>>) -> Option<Self> {
        match text.trim().trim_end_matches('/') {
            "*" => Some(Self::Any),
            text => parse(text).map(|Site { scheme, name, port }| Self::Site {
                scheme: scheme.to_owned(),
                name: name.to_owned(),
                port,
            }),
        }
    }

    fn matches(&self, site: Option<Site<'_>>) -> bool {
        let Self::Site { scheme, name, port } = self else { return true };
        let Some(site) = site else { return false };
        let (wanted, sent) = match name.strip_prefix('*') {
            Some(suffix) => (suffix, &site.name[site.name.len().saturating_sub(suffix.len())..]),
            None => (name.as_str(), site.name),
        };
        wanted.eq_ignore_ascii_case(sent)
            && scheme.eq_ignore_ascii_case(site.scheme)
            && (port.is_none() || *port == site.port)
    }
}

/// Answers OPTIONS. Any header may be sent, since tools choose the names of `Mcp-Param-*`.
#[cold]
pub(super) fn preflight(request: &HeaderMap) -> Response<HttpBody> {
    let mut response = Response::new(HttpBody::default());
    *response.status_mut() = StatusCode::NO_CONTENT;
    let headers = response.headers_mut();
    headers.insert(ALLOW, HeaderValue::from_static(METHODS));
    headers.insert(ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static(METHODS));
    headers.insert(ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("7200"));
    headers.insert(VARY, ACCESS_CONTROL_REQUEST_HEADERS.into());
    for names in request.get_all(ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.append(ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
    response
}

/// Lets a page of `origin` read a response. Cookies stay off: callers send a token.
pub(super) fn share_with(origin: HeaderValue, headers: &mut HeaderMap) {
    let exposed = HeaderValue::from_static("mcp-session-id, www-authenticate, retry-after");
    headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.insert(ACCESS_CONTROL_EXPOSE_HEADERS, exposed);
    headers.append(VARY, ORIGIN.into());
}

#[cfg(test)]
mod tests {
    use super::*;

    // On the wire this would take an address other than loopback.
    #[test]
    fn hosts_from_the_network_are_checked_once_the_author_lists_one() {
        let passes = |listed: &[String], header, value| {
            let head =
                http::Request::builder().header(header, value).body(()).unwrap().into_parts().0;
            let sites = Sites::new(listed, Some("resource.example"), &[]).unwrap();
            sites.check(&head, Reach::Network).is_ok()
        };
        assert!(passes(&[], HOST, "other.example"));
        assert!(!passes(&[], ORIGIN, "https://other.example"));
        let listed = ["listed.example".to_owned()];
        assert!(passes(&listed, HOST, "listed.example"));
        assert!(passes(&listed, HOST, "resource.example"));
        assert!(!passes(&listed, HOST, "other.example"));
    }
}

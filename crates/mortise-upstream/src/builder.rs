//! Declares an upstream.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderName;
use http::header::AUTHORIZATION;

use crate::credential::{Credential, sensitive};
use crate::grant::Grant;
use crate::network::{Network, NetworkSettings};
use crate::secret::Secret;
use crate::send::Sender;
use crate::setup::{Mistakes, SetupError, is_secure, web_url};
use crate::source::TokenSource;
use crate::upstream::Upstream;

/// The settings of an [`Upstream`]. Made by [`Upstream::builder`].
#[derive(Clone)]
#[must_use]
pub struct UpstreamBuilder {
    name: String,
    base_url: String,
    keys: Vec<(Place, Secret)>,
    grant: Option<Grant>,
    redirect_origins: Vec<String>,
    allows_http: bool,
    timeout: Duration,
    response_size: usize,
    network: NetworkSettings,
}

/// Where a fixed secret goes in a request.
#[derive(Clone, Debug)]
enum Place {
    Bearer,
    Basic { user: String },
    Header(String),
    Query(String),
}

impl Upstream {
    /// Begins to declare the system at `base_url`, to whose origin alone its credentials are sent.
    ///
    /// Users see `name`, and it is part of a connected account's callback URL. It may have ASCII
    /// letters, digits, `-` and `_`.
    pub fn builder(name: impl Into<String>, base_url: impl Into<String>) -> UpstreamBuilder {
        UpstreamBuilder {
            name: name.into(),
            base_url: base_url.into(),
            keys: Vec::new(),
            grant: None,
            redirect_origins: Vec::new(),
            allows_http: false,
            timeout: Duration::from_secs(30),
            response_size: 8 * 1024 * 1024,
            network: NetworkSettings::default(),
        }
    }
}

impl UpstreamBuilder {
    /// Sends `Authorization: Bearer` with this token.
    pub fn bearer(self, token: impl Into<Secret>) -> Self {
        self.key(Place::Bearer, token.into())
    }

    /// Sends `Authorization: Basic` with this user name and password.
    pub fn basic(self, user: impl Into<String>, password: impl Into<Secret>) -> Self {
        self.key(Place::Basic { user: user.into() }, password.into())
    }

    /// Sends this header, whose whole value is the secret. It can be called for several headers.
    /// The value is masked in responses, so put a header that is no secret on the request instead.
    pub fn header(self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.key(Place::Header(name.into()), value.into())
    }

    /// Adds this parameter to each query, for a system that takes its key nowhere else.
    pub fn query(self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.key(Place::Query(name.into()), value.into())
    }

    fn key(mut self, place: Place, secret: Secret) -> Self {
        self.keys.push((place, secret));
        self
    }

    /// Sends `Authorization: Bearer` with a token from an OAuth provider.
    pub fn grant(self, grant: Grant) -> Self {
        Self { grant: Some(grant), ..self }
    }

    /// Follows redirects of `GET` and `HEAD` to this origin too, such as a host for downloads. No
    /// credential is sent there, and no header but `Accept` and `Range`.
    pub fn follow_redirects_to(mut self, origin: impl Into<String>) -> Self {
        self.redirect_origins.push(origin.into());
        self
    }

    /// Allows credentials to be sent over plain HTTP to a base URL that is not on loopback.
    pub fn allow_http(self) -> Self {
        Self { allows_http: true, ..self }
    }

    /// How long one request to the upstream or its provider may take, with its redirects and its
    /// whole response. Default: 30 s. At most an hour.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(Duration::from_secs(3600)), ..self }
    }

    /// The largest body of a response, in bytes. Default: 8 MiB.
    pub fn response_size(self, bytes: usize) -> Self {
        Self { response_size: bytes, ..self }
    }

    /// Trusts the certificates in this PEM text, besides the system's.
    pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.network.roots.push(pem.into());
        self
    }

    /// Sends every request through this proxy. By default `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`
    /// decide, and loopback is reached directly.
    pub fn proxy(mut self, url: impl Into<String>) -> Self {
        self.network.proxy = Some(url.into());
        self
    }

    /// Checks the settings and reads the secrets. It makes no request and needs no runtime.
    pub fn build(self) -> Result<Upstream, SetupError> {
        let mut mistakes = Mistakes::default();
        match self.assemble(&mut mistakes) {
            Some(upstream) if mistakes.is_empty() => Ok(upstream),
            _ => Err(SetupError { upstream: self.name, mistakes }),
        }
    }

    fn assemble(&self, mistakes: &mut Mistakes) -> Option<Upstream> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        if !(1..=64).contains(&self.name.len()) || !self.name.bytes().all(is_plain) {
            mistakes.add("its name must be 1 to 64 ASCII letters, digits, `-` and `_`");
        }
        let mut fixed = Credential::default();
        for (place, secret) in &self.keys {
            mistakes.note(add_key(&mut fixed, place, secret));
        }
        if self.grant.is_some() && fixed.headers.contains_key(AUTHORIZATION) {
            mistakes.add("it has both a grant and a fixed Authorization header: keep one");
        }
        let origins = self.redirect_origins.iter().map(|it| web_url("a redirect's origin", it));
        let redirect_origins =
            origins.filter_map(|url| Some(mistakes.note(url)?.origin())).collect();
        let network = mistakes.note(Network::new(&self.network)).map(Arc::new);

        let base = mistakes.note(web_url("the base URL", &self.base_url))?;
        if base.query().is_some() || base.fragment().is_some() {
            mistakes.add("the base URL must have no query or fragment");
        }
        if (self.grant.is_some() || !self.keys.is_empty()) && !is_secure(&base) && !self.allows_http
        {
            mistakes.add("the base URL must use https, since credentials go to it, unless you call `allow_http`");
        }
        let sender = Sender {
            name: self.name.clone(),
            base,
            redirect_origins,
            timeout: self.timeout,
            response_size: self.response_size,
            network: network?,
        };
        let source = match &self.grant {
            Some(grant) => Some(TokenSource::new(grant, &sender, mistakes)?),
            None => None,
        };
        let scopes = self.grant.iter().flat_map(|grant| &grant.scopes);
        Some(Upstream::new(sender, fixed, source).with_scopes(scopes))
    }
}

fn add_key(credential: &mut Credential, place: &Place, secret: &Secret) -> Result<(), String> {
    let what = match place {
        Place::Bearer => "the bearer token".to_owned(),
        Place::Basic { .. } => "the password".to_owned(),
        Place::Header(name) => format!("the header {name:?}"),
        Place::Query(name) => format!("the parameter {name:?}"),
    };
    let secret = secret.read(&what)?;
    credential.secrets.push(secret.clone());
    let (name, value) = match place {
        Place::Query(name) => {
            credential.query.push((name.clone(), secret));
            return Ok(());
        }
        Place::Bearer => (AUTHORIZATION, format!("Bearer {}", credential.token.insert(secret))),
        Place::Basic { user } => {
            (AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{secret}"))))
        }
        Place::Header(name) => {
            let name = HeaderName::try_from(name.trim());
            (name.map_err(|_| format!("{what} does not have a valid name"))?, secret)
        }
    };
    // In `token 0123` and `a=0123; b="4567"`, the last word of each item is a secret part.
    for item in value.split([';', ',']) {
        let word = item.trim_end_matches([' ', '=', '"']).rsplit([' ', '=', '"']).next();
        credential.secrets.extend(word.map(Into::into));
    }
    let value = sensitive(&value)
        .ok_or_else(|| format!("{what} has characters that a header cannot hold"))?;
    match credential.headers.insert(&name, value) {
        Some(_) => Err(format!("the header {name:?} is set twice")),
        None => Ok(()),
    }
}

impl fmt::Debug for UpstreamBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UpstreamBuilder").field("name", &self.name).finish_non_exhaustive()
    }
}

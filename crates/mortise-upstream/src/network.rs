//! The HTTP client. It sends one request at a time, and never follows a redirect by itself.

use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use reqwest::{Body, Client, Proxy, redirect};
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use url::Url;

use crate::reserved_key::{RESERVED_KEY, is_json_with_reserved_key};
use crate::setup::is_loopback;

/// Node and Apache close an idle connection after 5 s. We must not reuse one just as they do.
const IDLE_CONNECTION: Duration = Duration::from_secs(4);

const AGENT: &str = concat!("mortise-upstream/", env!("CARGO_PKG_VERSION"));

#[derive(Clone, Default)]
pub(crate) struct NetworkSettings {
    /// PEM texts with more root certificates.
    pub(crate) roots: Vec<Vec<u8>>,
    pub(crate) proxy: Option<String>,
}

pub(crate) struct Network {
    client: Client,
    /// For loopback, which the environment's proxy must not see: it may be plain HTTP.
    local: Client,
}

/// One request, which can be sent more than once.
#[derive(Clone)]
pub(crate) struct Outgoing {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

/// Why there is no response. It never holds the URL, whose query may have a key.
#[derive(Debug)]
pub(crate) enum NetworkError {
    /// The request was not sent.
    Unreachable(String),
    /// The request may have been carried out.
    Interrupted(String),
    /// The response is over this many bytes.
    TooLarge(usize),
    /// The response is JSON that cannot be parsed safely.
    ReservedKey,
}

impl Network {
    pub(crate) fn new(settings: &NetworkSettings) -> Result<Self, String> {
        let tls = tls(&settings.roots)?;
        let builder = || {
            Client::builder()
                .tls_backend_preconfigured(tls.clone())
                .redirect(redirect::Policy::none())
                .pool_idle_timeout(IDLE_CONNECTION)
        };
        let build = |builder: reqwest::ClientBuilder| builder.build().map_err(describe);
        let Some(proxy) = &settings.proxy else {
            return Ok(Self { client: build(builder())?, local: build(builder().no_proxy())? });
        };
        // The URL may hold a password, so it is never quoted.
        let url =
            Url::parse(proxy.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let proxy = url.and_then(|url| Proxy::all(url).ok());
        let proxy = proxy.ok_or("the proxy's URL must have the form http://host:port")?;
        let client = build(builder().proxy(proxy))?;
        Ok(Self { local: client.clone(), client })
    }

    /// Reads a whole response of at most `limit` bytes. The caller limits the time.
    pub(crate) async fn send(
        &self,
        outgoing: Outgoing,
        limit: usize,
    ) -> Result<Response<Bytes>, NetworkError> {
        let Outgoing { method, url, mut headers, body } = outgoing;
        let client = if is_loopback(&url) { &self.local } else { &self.client };
        headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(AGENT));
        // Some servers refuse a POST that does not say that it is empty.
        if body.is_empty() && matches!(method, Method::POST | Method::PUT | Method::PATCH) {
            headers.insert(CONTENT_LENGTH, 0.into());
        }
        let mut request = reqwest::Request::new(method, url);
        *request.headers_mut() = headers;
        *request.body_mut() = (!body.is_empty()).then(|| body.into());
        let response = client.execute(request).await.map_err(|error| match error.is_connect() {
            true => NetworkError::Unreachable(describe(error)),
            false => NetworkError::Interrupted(describe(error)),
        })?;
        let (head, body) = Response::<Body>::from(response).into_parts();
        match Limited::new(body, limit).collect().await.map(|body| body.to_bytes()) {
            Ok(body) if is_json_with_reserved_key(&body) => Err(NetworkError::ReservedKey),
            Ok(body) => Ok(Response::from_parts(head, body)),
            Err(error) if error.is::<LengthLimitError>() => Err(NetworkError::TooLarge(limit)),
            Err(_) => Err(NetworkError::Interrupted("the response was cut off".into())),
        }
    }
}

impl fmt::Display for NetworkError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreachable(cause) | Self::Interrupted(cause) => f.write_str(cause),
            Self::TooLarge(limit) => write!(f, "the response is larger than {limit} bytes"),
            Self::ReservedKey => write!(f, "the response has the reserved key {RESERVED_KEY}"),
        }
    }
}

/// Writes an error with all its sources. A network error has its real cause only in those.
fn describe(error: reqwest::Error) -> String {
    let error: &dyn std::error::Error = &error.without_url();
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

fn tls(extra_roots: &[Vec<u8>]) -> Result<ClientConfig, String> {
    static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        roots
    });
    let mut roots = SYSTEM_ROOTS.clone();
    for pem in extra_roots {
        let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem);
        let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
        if !matches!(roots.add_parsable_certificates(found.unwrap_or_default()), (1.., 0)) {
            let fix = "give the text of a PEM file, with its `BEGIN CERTIFICATE` lines";
            return Err(format!("the root certificates cannot be read: {fix}"));
        }
    }
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is easy to build")]
    let provider =
        CryptoProvider::get_default().cloned().unwrap_or_else(|| ring::default_provider().into());
    let config =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    Ok(config
        .map_err(|error| error.to_string())?
        .with_root_certificates(roots)
        .with_no_client_auth())
}

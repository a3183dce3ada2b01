//! The Streamable HTTP transport: a tower service, and a listener for those who want no framework.

#[cfg(feature = "metrics")]
mod admin;
mod backlog;
mod batching;
mod labels;
mod listen;
mod media;
#[cfg(feature = "metrics")]
mod metrics;
mod options;
mod per_thread;
mod probes;
mod response;
mod routes;
mod sites;
mod stalled_socket;
mod stalled_stream;
mod upload;

use std::convert::Infallible;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::ops::Deref;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Buf;
use http::header::{ALLOW, AUTHORIZATION, EXPECT};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};

use self::labels::{cause_of_refusal, version_name};
use self::media::Accept;
#[cfg(feature = "metrics")]
pub use self::metrics::Metrics;
pub use self::options::HttpOptions;
use self::per_thread::PerThread;
pub use self::probes::{Health, Probes};
use self::probes::{Prober, close_after};
pub use self::response::HttpBody;
use self::response::{Rejection, Start};
use self::routes::Router;
use self::sites::{METHODS, Reach, Sites};
use self::upload::{Upload, Uploads};
use super::{BYTE_ORDER_MARK, ServeError, drain};
use crate::auth::Gate;
use crate::dispatch::{Endpoint, Head, Mode, Network, Peer, Reply, ReplyKind};
use crate::error::BoxError;
use crate::observe::Meter;
use crate::{Caller, Limits, Server, Transport};

/// A server's MCP endpoint as a tower service, made by [`Server::http`]. Clones are cheap and
/// share everything.
///
/// It answers at whatever path it is mounted on, except under `/.well-known/`, where it serves its
/// authenticator's metadata, and at its [other paths](Self::paths).
///
/// ```
/// # fn mount(server: mortise_mcp::Server) -> Result<axum::Router, mortise_mcp::ServeError> {
/// let mcp = server.http(mortise_mcp::HttpOptions::new())?;
/// let app = axum::Router::new()
///     .nest_service("/api/mcp", mcp.clone())
///     .route_service("/.well-known/{*rest}", mcp);
/// # Ok(app) }
/// ```
#[derive(Clone)]
pub struct HttpService(Arc<PerThread<Arc<Service>>>);

/// Aligned, as is all that [`Endpoint::for_another_thread`] copies, so that its reference count has
/// a cache line to itself.
#[repr(align(128))]
struct Service {
    endpoint: Endpoint,
    shared: Arc<Shared>,
}

impl Deref for Service {
    type Target = Shared;

    #[inline]
    fn deref(&self) -> &Shared {
        &self.shared
    }
}

struct Shared {
    limits: Limits,
    gate: Option<Gate>,
    /// The caller of every request if there is no authenticator.
    anonymous: Caller,
    sites: Sites,
    uploads: Uploads,
    router: Router,
    prober: Prober,
    meter: Meter,
    path: String,
}

impl Server {
    /// The server as a tower service, to [mount](HttpService) in axum or hyper or to
    /// [serve](HttpService::serve) on a listener.
    ///
    /// Fails on a mistake in the options, and when a primitive has `scopes` that no caller could
    /// hold because there is no authenticator.
    pub fn http(&self, options: HttpOptions) -> Result<HttpService, ServeError> {
        let mistake = ServeError::mistake;
        let HttpOptions { gate, unrestricted, hosts, origins, sessions, path, probes } = options;
        let gate = gate.transpose().map_err(mistake)?;
        if let Some(primitive) = self.scoped_primitive().filter(|_| gate.is_none() && !unrestricted)
        {
            return Err(mistake(format!(
                "{primitive} has scopes, but without an authenticator no HTTP caller holds any: \
                 add one with HttpOptions::authenticator, or lift the scopes for every caller \
                 with HttpOptions::unrestricted"
            )));
        }
        if !path.starts_with('/') {
            return Err(mistake(format!("HttpOptions::path {path:?} must start with a slash")));
        }
        let own_host = gate.as_ref().and_then(Gate::host);
        let tells_callers_apart = gate.is_some();
        let anonymous = Caller::anonymous();
        let sites = Sites::new(&hosts, own_host, &origins).map_err(mistake)?;
        let prober = Prober::new(self, probes);
        let is_taken = |route: &str| {
            route.trim_end_matches('/') == path.trim_end_matches('/')
                || prober.paths().contains(&route)
                || gate.as_ref().is_some_and(|gate| gate.well_known(route).is_some())
        };
        let router = Router::new(self, gate.as_ref(), is_taken).map_err(mistake)?;
        let endpoint =
            self.endpoint(Mode { transport: Transport::Http, sessions, tells_callers_apart });
        let shared = Arc::new(Shared {
            sites,
            router,
            prober,
            meter: self.0.services.meter.clone(),
            limits: self.limits().clone(),
            gate: if unrestricted { gate.map(Gate::unrestricted) } else { gate },
            anonymous: if unrestricted { anonymous } else { anonymous.restricted() },
            // This keeps the first endpoint alive, and with it the search for tasks to take over.
            uploads: Uploads::new(self.limits(), endpoint.clone()),
            path,
        });
        Ok(HttpService(Arc::new(PerThread::new(|| {
            Arc::new(Service { endpoint: endpoint.for_another_thread(), shared: shared.clone() })
        }))))
    }
}

impl HttpService {
    /// The paths of the server's [`Routes`](crate::Routes) and of its [`Probes`]. A framework's
    /// router should send these to the service as well.
    ///
    /// ```
    /// # fn mount(mcp: mortise_mcp::HttpService) -> axum::Router {
    /// let app = axum::Router::new().route_service("/mcp", mcp.clone());
    /// mcp.paths().fold(app, |app, path| app.route_service(path, mcp.clone()))
    /// # }
    /// ```
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.0.router.paths().chain(self.0.prober.paths().iter().copied())
    }

    /// The facts that `/readyz` reports, for a health route of your own. It works without
    /// [`HttpOptions::probes`] too.
    pub async fn health(&self) -> Health {
        self.0.prober.health().await
    }

    /// Shuts the service down: ends its event streams, answers new requests with 503, and returns
    /// when the calls in flight have finished or [`Limits::shutdown_time`] has passed.
    /// With [probes](HttpOptions::probes), it first fails readiness and goes on serving for the
    /// [drain delay](Probes::drain_delay).
    ///
    /// Await it in a framework's graceful shutdown, which open streams would hold up for ever.
    /// [`serve`](Self::serve) does so by itself.
    pub async fn drain(&self) {
        self.0.prober.withdraw().await;
        drain(&self.0.endpoint, &self.0.limits, async {}).await;
    }
}

impl fmt::Debug for HttpService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpService").field("gate", &self.0.gate).finish_non_exhaustive()
    }
}

impl<B> tower_service::Service<Request<B>> for HttpService
where
    B: http_body::Body<Data: Send, Error: Into<BoxError>> + Send + Unpin + 'static,
{
    type Response = Response<HttpBody>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let client = request.extensions().get().map(SocketAddr::ip);
        Box::pin(respond(Arc::clone(&**self.0), request, Reach::Mounted, client))
    }
}

/// Not an `async fn`, which would hold the request twice. hyper keeps room for this future for as
/// long as the connection lasts.
fn respond<B>(
    service: Arc<Service>,
    request: Request<B>,
    reach: Reach,
    client: Option<IpAddr>,
) -> impl Future<Output = Result<Response<HttpBody>, Infallible>>
where
    B: http_body::Body<Data: Send, Error: Into<BoxError>> + Send + Unpin + 'static,
{
    let (mut head, mut body) = request.into_parts();
    async move {
        if service.prober.is_probe(&head) {
            return Ok(Box::pin(service.prober.respond(&head)).await);
        }
        let is_route = service.router.has(&head);
        let checked = match is_route {
            true => service.sites.check_route(&head, reach),
            false => service.sites.check(&head, reach),
        };
        let is_foreign = checked.is_err();
        let (origin, outcome) = match checked {
            // Boxed, so that it takes no room in the future of an MCP request.
            Ok(origin) if is_route && head.method != Method::OPTIONS => {
                let route = service.router.respond(&head, &mut body, &service.uploads);
                (origin, Box::pin(route).await)
            }
            Ok(origin) => (origin, service.route(&mut head, &mut body, reach, client).await),
            Err(refusal) => (None, Err(refusal)),
        };
        let is_rejected = outcome.is_err();
        let mut response = outcome.unwrap_or_else(|refusal| {
            // Read and discard the rest of the body, unless it has timed out or the client is
            // waiting for 100 Continue and so has sent none.
            if refusal.status() != StatusCode::REQUEST_TIMEOUT && !head.headers.contains_key(EXPECT)
            {
                service.uploads.discard(body);
            }
            refusal.into()
        });
        let cause = match response.status() {
            _ if is_foreign => Some("foreign_site"),
            // Statuses that the author's route returns are not counted as refusals.
            _ if is_route && !is_rejected => None,
            status => cause_of_refusal(status, is_rejected),
        };
        cause.into_iter().for_each(|cause| service.meter.count_refusal(cause));
        if let Some(origin) = origin {
            sites::share_with(origin, response.headers_mut());
        }
        if service.prober.is_draining() {
            close_after(&mut response, head.version);
        }
        Ok(response)
    }
}

impl Service {
    async fn route<B>(
        &self,
        head: &mut Parts,
        body: &mut B,
        reach: Reach,
        client: Option<IpAddr>,
    ) -> Result<Response<HttpBody>, Rejection>
    where
        B: http_body::Body<Error: Into<BoxError>> + Unpin,
    {
        let path = head.uri.path();
        if head.method == Method::OPTIONS {
            return Ok(sites::preflight(&head.headers));
        }
        if path.starts_with("/.well-known/") {
            return self.metadata(head);
        }
        if reach != Reach::Mounted && path.trim_end_matches('/') != self.path.trim_end_matches('/')
        {
            let cause = format!("Nothing is served here: the MCP endpoint is {}", self.path);
            return Err(Rejection::new(StatusCode::NOT_FOUND, cause));
        }
        if !matches!(head.method, Method::POST | Method::GET | Method::DELETE) {
            return Err(not_allowed("MCP messages are sent with POST", METHODS));
        }

        let caller = match &self.gate {
            Some(gate) => gate.admit(head).await?,
            None => self.anonymous.clone(),
        };
        let accept = Accept::negotiate(head)?;
        let mut upload = Upload::default();
        if head.method == Method::POST {
            media::require_json(&head.headers)?;
            upload = self.uploads.read(&head.headers, body, &caller).await?;
            if upload.message.starts_with(BYTE_ORDER_MARK) {
                upload.message.advance(BYTE_ORDER_MARK.len());
            }
        }
        // From here on the core charges for the message.
        drop(upload.memory);
        let shared = share(head);
        let peer = Peer {
            caller: caller.clone(),
            head: Some(Arc::clone(&shared)),
            accepts_stream: accept.stream,
            network: Some(Network { client, http_version: version_name(head.version) }),
        };
        let exchange = match head.method {
            Method::GET => self.endpoint.open_stream(peer),
            Method::DELETE => self.endpoint.end_session(peer),
            _ => self.endpoint.receive(upload.message, peer),
        };
        let heartbeat = accept.stream.then_some(self.limits.heartbeat);
        let account = || self.endpoint.account(&caller);
        let mut response = match response::start(exchange, heartbeat, account).await {
            Start::Stream(mut response) => {
                // A stream of announcements usually lasts until shutdown. It is too late to send
                // `Connection: close` then, so send it now.
                let method = shared.headers.get("mcp-method");
                let listens = method.is_some_and(|it| it == "subscriptions/listen");
                if self.prober.is_on() && (listens || head.method == Method::GET) {
                    close_after(&mut response, head.version);
                }
                response
            }
            Start::Reply(reply) => self.reply(reply, shared, &head.method, accept, &caller),
        };
        response.body_mut().upload = upload.quota;
        Ok(response)
    }

    #[cold]
    fn metadata(&self, head: &Parts) -> Result<Response<HttpBody>, Rejection> {
        match self.gate.as_ref().and_then(|gate| gate.well_known(head.uri.path())) {
            Some(json) if matches!(head.method, Method::GET | Method::HEAD) => {
                Ok(response::json(StatusCode::OK, json.to_vec()))
            }
            Some(_) => Err(not_allowed("Metadata is fetched with GET", "GET, HEAD, OPTIONS")),
            None => Err(Rejection::new(StatusCode::NOT_FOUND, "This server has no such metadata")),
        }
    }

    /// Gives a reply its HTTP status. The core has logged the cause of a refusal.
    fn reply(
        &self,
        reply: Reply,
        head: Arc<Head>,
        method: &Method,
        accept: Accept,
        caller: &Caller,
    ) -> Response<HttpBody> {
        let json = response::json;
        let Reply { body, kind, session } = reply;
        let bytes_held = body.bytes_held();
        let mut response = match kind {
            ReplyKind::Done if method == Method::DELETE => json(StatusCode::OK, body),
            // Clients take an empty stream for a cancelled call, but choke on an empty JSON body.
            ReplyKind::Done if accept.stream && (body.is_empty() || !accept.json) => {
                response::one_event(body)
            }
            ReplyKind::Done if !body.is_empty() => {
                // Reuse the request's header map for the response. hyper parses the next request
                // into it, which saves an allocation.
                let room = Arc::into_inner(head).map(|head| head.headers).unwrap_or_default();
                response::json_in(room, StatusCode::OK, body)
            }
            ReplyKind::Done | ReplyKind::Accepted => json(StatusCode::ACCEPTED, body),
            ReplyKind::Malformed => json(StatusCode::BAD_REQUEST, body),
            ReplyKind::NotFound => json(StatusCode::NOT_FOUND, body),
            ReplyKind::NotAllowed => {
                let mut response = json(StatusCode::METHOD_NOT_ALLOWED, body);
                response.headers_mut().insert(ALLOW, HeaderValue::from_static("POST, OPTIONS"));
                response
            }
            ReplyKind::Busy(wait) => response::retry(StatusCode::TOO_MANY_REQUESTS, wait, body),
            ReplyKind::Unavailable => {
                response::retry(StatusCode::SERVICE_UNAVAILABLE, response::SOON, body)
            }
            ReplyKind::LacksScopes(needed) => match &self.gate {
                Some(gate) => response::denied(gate.insufficient_scope(caller, &needed), body),
                None => json(StatusCode::FORBIDDEN, body),
            },
            ReplyKind::NeedsSignIn => match &self.gate {
                Some(gate) => response::denied(gate.sign_in_required(caller), body),
                None => json(StatusCode::FORBIDDEN, body),
            },
        };
        response.body_mut().charge(bytes_held, || self.endpoint.account(caller));
        if let Some(session) = session.and_then(|id| HeaderValue::try_from(id).ok()) {
            response.headers_mut().insert("mcp-session-id", session);
        }
        response
    }
}

/// Moves the request's headers and extensions to the core, less the token.
fn share(head: &mut Parts) -> Arc<Head> {
    let mut headers = std::mem::take(&mut head.headers);
    headers.remove(AUTHORIZATION);
    let extensions = std::mem::take(&mut head.extensions);
    Arc::new(Head { headers, extensions })
}

fn not_allowed(cause: &str, methods: &'static str) -> Rejection {
    Rejection::new(StatusCode::METHOD_NOT_ALLOWED, cause).with(ALLOW, methods)
}

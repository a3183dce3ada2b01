//! Accepts connections and serves them with hyper, for authors who want no framework.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::Duration;

use futures_util::TryFutureExt;
use http::{Request, StatusCode, Version};
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use tokio::net::{TcpListener, TcpStream, ToSocketAddrs};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::probes::close_after;
use super::response::Rejection;
use super::sites::Reach;
use super::stalled_socket::Socket;
use super::stalled_stream::{Streams, Watched};
use super::{HttpOptions, HttpService, backlog, respond};
use crate::Server;
use crate::transport::{ServeError, drain, termination};

/// Over HTTP/1.1 this is the size of the read buffer, which a head must fit in.
const HEAD_SIZE: usize = 128 * 1024;

/// HTTP/2 requests on one connection. A proxy may carry many clients' streams on each.
const STREAMS_PER_CONNECTION: u32 = 1_000;

/// How many connections over the limit are answered with 503 at once. The rest wait in the backlog.
const OVERFLOW: usize = 128;
const OVERFLOW_TIME: Duration = Duration::from_secs(5);

/// Time for the connections that are open when the listener closes to send their last request.
const LAST_REQUEST_TIME: Duration = Duration::from_secs(1);

impl Server {
    /// Serves `http://{address}/mcp` with the default [`HttpOptions`], until SIGTERM or Ctrl-C.
    ///
    /// Whoever can reach the address can call the server. To add an authenticator, see
    /// [`Server::http`] and [`HttpService::serve`].
    pub async fn serve_http(&self, address: impl ToSocketAddrs) -> Result<(), ServeError> {
        let service = self.http(HttpOptions::new())?;
        let listener = TcpListener::bind(address).await;
        service
            .serve(listener.map_err(|e| ServeError::io("cannot listen on that address", e))?)
            .await
    }
}

impl HttpService {
    /// Serves HTTP/1.1 and cleartext HTTP/2 on `listener` until SIGTERM or Ctrl-C, and then
    /// [drains](Self::drain).
    ///
    /// ```no_run
    /// # async fn run(server: mortise_mcp::Server) -> Result<(), Box<dyn std::error::Error>> {
    /// let options = mortise_mcp::HttpOptions::new().allow_hosts(["mcp.example.com"]);
    /// let listener = tokio::net::TcpListener::bind("127.0.0.1:8080").await?;
    /// server.http(options)?.serve(listener).await?;
    /// # Ok(()) }
    /// ```
    pub async fn serve(self, listener: TcpListener) -> Result<(), ServeError> {
        self.serve_until(listener, termination()?).await
    }

    /// Like [`serve`](Self::serve), but until `shutdown` resolves, and listening for no signal.
    pub async fn serve_until(
        self,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
    ) -> Result<(), ServeError> {
        let address = listener.local_addr().map_err(|e| ServeError::io("bad listener", e))?;
        tracing::info!("serving MCP at http://{address}{}", self.0.path);
        let limit = self.0.limits.connections;
        let acceptor = Arc::new(Acceptor::new(self));
        let service = &acceptor.service.0;
        let mut connections = JoinSet::new();
        let admit = |connections: &mut JoinSet<()>, stream| {
            if connections.len() < limit {
                connections.spawn(acceptor.clone().serve(stream));
            } else {
                connections.spawn(acceptor.clone().turn_away(stream));
            }
        };
        let mut withdrawn = pin!(async {
            shutdown.await;
            service.prober.withdraw().await;
        });
        loop {
            let may_accept = connections.len() < limit.saturating_add(OVERFLOW);
            tokio::select! {
                biased;
                () = &mut withdrawn => break,
                Some(_) = connections.join_next() => {}
                stream = accept(&listener), if may_accept => admit(&mut connections, stream),
            }
        }

        // A load balancer tries another replica when its connection is refused.
        if service.prober.drain_delay().is_zero() {
            drop(listener);
        } else {
            backlog::close(listener).await.into_iter().for_each(|it| admit(&mut connections, it));
            let closed = async { while connections.join_next().await.is_some() {} };
            let _ = timeout(LAST_REQUEST_TIME, closed).await;
        }
        acceptor.closing.store(true, Ordering::SeqCst);
        acceptor.close.notify_waiters();
        let closed = async { while connections.join_next().await.is_some() {} };
        drain(&service.endpoint, &service.limits, closed).await;
        Ok(())
    }
}

pub(super) async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection; is `ulimit -n` high enough?");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

struct Acceptor {
    service: HttpService,
    hyper: Builder<Streams>,
    closing: AtomicBool,
    close: Notify,
}

impl Acceptor {
    fn new(service: HttpService) -> Self {
        let time = service.0.limits.request_time;
        let mut hyper = Builder::new(Streams(time));
        hyper.http1().timer(TokioTimer::new()).header_read_timeout(time).max_buf_size(HEAD_SIZE);
        // A peer that stalls in the middle of a frame cannot answer a ping. So the keep-alive
        // timeout also limits how long HTTP/2 headers may take.
        hyper
            .http2()
            .timer(TokioTimer::new())
            .keep_alive_interval(time)
            .keep_alive_timeout(time)
            .max_header_list_size(HEAD_SIZE as u32)
            .max_concurrent_streams(STREAMS_PER_CONNECTION);
        Self { service, hyper, closing: AtomicBool::new(false), close: Notify::new() }
    }

    async fn serve(self: Arc<Self>, stream: TcpStream) {
        let _ = stream.set_nodelay(true);
        let _counted = self.service.0.meter.count_use("connections");
        let reach = Reach::of(&stream);
        let client = stream.peer_addr().ok().map(|address| address.ip().to_canonical());
        let HttpService(services) = self.service.clone();
        let service = service_fn(move |request: Request<_>| {
            let is_http2 = request.version() == Version::HTTP_2;
            respond(Arc::clone(&**services), request, reach, client)
                .map_ok(move |response| response.map(|body| Watched::new(body, is_http2)))
        });
        let socket = TokioIo::new(Socket::new(stream, self.service.0.limits.request_time));
        let mut connection = pin!(self.hyper.serve_connection(socket, service));

        // Polling `close` takes a lock that all connections share. So it is polled just once, which
        // registers this task to be woken, and from then on the flag is read instead.
        let mut close = pin!(self.close.notified());
        poll_fn(|cx| Poll::Ready(close.as_mut().poll(cx).is_ready())).await;
        let ended = poll_fn(|cx| match connection.as_mut().poll(cx) {
            Poll::Pending if self.closing.load(Ordering::SeqCst) => None.into(),
            poll => poll.map(Some),
        });
        let result = match ended.await {
            Some(result) => result,
            None => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        };
        let Err(error) = result else { return };
        match error.downcast_ref::<hyper::Error>() {
            Some(error) if error.is_parse() => tracing::info!(cause = %error, "request refused"),
            _ => tracing::debug!(cause = %error, "connection closed"),
        }
    }

    async fn turn_away(self: Arc<Self>, stream: TcpStream) {
        let refuse = service_fn(|request: Request<_>| {
            let (service, head) = (self.service.0.clone(), request.into_parts().0);
            async move {
                let cause = "The server has too many connections (Limits::connections): try again";
                // Answer probes even over the limit, or an orchestrator would restart a server that
                // is only busy.
                let mut response = match service.prober.is_probe(&head) {
                    true => service.prober.respond(&head).await,
                    false => {
                        service.meter.count_refusal("connections");
                        Rejection::busy(StatusCode::SERVICE_UNAVAILABLE, cause).into()
                    }
                };
                close_after(&mut response, head.version);
                Ok::<_, Infallible>(response)
            }
        });
        let _ =
            timeout(OVERFLOW_TIME, self.hyper.serve_connection(TokioIo::new(stream), refuse)).await;
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn an_accepted_connection_never_waits_on_nagles_algorithm() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let _client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (accepted, _) = listener.accept().unwrap();
        accepted.set_nonblocking(true).unwrap();
        let same = accepted.try_clone().unwrap();

        let server = Server::builder("test", "1", ()).build().unwrap();
        let acceptor = Arc::new(Acceptor::new(server.http(HttpOptions::new()).unwrap()));
        assert!(acceptor.serve(TcpStream::from_std(accepted).unwrap()).now_or_never().is_none());
        assert!(same.nodelay().unwrap());
    }
}

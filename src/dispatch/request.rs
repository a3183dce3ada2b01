//! Admits a request, and watches over it while it runs.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;

use futures_util::future::BoxFuture;
use tracing::{Instrument, Span};

use super::endpoint::Endpoint;
use super::exchange::{Exchange, Step};
use super::parse::Footprint;
use super::peer::Peer;
use super::span;
use super::subject::KnownNames;
use crate::error::{Error, contain};
use crate::invoke::Outbox;
use crate::invoke::lifecycle::Stage;
use crate::observe::outcome::Outcome;
use crate::observe::span::record_failure;
use crate::protocol::era::{self, Era};
use crate::protocol::reply::{Refusal, Reply};
use crate::sessions::Session;
use crate::store::bus::Subscription;
use crate::wire::envelope::Request;

enum Admitted {
    /// With the connection's session, as it was when the request arrived.
    Call(Era, Option<Arc<Session>>),
    /// A connection's `initialize`, which the very next message may depend on.
    Initialize,
}

impl Endpoint {
    pub(super) fn request(
        &self,
        request: Request,
        footprint: Footprint,
        peer: Peer,
        in_batch: bool,
    ) -> Exchange {
        let span = span::of_request(&request, &peer, self.environment.transport, &self.core);
        let mut outcome = Outcome::default();
        let refusal = match outcome.watch(|| self.admit(&request, &peer, in_batch)) {
            Ok(Admitted::Call(era, session)) => {
                return self.start(request, footprint, peer, era, session, span);
            }
            Ok(Admitted::Initialize) => None,
            Err(refusal) => Some(refusal),
        };
        let _entered = span.enter();
        let answer = || {
            let initialize = || Ok(self.sessions.initialize_connection(&self.core, &request)?);
            let reply = refusal.map_or_else(initialize, Err);
            reply.unwrap_or_else(|refusal| refusal.reply(Some(request.id().raw())))
        };
        let reply = outcome.watch(answer);
        self.core.services.meter.record_now(|| KnownNames::of(&request, &self.core), outcome);
        reply.into()
    }

    fn admit(&self, request: &Request, peer: &Peer, in_batch: bool) -> Result<Admitted, Refusal> {
        let session = self.sessions.of_connection();
        let era =
            era::of(request, peer.routing(), session.is_some()).map_err(Refusal::malformed)?;
        let initializes = !era.is_modern() && request.method() == "initialize";
        if in_batch && (era.is_modern() || initializes) {
            return Err(Refusal::invalid("this request cannot be part of a batch"));
        }
        self.check_open(&peer.caller)?;
        Ok(match initializes && self.is_one_connection {
            true => Admitted::Initialize,
            false => Admitted::Call(era, session),
        })
    }

    fn start(
        &self,
        request: Request,
        mut footprint: Footprint,
        peer: Peer,
        era: Era,
        session: Option<Arc<Session>>,
        span: Span,
    ) -> Exchange {
        let (endpoint, outbox) = (self.clone(), self.outbox(&peer.caller));
        // A session header on a modern request is ignored.
        let session_id = self.sessions.id(peer.routing().filter(|_| !era.is_modern()));
        let cancellation = session_id.map(|id| self.sessions.watch(id, &request, &outbox));
        // On a connection, count the request as running from the start. The input can end during
        // the handler's first poll, and shutdown must still wait for it.
        let busy = self.is_one_connection.then(|| self.environment.lifecycle.busy());
        let outer = Arc::clone(&outbox);
        let measurement = self.core.services.meter.start(|| KnownNames::of(&request, &self.core));
        // The future is large. Allocating its place first lets the compiler build it there.
        let place = Box::new_uninit();
        let work = async move {
            let _busy = busy;
            let answer = pin!(contain(endpoint.route(&request, &peer, era, session, &outbox)));
            match endpoint.supervise(answer, &mut footprint, &peer, &outbox, &request).await {
                Ok(Step::Stream(stream)) => {
                    // The cancellation subscription keeps the request in memory for as long as the
                    // stream runs, so charge for the request if there is one.
                    outbox.hold(cancellation.as_ref().map_or(0, |_| footprint.bytes_held));
                    Step::Stream(Box::pin(keep(stream, cancellation)))
                }
                Ok(reply) => reply,
                Err(refusal) => Step::Reply(refusal.reply_in(era, request.id().raw())),
            }
        };
        let work = Box::into_pin(Box::write(place, work));
        let mut work: BoxFuture<'static, Step> = work;
        if !span.is_none() {
            work = Box::pin(work.instrument(span));
        }
        Exchange::new(outer, measurement.of(work))
    }

    /// Counts a request as in flight once it first has to wait.
    async fn supervise(
        &self,
        mut answer: Pin<&mut impl Future<Output = Result<Step, Refusal>>>,
        footprint: &mut Footprint,
        peer: &Peer,
        outbox: &Outbox,
        request: &Request,
    ) -> Result<Step, Refusal> {
        let (calls, lifecycle) = (&self.core.quotas.calls, &self.environment.lifecycle);
        // Checked here and not on arrival, since all parts of a batch arrive before any has waited.
        calls.check(outbox.account.owner())?;
        footprint.admit(&outbox.account)?;
        if let Poll::Ready(done) = poll_fn(|cx| Poll::Ready(answer.as_mut().poll(cx))).await {
            return done;
        }
        let _in_flight = (calls.enter(outbox.account.owner()), lifecycle.busy());
        footprint.wait(&outbox.account, peer.bytes_held());
        // Boxed, so that it takes no room in a request that never waits.
        Box::pin(self.wait(answer, outbox, request)).await
    }

    /// Waits for the answer. If the request is cancelled first, its handler gets time to clean up.
    async fn wait(
        &self,
        mut answer: Pin<&mut impl Future<Output = Result<Step, Refusal>>>,
        outbox: &Outbox,
        request: &Request,
    ) -> Result<Step, Refusal> {
        let lifecycle = &self.environment.lifecycle;
        tokio::select! {
            biased;
            () = outbox.cancelled() => {
                tracing::debug!("the request was cancelled");
                record_failure("cancelled");
            }
            done = &mut answer => return done,
            () = lifecycle.reached(Stage::Halted) => {
                outbox.abort(Refusal::from(Error::cut_off()).reply(Some(request.id().raw())));
            }
        }
        let _ = tokio::time::timeout(self.core.services.limits.cancel_grace, answer).await;
        Ok(Step::Reply(Reply::default()))
    }
}

/// Runs the stream while holding the subscription, so that the client can still cancel it.
async fn keep<T>(stream: impl Future<Output = T>, _cancellation: Option<Subscription>) -> T {
    stream.await
}

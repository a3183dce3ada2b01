//! One transport's way into a server, from its start to its shutdown.

use std::ops::Deref;
use std::sync::Arc;

use super::exchange::Exchange;
use super::peer::Peer;
use crate::announce::open::{self, StreamHost};
use crate::caller::Caller;
use crate::error::code;
use crate::invoke::lifecycle::Stage;
use crate::invoke::{Core, Environment, Outbox, Transport};
use crate::limits::budget::{Account, Budget};
use crate::protocol::era;
use crate::protocol::reply::{Refusal, Reply, ReplyKind};
use crate::sessions::{Keeping, Sessions};

/// The options with which a transport creates its endpoint.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mode {
    pub(crate) transport: Transport,
    /// Whether legacy HTTP clients get sessions.
    pub(crate) sessions: bool,
    /// Whether there is an authenticator.
    pub(crate) tells_callers_apart: bool,
}

/// A stdio connection, or an HTTP service.
#[derive(Clone)]
pub(crate) struct Endpoint(Arc<Inner>);

#[repr(align(128))]
pub(crate) struct Inner {
    pub(super) core: Arc<Core>,
    pub(super) environment: Arc<Environment>,
    pub(super) sessions: Arc<Sessions>,
    /// Whether all messages come from one client, in order, and all output shares one stream.
    /// Over HTTP each message stands alone and gets a response of its own.
    pub(super) is_one_connection: bool,
}

impl Deref for Endpoint {
    type Target = Inner;

    fn deref(&self) -> &Inner {
        &self.0
    }
}

impl Endpoint {
    pub(crate) fn new(core: &Arc<Core>, mode: Mode) -> Self {
        let Mode { transport, sessions, tells_callers_apart } = mode;
        let (services, lifecycle) = (Arc::clone(&core.services), Arc::default());
        services.store.connect();
        let budget = Arc::clone(services.budget());
        let environment =
            Arc::new(Environment { services, budget, lifecycle, transport, tells_callers_apart });
        crate::tasks::watch_for_orphans(core, &environment);
        let is_one_connection = transport != Transport::Http;
        let keeping = match (is_one_connection, sessions) {
            (true, _) => Keeping::on_connection(),
            (false, true) => Keeping::InStore,
            (false, false) => Keeping::Off,
        };
        let sessions = Sessions::new(Arc::clone(&environment), keeping);
        Self(Arc::new(Inner { core: Arc::clone(core), environment, sessions, is_one_connection }))
    }

    /// The same endpoint, with reference counts of its own for all that a request clones.
    #[cfg(feature = "http")]
    pub(crate) fn for_another_thread(&self) -> Self {
        let budget = self.environment.budget.for_another_thread();
        Self(Arc::new(Inner {
            core: self.core.for_another_thread(),
            environment: Arc::new(Environment { budget, ..Environment::clone(&self.environment) }),
            sessions: Arc::clone(&self.sessions),
            is_one_connection: self.is_one_connection,
        }))
    }

    /// Refuses all requests at shutdown, and those over the caller's rate.
    pub(super) fn check_open(&self, caller: &Caller) -> Result<(), Refusal> {
        if self.environment.lifecycle.has_reached(Stage::Closing) {
            return Err(Refusal::closing());
        }
        Ok(self.core.quotas.rate.as_ref().map_or(Ok(()), |rate| rate.take(caller.identity()))?)
    }

    #[inline]
    pub(crate) fn account(&self, caller: &Caller) -> Account {
        self.environment.account(caller)
    }

    #[inline]
    pub(crate) fn budget(&self) -> &Budget {
        &self.environment.budget
    }

    #[inline]
    pub(super) fn outbox(&self, caller: &Caller) -> Arc<Outbox> {
        Outbox::new(self.core.services.limits.stream_buffer, self.account(caller))
    }

    pub(super) fn stream_host(&self) -> StreamHost {
        let (core, sessions) = (Arc::clone(&self.core), Arc::clone(&self.sessions));
        StreamHost { core, sessions, shares_connection: self.is_one_connection }
    }

    /// An exchange with no request id and nothing to cancel.
    pub(super) fn simple(
        &self,
        caller: &Caller,
        work: impl Future<Output = Result<Reply, Refusal>> + Send + 'static,
    ) -> Exchange {
        Exchange::paced(self.outbox(caller), async {
            work.await.unwrap_or_else(|it| it.reply(None))
        })
    }

    /// GET, and once at the start of a connection: opens a legacy session's stream.
    pub(crate) fn open_stream(&self, peer: Peer) -> Exchange {
        let (endpoint, outbox) = (self.clone(), self.outbox(&peer.caller));
        Exchange::paced(Arc::clone(&outbox), async move {
            // Boxed, so that an idle stream does not hold on to the memory of its opening.
            let opened = Box::pin(async move {
                let session = endpoint.session_id(&peer)?;
                open::session_stream(&endpoint.stream_host(), &peer.caller, session, &outbox).await
            });
            match opened.await {
                Ok(stream) => stream.await,
                Err(refusal) => refusal.reply(None),
            }
        })
    }

    /// DELETE: ends a legacy session.
    pub(crate) fn end_session(&self, peer: Peer) -> Exchange {
        let endpoint = self.clone();
        self.simple(&peer.caller.clone(), async move {
            endpoint.sessions.end(&peer.caller, endpoint.session_id(&peer)?).await?;
            Ok(Reply::default())
        })
    }

    /// The id of the session that a GET or DELETE refers to. Refuses the request if the client is
    /// modern or the endpoint keeps no sessions.
    fn session_id<'a>(&'a self, peer: &'a Peer) -> Result<&'a str, Refusal> {
        if let Some(routing) = peer.routing() {
            if !self.sessions.are_stored() || routing.is_modern() || routing.is_blank() {
                let message =
                    "Invalid request: this is an MCP endpoint, which takes JSON-RPC by POST";
                return Err(Refusal::new(code::INVALID_REQUEST, message, ReplyKind::NotAllowed));
            }
            era::legacy(Some(routing)).map_err(Refusal::malformed)?;
            self.check_open(&peer.caller)?;
        }
        self.sessions.required_id(peer.routing())
    }

    /// Ends streams and refuses new requests. Answers and cancellations still get in.
    pub(crate) fn close(&self) {
        self.environment.lifecycle.advance(Stage::Closing);
    }

    /// As [`close`](Self::close), when the client can send nothing more.
    pub(crate) fn end_of_input(&self) {
        self.environment.lifecycle.advance(Stage::InputEnded);
    }

    /// Cancels whatever still runs.
    pub(crate) fn halt(&self) {
        self.environment.lifecycle.advance(Stage::Halted);
    }

    /// Completes when no call, `once` or task is running, and their announcements have left.
    pub(crate) async fn idle(&self) {
        self.environment.lifecycle.idle().await;
        if let Err(error) = self.core.services.bus.flush().await {
            tracing::warn!(%error, "some announcements may not have reached other replicas");
        }
    }
}

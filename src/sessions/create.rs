//! Stores a new session. Many hosts never end their sessions, so at the limit the caller's own
//! longest-idle session is evicted. If its client comes back, it gets 404 and starts a new one.

use super::keeper::Sessions;
use super::record::Session;
use crate::caller::Caller;
use crate::store::bus::Topic;
use crate::store::clock::Timestamp;
use crate::store::{StoreError, Table};

/// How many times one `initialize` evicts a session and retries. Another request may take the freed
/// slot first.
const ATTEMPTS: usize = 4;

/// The most sessions that one attempt reads while it looks for one that was never used.
const LOOKS: usize = 32;

impl Sessions {
    pub(super) async fn create(
        &self,
        caller: &Caller,
        id: &str,
        session: &mut Session,
    ) -> Result<(), StoreError> {
        let (services, share) = (&self.environment.services, self.environment.tells_callers_apart);
        let (key, idle) = (caller.key(Table::Sessions, id), services.limits.session_idle);
        // All anonymous callers share one quota. Mark the session as unused so that it is evicted
        // first. Otherwise a client that only sends `initialize` could evict everyone else's
        // sessions.
        session.unused_since = caller.is_anonymous().then(Timestamp::now);
        let mut created = services.store.create(key, session, idle, share).await;
        for _ in 0..ATTEMPTS {
            if !matches!(created, Err(StoreError::Full { .. })) {
                break;
            }
            if !self.evict_unused(caller).await? {
                self.evict_idle(caller, id).await?;
            }
            created = services.store.create(key, session, idle, share).await;
        }
        created?;
        session.unused_since.into_iter().for_each(|since| self.unused.insert(since, id, idle));
        Ok(())
    }

    /// Returns whether it has removed a session that was never used.
    async fn evict_unused(&self, caller: &Caller) -> Result<bool, StoreError> {
        let store = &self.environment.services.store;
        for _ in 0..if caller.is_anonymous() { LOOKS } else { 0 } {
            let Some(id) = self.unused.take_oldest() else { break };
            let key = caller.key(Table::Sessions, &id);
            if store.get::<Session>(key, None).await?.is_some_and(|it| it.unused_since.is_some()) {
                return store.remove(key).await;
            }
        }
        Ok(false)
    }

    /// Removes the caller's session that has been idle longest, to make room for `new`. A session
    /// with a stream or a running call is not idle.
    async fn evict_idle(&self, caller: &Caller, new: &str) -> Result<(), StoreError> {
        let (services, share) = (&self.environment.services, self.environment.tells_callers_apart);
        let store = &services.store;
        let oldest = store.soonest_to_expire(caller.key(Table::Sessions, new), share).await?;
        for entry in oldest.iter().filter(|entry| entry.owner == caller.identity()) {
            let key = entry.key(Table::Sessions);
            let session = store.get::<Session>(key, None).await?;
            let has_stream = match session.filter(|it| it.stream.is_some()) {
                Some(Session { stream_until: Some(until), .. }) => !until.has_passed(),
                // An older replica's stream may be dead. If so, the session must be left to expire.
                Some(_) => continue,
                None => false,
            };
            if has_stream || services.bus.has_receiver(Topic::Calls(key.id, None)) {
                // Renew the session's expiry, so that the next attempt finds other sessions at the
                // front.
                store.get::<Session>(key, Some(services.limits.session_idle)).await?;
            } else if store.remove(key).await? {
                tracing::info!("ended an idle session to make room (`Limits::sessions`)");
                break;
            }
        }
        Ok(())
    }
}

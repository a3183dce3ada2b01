//! Hands out one stored token, and has it fetched once however many calls and replicas want it.
//!
//! A token is fetched under a lock that holds across replicas. Two refreshes must never overlap: a
//! provider that rotates refresh tokens takes the second for a theft, and revokes the grant.

use std::time::Duration;

use mortise_mcp::{Error, StorageLock};
use tokio::time::{Instant, sleep, timeout};
use tracing::Instrument;

use super::record::{AccessToken, Failure, TokenRecord};
use super::vault::{Time, Vault};
use crate::oauth::{Issued, TokenError};

/// A connected account is forgotten if its token has not been renewed for this long.
const ACCOUNT_LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);

/// How long we go on trying to store a new refresh token while the store is away.
const STORING_TIME: Duration = Duration::from_secs(60);

/// How long a call whose token is still valid waits for someone else's renewal.
const SHORT_WAIT: Duration = Duration::from_secs(1);

/// The pause after an early renewal has failed.
const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// The place of one token in the store.
#[derive(Clone)]
pub(crate) struct Slot {
    pub(crate) vault: Vault,
    pub(crate) key: String,
    /// Whether the token comes from a user's consent, and so cannot simply be asked for again.
    pub(crate) is_account: bool,
    /// A token that is fetched now must not be used past this time.
    pub(crate) latest: Option<Time>,
    /// How long a fetch can take.
    pub(crate) timeout: Duration,
}

pub(crate) enum SlotError {
    Provider(TokenError),
    /// An error that is ready for the handler.
    Other(Error),
}

impl From<Error> for SlotError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<TokenError> for SlotError {
    fn from(error: TokenError) -> Self {
        Self::Provider(error)
    }
}

impl Slot {
    /// A valid token that is not the `rejected` one. `seen` is the record as it has just been read.
    /// `fetch` gets the refresh token, if there is one.
    pub(crate) async fn token<F>(
        &self,
        seen: Option<TokenRecord>,
        rejected: Option<&AccessToken>,
        fetch: impl FnOnce(Option<String>) -> F,
    ) -> Result<AccessToken, SlotError>
    where
        F: Future<Output = Result<Issued, TokenError>> + Send + 'static,
    {
        let seen = seen.unwrap_or_default();
        let valid = seen.valid_token(rejected);
        if let Some(token) = valid.filter(|token| !self.is_due(&seen, token)) {
            return Ok(token.clone());
        }
        let patience = if valid.is_some() { SHORT_WAIT } else { 2 * self.timeout + SHORT_WAIT };
        let Ok(lock) = timeout(patience, self.vault.lock(&self.key)).await else {
            let busy = || TokenError::Unavailable("another call is still fetching it".into());
            return Ok(valid.cloned().ok_or_else(busy)?);
        };
        let (lock, record) = (lock?, self.read().await?.unwrap_or_default());
        let valid = record.valid_token(rejected).cloned();
        match (&valid, &record.failure) {
            (Some(token), _) if !self.is_due(&record, token) => return Ok(token.clone()),
            // Those who waited for a fetch share its failure, instead of each trying in turn.
            (None, Some(failure)) if seen.failure.is_none_or(|it| it.at != failure.at) => {
                return Err(failure.error.clone().into());
            }
            _ if self.is_account && record.token.is_none() => return Err(not_connected().into()),
            _ => {}
        }
        // It runs in a task of its own, so that a cancelled call cannot lose a refresh token that
        // has just been rotated.
        let fetching = fetch(record.refresh_token.clone());
        let renewal = tokio::spawn(self.clone().renew(record, fetching, lock).in_current_span());
        match (renewal.await.map_err(Error::from)?, valid) {
            (Err(SlotError::Provider(error)), Some(token)) if !error.is_dead_grant() => Ok(token),
            (outcome, _) => outcome,
        }
    }

    pub(crate) async fn read(&self) -> Result<Option<TokenRecord>, Error> {
        self.vault.get(&self.key).await
    }

    /// Stores a newly connected account, in place of any other.
    pub(crate) async fn replace(&self, record: &TokenRecord) -> Result<(), Error> {
        self.vault.put(&self.key, record, ACCOUNT_LIFETIME).await
    }

    /// Removes a connected account. Returns it, if it can be read: one whose key has been retired
    /// cannot, and it must still be possible to get rid of that.
    pub(crate) async fn take(&self) -> Result<Option<TokenRecord>, Error> {
        let record = self.read().await.ok().flatten();
        Ok(self.vault.remove(&self.key).await?.then(|| record.unwrap_or_default()))
    }

    /// Whether a token that is still valid should be renewed now.
    fn is_due(&self, record: &TokenRecord, token: &AccessToken) -> bool {
        token.renew_at.is_some_and(Time::has_passed)
            && (!self.is_account || record.refresh_token.is_some())
            && record.failure.as_ref().is_none_or(|failure| failure.at < Time::before(RETRY_PAUSE))
    }

    /// Fetches a token, and stores the outcome in place of the `old` record.
    async fn renew(
        self,
        old: TokenRecord,
        fetching: impl Future<Output = Result<Issued, TokenError>>,
        _lock: StorageLock,
    ) -> Result<AccessToken, SlotError> {
        let mut new = old.clone();
        let outcome = fetching.await.map(|issued| new.accept(&issued, self.latest));
        if let Err(error) = &outcome {
            // A key starts with `upstream/NAME/`. The rest can be a digest of the caller's token.
            let upstream = self.key.split('/').nth(1);
            tracing::warn!(upstream, cause = ?error.to_string(), "a token could not be fetched");
            new.failure = Some(Failure { at: Time::after(Duration::ZERO), error: error.clone() });
            // The token in hand came from the same grant.
            new.token.take_if(|_| error.is_dead_grant());
        }
        let lifetime = match (self.is_account, new.token.as_ref().and_then(|it| it.expires_at)) {
            (true, _) => ACCOUNT_LIFETIME,
            (false, expiry) => expiry.map(Time::remaining).unwrap_or_default().max(RETRY_PAUSE),
        };
        let store = |stored: &mut Option<TokenRecord>| {
            if !self.is_account {
                *stored = Some(new.clone());
            } else if stored.as_ref().and_then(TokenRecord::token_id) == old.token_id() {
                // Otherwise the user has disconnected, or connected again, in the meantime.
                *stored = new.token.is_some().then(|| new.clone());
            }
        };
        // A new refresh token exists only here, so a store that is briefly away is waited for.
        let deadline = Instant::now() + STORING_TIME;
        while let Err(error) = self.vault.update(&self.key, lifetime, store).await {
            if new.refresh_token == old.refresh_token || Instant::now() > deadline {
                return Err(error.into());
            }
            sleep(Duration::from_millis(250)).await;
        }
        outcome?;
        Ok(new.token.ok_or_else(not_connected)?)
    }
}

fn not_connected() -> TokenError {
    TokenError::DeadGrant("no account is connected".into())
}

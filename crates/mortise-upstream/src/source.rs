//! Gets the token for a call, in the way that the upstream's grant says.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use mortise_mcp::auth::TokenLender;
use mortise_mcp::{Caller, Context, Error, Result, Routes};
use parking_lot::RwLock;

use crate::connect::Accounts;
use crate::grant::{Grant, Kind};
use crate::oauth::{Provider, TokenError};
use crate::random::digest;
use crate::send::Sender;
use crate::setup::Mistakes;
use crate::tokens::{AccessToken, Slot, SlotError, Time, Vault};

/// How long a token is used if its provider does not say when it expires.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(5 * 60);

const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";

pub(crate) struct TokenSource {
    name: String,
    kind: Kind,
    provider: Arc<Provider>,
    parameters: Vec<(String, String)>,
    /// Every key in the store starts with this. It depends on where tokens come from and go to, so
    /// that after a change of settings no old token is sent to a new place.
    prefix: String,
    /// One for each authenticator that the server is served with.
    lenders: RwLock<Vec<TokenLender>>,
    accounts: Option<Arc<Accounts>>,
}

impl TokenSource {
    pub(crate) fn new(grant: &Grant, sender: &Sender, mistakes: &mut Mistakes) -> Option<Self> {
        let Grant { kind, parameters, .. } = grant.clone();
        if kind == Kind::OnBehalfOf && grant.scopes.is_empty() {
            mistakes.add("the on-behalf-of grant needs `scopes`, such as `api://orders/.default`");
        }
        if kind != Kind::ConnectedAccount && grant.connect.sign_in.is_some() {
            mistakes.add("`sign_in` is only for a connected account");
        }
        let provider =
            Arc::new(Provider::new(&grant.client, &sender.network, sender.timeout, mistakes)?);
        let (name, origin) = (sender.name.clone(), sender.base.origin().ascii_serialization());
        let place = [kind.name(), &origin, provider.url.as_str(), &provider.client_id];
        let targets = parameters.iter().filter(|(name, _)| {
            kind != Kind::ConnectedAccount || ["audience", "resource"].contains(&name.as_str())
        });
        let targets = targets.flat_map(|(name, value)| [name.as_str(), value]);
        let prefix = format!("upstream/{name}/{:.16}", digest(place.into_iter().chain(targets)));
        let accounts = match kind {
            Kind::ConnectedAccount => Some(Accounts::new(
                (&grant.client, &provider),
                &parameters,
                &grant.connect,
                &prefix,
                sender,
                mistakes,
            )?),
            _ => None,
        };
        Some(Self {
            name,
            kind,
            provider,
            parameters,
            prefix,
            lenders: RwLock::default(),
            accounts,
        })
    }

    pub(crate) fn routes(self: &Arc<Self>) -> Routes {
        match (&self.accounts, self.kind) {
            (Some(accounts), _) => accounts.routes(),
            (None, Kind::ClientCredentials) => Routes::new(),
            (None, _) => {
                let this = Arc::clone(self);
                Routes::new().on_start(move |cx| {
                    let gate = cx.gate().ok_or_else(|| {
                        format!(
                            "the upstream {:?} exchanges callers' tokens, but without an authenticator \
                             there are none: add one with HttpOptions::authenticator",
                            this.name
                        )
                    })?;
                    this.lenders.write().push(gate.lend_tokens());
                    Ok(())
                })
            }
        }
    }

    pub(crate) async fn token<D>(
        &self,
        cx: &Context<D>,
        scopes: &BTreeSet<String>,
        rejected: Option<&AccessToken>,
    ) -> Result<AccessToken> {
        let outcome = match &self.accounts {
            Some(accounts) => accounts.token(cx, scopes, rejected).await,
            None => self.fetch(cx, scopes, rejected).await,
        };
        outcome.map_err(|error| match error {
            SlotError::Other(error) => error,
            SlotError::Provider(error) => self.explain(&error).with_source(error.to_string()),
        })
    }

    pub(crate) async fn disconnect<D>(&self, cx: &Context<D>) -> Result<bool> {
        match &self.accounts {
            Some(accounts) => accounts.disconnect(cx).await,
            None => Ok(false),
        }
    }

    /// Gets a token by a grant that needs no user's help.
    async fn fetch<D>(
        &self,
        cx: &Context<D>,
        scopes: &BTreeSet<String>,
        rejected: Option<&AccessToken>,
    ) -> Result<AccessToken, SlotError> {
        let (caller, vault) = (cx.caller(), Vault::of(cx));
        let scope = scopes.iter().map(String::as_str).collect::<Vec<_>>().join(" ");
        let (vault, subject_token, latest) = match self.kind {
            Kind::ClientCredentials => (vault, String::new(), None),
            _ => {
                (vault.of_caller(caller), self.borrow(caller)?, caller.expires_at().map(Time::from))
            }
        };
        // A caller's narrower token must not get what was exchanged for their wider one, and only
        // the provider knows all the ways in which two tokens can differ.
        let key = format!("{}/token/{:.22}", self.prefix, digest([&*scope, &subject_token]));
        let slot = Slot { vault, key, is_account: false, latest, timeout: self.provider.timeout };
        slot.token(slot.read().await?, rejected, |_| {
            let (kind, provider, parameters) =
                (self.kind, Arc::clone(&self.provider), self.parameters.clone());
            async move {
                let mut form = grant_parameters(kind, &subject_token);
                form.extend((!scope.is_empty()).then_some(("scope", scope.as_str())));
                form.retain(|(name, _)| parameters.iter().all(|(own, _)| own != name));
                form.extend(parameters.iter().map(|(name, value)| (name.as_str(), value.as_str())));
                let mut issued = provider.token(&form).await?;
                issued.lifetime.get_or_insert(ASSUMED_LIFETIME);
                // It would outlast the caller's own token.
                issued.refresh_token = None;
                Ok(issued)
            }
        })
        .await
    }

    /// The token with which the caller signed in.
    fn borrow(&self, caller: &Caller) -> Result<String> {
        let name = &self.name;
        let lenders = self.lenders.read();
        if lenders.is_empty() {
            return Err(Error::from(format!(
                "the upstream {name:?} has no caller's token to exchange: serve HTTP with an \
                 authenticator, and give `upstream.routes()` to `ServerBuilder::routes`"
            )));
        }
        let token = lenders.iter().find_map(|lender| lender.token(caller));
        let token = token.ok_or_else(|| {
            Error::sign_in_required(format!(
                "Using {name} needs your token, and this call has none. A task loses it when it \
                 resumes, because it is never stored. Sign in and call again."
            ))
        })?;
        if caller.expires_at().is_some_and(|expiry| Time::from(expiry).has_passed()) {
            return Err(self.sign_in_again().with_source("the caller's token has expired"));
        }
        if let (Some(ours), Some(theirs)) = (&self.provider.issuer, caller.issuer())
            && ours != theirs
        {
            let cause = format!("the caller's token is from {theirs}, so it is not sent to {ours}");
            return Err(
                Error::tool(format!("{name} cannot be used with your sign-in.")).with_source(cause)
            );
        }
        Ok(token.to_owned())
    }

    fn sign_in_again(&self) -> Error {
        Error::sign_in_required(format!("Sign in again to use {}.", self.name))
    }

    fn explain(&self, error: &TokenError) -> Error {
        let name = &self.name;
        match error {
            TokenError::Unavailable(_) => {
                Error::unavailable(&format!("no token for {name} could be had"))
            }
            TokenError::DeadGrant(_)
                if matches!(self.kind, Kind::TokenExchange | Kind::OnBehalfOf) =>
            {
                self.sign_in_again()
            }
            _ => Error::tool(format!("Access to {name} was refused by its identity provider.")),
        }
    }
}

fn grant_parameters(kind: Kind, subject_token: &str) -> Vec<(&str, &str)> {
    match kind {
        Kind::TokenExchange => vec![
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
            ("subject_token", subject_token),
            ("subject_token_type", ACCESS_TOKEN),
            ("requested_token_type", ACCESS_TOKEN),
        ],
        Kind::OnBehalfOf => vec![
            ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"),
            ("assertion", subject_token),
            ("requested_token_use", "on_behalf_of"),
        ],
        _ => vec![("grant_type", "client_credentials")],
    }
}

//! The records of a link, and of the account that it leads to. These are stored formats.

use std::collections::BTreeSet;
use std::time::Duration;

use mortise_mcp::{Caller, Result};
use serde::{Deserialize, Serialize};

use crate::random::digest;
use crate::tokens::{Slot, Time, Vault};

/// A link that has not been finished. A browser finds it by its id, so the server owns the record.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Link {
    pub(super) owner: Owner,
    pub(super) scopes: BTreeSet<String>,
    /// The URL of the pages that the link belongs to, without a slash at its end.
    pub(super) pages_url: String,
    pub(super) expires_at: Time,
    /// Never leaves the server. The values of `state`, `nonce` and PKCE are derived from it.
    pub(super) secret: String,
    /// A digest of the cookie of the browser in which the owner opened it. No other can use it then.
    pub(super) browser: Option<String>,
}

/// The caller whom a link was made for.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Owner {
    pub(super) issuer: Option<String>,
    pub(super) subject: Option<String>,
    client_id: Option<String>,
    pub(super) tenant: Option<String>,
    /// What an ID token must say of them: their subject, or the value of the configured claim.
    pub(super) proof: Option<String>,
}

/// A caller's latest link, in their own part of the store. With it, the rounds of a call and a
/// caller's other calls all show one link.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct LatestLink {
    pub(super) id: String,
    pub(super) link: Link,
    /// The latest calls that have shown it.
    pub(super) calls: Vec<String>,
    /// Why it ended without an account, in words for the user.
    pub(super) failure: Option<String>,
    /// The ids of the links before it that the caller may still be finishing, the newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) earlier: Vec<String>,
}

/// Where one upstream's records are in a server's store.
#[derive(Clone)]
pub(super) struct Records {
    pub(super) vault: Vault,
    pub(super) prefix: String,
    /// How long a refresh can take.
    pub(super) timeout: Duration,
}

impl Owner {
    pub(super) fn of(caller: &Caller, claim: Option<&str>) -> Self {
        let [issuer, subject, client_id, tenant, proof] = [
            caller.issuer(),
            caller.subject(),
            caller.client_id(),
            caller.tenant(),
            claim.map_or(caller.subject(), |claim| caller.claims()[claim].as_str()),
        ]
        .map(|part| part.map(str::to_owned));
        Self { issuer, subject, client_id, tenant, proof }
    }

    /// A caller with the same identity.
    pub(super) fn caller(&self) -> Caller {
        let caller = self.subject.iter().fold(Caller::anonymous(), Caller::with_subject);
        let caller = self.issuer.iter().fold(caller, Caller::with_issuer);
        let caller = self.client_id.iter().fold(caller, Caller::with_client_id);
        self.tenant.iter().fold(caller, Caller::with_tenant)
    }
}

impl Records {
    pub(super) fn account(&self, caller: &Caller) -> Slot {
        let (vault, key) = (self.vault.of_caller(caller), format!("{}/account", self.prefix));
        Slot { vault, key, is_account: true, latest: None, timeout: self.timeout }
    }

    pub(super) async fn has_account(
        &self,
        caller: &Caller,
        scopes: &BTreeSet<String>,
    ) -> Result<bool> {
        Ok(self
            .account(caller)
            .read()
            .await?
            .is_some_and(|account| scopes.is_subset(&account.scopes)))
    }

    /// The link with this id, unless it has expired.
    pub(super) async fn link(&self, id: &str) -> Result<Option<Link>> {
        let link: Option<Link> = self.vault.get(&self.link_key(id)).await?;
        Ok(link.filter(|link| !link.expires_at.has_passed()))
    }

    pub(super) async fn change_link<R>(
        &self,
        id: &str,
        expires_at: Time,
        change: impl FnMut(&mut Option<Link>) -> R,
    ) -> Result<R> {
        self.vault.update(&self.link_key(id), expires_at.remaining(), change).await
    }

    pub(super) async fn latest_link(&self, caller: &Caller) -> Result<Option<LatestLink>> {
        let latest: Option<LatestLink> =
            self.vault.of_caller(caller).get(&self.latest_key()).await?;
        Ok(latest.filter(|latest| !latest.link.expires_at.has_passed()))
    }

    /// The record is kept for an hour, which is as long as any link can last.
    pub(super) async fn change_latest_link<R>(
        &self,
        caller: &Caller,
        change: impl FnMut(&mut Option<LatestLink>) -> R,
    ) -> Result<R> {
        self.vault
            .of_caller(caller)
            .update(&self.latest_key(), Duration::from_secs(3600), change)
            .await
    }

    pub(super) async fn remove_link(&self, id: &str) -> Result<()> {
        self.vault.remove(&self.link_key(id)).await.map(drop)
    }

    pub(super) async fn remove_links(&self, ids: &[String]) -> Result<()> {
        for id in ids {
            self.remove_link(id).await?;
        }
        Ok(())
    }

    /// Ends the caller's latest link and those before it, even if its record cannot be read.
    pub(super) async fn remove_latest_link(&self, caller: &Caller) -> Result<()> {
        if let Ok(Some(latest)) = self.latest_link(caller).await {
            self.remove_link(&latest.id).await?;
            self.remove_links(&latest.earlier).await?;
        }
        self.vault.of_caller(caller).remove(&self.latest_key()).await.map(drop)
    }

    fn link_key(&self, id: &str) -> String {
        format!("{}/link/{}", self.prefix, digest([id]))
    }

    fn latest_key(&self) -> String {
        format!("{}/latest-link", self.prefix)
    }
}

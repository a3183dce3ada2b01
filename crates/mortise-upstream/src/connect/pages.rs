//! The browser's side of connecting: the link's page, and the two callbacks.
//!
//! Nothing is written to the store until the link's owner has been recognized. So neither a stranger
//! nor a chat program that previews the link can use it up.

use std::sync::Arc;

use bytes::Bytes;
use http::request::Parts;
use http::{Response, StatusCode};
use mortise_mcp::Error;
use subtle::ConstantTimeEq;

use super::browser::{Cookie, page, parameter, redirect};
use super::link::{LatestLink, Link, Records};
use super::settings::Visitor;
use super::sign_in::{Check, check_id_token, is_owner};
use super::stop::Stop;
use crate::oauth::{Issued, Provider, TokenError};
use crate::random::{digest, random_text};
use crate::tokens::TokenRecord;

const CONNECT: &str = "connect";
const SIGNED_IN: &str = "signed-in";
const CALLBACK: &str = "callback";
pub(super) const PAGES: [&str; 3] = [CONNECT, SIGNED_IN, CALLBACK];

pub(super) struct Pages {
    pub(super) upstream: String,
    /// What comes before `/connect` and the others.
    pub(super) url: String,
    pub(super) provider: Arc<Provider>,
    pub(super) parameters: Vec<(String, String)>,
    pub(super) check: Check,
}

type Outcome<T = Response<Bytes>> = Result<T, Stop>;

/// One browser's use of a link.
struct Visit {
    id: String,
    link: Link,
    /// The value of its cookie.
    browser: String,
}

impl Visit {
    /// A value that only this server can compute, and that differs for each browser and use.
    fn derive(&self, page: &str, purpose: &str) -> String {
        digest([&self.link.secret, &self.browser, page, purpose])
    }
}

impl Pages {
    /// Answers a GET request for one of the [`PAGES`].
    pub(super) async fn respond(
        &self,
        name: &str,
        records: &Records,
        head: Parts,
    ) -> Response<Bytes> {
        let outcome = match name {
            CONNECT => self.open(records, head).await,
            SIGNED_IN => self.signed_in(records, &head).await,
            _ => self.callback(records, &head).await,
        };
        outcome.unwrap_or_else(|stop| stop.explain(&self.upstream))
    }

    async fn open(&self, records: &Records, head: Parts) -> Outcome {
        let id = parameter(&head, "link").unwrap_or_default();
        let link = self.link(records, &id).await?;
        if link.browser.is_some() {
            return Err(Stop::BadLink("it has been opened before"));
        }
        let visit = Visit { id, link, browser: random_text() };
        let mut response = match &self.check {
            Check::Local => self.send_to_provider(records, &visit).await?,
            Check::Hook(hook) => match hook(head).await? {
                Visitor::User(user) if is_owner(&user, &visit.link.owner) => {
                    self.send_to_provider(records, &visit).await?
                }
                Visitor::User(_) => return Err(Stop::NotOwner("the hook named someone else")),
                Visitor::MustSignInAt(url) => return Ok(redirect(&url)?),
            },
            Check::Issuer { provider, claim } => {
                // Claims other than `sub` are usually released only for the `profile` scope.
                let scope = if claim.is_some() { "openid profile" } else { "openid" };
                let nonce = visit.derive(SIGNED_IN, "nonce");
                self.authorize(provider, &visit, SIGNED_IN, &[("scope", scope), ("nonce", &nonce)])
                    .await?
            }
        };
        self.cookie().set(&mut response, &visit.browser, &visit.link)?;
        Ok(response)
    }

    /// The server's own issuer sends the browser here.
    async fn signed_in(&self, records: &Records, head: &Parts) -> Outcome {
        let Check::Issuer { provider, claim } = &self.check else {
            return Err(Stop::BadLink("browsers are not signed in at an issuer"));
        };
        let visit = self.returning(records, head, SIGNED_IN).await?;
        if visit.link.browser.is_some() {
            return Err(Stop::BadLink("it has been opened before"));
        }
        let issued = self.redeem(provider, &visit, head, SIGNED_IN).await?;
        let nonce = visit.derive(SIGNED_IN, "nonce");
        check_id_token(
            issued.id_token.as_deref(),
            provider,
            &nonce,
            claim.as_deref(),
            &visit.link.owner,
        )
        .map_err(Stop::NotOwner)?;
        self.send_to_provider(records, &visit).await
    }

    /// The owner has been recognized. From here on the link works in this browser alone.
    async fn send_to_provider(&self, records: &Records, visit: &Visit) -> Outcome {
        let scope = visit.link.scopes.iter().map(String::as_str).collect::<Vec<_>>().join(" ");
        let own = self.parameters.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let parameters: Vec<_> =
            own.chain((!scope.is_empty()).then_some(("scope", &*scope))).collect();
        let response = self.authorize(&self.provider, visit, CALLBACK, &parameters).await?;
        let claim = |stored: &mut Option<Link>| {
            let link = stored.as_mut().filter(|link| link.browser.is_none())?;
            link.browser = Some(digest([&*visit.browser]));
            Some(())
        };
        let claimed = records.change_link(&visit.id, visit.link.expires_at, claim).await?;
        claimed.map(|()| response).ok_or(Stop::BadLink("it has been opened before"))
    }

    /// The third party sends the browser here.
    async fn callback(&self, records: &Records, head: &Parts) -> Outcome {
        let visit = self.returning(records, head, CALLBACK).await?;
        let browser = Some(digest([&*visit.browser]));
        let take = |stored: &mut Option<Link>| stored.take_if(|link| link.browser == browser);
        // The link goes first, because a provider revokes the tokens of a code that is sent twice.
        let taken = records.change_link(&visit.id, visit.link.expires_at, take).await?;
        taken.ok_or(Stop::BadLink("its owner has not opened it in this browser"))?;

        let outcome = self.store_account(records, &visit, head).await;
        let upstream = &self.upstream;
        let failure = outcome.as_ref().err().map(|stop| match stop {
            Stop::Denied => format!("The user did not allow access to their {upstream} account."),
            _ => format!("The {upstream} account could not be connected. Try again."),
        });
        let conclude = |stored: &mut Option<LatestLink>| {
            let latest = stored.take_if(|latest| latest.id == visit.id)?;
            if failure.is_none() {
                return Some(latest.earlier);
            }
            *stored = Some(LatestLink { failure: failure.clone(), ..latest });
            None
        };
        let needless = records.change_latest_link(&visit.link.owner.caller(), conclude).await?;
        records.remove_links(&needless.unwrap_or_default()).await?;
        outcome?;
        tracing::info!(upstream, subject = ?visit.link.owner.subject, "an account was connected");
        Ok(page(
            StatusCode::OK,
            &format!("Your {upstream} account is connected. You can close this tab."),
        ))
    }

    async fn store_account(&self, records: &Records, visit: &Visit, head: &Parts) -> Outcome<()> {
        let mut account = TokenRecord::default();
        account.accept(&self.redeem(&self.provider, visit, head, CALLBACK).await?, None);
        account.scopes = visit.link.scopes.clone();
        Ok(records.account(&visit.link.owner.caller()).replace(&account).await?)
    }

    /// Sends the browser to a provider, which will send it back to the page `back`.
    async fn authorize(
        &self,
        provider: &Provider,
        visit: &Visit,
        back: &str,
        more: &[(&str, &str)],
    ) -> Outcome {
        let state = format!("{}.{}", visit.id, visit.derive(back, "state"));
        let redirect_uri = format!("{}/{back}", self.url);
        let parameters = [&[("redirect_uri", &*redirect_uri), ("state", &state)], more].concat();
        let url = provider.authorization_page(&parameters, &visit.derive(back, "pkce")).await;
        Ok(redirect(url.map_err(Error::from)?.as_str())?)
    }

    /// Recognizes a browser that comes back from a provider to the page `here`.
    async fn returning(&self, records: &Records, head: &Parts, here: &str) -> Outcome<Visit> {
        let state = parameter(head, "state").unwrap_or_default();
        let (id, proof) = state.split_once('.').ok_or(Stop::BadLink("the state is malformed"))?;
        let browser = self.cookie().read(head).ok_or(Stop::BadLink("the browser has no cookie"))?;
        let visit =
            Visit { id: id.into(), link: self.link(records, id).await?, browser: browser.into() };
        match bool::from(visit.derive(here, "state").as_bytes().ct_eq(proof.as_bytes())) {
            true => Ok(visit),
            false => Err(Stop::BadLink("the state belongs to another browser")),
        }
    }

    /// Exchanges the code that the browser has brought to the page `here`.
    async fn redeem(
        &self,
        provider: &Provider,
        visit: &Visit,
        head: &Parts,
        here: &str,
    ) -> Outcome<Issued> {
        // RFC 9207: a provider may name itself, so that its code cannot be taken for another's.
        if parameter(head, "iss")
            .zip(provider.issuer.as_ref())
            .is_some_and(|(named, ours)| named != *ours)
        {
            return Err(Stop::BadLink("the code is from another issuer"));
        }
        let code = match (parameter(head, "code"), parameter(head, "error").unwrap_or_default()) {
            (Some(code), _) => code,
            (None, error) if error == "access_denied" => return Err(Stop::Denied),
            (None, error) => {
                return Err(Error::from(format!("the provider sent no code: {error:.100}")).into());
            }
        };
        let (redirect_uri, verifier) = (format!("{}/{here}", self.url), visit.derive(here, "pkce"));
        let form = [
            ("grant_type", "authorization_code"),
            ("code", &code),
            ("redirect_uri", &redirect_uri),
            ("code_verifier", &verifier),
        ];
        let failed = |error: TokenError| Stop::Failed(error.to_string().into());
        provider.token(&form).await.map_err(failed)
    }

    async fn link(&self, records: &Records, id: &str) -> Outcome<Link> {
        // A link that was made for the server's own pages must not work on those of loopback, which
        // do not ask who is there.
        let link = records.link(id).await?.filter(|link| link.pages_url == self.url);
        link.ok_or(Stop::BadLink("it is unknown, finished or expired"))
    }

    fn cookie(&self) -> Cookie {
        Cookie::new(&self.upstream, &self.url)
    }
}

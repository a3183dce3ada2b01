//! Asking the issuer about an opaque token (RFC 7662).

use std::sync::Arc;
use std::time::Duration;

use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Method, Request};
use percent_encoding::utf8_percent_encode;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::claims::has_audience;
use super::excerpt::excerpt;
use super::fetch::{ClientCredentials, FORM, Fetcher, within};
use super::issuer::Issuer;
use crate::auth::denial::Denial;

/// Anyone can send a token and so cause a request to the issuer. This bounds that load.
const AT_ONCE: usize = 64;

pub(super) struct Introspector {
    pub(super) issuer: Arc<Issuer>,
    credentials: ClientCredentials,
    fetcher: Arc<Fetcher>,
    timeout: Duration,
    turns: Semaphore,
}

impl Introspector {
    pub(super) fn new(
        issuer: Arc<Issuer>,
        credentials: ClientCredentials,
        fetcher: Arc<Fetcher>,
        timeout: Duration,
    ) -> Self {
        Self { issuer, credentials, fetcher, timeout, turns: Semaphore::new(AT_ONCE) }
    }

    /// The claims of an active access token.
    pub(super) async fn claims(&self, token: &str) -> Result<Value, Denial> {
        let answer = within(self.timeout, self.ask(token)).await;
        let mut answer =
            answer.map_err(|cause| Denial::unavailable(format!("introspection: {cause}")))?;
        match answer["active"].as_bool() {
            Some(true) => {}
            Some(false) => {
                return Err(Denial::invalid("the issuer says that the token is not active"));
            }
            None => return Err(Denial::unavailable("introspection: the answer has no `active`")),
        }
        if !answer["iss"].is_null() && answer["iss"] != self.issuer.url.as_str() {
            return Err(Denial::invalid(format!(
                "the token's issuer is {}",
                excerpt(&answer["iss"])
            )));
        }
        check_kind(&answer).map_err(Denial::invalid)?;
        // Handlers see the claims, and must not get a token that they could pass on.
        if let Some(claims) = answer.as_object_mut() {
            claims.retain(|_, value| value != token);
        }
        Ok(answer)
    }

    async fn ask(&self, token: &str) -> Result<Value, String> {
        let snapshot = self.issuer.snapshot(|known| known.introspection.is_some()).await;
        let url = snapshot.introspection.as_ref();
        let url = url.ok_or_else(|| snapshot.outage.clone().unwrap_or_default())?;
        let request = Request::builder()
            .method(Method::POST)
            .header(AUTHORIZATION, &self.credentials.0)
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let form =
            format!("token={}&token_type_hint=access_token", utf8_percent_encode(token, FORM));
        let _turn = self.turns.acquire().await;
        self.fetcher.send(url, request, form).await
    }
}

/// An issuer also calls its refresh tokens active, and those are not for us.
fn check_kind(answer: &Value) -> Result<(), String> {
    let kinds = ["token_type", "token_use"].map(|name| answer[name].as_str());
    if kinds == [None, None] && !has_audience(answer) {
        return Err("with no audience and no `token_type`, the token may be a refresh token".into());
    }
    for kind in kinds.into_iter().flatten().map(str::to_ascii_lowercase) {
        if !matches!(kind.as_str(), "bearer" | "access_token" | "access") {
            return Err(format!("a {} token is not a bearer token", excerpt(kind)));
        }
    }
    Ok(())
}

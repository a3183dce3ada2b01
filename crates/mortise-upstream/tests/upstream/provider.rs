//! An OAuth provider and its API, which a test can watch and make misbehave.
//!
//! The browser's user is whoever `x-user` names. Refresh tokens rotate, and using one twice revokes
//! every token, as a strict provider would.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::response::{IntoResponse, Redirect, Response};
use axum::{Json, Router};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::StatusCode;
use http::request::Parts;
use mortise_upstream::{OAuthClient, Upstream, UpstreamBuilder};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio::sync::RwLock;

pub(crate) const CLIENT_SECRET: &str = "secret-of-the-client";

pub(crate) type Form = HashMap<String, String>;

#[derive(Default)]
pub(crate) struct State {
    /// The `expires_in` of new tokens. Default: an hour.
    pub(crate) lifetime: Option<u64>,
    /// What the token endpoint answers instead of a token.
    pub(crate) refusal: Option<(u16, Value)>,
    /// Whether users say no on the consent page.
    pub(crate) denies: bool,
    /// Claims that replace those of each ID token.
    pub(crate) id_claims: Value,
    /// From each valid token to its user.
    pub(crate) access_tokens: HashMap<String, String>,
    pub(crate) refresh_tokens: HashMap<String, String>,
    pub(crate) token_requests: Vec<Form>,
    pub(crate) api_requests: Vec<(Parts, String)>,
    /// The authorization requests, by their codes.
    codes: HashMap<String, Form>,
    serial: u32,
}

#[derive(Clone)]
pub(crate) struct Provider {
    pub(crate) url: String,
    /// While a test holds this for writing, the token endpoint's replies are held up.
    pub(crate) delay: Arc<RwLock<()>>,
    state: Arc<Mutex<State>>,
}

impl Provider {
    pub(crate) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let this = Self { url, delay: Arc::default(), state: Arc::default() };
        let shared = this.clone();
        let app = Router::new()
            .fallback(async move |head: Parts, body: String| shared.respond(head, body).await);
        tokio::spawn(axum::serve(listener, app).into_future());
        this
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub(crate) fn client(&self) -> OAuthClient {
        OAuthClient::discover(&self.url, "our-client").secret(CLIENT_SECRET)
    }

    pub(crate) fn upstream(&self) -> UpstreamBuilder {
        Upstream::builder("forge", format!("{}/api", self.url))
    }

    /// How many token requests had this grant type, or one that ends in it.
    pub(crate) fn count(&self, grant_type: &str) -> usize {
        self.state()
            .token_requests
            .iter()
            .filter(|it| it["grant_type"].ends_with(grant_type))
            .count()
    }

    pub(crate) fn last_request(&self) -> (Parts, String) {
        self.state().api_requests.last().unwrap().clone()
    }

    async fn respond(&self, head: Parts, body: String) -> Response {
        let query: Form = serde_urlencoded::from_str(head.uri.query().unwrap_or_default()).unwrap();
        let at = |path| format!("{}/{path}", self.url);
        match head.uri.path() {
            "/.well-known/openid-configuration" => Json(json!({
                "issuer": self.url,
                "authorization_endpoint": at("authorize"),
                "token_endpoint": at("token"),
                "revocation_endpoint": at("revoke"),
            }))
            .into_response(),
            "/authorize" => self.authorize(&head, query),
            "/token" => {
                let response = self.token(&head, serde_urlencoded::from_str(&body).unwrap());
                drop(self.delay.read().await);
                response
            }
            "/revoke" => {
                self.state().refresh_tokens.retain(|token, _| !body.contains(token));
                StatusCode::OK.into_response()
            }
            path if path.starts_with("/api/") => self.api(head, query, body).await,
            _ => StatusCode::NOT_FOUND.into_response(),
        }
    }

    fn authorize(&self, head: &Parts, mut request: Form) -> Response {
        let mut state = self.state();
        let code = state.unique("code");
        let denies = state.denies && !request.contains_key("nonce");
        let answer = if denies { ("error", "access_denied") } else { ("code", &*code) };
        let back = [answer, ("state", &request["state"]), ("iss", &self.url)];
        let back =
            format!("{}?{}", request["redirect_uri"], serde_urlencoded::to_string(back).unwrap());
        request.insert("user".into(), header(head, "x-user").into());
        state.codes.insert(code, request);
        Redirect::to(&back).into_response()
    }

    fn token(&self, head: &Parts, mut form: Form) -> Response {
        let mut state = self.state();
        form.insert("authorization".into(), header(head, "authorization").into());
        state.token_requests.push(form.clone());
        let mut reply =
            json!({"token_type": "Bearer", "expires_in": state.lifetime.unwrap_or(3600)});
        let user = match form["grant_type"].as_str() {
            _ if state.refusal.is_some() => None,
            "authorization_code" => state.codes.remove(&form["code"]).map(|request| {
                assert_eq!(request["redirect_uri"], form["redirect_uri"]);
                assert_eq!(request["code_challenge"], encode(Sha256::digest(&form["code_verifier"])));
                let mut claims = json!({"iss": self.url, "aud": "our-client", "exp": 4e9, "sub": request["user"], "nonce": request.get("nonce")});
                claims.as_object_mut().unwrap().extend(state.id_claims.as_object().cloned().unwrap_or_default());
                reply["id_token"] = format!("e30.{}.", encode(claims.to_string())).into();
                request["user"].clone()
            }),
            "refresh_token" => state.refresh_tokens.remove(&form["refresh_token"]).or_else(|| {
                state.revoke_all();
                None
            }),
            "client_credentials" => Some("the service".into()),
            // The tests' bearer tokens start with their user's name.
            _ => form.get("subject_token").or(form.get("assertion")).map(|it| it[..3].into()),
        };
        let Some(user) = user else {
            let (status, error) =
                state.refusal.clone().unwrap_or((400, json!({"error": "invalid_grant"})));
            return (StatusCode::from_u16(status).unwrap(), Json(error)).into_response();
        };
        let [access, refresh] = ["access", "refresh"].map(|kind| state.unique(kind));
        (reply["access_token"], reply["refresh_token"]) = (json!(access), json!(refresh));
        state.access_tokens.insert(access, user.clone());
        state.refresh_tokens.insert(refresh, user);
        Json(reply).into_response()
    }

    async fn api(&self, head: Parts, query: Form, body: String) -> Response {
        self.state().api_requests.push((head.clone(), body));
        let status =
            StatusCode::from_u16(query.get("status").map_or(200, |it| it.parse().unwrap()))
                .unwrap();
        match head.uri.path() {
            "/api/me" => {
                let token = header(&head, "authorization").trim_start_matches("Bearer ");
                self.state()
                    .access_tokens
                    .get(token)
                    .cloned()
                    .ok_or(StatusCode::UNAUTHORIZED)
                    .into_response()
            }
            "/api/redirect" => (status, [("location", &query["to"])]).into_response(),
            "/api/say" => query["body"].clone().into_response(),
            "/api/silence" => std::future::pending().await,
            "/api/echo" => {
                (status, [("link", head.uri.to_string())], format!("{:?}", head.headers))
                    .into_response()
            }
            _ => (status, "the body").into_response(),
        }
    }
}

impl State {
    pub(crate) fn revoke_all(&mut self) {
        self.access_tokens.clear();
        self.refresh_tokens.clear();
    }

    /// Every secret in these tests has the word in it, so that a log can be searched for them all.
    fn unique(&mut self, kind: &str) -> String {
        self.serial += 1;
        format!("secret-{kind}-{:04}", self.serial)
    }
}

pub(crate) fn header<'a>(head: &'a Parts, name: &str) -> &'a str {
    head.headers.get(name).map_or("", |value| value.to_str().unwrap())
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

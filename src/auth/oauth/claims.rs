//! Checks a token's claims, and reads the caller from them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::Value;

use super::excerpt::excerpt;
use super::url::canonical;
use crate::Caller;

/// The end of the year 9999. Later expiries are cut to it, so that no clock overflows.
const LATEST: f64 = 253_402_300_799.0;

const CLIENT_ID: &[&str] = &["client_id", "azp", "cid", "appid"];

/// Claims that describe a person, or a person's sign-in.
const PERSONAL: [&str; 12] = [
    "preferred_username",
    "email",
    "given_name",
    "family_name",
    "upn",
    "unique_name",
    "uid",
    "user_id",
    "user_name",
    "auth_time",
    "sid",
    "session_state",
];

pub(super) fn has_audience(claims: &Value) -> bool {
    !claims["aud"].is_null() && !claims["aud"].as_array().is_some_and(Vec::is_empty)
}

/// Checks the audience and the times, and returns the expiry. `audiences` are canonical.
pub(super) fn check(
    claims: &Value,
    audiences: &[String],
    clients_without_audience: &[String],
    leeway: Duration,
) -> Result<Option<SystemTime>, String> {
    if !has_audience(claims) {
        let client = id(claims, CLIENT_ID)?.unwrap_or_default();
        if !clients_without_audience.contains(&client) {
            return Err(format!(
                "the token has no audience, and its client {:?} is not in `OAuth::clients_without_audience`",
                excerpt(client)
            ));
        }
    } else if !texts(&claims["aud"]).any(|audience| audiences.contains(&canonical(audience))) {
        return Err(format!(
            "the token's audience is {}, not one of {audiences:?}",
            excerpt(&claims["aud"])
        ));
    }
    if !claims["cnf"].is_null() {
        return Err(
            "the token is bound to a key (DPoP or mutual TLS), so it is no bearer token".into()
        );
    }
    let now = SystemTime::now();
    let expiry = time(claims, "exp")?;
    if let Some(age) =
        expiry.and_then(|at| now.duration_since(at).ok()).filter(|age| *age >= leeway)
    {
        return Err(format!("the token expired {} s ago", age.as_secs()));
    }
    let start = time(claims, "nbf")?;
    if let Some(wait) =
        start.and_then(|at| at.duration_since(now).ok()).filter(|wait| *wait > leeway)
    {
        return Err(format!("the token is not valid for another {} s", wait.as_secs()));
    }
    Ok(expiry)
}

fn time(claims: &Value, name: &str) -> Result<Option<SystemTime>, String> {
    let Some(value) = claims.get(name).filter(|value| !value.is_null()) else { return Ok(None) };
    let seconds = value.as_f64().ok_or_else(|| format!("the token's `{name}` is not a number"))?;
    Ok(Some(UNIX_EPOCH + Duration::from_secs_f64(seconds.clamp(0.0, LATEST))))
}

/// Reads the places that RFC 9068, RFC 7662, Entra ID, Auth0, Okta and Keycloak use.
pub(super) fn caller(claims: Value, audiences: &[String]) -> Result<Caller, String> {
    let mut caller = Caller::anonymous()
        .with_roles(roles(&claims, audiences))
        .with_permissions(permissions(&claims));
    if let Some(subject) = id(&claims, &["sub", "username"])? {
        caller = caller.with_subject(subject);
    }
    if let Some(client_id) = id(&claims, CLIENT_ID)? {
        caller = caller.with_client_id(client_id);
    }
    if let Some(tenant) = id(&claims, &["tid", "org_id"])?.or_else(|| organization(&claims)) {
        caller = caller.with_tenant(tenant);
    }
    let places = [&claims["scope"], &claims["scp"]].into_iter().filter(|place| !place.is_null());
    let lists =
        places.map(|it| texts(it).flat_map(str::split_ascii_whitespace).collect::<Vec<_>>());
    if let Some(scopes) = lists.reduce(|first, next| if first.is_empty() { next } else { first }) {
        caller = caller.with_scopes(scopes);
    }
    Ok(caller.with_claims(claims))
}

/// A claim which shows that the token was issued for a person rather than for a machine.
pub(super) fn sign_of_a_person(claims: &Value) -> Option<&'static str> {
    // Keycloak gives each machine a user of its own, named after the client.
    let client = id(claims, CLIENT_ID).ok().flatten().unwrap_or_default();
    let is_service_account = claims["preferred_username"]
        .as_str()
        .and_then(|name| name.strip_prefix("service-account-"))
        .is_some_and(|name| name.eq_ignore_ascii_case(&client));
    let is_set = |name: &&str| !claims[name].is_null() && claims[name] != "";
    PERSONAL.into_iter().find(is_set).filter(|_| !is_service_account)
}

/// The first of these claims that is set. One of the wrong type is an error: if it were skipped,
/// different callers could get the same identity.
fn id(claims: &Value, names: &[&str]) -> Result<Option<String>, String> {
    for name in names {
        match &claims[name] {
            Value::Null => {}
            Value::String(text) if text.is_empty() => {}
            Value::String(text) => return Ok(Some(text.clone())),
            Value::Number(number) if !number.is_f64() => return Ok(Some(number.to_string())),
            _ => return Err(format!("the token's `{name}` is not a string")),
        }
    }
    Ok(None)
}

fn roles<'a>(claims: &'a Value, audiences: &[String]) -> Vec<&'a str> {
    let mut places = vec![&claims["roles"], &claims["realm_access"]["roles"]];
    // Keycloak lists the user's roles in every application. Only those in ours count.
    let applications = claims["resource_access"].as_object().into_iter().flatten();
    let ours = applications.filter(|(name, _)| audiences.contains(&canonical(name)));
    places.extend(ours.map(|(_, access)| &access["roles"]));
    // Only Okta sends `cid`. It uses `groups` for roles, which other providers do not.
    if claims["cid"].is_string() {
        places.push(&claims["groups"]);
    }
    places.into_iter().flat_map(texts).collect()
}

fn permissions(claims: &Value) -> Vec<String> {
    let mut permissions: Vec<_> = texts(&claims["permissions"]).map(str::to_owned).collect();
    // Keycloak's permissions are written as it writes them in requests: `resource` or `resource#scope`.
    for grant in claims["authorization"]["permissions"].as_array().into_iter().flatten() {
        let Some(name) = grant["rsname"].as_str().or(grant["resource_set_name"].as_str()) else {
            continue;
        };
        let mut scopes = texts(&grant["scopes"]).peekable();
        if scopes.peek().is_none() {
            permissions.push(name.to_owned());
        }
        permissions.extend(scopes.map(|scope| format!("{name}#{scope}")));
    }
    permissions
}

/// Keycloak's organization, if the token names exactly one.
fn organization(claims: &Value) -> Option<String> {
    let aliases: Vec<_> = match &claims["organization"] {
        Value::Object(details) => details.keys().map(String::as_str).collect(),
        list => texts(list).collect(),
    };
    (aliases.len() == 1).then(|| aliases[0].to_owned())
}

/// A string, or the strings of an array.
fn texts(value: &Value) -> impl Iterator<Item = &str> {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
        .iter()
        .filter_map(Value::as_str)
}

//! The call's side of connecting: it makes a link, shows it, and waits for the account.

use std::collections::BTreeSet;
use std::time::Duration;

use mortise_mcp::{Answer, Capability, Context, Error, Result};

use super::link::{LatestLink, Link, Records};
use crate::random::random_text;

/// How many calls a link remembers having been shown by.
const MOST_CALLS: usize = 32;

/// How many opened links a caller keeps besides their latest. Links are in the server's part of the
/// store, where no caller's quota bounds them.
const MOST_EARLIER: usize = 3;

/// The key of the question, which is the same in every round.
pub(super) fn question_key(upstream: &str) -> String {
    format!("connect-{upstream}")
}

/// Returns once the caller has an account with the scopes of `wanted`, which is the link to make if
/// they have no suitable one yet.
pub(super) async fn connect<D>(
    cx: &Context<D>,
    upstream: &str,
    records: &Records,
    wanted: Link,
) -> Result<()> {
    let (key, scopes) = (question_key(upstream), wanted.scopes.clone());
    let LatestLink { id, link, failure, .. } = choose_link(cx, &key, records, wanted).await?;
    // The user may have finished an earlier link since this call looked for their account.
    if records.has_account(cx.caller(), &scopes).await? {
        return Ok(());
    }
    if let Some(failure) = failure {
        return Err(Error::tool(failure));
    }
    let url = format!("{}/connect?link={id}", link.pages_url);
    let with_link = || {
        Error::tool(format!(
            "The user has not connected their {upstream} account. Ask them to open this link, and then try again: {url}"
        ))
    };
    if !cx.supports(Capability::Url) {
        return Err(with_link());
    }
    match cx.ask_url(&key, format!("Connect your {upstream} account to go on."), &url).await {
        Ok(Answer::Accepted(())) => wait(cx, upstream, records, &id, &scopes).await,
        Ok(_) => {
            Err(Error::tool(format!("The user chose not to connect their {upstream} account.")))
        }
        // A handler cannot ask from inside a `step` or `once`, or from a spawned task.
        Err(cause) => Err(with_link().with_source(cause.into_std())),
    }
}

/// The link that this call has shown before, or else the caller's unopened one, or else a new one.
async fn choose_link<D>(
    cx: &Context<D>,
    key: &str,
    records: &Records,
    wanted: Link,
) -> Result<LatestLink> {
    let (caller, call) = (cx.caller(), cx.idempotency_key(key));
    let seen = records.latest_link(caller).await?;
    let (mut replaced, mut earlier) = (None, Vec::new());
    if let Some(LatestLink { id, link, calls, earlier: before, .. }) = &seen {
        let is_opened = records.link(id).await?.map(|link| link.browser.is_some());
        let is_unopened = is_opened == Some(false);
        let suits = link.pages_url == wanted.pages_url && wanted.scopes.is_subset(&link.scopes);
        if !suits || !(is_unopened || calls.contains(&call)) {
            replaced = Some(id.clone());
            earlier
                .extend((is_opened == Some(true)).then_some(id).into_iter().chain(before).cloned());
            records.remove_links(&earlier.split_off(earlier.len().min(MOST_EARLIER))).await?;
        }
        // So that a caller has at most one unopened link in the server's part of the store.
        if !suits && is_unopened {
            records.remove_link(id).await?;
        }
    }
    let mut new =
        LatestLink { id: random_text(), link: wanted, calls: Vec::new(), failure: None, earlier };
    // Another call may be waiting for the scopes of the link that this one replaces.
    new.link.scopes.extend(
        seen.iter().filter(|it| it.failure.is_none()).flat_map(|it| it.link.scopes.clone()),
    );
    let is_making = seen.is_none() || replaced.is_some();
    if is_making {
        records
            .change_link(&new.id, new.link.expires_at, |stored| *stored = Some(new.link.clone()))
            .await?;
    }
    let choose = |stored: &mut Option<LatestLink>| {
        stored.take_if(|it| it.link.expires_at.has_passed() || replaced.as_ref() == Some(&it.id));
        if stored.is_none() && is_making {
            *stored = Some(new.clone());
        }
        let latest = stored.as_mut()?;
        if !latest.calls.contains(&call) {
            latest.calls.insert(0, call.clone());
            latest.calls.truncate(MOST_CALLS);
        }
        Some(latest.clone())
    };
    let chosen = records.change_latest_link(caller, choose).await?;
    // A call that ran at the same time has made the link, so ours is not needed.
    if is_making && chosen.as_ref().is_none_or(|chosen| chosen.id != new.id) {
        records.remove_link(&new.id).await?;
    }
    chosen.ok_or_else(|| Error::unavailable("the link to connect an account has just ended"))
}

/// Watches the store until the user has finished in their browser.
async fn wait<D>(
    cx: &Context<D>,
    upstream: &str,
    records: &Records,
    id: &str,
    scopes: &BTreeSet<String>,
) -> Result<()> {
    let (caller, mut pause) = (cx.caller(), Duration::from_millis(50));
    loop {
        // The callback stores the account and then removes the link, so read them the other way round.
        let latest = records.latest_link(caller).await?;
        if records.has_account(caller, scopes).await? {
            return Ok(());
        }
        match latest {
            Some(LatestLink { failure: Some(failure), id: failed, .. }) if failed == id => {
                return Err(Error::tool(failure));
            }
            Some(_) if !cx.is_cancelled() => tokio::time::sleep(pause).await,
            _ => {
                return Err(Error::tool(format!(
                    "The user did not connect their {upstream} account in time."
                )));
            }
        }
        pause = Duration::from_millis(500).min(pause * 2);
    }
}

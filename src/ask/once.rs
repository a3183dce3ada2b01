//! Runs an action at most once per flow, by claiming it in the store first.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use tokio::time::sleep;

use super::flow::{Flow, Inner, Undo, lost_track, over};
use crate::error::{Error, Kind, Result, code};
use crate::invoke::services::RETRY_PAUSE;
use crate::store::clock::Timestamp;
use crate::store::{Key, Lease, StoreError, Table};

/// One for each flow that has acted. A stored format.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// Digests of the answers on which the flow acted.
    answers: BTreeMap<String, String>,
    actions: BTreeMap<String, Action>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    /// With the runner's lease.
    Running(String),
    Done(Box<RawValue>),
    Failed(Kind),
}

impl Record {
    fn contradicts(&self, answers: &BTreeMap<String, String>) -> bool {
        answers.iter().any(|(key, digest)| self.answers.get(key).is_some_and(|ours| ours != digest))
    }

    /// Who has the action after this attempt to take it, or nothing if the answers differ.
    fn claim(
        &mut self,
        key: &str,
        lease: &str,
        answers: &BTreeMap<String, String>,
    ) -> Option<Action> {
        if self.contradicts(answers) {
            return None;
        }
        if !self.actions.contains_key(key) {
            self.answers.extend(answers.clone());
            self.actions.insert(key.to_owned(), Action::Running(lease.to_owned()));
        }
        self.actions.get(key).cloned()
    }

    /// Replaces our own claim with its result, or without one withdraws it.
    fn settle(&mut self, key: &str, lease: &str, result: Option<Action>) {
        if matches!(self.actions.get(key), Some(Action::Running(holder)) if holder == lease) {
            self.actions.remove(key);
            self.actions.extend(result.map(|result| (key.to_owned(), result)));
            if self.actions.is_empty() {
                self.answers.clear();
            }
        }
    }
}

/// A claim that may be in the store.
struct Claim {
    flow: Arc<Flow>,
    id: String,
    key: String,
    lease: Lease,
}

enum Turn<S> {
    /// This call may run the action. The handler is not dropped while `S` lives.
    Ours(Claim, S),
    /// The action has run, with this result.
    Taken(Result<Box<RawValue>>),
    /// The store has lost records, so nobody knows whose turn it is.
    Lost,
}

impl Flow {
    pub(super) async fn once<T: Serialize + DeserializeOwned, E: Into<Error>>(
        self: &Arc<Self>,
        key: &str,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        self.hold_if_leaving().await;
        let running = self.start("once", key)?;
        let unfit =
            || Error::misuse(format!("`once({key:?})` ran, but its value cannot be kept as JSON"));
        let (claim, _running_to_end) = match Box::pin(self.take_turn(key)).await? {
            Turn::Ours(claim, undroppable) => (claim, undroppable),
            Turn::Taken(stored) => {
                return serde_json::from_str(stored?.get()).map_err(|e| unfit().with_source(e));
            }
            Turn::Lost => {
                self.lock().round.lost = true;
                drop(running);
                return std::future::pending().await;
            }
        };
        // Checked after the claim, since this process may be paused at any moment before it.
        if let Some(journal) = self.journal()
            && !journal.is_ours().await
        {
            claim.settle_later(None);
            return Err(Error::cancelled());
        }
        let services = self.origin.services();
        let result = self.act(("once", key), work).await.map_err(|error| services.publicize(error));
        let limit = services.limits.state_size;
        let action = match result.as_ref().map(to_raw_value) {
            Ok(Ok(json)) if json.get().len() <= limit => Action::Done(json),
            Ok(Ok(_)) => {
                Action::Failed(over("ran, but stored", limit, "bytes", "state_size").kind().clone())
            }
            Ok(Err(_)) => Action::Failed(unfit().kind().clone()),
            Err(error) => Action::Failed(error.kind().clone()),
        };
        Box::pin(claim.finish(action)).await;
        result
    }

    async fn take_turn<'a>(self: &'a Arc<Self>, key: &'a str) -> Result<Turn<impl Drop + use<'a>>> {
        let services = self.origin.services();
        let (id, answers) = {
            let mut inner = self.lock();
            if inner.round.used_unverified {
                return Err(Error::misuse(format!(
                    "`once({key:?})` cannot recognize a resend of answers that came without state; \
                     add state to the `InputRequired`, or use `ask`"
                )));
            }
            inner.state.begin(&services.limits);
            (inner.state.id.clone(), inner.state.digests(|key| inner.round.answered.contains(key)))
        };
        let lease = services.store.lease().await?;
        let claim = Claim { flow: Arc::clone(self), id, key: key.to_owned(), lease };
        let (mut pause, mut dead) = (Duration::from_millis(5), None);
        loop {
            if self.origin.outbox.is_cancelled() {
                return Err(Error::cancelled());
            }
            self.lock().round.under_way.claims.push(key.to_owned());
            let undroppable = Undo(self, move |round| {
                let claims = &mut round.under_way.claims;
                claims.iter().position(|claim| claim == key).map(|at| claims.swap_remove(at));
            });
            let stored = match claim.attempt(&answers).await {
                Ok(Some(Action::Running(holder))) if holder == claim.lease.id() => {
                    return Ok(claim
                        .confirm()
                        .await?
                        .map_or(Turn::Lost, |it| Turn::Ours(it, undroppable)));
                }
                Ok(Some(Action::Running(holder))) if dead.as_ref() == Some(&holder) => {
                    return Err(lost_track());
                }
                Ok(Some(Action::Running(holder))) => {
                    drop(undroppable);
                    // The lease also ends when the work is done, so the record is read once more
                    // before its holder counts as dead.
                    match services.store.is_held(&holder).await? {
                        true => sleep(pause).await,
                        false => dead = Some(holder),
                    }
                    pause = RETRY_PAUSE.min(pause * 2);
                    continue;
                }
                Ok(Some(Action::Done(json))) => Ok(json),
                Ok(Some(Action::Failed(kind))) => Err(Error::of(kind)),
                Ok(None) => return Err(changed_answers()),
                Err(error) => {
                    // A write that timed out may still have happened.
                    claim.settle_later(None);
                    return Err(error.into());
                }
            };
            self.lock().state.acted.insert(key.to_owned());
            return Ok(Turn::Taken(stored));
        }
    }

    /// Turns an error that says "try again" into "outcome unknown" if trying again would repeat an
    /// action. That is so when the flow has acted and the client has no state to resend.
    pub(crate) fn discourage_repeat(&self, error: Error) -> Error {
        let would_repeat = || {
            let (is_task, inner) = (self.origin.is_task(), self.lock());
            (is_task || !inner.resendable) && !inner.state.acted.is_empty()
        };
        match error.kind() {
            Kind::Protocol { code: code::UNAVAILABLE | code::BUSY, .. } if would_repeat() => {
                error.shown_as(Error::outcome_unknown("the call broke off after an action"))
            }
            _ => error,
        }
    }

    /// The last moment at which a resend may start an action, whatever capabilities it
    /// declares. The record outlives it.
    fn horizon(&self) -> Timestamp {
        let limits = &self.origin.services().limits;
        self.lock().state.deadline
            + if self.has_tasks { limits.task_lifetime } else { Duration::ZERO }
    }

    /// Refuses a resend whose answers differ from those that the flow acted on. Otherwise a "no"
    /// sent after a "yes" would skip the `once`, and the handler would report that nothing was done.
    pub(super) async fn refuse_changed_answers(&self) -> Result<()> {
        let id = {
            let Inner { state, resendable, .. } = &*self.lock();
            let has_answers =
                *resendable && !state.answers.is_empty() || !state.manual.responses.is_empty();
            if state.id.is_empty() || !has_answers {
                return Ok(());
            }
            state.id.clone()
        };
        let answers = || {
            let inner = self.lock();
            inner.state.digests(|_| inner.resendable)
        };
        let key = self.origin.caller.key(Table::Flows, &id);
        match self.origin.services().store.get::<Record>(key, None).await {
            Ok(Some(record)) if record.contradicts(&answers()) => Err(changed_answers()),
            found => found.map(drop).map_err(Error::from),
        }
    }
}

impl Claim {
    fn record(&self) -> Key<'_> {
        self.flow.origin.caller.key(Table::Flows, &self.id)
    }

    async fn attempt(
        &self,
        answers: &BTreeMap<String, String>,
    ) -> Result<Option<Action>, StoreError> {
        let (services, share) =
            (self.flow.origin.services(), self.flow.origin.environment.tells_callers_apart);
        let claim = |record: &mut Record| record.claim(&self.key, self.lease.id(), answers);
        let mut record = Record::default();
        let ours = claim(&mut record);
        // The margin covers clocks that differ between replicas.
        let ttl = self.flow.horizon().remaining() + services.limits.state_lifetime;
        loop {
            if services.store.create(self.record(), &record, ttl, share).await? {
                return Ok(ours);
            }
            if let Some(found) = services.store.update(self.record(), claim).await? {
                return Ok(found);
            }
        }
    }

    /// A stored claim proves that the action has not run only if no record can have gone missing.
    /// That is checked afterwards, since the store may be emptied at any moment before.
    async fn confirm(self) -> Result<Option<Self>> {
        let flow = Arc::clone(&self.flow);
        let (epoch, has_run, resendable) = {
            let inner = flow.lock();
            (inner.state.epoch.clone(), inner.state.acted.contains(&self.key), inner.resendable)
        };
        let services = flow.origin.services();
        let intact = match epoch {
            _ if resendable && flow.horizon().has_passed() => Err(over(
                "took",
                services.limits.flow_lifetime.as_secs(),
                "seconds",
                "flow_lifetime",
            )),
            Some(epoch) if !has_run => {
                let witness = flow.lock().state.witness.clone();
                let now = services.store.epoch(self.record()).await.map_err(Error::from);
                now.map(|now| now.continues(&epoch, witness.as_deref()))
            }
            _ => Ok(!has_run),
        };
        if let Ok(true) = intact {
            flow.lock().state.acted.insert(self.key.clone());
            return Ok(Some(self));
        }
        self.settle_later(None);
        intact.map(|_| None)
    }

    async fn settle(&self, result: &Option<Action>) -> Result<(), StoreError> {
        let settle =
            |record: &mut Record| record.settle(&self.key, self.lease.id(), result.clone());
        self.flow.origin.services().store.update(self.record(), settle).await.map(drop)
    }

    /// Stores the result. If the store cannot be reached, the caller gets the result all the same.
    async fn finish(self, result: Action) {
        let result = Some(result);
        if self.settle(&result).await.is_err() {
            self.settle_later(result);
        }
    }

    /// Keeps the lease, and tries for as long as the record lasts. If this process ends first,
    /// resends find the outcome unknown.
    fn settle_later(self, result: Option<Action>) {
        let lifecycle = Arc::clone(&self.flow.origin.environment.lifecycle);
        lifecycle.spawn(async move {
            let services = self.flow.origin.services();
            let time = self.flow.horizon().remaining() + services.limits.state_lifetime;
            services.insist("the end of a `once`", time, || self.settle(&result)).await;
        });
    }
}

fn changed_answers() -> Error {
    Error::invalid_params("This call has already been carried out with different answers")
}

//! Pauses a flow when a round ends with questions, and resumes it when the answers arrive.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::flow::{Flow, Inner, over};
use super::state::{Manual, State, fingerprint_of};
use crate::error::{Error, Result};
use crate::protocol::questions::Questions;
use crate::protocol::responses::{self, Responses};
use crate::store::Table;
use crate::store::clock::Timestamp;
use crate::wire::json::Node;
use crate::wire::write;

/// Why a round ended without a result.
#[derive(Serialize, Deserialize)]
pub(crate) struct Pause {
    pub(crate) questions: Questions,
    /// Whether the handler returned the questions itself, as an `InputRequired`.
    pub(super) by_hand: bool,
    /// The state that it gave with them, as JSON.
    pub(super) own_state: Option<String>,
}

impl Pause {
    pub(super) fn asking(questions: Questions) -> Self {
        Self { questions, by_hand: false, own_state: None }
    }
}

/// What sealed state is tied to, besides its server and its caller.
pub(crate) struct Binding<'a> {
    pub(crate) method: &'a str,
    /// A name, or a normalized URI.
    pub(crate) primitive: std::borrow::Cow<'a, str>,
    pub(crate) arguments: Option<Node<'a>>,
}

impl Flow {
    /// Restores the flow from the state that a retry brought. State that cannot be trusted is
    /// ignored, along with the answers. With `strict`, it is an error instead.
    pub(crate) async fn resume(
        &self,
        sealed: Option<Node<'_>>,
        responses: Option<Node<'_>>,
        binding: &Binding<'_>,
        strict: bool,
    ) -> Result<()> {
        self.lock().is_retry = true;
        let responses = responses.map(responses::read).transpose()?.unwrap_or_default();
        let state_size = sealed.map_or(0, |token| token.raw().len());
        self.origin.outbox.hold(state_size + responses::bytes_held(&responses));
        match sealed.map(|token| self.open(token, binding)).transpose() {
            Ok(state) => {
                let mut inner = self.lock();
                (inner.resendable, inner.unverified) = (state.is_some(), state.is_none());
                inner.state = state.unwrap_or_default();
                inner.state.receive(responses);
            }
            Err(cause) => {
                tracing::info!(cause, "the request's state cannot be trusted");
                if strict {
                    return Err(Error::invalid_params("Invalid or expired requestState"));
                }
            }
        }
        self.refuse_changed_answers().await
    }

    fn open(&self, token: Node<'_>, binding: &Binding<'_>) -> Result<State, &'static str> {
        let token = token.as_str().ok_or("it is not a string")?;
        State::read(&self.origin.services().keys.open(token, &self.digest(binding))?)
    }

    fn digest(&self, binding: &Binding<'_>) -> [u8; 32] {
        let mut hasher = Sha256::new();
        hasher.update(self.origin.caller.identity().as_bytes());
        for part in [&self.origin.services().name, binding.method, &binding.primitive] {
            hasher.update((part.len() as u64).to_be_bytes());
            hasher.update(part);
        }
        // No arguments and `{}` are the same call.
        let is_empty =
            |arguments: &Node<'_>| arguments.is_object() && arguments.entries().len() == 0;
        if let Some(arguments) = binding.arguments.filter(|arguments| !is_empty(arguments)) {
            arguments.digest(&mut hasher);
        }
        hasher.finalize().into()
    }

    /// Ends a round with questions open. Fails if the client cannot be asked them.
    pub(crate) async fn pause(&self, pause: &Pause) -> Result<()> {
        let origin = &self.origin;
        origin.require(pause.questions.values().flat_map(|question| question.needs()))?;
        self.advance(pause)?;
        let (needs_epoch, has_record) = {
            let state = &self.lock().state;
            (state.epoch.is_none() && !state.is_bare(), !state.acted.is_empty())
        };
        if !needs_epoch {
            return Ok(());
        }
        let store = &origin.services().store;
        let id = self.lock().state.id.clone();
        let key = origin.caller.key(Table::Flows, &id);
        if !has_record {
            // If there is no room for the flow's record, it is better to say so now than after
            // the user has confirmed.
            store.ensure_room(key, origin.environment.tells_callers_apart).await?;
        }
        let epoch = store.epoch(key).await?;
        let state = &mut self.lock().state;
        (state.epoch, state.witness) = (Some(epoch.value), Some(epoch.witness));
        Ok(())
    }

    /// Counts the round and writes its questions into the state, within the limits.
    fn advance(&self, Pause { questions, by_hand, own_state }: &Pause) -> Result<()> {
        let (limits, is_task) = (&self.origin.services().limits, self.origin.is_task());
        let Inner { state, round, unverified, .. } = &mut *self.lock();
        state.begin(limits);
        state.round += 1;
        if state.round > limits.rounds {
            return Err(over("asked for input", limits.rounds, "times", "rounds"));
        }
        if !is_task && state.deadline.has_passed() {
            return Err(over("took", limits.flow_lifetime.as_secs(), "seconds", "flow_lifetime"));
        }
        state.expires = state.deadline.min(Timestamp::now() + limits.state_lifetime);
        state.has_asked |= !questions.is_empty();
        if round.revoked {
            // An earlier answer was discarded. The answers and steps that this round did not reach
            // may depend on it, so discard them too.
            state.answers.retain(|key, _| round.answered.contains(key));
            state.steps.retain(|key, _| round.keys.contains(&("step", key.clone())));
        }
        let asked =
            questions.iter().map(|(key, question)| (key.clone(), fingerprint_of(question.json())));
        state.asked = (!by_hand).then(|| asked.collect());
        if *by_hand {
            let own = own_state.clone();
            state.manual = Manual { round: state.round, state: own, responses: Responses::new() };
        }
        if write::to_vec(state).len() > limits.state_size {
            return Err(over("carries", limits.state_size, "bytes of state", "state_size"));
        }
        *unverified = state.is_bare();
        Ok(())
    }

    /// The paused flow's state, for a modern client to bring back.
    pub(crate) fn seal(&self, binding: &Binding<'_>) -> Option<String> {
        let plain = Some(&self.lock().state).filter(|state| !state.is_bare()).map(write::to_vec)?;
        Some(self.origin.services().keys.seal(&plain, &self.digest(binding)))
    }

    /// When the paused flow's questions expire.
    pub(crate) fn expires(&self) -> Timestamp {
        self.lock().state.expires
    }

    /// Adds the answers to a flow that waited for them in this process.
    pub(crate) fn receive(&self, responses: Responses) {
        self.origin.outbox.hold(responses::bytes_held(&responses));
        self.lock().state.receive(responses);
    }
}

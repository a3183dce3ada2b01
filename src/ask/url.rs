//! The parts of a flow that only URL questions need.

use super::flow::{Flow, Inner};
use super::state::fingerprint_of;
use crate::protocol::questions::{Question, url_completion};
use crate::wire::json::{Document, Node};

impl Flow {
    /// The id by which a legacy client knows the question with this key.
    pub(crate) fn elicitation_id(&self, key: &str) -> String {
        self.idempotency_key(&("url", key))
    }

    /// Whether this round has already asked the same URL question under this key. A handler may
    /// make two concurrent requests that both need the user to visit the URL, and one visit is
    /// enough.
    pub(super) fn repeats_url(&self, key: &str, question: &Question) -> bool {
        let Inner { state, round, .. } = &*self.lock();
        question.is_url()
            && round.keys.contains(&("ask", key.to_owned()))
            && (round.open.get(key).map(|open| fingerprint_of(open.json())))
                .or_else(|| Some(state.answers.get(key)?.question.clone()))
                .is_some_and(|earlier| earlier == fingerprint_of(question.json()))
    }

    pub(super) fn has_answers(&self) -> bool {
        self.lock_if_used().is_some_and(|inner| !inner.state.answers.is_empty())
    }

    pub(super) fn complete_url(&self, key: &str) {
        {
            let Inner { state, round, .. } = &mut *self.lock();
            let response = state.answers.get(key).and_then(|it| Document::of(&it.response).ok());
            let is_accepted = response.is_some_and(|response| {
                response.root().get("action").and_then(Node::as_str) == Some("accept")
            });
            if !is_accepted || !round.keys.insert(("complete", key.to_owned())) {
                return;
            }
            // Count the answer as used, since the handler relies on it even if it did not ask again
            // in this round.
            round.answered.insert(key.to_owned());
        }
        if let Some(notification) = url_completion(&self.elicitation_id(key), self.origin.revision)
        {
            self.origin.send(notification);
        }
    }
}

//! `ask` and `step`, which give back in later rounds what an earlier round settled.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Poll, Waker};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::to_raw_value;
use sha2::{Digest, Sha256};

use super::flow::{Flow, Inner, Undo};
use super::state::{fingerprint, fingerprint_of};
use crate::error::{Error, Result};
use crate::protocol::questions::Question;
use crate::wire::json::{Document, Node};

impl Flow {
    /// `what` is `ask`, `step` or `once`.
    fn check_place(&self, what: &str, key: &str) -> Result<()> {
        let wrong = match self.place() {
            None => {
                "outside the handler's own future, such as in a spawned task; use `join!` instead"
            }
            Some(place) if place.action.is_some() && what == "ask" => {
                "inside a `step` or `once`; ask before it starts"
            }
            Some(_) => return Ok(()),
        };
        Err(Error::misuse(format!("`{what}({key:?})` was called {wrong}")))
    }

    fn take_key(&self, what: &'static str, key: &str) -> Result<()> {
        self.check_place(what, key)?;
        match self.lock().round.keys.insert((what, key.to_owned())) {
            true => Ok(()),
            false => Err(Error::misuse(format!(
                "`{what}({key:?})` was called twice; give each its own key"
            ))),
        }
    }

    /// Starts a `step` or `once`. The round cannot end until the result is dropped.
    pub(super) fn start(&self, what: &'static str, key: &str) -> Result<impl Drop + use<'_>> {
        self.take_key(what, key)?;
        self.lock().round.under_way.count += 1;
        Ok(Undo(self, |round| {
            round.under_way.count -= 1;
            round.under_way.waker.take().into_iter().for_each(Waker::wake);
        }))
    }

    /// Runs the work of a `step` or `once`.
    pub(super) async fn act<T, E: Into<Error>>(
        &self,
        (what, key): (&str, &str),
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        let digest = Sha256::new_with_prefix(what).chain_update(key).finalize();
        let action = Some(u64::from_be_bytes(std::array::from_fn(|index| digest[index])));
        let mut work = pin!(work);
        poll_fn(|cx| self.inside(action, || work.as_mut().poll(cx))).await.map_err(Into::into)
    }

    /// The answer to `question`, if it was put to this caller and `read` accepts the response.
    /// Otherwise the question stays open, and this never returns. `read` fails with the cause.
    pub(super) async fn ask<T>(
        &self,
        key: &str,
        question: Question,
        read: impl FnOnce(Node<'_>) -> Result<T, String>,
    ) -> Result<T> {
        match self.repeats_url(key, &question) {
            true => self.check_place("ask", key)?,
            false => self.take_key("ask", key)?,
        }
        match self.response(key, &question).map(|response| read(response.root())) {
            Some(Ok(answer)) => {
                self.lock().round.answered.insert(key.to_owned());
                return Ok(answer);
            }
            Some(Err(cause)) => self.reject(key, &cause),
            None => {}
        }
        {
            let Inner { state, round, .. } = &mut *self.lock();
            if state.answers.remove(key).is_some() {
                tracing::info!(
                    key,
                    "asking again: the question changed or the answer does not fit"
                );
                round.revoked = true;
            }
            round.open.insert(key.to_owned(), question);
        }
        let _withdraw = Undo(self, |round| drop(round.open.remove(key)));
        poll_fn(|_| {
            self.check_place("ask", key).map_or_else(|e| Poll::Ready(Err(e)), |()| Poll::Pending)
        })
        .await
    }

    fn response(&self, key: &str, question: &Question) -> Option<Document> {
        let inner = self.lock();
        let answer = inner.state.answers.get(key)?;
        (answer.question == fingerprint_of(question.json()))
            .then(|| Document::of(&answer.response).ok())?
    }

    /// Notes that an answer cannot be used. A person who is asked again corrects it. If the same
    /// answer comes back, a program is sending it and would never stop, so the call fails.
    fn reject(&self, key: &str, cause: &str) {
        let Inner { state, round, .. } = &mut *self.lock();
        let answer = fingerprint(&state.answers.get(key));
        if state.unusable.insert(key.to_owned(), answer.clone()) == Some(answer) {
            round.failure = Some(Error::invalid_params(format!(
                "The client sent the same unusable answer to {key:?} twice, so the call was \
                 stopped: {cause}"
            )));
        }
    }

    pub(super) async fn step<T: Serialize + DeserializeOwned, E: Into<Error>>(
        &self,
        key: &str,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        self.hold_if_leaving().await;
        let _running = self.start("step", key)?;
        let unfit = |error| {
            Error::misuse(format!("the value of `step({key:?})` cannot be kept as JSON"))
                .with_source(error)
        };
        let recorded = self.lock().state.steps.get(key).cloned();
        let json = match recorded {
            Some(json) => json,
            None => {
                // A step that fails or is given up leaves its key free for another try.
                let free = Undo(self, |round| _ = round.keys.remove(&("step", key.to_owned())));
                let json = to_raw_value(&self.act(("step", key), work).await?).map_err(unfit)?;
                if let Some(journal) = self.journal() {
                    journal.record_step(key, &json).await?;
                }
                std::mem::forget(free);
                self.lock().state.steps.insert(key.to_owned(), json.clone());
                json
            }
        };
        // The value is read back even in the first round, so that every round sees the same one.
        serde_json::from_str(json.get()).map_err(unfit)
    }
}

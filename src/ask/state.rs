//! What a flow remembers between rounds. Sealed, it is a stored format.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::limits::Limits;
use crate::protocol::responses::Responses;
use crate::store::clock::Timestamp;
use crate::wire::json::{Document, Node};

/// A new field keeps the version only if it may be lost, since an older replica drops what it does
/// not know. Any other change needs a new one.
const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    version: u32,
    /// Empty until something needs to name the flow.
    pub(super) id: String,
    /// The store's epoch when the flow first paused.
    pub(super) epoch: Option<String>,
    /// The rest of that epoch. Replicas of release 0.1.0 neither set nor keep it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) witness: Option<String>,
    /// When the whole flow expires. No round extends this.
    pub(super) deadline: Timestamp,
    /// When the current round's questions expire.
    pub(super) expires: Timestamp,
    pub(super) round: usize,
    /// Whether any question has been put.
    pub(super) has_asked: bool,
    /// The fingerprints of the current round's questions. Absent if the handler itself returned
    /// `InputRequired`.
    pub(super) asked: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) answers: BTreeMap<String, Answered>,
    /// The fingerprint of the last answer to each question that could not be used. It may be lost.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) unusable: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) steps: BTreeMap<String, Box<RawValue>>,
    /// The keys of every `once` that has run.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) acted: BTreeSet<String>,
    #[serde(skip_serializing_if = "Manual::is_empty")]
    pub(super) manual: Manual,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Answered {
    /// The fingerprint of the question.
    pub(super) question: String,
    pub(super) response: Box<RawValue>,
}

/// What came of the last `InputRequired` that the handler returned.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Manual {
    pub(super) round: usize,
    /// The handler's own state, as JSON.
    pub(super) state: Option<String>,
    pub(super) responses: Responses,
}

impl Manual {
    fn is_empty(&self) -> bool {
        self.round == 0 && self.state.is_none() && self.responses.is_empty()
    }
}

impl State {
    /// Names the flow and starts its clock, if that has not happened yet.
    pub(super) fn begin(&mut self, limits: &Limits) {
        if self.id.is_empty() {
            self.version = VERSION;
            self.id = crate::store::random::id();
            self.deadline = Timestamp::now() + limits.flow_lifetime;
        }
    }

    /// Fails with the cause.
    pub(super) fn read(plain: &[u8]) -> Result<Self, &'static str> {
        Some(Self::read_stored(plain)?)
            .filter(|it| !it.expires.has_passed())
            .ok_or("it has expired")
    }

    /// The state of a task, whose questions stay open for as long as it lives.
    pub(super) fn read_stored(plain: &[u8]) -> Result<Self, &'static str> {
        match serde_json::from_slice::<Self>(plain) {
            Ok(state) if state.version != VERSION => Err("it is from a newer version"),
            Ok(state) => Ok(state),
            Err(_) => Err("its contents cannot be read"),
        }
    }

    /// Whether it holds nothing that the next round needs.
    pub(super) fn is_bare(&self) -> bool {
        self.asked.is_none()
            && self.manual.state.is_none()
            && self.answers.is_empty()
            && self.steps.is_empty()
            && self.acted.is_empty()
    }

    /// Takes in the client's responses. Those to questions that were not put are ignored.
    pub(super) fn receive(&mut self, mut responses: Responses) {
        let Some(asked) = self.asked.take() else {
            responses.retain(|_, response| response.get().starts_with('{'));
            self.manual.responses = responses;
            return;
        };
        for (key, question) in asked {
            if let Some(response) = responses.remove(&key) {
                self.answers.insert(key, Answered { question, response });
            }
        }
    }

    /// A digest of each answer that `counts`, by which a resend with other answers is recognized.
    pub(super) fn digests(&self, counts: impl Fn(&str) -> bool) -> BTreeMap<String, String> {
        let answers = self.answers.iter().filter(|(key, _)| counts(key));
        let answers = answers.map(|(key, answer)| (format!("ask:{key}"), fingerprint(answer)));
        let manual = Some(&self.manual).filter(|manual| !manual.responses.is_empty());
        let manual = manual.map(|it| (format!("round:{}", it.round), fingerprint(&it.responses)));
        answers.chain(manual).collect()
    }
}

/// The same for equal JSON, whatever the order of its keys.
pub(super) fn fingerprint(value: &impl Serialize) -> String {
    fingerprint_of(Document::of(value).as_ref().ok().map(Document::root))
}

/// The [`fingerprint`] of JSON that has been parsed already.
pub(super) fn fingerprint_of<'a>(json: impl Into<Option<Node<'a>>>) -> String {
    let mut hasher = Sha256::new();
    json.into().into_iter().for_each(|json| json.digest(&mut hasher));
    BASE64_URL_SAFE_NO_PAD.encode(&hasher.finalize()[..18])
}

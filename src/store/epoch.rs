//! The epoch: a value that changes whenever records may have been lost, and never comes back.
//!
//! It rests on two records. The *seed* is random, and shows that the store has not been emptied. The
//! *witness* holds what was last seen of the server's history. A restart, a failover or an eviction
//! can keep both and lose later records, so when the history differs, both are made anew.
//!
//! Release 0.1.0 knows the seed and part of the history, and its replicas may serve beside ours. So
//! [`Epoch::value`] is computed exactly as they compute it, and the witness's id travels beside it.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::engine::{Engine, History, Read, Write};
use super::error::Result;
use super::key::{Key, Table};
use super::{format, random};
use crate::caller::Identity;
use crate::limits::Limits;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Epoch {
    pub(crate) value: String,
    pub(crate) witness: String,
}

impl Epoch {
    /// Whether nothing has been lost since an earlier epoch. Release 0.1.0 gives no witness.
    pub(crate) fn continues(&self, value: &str, witness: Option<&str>) -> bool {
        self.value == value && witness.is_none_or(|witness| witness == self.witness)
    }
}

/// A stored format.
#[derive(Serialize, Deserialize)]
struct Witness {
    id: String,
    /// Digests of the seed and of the history.
    seed: String,
    history: String,
    counters: Vec<u64>,
}

/// How long the epoch's records, and indexes, last when unused: a day more than any flow or task.
pub(super) fn retention(limits: &Limits) -> Duration {
    let longest = limits.session_idle.max(limits.flow_lifetime).max(limits.task_lifetime);
    longest + Duration::from_secs(24 * 60 * 60)
}

/// The epoch of the place that holds `record`, or would hold it.
pub(super) async fn of(engine: &dyn Engine, record: Key<'_>, retention: Duration) -> Result<Epoch> {
    let seed_id = engine.placement(record);
    let witness_id = format!(":witness{seed_id}");
    let key = |id| Key { table: Table::Epoch, owner: Identity::SERVER, id };
    let (seed_key, witness_key) = (key(&seed_id), key(&witness_id));
    // Each write below requires what was read. If another replica wrote first, all is read again.
    loop {
        // The witness is read first, so that it cannot be newer than what it is compared with.
        let stored = engine.read(witness_key, Read::Renew(retention)).await?;
        let (seed, history) = tokio::try_join!(
            engine.read(seed_key, Read::Renew(retention)),
            engine.history(record)
        )?;
        let Some(seed) = seed else {
            engine.write(seed_key, Write::Create(&random::id().into(), retention)).await?;
            continue;
        };
        let History { run, lineage, counters } = history;
        let mut now = Witness {
            id: String::new(),
            seed: digest(&[&seed]),
            history: digest(&[run.as_bytes(), b" ", lineage.as_bytes()]),
            counters,
        };
        let epoch = |witness| Epoch { value: digest(&[&seed, b" ", run.as_bytes()]), witness };
        let before: Option<Witness> = stored.as_deref().map(format::decode).transpose()?;
        match before.filter(|before| before.seed == now.seed) {
            Some(before) if now.follows(&before) => {
                now.id = before.id;
                if now.counters != before.counters {
                    // This only sharpens the next comparison, so a full store may refuse it.
                    let _ = write(engine, witness_key, stored.as_ref(), &now, retention).await;
                }
                return Ok(epoch(now.id));
            }
            Some(_) => {
                let new = &random::id().into();
                engine.write(seed_key, Write::Replace { old: &seed, new, lifetime: None }).await?;
            }
            None => {
                now.id = random::id();
                if write(engine, witness_key, stored.as_ref(), &now, retention).await? {
                    return Ok(epoch(now.id));
                }
            }
        }
    }
}

impl Witness {
    fn follows(&self, before: &Self) -> bool {
        self.history == before.history
            && self.counters.iter().zip(&before.counters).all(|(now, before)| now >= before)
    }
}

async fn write(
    engine: &dyn Engine,
    key: Key<'_>,
    old: Option<&Bytes>,
    witness: &Witness,
    retention: Duration,
) -> Result<bool> {
    let new = &format::encode(witness)?;
    let write = match old {
        Some(old) => Write::Replace { old, new, lifetime: None },
        None => Write::Create(new, retention),
    };
    engine.write(key, write).await
}

fn digest(parts: &[&[u8]]) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(&Sha256::digest(parts.concat())[..18])
}

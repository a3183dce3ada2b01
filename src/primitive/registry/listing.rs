//! The entries of one list, serialized for one revision into a single buffer. A page is then a
//! slice of that buffer or a few large copies, and unguarded entries need no access check.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;

use super::Entry;
use crate::protocol::Revision;

pub(crate) struct Listing {
    /// Each entry is followed by a comma.
    json: Bytes,
    /// In order of name.
    rows: Vec<Row>,
    /// First pages that had to be copied. Callers tend to have one of a few roles, and so to see
    /// the same rows. Later pages are not kept, since one caller's cursors could fill every place.
    copies: [OnceLock<(Selection, Bytes)>; 8],
}

pub(crate) struct Row {
    pub(crate) entry: Arc<Entry>,
    pub(crate) audience: Audience,
    /// How many rows from this one on need only its access check: all that everyone may see.
    pub(crate) run: usize,
    pub(crate) ttl: Duration,
    place: Range<usize>,
}

/// Who is shown a row, which decides how much work it takes to find out.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Audience {
    /// Every caller and every client.
    Everyone,
    /// Those who pass a guard that never waits.
    Guarded,
    /// It depends on an async requirement, or on the client.
    Conditional,
}

impl Audience {
    fn of(entry: &Entry) -> Self {
        if entry.guard.is_async() || !entry.listed_if.is_empty() {
            Self::Conditional
        } else if entry.guard.is_open() {
            Self::Everyone
        } else {
            Self::Guarded
        }
    }
}

/// Some of a listing's rows, as byte ranges of its buffer. Adjacent rows share one range.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Selection(Vec<Range<usize>>);

impl Listing {
    pub(super) fn new<'a>(
        entries: impl Iterator<Item = &'a Arc<Entry>>,
        revision: Revision,
    ) -> Self {
        let mut json = Vec::new();
        let row = |entry: &Arc<Entry>| {
            let start = json.len();
            json.extend_from_slice(entry.listed(revision));
            let place = start..json.len();
            json.push(b',');
            let (audience, ttl) = (Audience::of(entry), entry.cache.ttl);
            Row { entry: Arc::clone(entry), audience, run: 1, ttl, place }
        };
        let mut rows: Vec<_> = entries.filter(|entry| !entry.is_unlisted()).map(row).collect();
        let are_open = |a: &Row, b: &Row| [a.audience, b.audience] == [Audience::Everyone; 2];
        for run in rows.chunk_by_mut(are_open) {
            run.iter_mut().rev().zip(1..).for_each(|(row, left)| row.run = left);
        }
        Self { json: json.into(), rows, copies: Default::default() }
    }

    pub(crate) fn rows(&self) -> &[Row] {
        &self.rows
    }

    pub(crate) fn rows_after(&self, name: &str) -> &[Row] {
        &self.rows[self.rows.partition_point(|row| row.entry.name() <= name)..]
    }

    /// The selected entries, joined by commas.
    pub(crate) fn json(&self, selection: &Selection, is_first_page: bool) -> Bytes {
        match &selection.0[..] {
            [] => return Bytes::new(),
            [run] => return self.json.slice(run.clone()),
            _ if !is_first_page => return self.copy(selection),
            _ => {}
        }
        let kept = self.copies.iter().find_map(|slot| {
            let (rows, json) = slot.get_or_init(|| (selection.clone(), self.copy(selection)));
            (rows == selection).then(|| json.clone())
        });
        kept.unwrap_or_else(|| self.copy(selection))
    }

    fn copy(&self, selection: &Selection) -> Bytes {
        let runs: Vec<_> = selection.0.iter().map(|run| &self.json[run.clone()]).collect();
        runs.join(&b',').into()
    }
}

impl Selection {
    #[inline]
    pub(crate) fn push(&mut self, neighbours: &[Row]) {
        let (Some(first), Some(last)) = (neighbours.first(), neighbours.last()) else { return };
        match self.0.last_mut() {
            Some(run) if run.end + 1 == first.place.start => run.end = last.place.end,
            _ => self.0.push(first.place.start..last.place.end),
        }
    }
}

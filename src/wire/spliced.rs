//! A message that shares its bulk with others, so that a list is not copied for each reader.

use bytes::Bytes;

#[derive(Debug, Default)]
pub(crate) struct Spliced {
    own: Vec<u8>,
    /// With its place in `own`. Boxed, since most messages have none.
    shared: Option<Box<(usize, Bytes)>>,
}

impl Spliced {
    /// Puts `shared` before the byte at `place`. A message can share one part.
    pub(crate) fn insert(&mut self, place: usize, shared: Bytes) {
        self.shared = (!shared.is_empty()).then(|| Box::new((place, shared)));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.own.is_empty()
    }

    pub(crate) fn into_vec(self) -> Vec<u8> {
        let Some((place, shared)) = self.shared.as_deref() else { return self.own };
        [&self.own[..*place], shared, &self.own[*place..]].concat()
    }

    /// The first piece, and any others from last to first.
    #[cfg(feature = "http")]
    pub(crate) fn into_pieces(self) -> (Bytes, Vec<Bytes>) {
        let mut own = Bytes::from(self.own);
        let rest = self.shared.map(|it| vec![own.split_off(it.0), it.1]);
        (own, rest.unwrap_or_default())
    }
}

impl From<Vec<u8>> for Spliced {
    fn from(own: Vec<u8>) -> Self {
        Self { own, shared: None }
    }
}

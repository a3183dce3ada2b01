//! A part of a parsed message that can be kept without borrowing the message.

use bytes::Bytes;
use serde::Serialize;

use super::json::{Document, Flaw, Node, Position};
use crate::error::{Error, Result};

/// One JSON value inside a shared document. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Fragment {
    document: Document,
    position: Position,
}

impl Fragment {
    /// `node` must belong to `document`.
    pub(super) fn new(document: &Document, node: Node<'_>) -> Self {
        Self { document: document.clone(), position: node.position() }
    }

    pub(crate) fn of(value: &(impl Serialize + ?Sized)) -> Result<Self> {
        Document::of(value).map(Self::from).map_err(Error::fault)
    }

    #[inline]
    pub(crate) fn node(&self) -> Node<'_> {
        self.document.at(self.position)
    }

    /// The memory that this keeps alive, which is that of its whole document.
    pub(crate) fn bytes_held(&self) -> usize {
        self.document.bytes_held()
    }

    /// One member of an object, unless it is absent or null.
    pub(crate) fn member(&self, key: &str) -> Option<Self> {
        let member = self.node().get(key).filter(|member| !member.is_null())?;
        Some(Self::new(&self.document, member))
    }

    /// What is wrong with the document as a whole, if anything.
    pub(crate) fn flaw(&self) -> Option<&Flaw> {
        self.document.flaw()
    }

    /// A copy that does not keep the rest of the message alive. A message with a flaw is not
    /// copied, since the flaw is still to be reported.
    pub(crate) fn copied(self) -> Self {
        if self.flaw().is_some() {
            return self;
        }
        let text = Bytes::copy_from_slice(self.node().raw().as_bytes());
        Document::parse(text, self.node().nesting_limit()).map_or(self, Self::from)
    }
}

impl From<Document> for Fragment {
    fn from(document: Document) -> Self {
        Self { position: document.root().position(), document }
    }
}

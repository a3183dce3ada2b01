//! Two official extensions of the Model Context Protocol, for servers written on [`mortise_mcp`].
//!
//! - [`apps`] gives a tool a view: HTML that the host shows beside the conversation.
//! - `skills` serves folders of instructions that an agent loads when it needs them. It is a
//!   default feature.
//!
//! The module [`manual`] has a page on each.

#![warn(missing_docs, missing_debug_implementations)]

pub mod apps;
mod digest;
#[cfg(feature = "skills")]
pub mod skills;

/// This crate's pages of the manual.
#[cfg(any(doc, doctest))]
pub mod manual {
    #[cfg_attr(not(doctest), doc = include_str!("../docs/rustdoc-links.md"))]
    #[doc = include_str!("../docs/apps.md")]
    // Rustdoc copies no images, so the page's picture would be broken.
    #[cfg_attr(not(doctest), doc = "<style>picture { display: none }</style>")]
    pub mod apps {}

    #[cfg(any(feature = "skills", not(doctest)))]
    #[cfg_attr(not(doctest), doc = include_str!("../docs/rustdoc-links.md"))]
    #[doc = include_str!("../docs/skills.md")]
    pub mod skills {}
}

//! Builds a request from a tool's arguments.
//!
//! An argument arrives as its value, in its place, and nowhere else. One that could not is refused
//! with a message for the model.

mod body;
mod file;
mod multipart;
mod parameter;
mod reserved;
mod route;
mod style;
mod template;

pub(crate) use body::{Body, Encoding, Format};
pub(crate) use file::File;
pub(crate) use parameter::{Location, Parameter};
pub(crate) use reserved::{METHOD_OVERRIDE, Reserved, fold, root};
pub(crate) use route::{Arguments, Request, Route};
pub(crate) use style::{Layout, Style};
pub(crate) use template::Template;

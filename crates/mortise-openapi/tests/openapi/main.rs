//! Imports descriptions, calls their tools, and looks at what a server on loopback receives.

mod arrival;
mod as_the_core;
#[cfg(feature = "cli")]
mod binary;
mod bodies;
mod credentials;
mod mutations;
mod reading;
mod references;
mod replies;
mod schemas;
mod selecting;
mod styles;
mod support;
mod writes;

//! A built server: its settings, its services and its primitives.

use std::ops::Deref;
use std::sync::Arc;

use arc_swap::ArcSwap;
use serde_json::{Map, Value};

use super::context::Dependencies;
use super::middleware::Middleware;
use super::retired::RetiredGuards;
use super::services::Services;
use crate::content::Label;
use crate::limits::quota::Quotas;
use crate::limits::replaceable::Replaceable;
use crate::primitive::registry::Registry;
use crate::protocol::Revision;
use crate::protocol::cache::CacheHint;
use crate::protocol::results::Ending;
use crate::protocol::{capabilities, listing};
use crate::wire::write::{self, Object};

/// What the author chose for the server as a whole.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub(crate) label: Label,
    pub(crate) version: String,
    pub(crate) instructions: Option<String>,
    pub(crate) cache: CacheHint,
    pub(crate) extensions: Map<String, Value>,
    pub(crate) middleware: Vec<Middleware>,
    pub(crate) invalid_arguments_as_results: bool,
    pub(crate) repair_arguments: bool,
    pub(crate) reject_unknown_arguments: bool,
    pub(crate) result_size: Option<usize>,
    pub(crate) step_up: bool,
    pub(crate) traces_payloads: bool,
}

/// A handle to a built server.
#[repr(align(128))]
pub(crate) struct Core {
    parts: Arc<Parts>,
    /// The handle that this one was made from. Weak references are to that one.
    _original: Option<Arc<Core>>,
}

impl Deref for Core {
    type Target = Parts;

    #[inline]
    fn deref(&self) -> &Parts {
        &self.parts
    }
}

pub(crate) struct Parts {
    pub(crate) settings: Settings,
    pub(crate) services: Arc<Services>,
    pub(crate) registry: ArcSwap<Registry>,
    pub(crate) dependencies: Dependencies,
    pub(crate) quotas: Replaceable<Quotas>,
    pub(crate) retired: RetiredGuards,
    /// The name and version that every modern result carries, as JSON.
    stamp: Vec<u8>,
}

impl Core {
    pub(crate) fn new(
        settings: Settings,
        services: Services,
        registry: Arc<Registry>,
        dependencies: Dependencies,
    ) -> Arc<Self> {
        let stamp = write::object(|out| {
            out.field("name", &settings.label.name);
            out.field("version", &settings.version);
        });
        let (quotas, registry) = (Quotas::new(&services.limits).into(), ArcSwap::new(registry));
        let parts = Arc::new(Parts {
            settings,
            services: Arc::new(services),
            registry,
            dependencies,
            quotas,
            retired: RetiredGuards::default(),
            stamp,
        });
        Arc::new(Self { parts, _original: None })
    }

    /// The same server, with a reference count of its own.
    #[cfg(feature = "http")]
    pub(crate) fn for_another_thread(self: &Arc<Self>) -> Arc<Self> {
        Arc::new(Self { parts: Arc::clone(&self.parts), _original: Some(Arc::clone(self)) })
    }

    pub(crate) fn ending(&self, revision: Revision) -> Ending<'_> {
        Ending::new(revision, &self.stamp)
    }

    pub(crate) fn write_server(&self, out: &mut Object<'_>, revision: Revision) {
        listing::write_server(out, &self.settings.label, &self.settings.version, revision);
    }

    /// The capabilities and instructions, which discovery and `initialize` both give.
    pub(crate) fn write_offer(&self, out: &mut Object<'_>, revision: Revision, announces: bool) {
        out.object("capabilities", |out| {
            capabilities::write_server(out, revision, announces, &self.settings.extensions);
        });
        out.optional("instructions", self.settings.instructions.as_ref());
    }
}

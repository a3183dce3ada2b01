//! How a handler reaches its caller's stored values.

use super::context::Context;
use crate::store::Storage;

impl<D> Context<D> {
    /// The caller's stored values. [`Storage::for_server`] gives those that all callers share.
    pub fn storage(&self) -> Storage {
        let environment = &self.flow().origin.environment;
        let storage = environment.services.storage().for_caller(self.caller());
        storage.with_share(environment.tells_callers_apart)
    }
}

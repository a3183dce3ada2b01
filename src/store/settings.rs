//! Opens the store that the author chose.

use super::backend::Backend;
use super::records::Store;
use crate::limits::Limits;

/// Not `Debug`, since the URL can hold a password.
#[derive(Default)]
pub(crate) struct StoreSettings {
    pub(crate) url: Option<String>,
    pub(crate) prefix: Option<String>,
}

impl StoreSettings {
    /// The URL's scheme decides the engine. Nothing connects yet, so this fails only for a bad URL.
    #[cfg_attr(not(any(feature = "postgres", feature = "redis")), expect(unused_variables))]
    pub(crate) fn open(self, server: &str, limits: &Limits) -> Result<Store, String> {
        let Some(url) = self.url else { return Ok(Store::new(Backend::memory(limits))) };
        let prefix = self.prefix.unwrap_or_else(|| format!("mortise:{server}"));
        // `valkey` and `unix` are the Redis client's other names for its schemes.
        let engine = match url.trim().to_ascii_lowercase() {
            url if url.starts_with("postgres") => "postgres",
            url if ["redis", "valkey", "unix"].iter().any(|it| url.starts_with(it)) => "redis",
            _ => return Err("the store's URL must start with redis:// or postgres://".into()),
        };
        match engine {
            #[cfg(feature = "postgres")]
            "postgres" => {
                let driver = super::engines::postgres::PostgresDriver::new(&url, &prefix, limits)?;
                Ok(Store::new(Backend::remote(driver, limits)))
            }
            #[cfg(feature = "redis")]
            "redis" => {
                let driver = super::engines::redis::RedisDriver::new(&url, &prefix, limits)?;
                Ok(Store::new(Backend::remote(driver, limits)))
            }
            feature => Err(format!(
                "this program was built without the feature for that store: enable `{feature}`"
            )),
        }
    }
}

//! Reads the file behind `--tokens`.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};

use crate::Caller;
use crate::auth::BearerTokens;

const SHAPE: &str = "a map from token to an object with a `subject`, and no other fields than \
    `scopes`, `roles`, `permissions` and `tenant`,";

const LARGEST_FILE: u64 = 64 * 1024 * 1024;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Grant {
    subject: String,
    scopes: Option<Vec<String>>,
    roles: Option<Vec<String>>,
    permissions: Option<Vec<String>>,
    tenant: Option<String>,
}

impl Grant {
    fn into_caller(self) -> Caller {
        let caller = Caller::user(self.subject)
            .with_scopes(self.scopes.unwrap_or_default())
            .with_roles(self.roles.unwrap_or_default())
            .with_permissions(self.permissions.unwrap_or_default());
        self.tenant.into_iter().fold(caller, Caller::with_tenant)
    }
}

pub(super) fn read(path: &str) -> Result<BearerTokens, String> {
    use std::io::Read;

    let mut bytes = Vec::new();
    let file = std::fs::File::open(path).map_err(|error| error.to_string())?;
    file.take(LARGEST_FILE + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err("it is larger than 64 MiB: use an issuer for this many callers".into());
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err("it is not UTF-8: save it as that".into());
    }
    let Grants(grants) = serde_json::from_str(&text).map_err(|error| match error.is_data() {
        // serde would quote what it found, which may be a token.
        true => format!("expected {SHAPE} at line {} column {}", error.line(), error.column()),
        false => error.to_string(),
    })?;
    Ok(BearerTokens::new(grants.into_iter().map(|(token, grant)| (token, grant.into_caller()))))
}

/// Every entry of the file. A map would quietly keep only the last of a token that is given twice.
struct Grants(Vec<(String, Grant)>);

impl<'de> Deserialize<'de> for Grants {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Grants(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Grants {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(SHAPE)
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

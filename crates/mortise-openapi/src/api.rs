//! An author's choices about an API.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use mortise_upstream::UpstreamBuilder;

use crate::edit::{Edit, Writes};
use crate::operation::servers::Variables;
use crate::read::Description;

type Settings = Arc<dyn Fn(UpstreamBuilder) -> UpstreamBuilder + Send + Sync>;

/// A description, with the choice of its operations and of how to call them.
///
/// A *pattern* selects operations. It is compared, whatever the case, with an operation's name, its
/// `operationId`, its path and each of its tags. `*` stands for any text and `?` for one character.
///
/// Mistakes are reported by [`import`](Self::import).
#[derive(Clone)]
#[must_use]
pub struct Api {
    pub(crate) description: Description,
    pub(crate) base_url: Option<String>,
    pub(crate) variables: Variables,
    pub(crate) included: Vec<String>,
    pub(crate) excluded: Vec<String>,
    pub(crate) edits: Vec<(String, Edit)>,
    pub(crate) writes: Writes,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) credentials: Vec<(String, String)>,
    pub(crate) upstream: Option<(String, Settings)>,
    pub(crate) has_scope_guards: bool,
    pub(crate) has_output_schemas: bool,
    pub(crate) timeout: Duration,
    pub(crate) response_size: usize,
}

impl Api {
    /// Every read of the description, sent where it says and without credentials.
    pub fn new(description: Description) -> Self {
        Self {
            description,
            base_url: None,
            variables: Variables::new(),
            included: Vec::new(),
            excluded: Vec::new(),
            edits: Vec::new(),
            writes: Writes::Off,
            headers: Vec::new(),
            credentials: Vec::new(),
            upstream: None,
            has_scope_guards: false,
            has_output_schemas: false,
            timeout: Duration::from_secs(30),
            response_size: 16 * 1024 * 1024,
        }
    }

    /// Where the API is, with any path that all operations share: `https://example.com/api/v1`.
    /// Default: the description's first server.
    ///
    /// A description that was read from a URL needs this before it can be given credentials.
    pub fn base_url(self, url: impl Into<String>) -> Self {
        Self { base_url: Some(url.into()), ..self }
    }

    /// Sets a variable of the description's server URLs, in place of its default.
    pub fn server_variable(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// Imports only the operations that fit this pattern or another given here. Default: all.
    pub fn include(mut self, pattern: impl Into<String>) -> Self {
        self.included.push(pattern.into());
        self
    }

    /// Leaves out the operations that fit this pattern, even if they are included.
    pub fn exclude(mut self, pattern: impl Into<String>) -> Self {
        self.excluded.push(pattern.into());
        self
    }

    /// What to do with operations that may change something. Default: leave them out.
    pub fn writes(self, writes: Writes) -> Self {
        Self { writes, ..self }
    }

    /// Changes the tools of the operations that fit this pattern. Edits apply in order.
    ///
    /// The import fails if no operation fits, or none has an argument that the edit supplies,
    /// since a misspelt name would leave a tool unguarded.
    pub fn edit(mut self, pattern: impl Into<String>, edit: Edit) -> Self {
        self.edits.push((pattern.into(), edit));
        self
    }

    /// Sends this header with every request to the base URL. It is treated as a secret.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sends a secret with every request to the base URL, in the place that the description's
    /// security scheme of this name gives it: a header, a query parameter, a cookie or a bearer
    /// token. For HTTP Basic, the secret is `user:password`.
    pub fn credential(mut self, scheme: impl Into<String>, secret: impl Into<String>) -> Self {
        self.credentials.push((scheme.into(), secret.into()));
        self
    }

    /// Names the [`Upstream`](mortise_upstream::Upstream) at the base URL, and gives it a grant, a
    /// proxy, private roots or any other setting. Give the server the routes of
    /// [`Import::upstream`](crate::Import::upstream) if the grant acts as the caller.
    ///
    /// ```
    /// # use mortise_openapi::Api;
    /// use mortise_upstream::{Grant, OAuthClient, Secret};
    ///
    /// # fn with_grant(api: Api) -> Api {
    /// api.upstream("shop", |shop| {
    ///     let client = OAuthClient::discover("https://login.example.com", "shop-mcp");
    ///     shop.grant(Grant::client_credentials(client.secret(Secret::env("CLIENT_SECRET"))))
    /// })
    /// # }
    /// ```
    pub fn upstream(
        self,
        name: impl Into<String>,
        settings: impl FnOnce(UpstreamBuilder) -> UpstreamBuilder + Clone + Send + Sync + 'static,
    ) -> Self {
        let settings = move |builder| settings.clone()(builder);
        Self { upstream: Some((name.into(), Arc::new(settings))), ..self }
    }

    /// Hides each tool from callers who lack the OAuth scopes that its operation asks for.
    pub fn scopes_as_guards(self) -> Self {
        Self { has_scope_guards: true, ..self }
    }

    /// Gives an output schema to each tool whose operation has one kind of success, in JSON.
    ///
    /// They are off by default: they make the list of tools several times larger, and a reply that
    /// breaks its schema becomes an error.
    pub fn output_schemas(self) -> Self {
        Self { has_output_schemas: true, ..self }
    }

    /// The time that a call may wait for the API, retries included. Default: 30 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The most bytes that are read of one reply. Default: 16 MiB.
    pub fn response_size(self, bytes: usize) -> Self {
        Self { response_size: bytes, ..self }
    }

    /// Whether requests to the base URL may carry a credential.
    pub(crate) fn has_secrets(&self) -> bool {
        !self.headers.is_empty() || !self.credentials.is_empty() || self.upstream.is_some()
    }
}

/// The headers and the base URL are left out: they may hold secrets.
impl fmt::Debug for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Api").field("description", &self.description))
            .field("writes", &self.writes)
            .finish_non_exhaustive()
    }
}

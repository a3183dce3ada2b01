//! The options that several kinds of primitive share, written once.

/// Declares a primitive's type, with the options that every kind has.
macro_rules! primitive {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[must_use]
        pub struct $name<D = ()>(super::Definition, std::marker::PhantomData<fn(D)>);

        impl<D> $name<D> {
            fn of(definition: super::Definition) -> Self {
                Self(definition, std::marker::PhantomData)
            }

            /// Hides this from callers who do not meet the requirement, on every transport. If
            /// called more than once, all must hold.
            pub fn auth(mut self, requirement: crate::auth::Requirement) -> Self {
                self.0.guard.require(requirement);
                self
            }

            /// Hides this from callers who carry a scope list that lacks any of these. Callers
            /// without a list, as on stdio by default, are not bound.
            pub fn scopes(mut self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
                self.0.guard.add_scopes(scopes);
                self
            }

            /// Wraps this one's handler, inside the middleware of its groups and of the
            /// [server](crate::ServerBuilder::middleware). The first added is the outermost.
            pub fn middleware<F>(
                mut self,
                middleware: impl FnOnce(crate::Context<D>, crate::Next) -> F
                + Clone
                + Send
                + Sync
                + 'static,
            ) -> Self
            where
                D: Send + Sync + 'static,
                F: Future<Output = crate::Result<crate::Response>> + Send + 'static,
            {
                self.0.middleware.push(crate::invoke::middleware::Middleware::new(middleware));
                self
            }
        }

        impl<D> From<$name<D>> for super::Group<D> {
            fn from(primitive: $name<D>) -> Self {
                Self::of(primitive.0)
            }
        }

        impl<D> Clone for $name<D> {
            fn clone(&self) -> Self {
                Self::of(self.0.clone())
            }
        }

        impl<D> std::fmt::Debug for $name<D> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).field("name", &self.0.label.name).finish_non_exhaustive()
            }
        }
    };
}

/// The options of the kinds that appear in lists.
macro_rules! listed_options {
    () => {
        /// A name for people to read.
        pub fn title(mut self, title: impl Into<String>) -> Self {
            self.0.label.title = Some(title.into());
            self
        }

        /// What this is for, written for a model. By default, the input type's doc comment.
        pub fn description(mut self, description: impl Into<String>) -> Self {
            self.0.label.description = Some(description.into());
            self
        }

        /// Adds an icon.
        pub fn icon(mut self, icon: crate::content::Icon) -> Self {
            self.0.label.icons.push(icon);
            self
        }

        /// Sets one key of the `_meta` that is listed.
        pub fn meta(mut self, key: impl Into<String>, value: impl Into<serde_json::Value>) -> Self {
            self.0.label.meta.insert(key.into(), value.into());
            self
        }

        /// How long clients may keep the list that shows this, and a resource's contents.
        /// Default: not at all.
        pub fn cache_ttl(mut self, ttl: std::time::Duration) -> Self {
            self.0.cache.ttl = ttl;
            self
        }

        /// Whether callers may share what is cached. Default: public, unless this is guarded or its
        /// handler looks at who is calling.
        pub fn cache_scope(mut self, scope: crate::protocol::cache::CacheScope) -> Self {
            self.0.cache.scope = scope;
            self
        }

        /// Lists this only to clients that have the capability, such as a tool that always asks.
        /// This is no guard: other clients can still use it by name.
        pub fn listed_if(mut self, capability: crate::Capability) -> Self {
            self.0.listed_if.push(super::ListedIf::Capability(capability));
            self
        }

        /// As [`listed_if`](Self::listed_if), for clients that declare the extension with this id.
        pub fn listed_if_extension(mut self, id: impl Into<String>) -> Self {
            self.0.listed_if.push(super::ListedIf::Extension(id.into()));
            self
        }

        /// Answers a retry whose state cannot be trusted with error -32602, instead of asking again.
        pub fn reject_untrusted_state(mut self) -> Self {
            self.0.rejects_untrusted_state = true;
            self
        }
    };
}

pub(super) use {listed_options, primitive};

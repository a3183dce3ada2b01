// The manual, as modules that only rustdoc sees. It shows each page, and runs its Rust as doc tests.
// `.ci/manual` explains `rustdoc-links.md`, and fails if a page is missing here.

// The snippets use every feature.
#![cfg(any(
    not(doctest),
    all(
        feature = "cli",
        feature = "jwt",
        feature = "metrics",
        feature = "postgres",
        feature = "redis",
        feature = "search",
        feature = "testing"
    )
))]
// Doc tests go without the links, so that a failure names the page's own file and line.
#![cfg_attr(
    not(doctest),
    doc = "A tutorial, and [a page for each topic](crate::manual#manual).\n\n"
)]
#![cfg_attr(not(doctest), doc = include_str!("rustdoc-links.md"))]
#![doc = include_str!("../README.md")]

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[cfg_attr(not(doctest), doc = include_str!("rustdoc-links.md"))]
        #[doc = include_str!($path)]
        pub mod $name {}
    )*};
}

pages! {
    asking: "asking.md",
    authorization: "authorization.md",
    caching: "caching.md",
    changelog: "../CHANGELOG.md",
    cli: "cli.md",
    containers: "containers.md",
    context: "context.md",
    deployment: "deployment.md",
    design: "design.md",
    growing: "growing.md",
    limits: "limits.md",
    monitoring: "monitoring.md",
    oauth: "oauth.md",
    performance: "performance.md",
    resources: "resources.md",
    results: "results.md",
    rmcp: "rmcp.md",
    search: "search.md",
    serving: "serving.md",
    storage: "storage.md",
    stores: "stores.md",
    tasks: "tasks.md",
    testing: "testing.md",
    tools: "tools.md",
    tracing: "tracing.md",
    transports: "transports.md",
    tutorial: "tutorial.md",
}

/// Pages and files that are not in this crate.
///
/// These pages are in the docs of other crates. The links work once `cargo doc` has run in a project
/// that depends on that crate, or with `--workspace` in a checkout of Mortise.
///
/// | Page | Crate |
/// |---|---|
/// | [OpenAPI](../../../mortise_openapi/manual/index.html) | `mortise-openapi` |
/// | [Calling other systems](../../../mortise_upstream/manual/index.html) | `mortise-upstream` |
/// | [Apps](../../../mortise_extensions/manual/apps/index.html) | `mortise-extensions` |
/// | [Skills](../../../mortise_extensions/manual/skills/index.html) | `mortise-extensions` |
///
/// Any other file that the manual names is in Mortise's repository. The example server is in
/// `examples/project-tools` there.
pub mod elsewhere {}

/// Small programs that each show one thing.
// Cargo compiles them as examples, so they need no doc test.
#[cfg(not(doctest))]
pub mod examples {
    macro_rules! examples {
        ($($name:ident)*) => {$(
            #[doc = concat!("`examples/", stringify!($name), ".rs`\n\n```")]
            #[doc = include_str!(concat!("../examples/", stringify!($name), ".rs"))]
            #[doc = "```"]
            pub mod $name {}
        )*};
    }

    examples! {
        axum_guard catalogue command_line compose deployments export extension files
        groups listing middleware redact tenants tested
    }
}

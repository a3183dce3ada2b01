//! Conditions on a caller, and how they are judged.
//!
//! There is no negation, so a part that fails or panics can only take access away.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use crate::uri::Variables;
use crate::{Caller, Result};

/// A condition that a caller must meet. Cheap to clone. Made by the functions of
/// [`auth`](crate::auth).
#[derive(Clone)]
#[must_use]
pub struct Requirement {
    rule: Arc<Rule>,
    label: Option<Arc<str>>,
    is_async: bool,
    reads_variables: bool,
}

type Test = dyn Fn(&Caller, &Variables) -> Result<bool> + Send + Sync;
type AsyncTest = dyn Fn(Caller, Variables) -> BoxFuture<'static, Result<bool>> + Send + Sync;

enum Rule {
    User,
    Anonymous,
    Scope(String),
    Role(String),
    Permission(String),
    All(Vec<Requirement>),
    Any(Vec<Requirement>),
    Custom(Box<Test>),
    Async(Box<AsyncTest>),
}

/// The caller has a subject. A token that names only a client does not.
pub fn require_user() -> Requirement {
    Requirement::new(Rule::User)
}

/// The caller has neither a subject nor a client id.
pub fn require_anonymous() -> Requirement {
    Requirement::new(Rule::Anonymous)
}

/// The caller was granted this scope. Unlike a primitive's `scopes`, this also denies an
/// unrestricted caller, and it never asks a client to step up.
pub fn require_scope(scope: impl Into<String>) -> Requirement {
    Requirement::new(Rule::Scope(scope.into()))
}

/// The caller has this role.
pub fn require_role(role: impl Into<String>) -> Requirement {
    Requirement::new(Rule::Role(role.into()))
}

/// The caller has this permission.
pub fn require_permission(permission: impl Into<String>) -> Requirement {
    Requirement::new(Rule::Permission(permission.into()))
}

/// Every one of these holds. They are tried in order until one does not.
pub fn all_of(requirements: impl IntoIterator<Item = Requirement>) -> Requirement {
    Requirement::new(Rule::All(requirements.into_iter().collect()))
}

/// At least one of these holds. They are tried in order until one does.
pub fn any_of(requirements: impl IntoIterator<Item = Requirement>) -> Requirement {
    Requirement::new(Rule::Any(requirements.into_iter().collect()))
}

/// The closure returns true. A panic denies.
pub fn require(test: impl Fn(&Caller) -> bool + Send + Sync + 'static) -> Requirement {
    try_require(move |caller| Ok(test(caller)))
}

/// The closure returns `Ok(true)`. An error denies and is logged.
pub fn try_require(test: impl Fn(&Caller) -> Result<bool> + Send + Sync + 'static) -> Requirement {
    Requirement::new(Rule::Custom(Box::new(move |caller, _| test(caller))))
}

/// The async closure returns `Ok(true)`. An error denies and is logged.
///
/// It runs for each use of the primitive and for each list that would show it. The closure is
/// cloned for each run, so it can move what it captured into its future.
///
/// ```
/// # use mortise_mcp::auth::require_async;
/// # #[derive(Clone)] struct Billing;
/// # impl Billing { async fn is_paid(&self, _: Option<&str>) -> std::io::Result<bool> { Ok(true) } }
/// # let billing = Billing;
/// let paying = require_async(|caller| async move { Ok(billing.is_paid(caller.tenant()).await?) });
/// ```
pub fn require_async<F, Fut>(test: F) -> Requirement
where
    F: FnOnce(Caller) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<bool>> + Send + 'static,
{
    Requirement::new(Rule::Async(Box::new(move |caller, _| test.clone()(caller).boxed())))
}

/// A resource template's `variable` is the caller's own subject, tenant or whatever else `own`
/// reads. A caller who has none is denied. It runs when [`require_variables`] would.
///
/// ```
/// # use mortise_mcp::{Caller, auth::require_own};
/// // For "invoices://{tenant}/{id}":
/// let own_invoices = require_own("tenant", Caller::tenant).label("own tenant");
/// ```
pub fn require_own(
    variable: impl Into<String>,
    own: impl Fn(&Caller) -> Option<&str> + Send + Sync + 'static,
) -> Requirement {
    let variable = variable.into();
    require_variables(move |caller, variables| {
        variables.get(&variable).is_some_and(|value| own(caller) == Some(value))
    })
}

/// The closure accepts the caller for these values of a resource template's variables.
///
/// It runs on read, on subscribe and on each delivery of an update. A list or a completion has no
/// values to check, so there it counts as met. Only templates can have such a requirement.
///
/// ```
/// # use mortise_mcp::auth::require_variables;
/// // For "reports://{team}/{name}":
/// let of_my_teams = require_variables(|caller, variables| {
///     variables.get("team").is_some_and(|team| caller.has_role(team))
/// });
/// ```
pub fn require_variables(
    test: impl Fn(&Caller, &Variables) -> bool + Send + Sync + 'static,
) -> Requirement {
    let rule = Rule::Custom(Box::new(move |caller, variables| {
        let variables = variables.fresh();
        let holds = test(caller, &variables);
        Ok(variables.check_names().map(|()| holds)?)
    }));
    Requirement { reads_variables: true, ..Requirement::new(rule) }
}

/// [`require_variables`] with a closure like that of [`require_async`].
pub fn require_variables_async<F, Fut>(test: F) -> Requirement
where
    F: FnOnce(Caller, Variables) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<bool>> + Send + 'static,
{
    let rule = Rule::Async(Box::new(move |caller, variables| {
        let variables = variables.fresh();
        let holds = test.clone()(caller, variables.clone());
        holds.map(move |holds| variables.check_names().map_err(Into::into).and(holds)).boxed()
    }));
    Requirement { reads_variables: true, ..Requirement::new(rule) }
}

/// `Err` has the part of the requirement that does not hold.
type Judgement<'a> = Result<(), &'a Requirement>;

impl Requirement {
    fn new(rule: Rule) -> Self {
        let parts = rule.parts();
        Self {
            is_async: matches!(rule, Rule::Async(_)) || parts.iter().any(|part| part.is_async),
            reads_variables: parts.iter().any(|part| part.reads_variables),
            rule: Arc::new(rule),
            label: None,
        }
    }

    /// Names the requirement in logs and snapshots, where a closure is otherwise just "custom".
    /// Clients never see the label.
    pub fn label(self, label: impl Into<String>) -> Self {
        Self { label: Some(label.into().into()), ..self }
    }

    pub(super) fn is_async(&self) -> bool {
        self.is_async
    }

    pub(super) fn reads_variables(&self) -> bool {
        self.reads_variables
    }

    /// If there are no variables, the parts that would read them count as met.
    pub(super) async fn judge(
        &self,
        caller: &Caller,
        variables: Option<&Variables>,
    ) -> Judgement<'_> {
        if self.is_async {
            Box::pin(self.judge_later(caller, variables)).await
        } else {
            self.judge_now(caller, variables)
        }
    }

    pub(super) fn judge_now(
        &self,
        caller: &Caller,
        variables: Option<&Variables>,
    ) -> Judgement<'_> {
        let holds = match &*self.rule {
            Rule::User => caller.subject().is_some(),
            Rule::Anonymous => caller.is_anonymous(),
            Rule::Scope(scope) => caller.has_scope(scope),
            Rule::Role(role) => caller.has_role(role),
            Rule::Permission(permission) => caller.has_permission(permission),
            Rule::All(parts) => {
                return parts.iter().try_for_each(|part| part.judge_now(caller, variables));
            }
            Rule::Any(parts) => parts.iter().any(|part| part.judge_now(caller, variables).is_ok()),
            _ if self.reads_variables && variables.is_none() => true,
            Rule::Custom(test) => {
                static NONE: LazyLock<Variables> = LazyLock::new(Variables::default);
                let run = || test(caller, variables.unwrap_or(&NONE));
                self.conclude(catch_unwind(AssertUnwindSafe(run)))
            }
            Rule::Async(_) => false,
        };
        if holds { Ok(()) } else { Err(self) }
    }

    async fn judge_later(&self, caller: &Caller, variables: Option<&Variables>) -> Judgement<'_> {
        match &*self.rule {
            Rule::All(parts) => {
                for part in parts {
                    part.judge(caller, variables).await?;
                }
                Ok(())
            }
            Rule::Any(parts) => {
                for part in parts {
                    if part.judge(caller, variables).await.is_ok() {
                        return Ok(());
                    }
                }
                Err(self)
            }
            Rule::Async(test) if !self.reads_variables || variables.is_some() => {
                let run =
                    async { test(caller.clone(), variables.cloned().unwrap_or_default()).await };
                let holds = self.conclude(AssertUnwindSafe(run).catch_unwind().await);
                if holds { Ok(()) } else { Err(self) }
            }
            _ => self.judge_now(caller, variables),
        }
    }

    /// An error or a panic denies. It is logged here, because nobody would see it otherwise when a
    /// list is being filtered, or when another part of an `any_of` holds.
    fn conclude(&self, outcome: std::thread::Result<Result<bool>>) -> bool {
        let cause = match outcome {
            Ok(Ok(holds)) => return holds,
            Ok(Err(error)) => format!("{self:?} failed: {error}"),
            Err(_) => format!("{self:?} panicked"),
        };
        tracing::error!(?cause, "a requirement could not be judged, so it denies");
        false
    }

    /// The scopes that are worth asking for when this does not hold.
    #[cfg(feature = "http")]
    pub(super) fn scopes(&self) -> Vec<String> {
        let of_parts = self.rule.parts().iter().map(Self::scopes);
        match &*self.rule {
            Rule::Scope(scope) => vec![scope.clone()],
            Rule::Any(_) => {
                of_parts.into_iter().find(|scopes| !scopes.is_empty()).unwrap_or_default()
            }
            _ => of_parts.flatten().collect(),
        }
    }

    /// Stable JSON, for snapshots.
    pub(super) fn describe(&self) -> Value {
        let parts = || self.rule.parts().iter().map(Self::describe).collect::<Value>();
        let rule = match &*self.rule {
            Rule::User => json!("user"),
            Rule::Anonymous => json!("anonymous"),
            Rule::Scope(scope) => json!({ "scope": scope }),
            Rule::Role(role) => json!({ "role": role }),
            Rule::Permission(permission) => json!({ "permission": permission }),
            Rule::All(_) => json!({ "allOf": parts() }),
            Rule::Any(_) => json!({ "anyOf": parts() }),
            Rule::Custom(_) | Rule::Async(_) => json!("custom"),
        };
        match &self.label {
            Some(label) => json!({ "label": label, "rule": rule }),
            None => rule,
        }
    }
}

impl Rule {
    fn parts(&self) -> &[Requirement] {
        match self {
            Self::All(parts) | Self::Any(parts) => parts,
            _ => &[],
        }
    }
}

impl fmt::Debug for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.label, &*self.rule) {
            (Some(label), _) => write!(f, "`{label}`"),
            (_, Rule::User) => f.write_str("require_user()"),
            (_, Rule::Anonymous) => f.write_str("require_anonymous()"),
            (_, Rule::Scope(scope)) => write!(f, "require_scope({scope})"),
            (_, Rule::Role(role)) => write!(f, "require_role({role})"),
            (_, Rule::Permission(permission)) => write!(f, "require_permission({permission})"),
            (_, Rule::All(parts)) => write!(f, "all_of({parts:?})"),
            (_, Rule::Any(parts)) => write!(f, "any_of({parts:?})"),
            (_, Rule::Custom(_) | Rule::Async(_)) => f.write_str("an unlabelled closure"),
        }
    }
}

//! The settings of the `serve` command. Each is a flag and a `MORTISE_*` variable.
//!
//! To add a setting, add a row to [`TABLE`] and read it where it takes effect. The limits need no
//! row here: `Limits` lists them itself.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use clap::{Arg, ArgAction, ArgMatches};

use crate::Limits;
use crate::cli::matches::{self, is_set, levels};

const PREFIX: &str = "MORTISE_";

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Switch,
    /// With the value's name in the help.
    One(&'static str),
    /// Separated by commas, or in several flags.
    List(&'static str),
    /// A variable only, since other users of a machine can read a process's arguments.
    Secret,
}

use Form::{List, One, Secret, Switch};

/// A heading in the help, and under it each setting's name, form and help.
type Section = (&'static str, &'static [(&'static str, Form, &'static str)]);

#[rustfmt::skip]
const TABLE: &[Section] = &[
    ("HTTP", &[
        ("http", One("ADDR"), "Serve HTTP on this address, such as 127.0.0.1:8080, instead of stdio"),
        ("path", One("PATH"), "Where the endpoint is [default: /mcp]"),
        ("allow-hosts", List("A,B"), "More names for the Host header, such as mcp.example.com"),
        ("allow-origins", List("A,B"), "Origins whose pages may call, such as https://app.example.com"),
        ("without-sessions", Switch, "Give legacy clients no session, on a host that keeps no state"),
    ]),
    ("Callers", &[
        ("tokens", One("FILE"), "Require bearer tokens from this JSON file"),
        ("issuer", One("URL"), "Require tokens from this OAuth issuer"),
        ("resource", One("URL"), "This server's URL as clients see it [default: http://ADDR/mcp]"),
        ("audiences", List("A,B"), "More audiences that tokens may name"),
        ("advertise-scopes", List("A,B"), "The scopes that clients are told to ask the issuer for"),
        ("introspect-as", One("CLIENT_ID"), "Ask the issuer about opaque tokens as this client"),
        ("introspection-secret", Secret, "The secret of the client in --introspect-as"),
        ("allow-unauthenticated", Switch, "Serve beyond loopback with no authenticator"),
        ("unrestricted", Switch, "Let callers who have no scope list use what has scopes"),
    ]),
    ("Operations", &[
        ("probes", Switch, "Answer /healthz and /readyz, and fail readiness before stopping"),
        ("drain-delay", One("TIME"), "How long to go on serving once readiness fails [default: 2s]"),
        ("require-store", Switch, "Fail readiness while the store is down"),
        ("admin", One("ADDR"), "Serve /metrics on this address"),
        ("store", One("URL"), "Share state through this store. A URL with a password goes in the variable"),
        ("store-prefix", One("PREFIX"), "What sets this server's records apart in the store"),
        ("keys", Secret, "Keys from `keygen`, separated by commas. The first seals and all open"),
        ("log-format", One("plain|json"), "How log lines are written [default: plain]"),
        ("log-filter", One("FILTER"), "What is logged, such as warn,mortise_mcp=debug"),
    ]),
];

const LIMITS: &str = "Limits";

/// Settings that have no effect without one of the others named.
const NEEDS: &[(&[&str], &str)] = &[
    (&["path", "allow-hosts", "allow-origins", "without-sessions", "probes"], "http"),
    (&["tokens", "issuer", "allow-unauthenticated", "unrestricted"], "http"),
    (&["drain-delay", "require-store"], "http"),
    (&["resource", "audiences", "advertise-scopes", "introspect-as"], "issuer"),
];

struct Setting {
    name: String,
    form: Form,
    help: String,
    heading: &'static str,
}

impl Setting {
    fn variable(&self) -> String {
        variable(&self.name)
    }
}

fn variable(name: &str) -> String {
    format!("{PREFIX}{}", name.to_uppercase().replace('-', "_"))
}

fn all() -> impl Iterator<Item = Setting> {
    let listed = TABLE.iter().flat_map(|&(heading, rows)| {
        rows.iter().map(move |&(name, form, help)| Setting {
            name: name.into(),
            form,
            help: help.into(),
            heading,
        })
    });
    listed.chain(Limits::settable().map(|limit| Setting {
        name: limit.name.replace('_', "-"),
        form: One(super::limits::value_name(limit)),
        help: without_links(limit.about.trim()),
        heading: LIMITS,
    }))
}

/// A doc comment with its links, as in "[`Storage`](crate::Storage)", reduced to their text.
fn without_links(comment: &str) -> String {
    let mut parts = comment.split("](");
    let first = parts.next().unwrap_or_default();
    let rest = parts.map(|part| part.split_once(')').map_or(part, |(_, after)| after));
    [first].into_iter().chain(rest).collect::<String>().replace('[', "")
}

/// The flags. `long` gives a setting's flag its name, which the author's own flags may have taken.
/// With `in_full` the help shows the limits and each variable too.
pub(in crate::cli) fn args(long: impl Fn(&str) -> String, in_full: bool) -> Vec<Arg> {
    let arg = |setting: Setting| {
        let flag = long(&setting.name);
        let is_minor = setting.heading == LIMITS || flag != setting.name;
        let arg = Arg::new(setting.name.clone()).long(flag).help_heading(setting.heading);
        let arg = match in_full {
            true => arg.help(format!("{} [env: {}]", setting.help, setting.variable())),
            false => arg.help(setting.help).hide(is_minor),
        };
        match setting.form {
            Switch => Some(arg.action(ArgAction::SetTrue)),
            One(value) | List(value) => Some(arg.action(ArgAction::Append).value_name(value)),
            Secret => None,
        }
    };
    all().filter_map(arg).collect()
}

/// The help for the settings that have no flag.
pub(in crate::cli) fn secrets_help() -> String {
    let secrets = all().filter(|setting| setting.form == Secret);
    let lines = secrets.map(|setting| format!("\n  {:30}{}", setting.variable(), setting.help));
    format!("Secrets, which are variables only:{}", lines.collect::<String>())
}

/// One setting as it was given.
pub(in crate::cli) struct Given {
    /// The flag or the variable, for naming it in a message.
    pub(in crate::cli) source: String,
    text: String,
    is_switch: bool,
}

impl Given {
    pub(in crate::cli) fn text(&self) -> &str {
        &self.text
    }

    fn is_flag(&self) -> bool {
        self.source.starts_with("--")
    }

    /// A message that names the setting.
    pub(in crate::cli) fn mistake(&self, cause: impl Display) -> String {
        format!("{}: {cause}", self.source)
    }

    /// `expected` completes "it is not …".
    pub(in crate::cli) fn parse<T: FromStr>(&self, expected: &str) -> Result<T, String> {
        self.text.parse().map_err(|_| self.mistake(format!("{:?} is not {expected}", self.text)))
    }
}

/// The settings that were given, by name.
pub(in crate::cli) struct Settings {
    given: BTreeMap<String, Given>,
    has_read_variables: bool,
}

impl Settings {
    /// Reads the flags from what stood before and after the command.
    pub(in crate::cli) fn from_flags(
        parsed: &ArgMatches,
        long: impl Fn(&str) -> String,
    ) -> Result<Self, String> {
        let mut given = BTreeMap::new();
        for Setting { name, form, .. } in all() {
            let source = format!("--{}", long(&name));
            let values = levels(parsed).flat_map(|level| matches::all(level, &name));
            let values: Vec<_> = values.map(|value| value.trim()).collect();
            let text = match (form, &values[..]) {
                (Switch, _) if levels(parsed).any(|level| is_set(level, &name)) => {
                    "true".to_owned()
                }
                (_, []) => continue,
                (List(_), _) | (_, [_]) => values.join(","),
                _ => return Err(format!("{source} was given more than once")),
            };
            given.insert(name, Given { source, text, is_switch: form == Switch });
        }
        Ok(Self { given, has_read_variables: false })
    }

    /// Adds the variables of the settings that no flag gave. An empty variable counts as unset.
    pub(in crate::cli) fn add_variables(&mut self) -> Result<(), String> {
        self.has_read_variables = true;
        for setting in all() {
            let source = setting.variable();
            let text = std::env::var_os(&source).unwrap_or_default().into_string();
            let text = text.map_err(|_| format!("{source} is not Unicode"))?.trim().to_owned();
            let is_switch = setting.form == Switch;
            let text = match &*text.to_lowercase() {
                "" => continue,
                _ if !is_switch => text,
                "true" | "yes" | "on" | "1" => "true".to_owned(),
                "false" | "no" | "off" | "0" => continue,
                _ => return Err(format!("{source}: {text:?} is neither true nor false")),
            };
            self.given.entry(setting.name).or_insert(Given { source, text, is_switch });
        }
        Ok(())
    }

    /// Refuses settings that would have no effect, or would show a secret.
    pub(in crate::cli) fn check(&self) -> Result<(), String> {
        for (names, needed) in NEEDS.iter().filter(|(_, needed)| self.get(needed).is_none()) {
            if let Some(given) = names.iter().find_map(|name| self.get(name)) {
                let needed = if given.is_flag() { format!("--{needed}") } else { variable(needed) };
                return Err(format!("{} needs {needed}", given.source));
            }
        }
        if let Some(store) = self.get("store").filter(|it| it.is_flag() && has_password(&it.text)) {
            let fix = "other users of the machine can read a flag, so put it in MORTISE_STORE";
            return Err(store.mistake(format!("the URL has a password, and {fix}")));
        }
        match (self.get("tokens"), self.get("issuer")) {
            (Some(a), Some(b)) => Err(format!("give {} or {}, not both", a.source, b.source)),
            _ => Ok(()),
        }
    }

    /// # Panics
    ///
    /// If there is no setting of that name.
    pub(in crate::cli) fn get(&self, name: &str) -> Option<&Given> {
        assert!(all().any(|setting| setting.name == name), "`serve` has no setting `{name}`");
        self.given.get(name)
    }

    /// The items of a list, which is empty if it was not given.
    pub(super) fn items(&self, name: &str) -> impl Iterator<Item = &str> {
        let text = self.get(name).map_or("", Given::text);
        text.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty())
    }

    /// The flag or variable that gave a setting, or else its flag.
    pub(super) fn source(&self, name: &str) -> String {
        self.given.get(name).map_or_else(|| format!("--{name}"), |given| given.source.clone())
    }

    pub(in crate::cli) fn first(&self) -> Option<&Given> {
        self.given.values().next()
    }

    /// The arguments that give these settings again.
    pub(in crate::cli) fn as_arguments(&self) -> impl Iterator<Item = String> {
        self.given.values().map(|given| match given.is_switch {
            true => given.source.clone(),
            false => format!("{}={}", given.source, given.text),
        })
    }

    /// The `MORTISE_*` variables that are no setting, and so may be misspelt.
    pub(super) fn unknown_variables(&self) -> Vec<String> {
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let ours = names.filter(|name| self.has_read_variables && name.starts_with(PREFIX));
        ours.filter(|name| all().all(|setting| setting.variable() != *name)).collect()
    }
}

/// Whether a URL has a password, before its host or in its query.
fn has_password(url: &str) -> bool {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    place.rsplit_once('@').is_some_and(|(user, _)| user.contains(':')) || query.contains("pass")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_has_each_setting() {
        let page = include_str!("../../../docs/serving.md");
        for setting in all().filter(|setting| setting.heading != LIMITS) {
            let named = match setting.form {
                Secret => format!("`{}`", setting.variable()),
                _ => format!("`--{}", setting.name),
            };
            assert!(page.contains(&named), "{named}");
        }
    }
}

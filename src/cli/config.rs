//! `config`: the JSON with which a host starts this binary, or connects to it over HTTP.

use clap::ArgMatches;
use serde_json::{Map, Value, json};

use super::exit::{Exit, failed, mistaken};
use super::matches::{all, one};
use super::output::{Out, say};
use super::serve::settings::Settings;
use crate::Server;

#[derive(Clone, Copy)]
pub(super) struct Host {
    pub(super) name: &'static str,
    file: &'static str,
    key: &'static str,
    /// What opens a reference to one of the host's variables. The host that has none also knows no
    /// `type` and no remote entries.
    variable: Option<&'static str>,
}

pub(super) const HOSTS: [Host; 4] = [
    Host { name: "claude-code", file: ".mcp.json", key: "mcpServers", variable: Some("${") },
    Host {
        name: "claude-desktop",
        file: "claude_desktop_config.json",
        key: "mcpServers",
        variable: None,
    },
    Host { name: "cursor", file: ".cursor/mcp.json", key: "mcpServers", variable: Some("${env:") },
    Host { name: "vscode", file: ".vscode/mcp.json", key: "servers", variable: Some("${env:") },
];

/// Where the host finds the token for a server that has `--tokens`, unless `--token-env` says.
const TOKEN_VARIABLE: &str = "MCP_TOKEN";

impl Host {
    /// Text that the host replaces with the value of its variable `name`.
    fn reference(&self, name: &str) -> Result<String, Exit> {
        check_name(name)?;
        let cannot = || format!("{} cannot pass on its variables: write {name}=VALUE", self.name);
        Ok(format!("{}{name}}}", self.variable.ok_or_else(|| mistaken(cannot()))?))
    }
}

/// `own_flags` are the author's flags that were given.
pub(super) fn run(
    server: &Server,
    given: &ArgMatches,
    own_flags: &[String],
    settings: &Settings,
    out: &mut Out,
) -> Result<(), Exit> {
    let name = one::<String>(given, "HOST");
    let host = HOSTS.iter().find(|host| host.name == name).expect("clap has checked the name");
    let entry = match all(given, "URL").next().cloned().or_else(|| url(settings)) {
        Some(url) => remote(host, &url, given, settings)?,
        None => local(host, given, own_flags, settings)?,
    };
    say(&format!("Merge this into {}:", host.file));
    out.json(&json!({host.key: {server.name(): entry}}))
}

/// Where a server with these settings is reached, if it serves HTTP.
fn url(settings: &Settings) -> Option<String> {
    let text = |name| settings.get(name).map(|given| given.text());
    let address = match text("http")?.rsplit_once(':') {
        Some(("0.0.0.0" | "[::]", port)) => format!("localhost:{port}"),
        _ => text("http")?.to_owned(),
    };
    let own = format!("http://{address}{}", text("path").unwrap_or("/mcp"));
    Some(text("resource").map_or(own, str::to_owned))
}

fn remote(host: &Host, url: &str, given: &ArgMatches, settings: &Settings) -> Result<Value, Exit> {
    if !url.starts_with("http://") && !url.starts_with("https://") {
        return Err(mistaken(format!("{url:?} is not a URL such as https://mcp.example.com/mcp")));
    }
    if host.variable.is_none() {
        return Err(mistaken(format!(
            "{} holds only servers that the host starts: add {url} as a custom connector in the \
             host's settings",
            host.file
        )));
    }
    if all(given, "env").next().is_some() {
        return Err(mistaken("--env is for a server that the host starts, not for one at a URL"));
    }
    let mut entry = json!({"type": "http", "url": url});
    let named = all(given, "token-env").last().map(String::as_str);
    if let Some(name) = named.or(settings.get("tokens").map(|_| TOKEN_VARIABLE)) {
        entry["headers"] = json!({"Authorization": format!("Bearer {}", host.reference(name)?)});
    }
    Ok(entry)
}

fn local(
    host: &Host,
    given: &ArgMatches,
    own_flags: &[String],
    settings: &Settings,
) -> Result<Value, Exit> {
    if all(given, "token-env").next().is_some() {
        return Err(mistaken("--token-env is for a server at a URL: give the URL after the host"));
    }
    if own_flags.iter().any(|flag| flag == "--http") {
        say("warning: this entry is for stdio. To connect over HTTP, give the URL after the host.");
    }
    let binary = std::env::current_exe()
        .map_err(|error| failed(format!("cannot find this binary's path: {error}")))?;
    let binary = binary.to_str().ok_or_else(|| failed("this binary's path is not Unicode"))?;
    let mut env = Map::new();
    for variable in all(given, "env") {
        match variable.split_once('=') {
            Some((name, value)) => env.insert(check_name(name)?.to_owned(), value.into()),
            None => env.insert(variable.clone(), host.reference(variable)?.into()),
        };
    }
    if let Some(flag) = own_flags.iter().find(|it| it.starts_with("--") && it.ends_with("-env"))
        && env.is_empty()
    {
        say(&format!("note: a host may not pass on the variable of {flag}. Add --env NAME."));
    }
    // Only `serve` reads the variables that are Mortise's settings.
    let serve = env.keys().any(|name| name.starts_with("MORTISE_")).then(|| "serve".to_owned());
    let arguments = own_flags.iter().cloned().chain(serve).chain(settings.as_arguments());
    let mut entry = json!({"command": binary, "args": arguments.collect::<Vec<_>>()});
    if !env.is_empty() {
        entry["env"] = env.into();
    }
    if host.variable.is_some() {
        entry["type"] = "stdio".into();
    }
    Ok(entry)
}

fn check_name(name: &str) -> Result<&str, Exit> {
    match !name.is_empty() && name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_') {
        true => Ok(name),
        // It is not quoted, since it may be a secret that was given in place of its name.
        false => Err(mistaken("a variable's name has only letters, digits and `_`")),
    }
}

//! Serves an OpenAPI description as MCP tools, from the command line.

use std::io::Write;
use std::process::ExitCode;

use bytesize::ByteSize;
use mortise_mcp::{Cli, Result, Server};
use mortise_openapi::{Api, Description, Writes};
use mortise_upstream::{Grant, OAuthClient, Secret};
use schemars::JsonSchema;
use serde::Deserialize;

const NAME: &str = env!("CARGO_PKG_NAME");
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Under the default limits of the widely used hosts.
const RESULT_SIZE: usize = 32_000;

/// Serves the operations of an OpenAPI description as MCP tools. With no command and no --http it
/// serves stdio.
#[derive(Deserialize, JsonSchema)]
struct Flags {
    /// The description: Swagger 2.0 or OpenAPI 3, as JSON or YAML
    #[schemars(title = "FILE_OR_URL")]
    spec: String,
    /// Where the API is, with any path that all operations share [default: the description's first
    /// server]
    #[schemars(title = "URL")]
    base_url: Option<String>,
    /// Set a variable of the description's server URLs
    #[serde(default)]
    #[schemars(title = "NAME=VALUE")]
    server_variable: Vec<String>,
    /// Let references lead into this folder or below this URL, besides the description's own
    #[serde(default)]
    #[schemars(title = "DIR_OR_URL")]
    allow_refs: Vec<String>,
    /// Serve only operations with this name, tag or path. * stands for any text
    #[serde(default)]
    #[schemars(title = "PATTERN")]
    include: Vec<String>,
    /// Leave out operations with this name, tag or path
    #[serde(default)]
    #[schemars(title = "PATTERN")]
    exclude: Vec<String>,
    /// What to do with operations that may change something [default: off]
    #[schemars(title = "MODE")]
    writes: Option<WriteMode>,
    /// Send this header with the value of this environment variable
    #[serde(default)]
    #[schemars(title = "NAME=VARIABLE")]
    header_env: Vec<String>,
    /// Send the value of this environment variable as the description's security scheme says
    #[serde(default)]
    #[schemars(title = "SCHEME=VARIABLE")]
    credential_env: Vec<String>,
    /// Exchange each caller's token at the issuer as this client, whose secret is in
    /// EXCHANGE_SECRET
    #[schemars(title = "CLIENT_ID")]
    exchange_as: Option<String>,
    /// The audience to ask for in the exchange
    #[schemars(title = "AUDIENCE")]
    exchange_audience: Option<String>,
    /// Send credentials over plain HTTP to an API that is not on loopback
    allow_http: bool,
    /// Hide each tool from callers who lack the OAuth scopes of its operation
    scopes_as_guards: bool,
    /// Give tools the output schemas of the description, and enforce them
    output_schemas: bool,
    /// How long a call may wait for the API [default: 30s]
    #[schemars(title = "TIME")]
    api_timeout: Option<String>,
    /// The most that is read of one reply from the API [default: 16MiB]
    #[schemars(title = "SIZE")]
    api_response_size: Option<String>,
    /// List a tool that searches the operations and two that call them, instead of every operation
    search: bool,
    /// Cut larger results, and keep their rest to be read in pages. 0 cuts nothing [default: 32000]
    #[schemars(title = "SIZE")]
    result_size: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum WriteMode {
    Off,
    Confirm,
    Allow,
}

#[tokio::main]
async fn main() -> ExitCode {
    let cli = Cli::<Flags>::parse(NAME, VERSION);
    match server(&cli).await {
        Ok(server) => cli.run(&server).await,
        Err(error) => {
            say(&format!("error: {error}"));
            ExitCode::from(2)
        }
    }
}

async fn server(cli: &Cli<Flags>) -> Result<Server> {
    let flags = cli.flags();
    let description = Description::load_allowing(&flags.spec, &flags.allow_refs).await?;
    let mut builder = Server::builder(NAME, VERSION, ());
    if let Some(title) = description.title() {
        builder = builder.title(title.chars().take(200).collect::<String>());
    }
    if flags.search {
        builder = builder.search();
    }
    let result_size = flags.result_size.as_ref().map(|text| size("--result-size", text));
    if let size @ 1.. = result_size.transpose()?.unwrap_or(RESULT_SIZE) {
        builder = builder.result_size(size);
    }
    let api = with_credentials(
        with_choices(Api::new(description), flags)?,
        flags,
        cli.setting("issuer"),
    )?;
    let import = api.import()?;
    say(&import.to_string());
    if import.writes_left_out() > 0 && flags.writes.is_none() {
        say("To serve writes too, add --writes confirm or --writes allow.");
    }
    Ok(builder.routes(import.upstream().routes()).group(import.into_group()).build()?)
}

fn with_choices(mut api: Api, flags: &Flags) -> Result<Api> {
    api = flags.base_url.iter().fold(api, Api::base_url);
    api = flags.include.iter().fold(api, Api::include);
    api = flags.exclude.iter().fold(api, Api::exclude);
    if let Some(text) = &flags.api_timeout {
        let time = humantime::parse_duration(text).ok().filter(|it| !it.is_zero());
        let mistake = || format!("--api-timeout: {text:?} is not a time such as 500ms or 30s");
        api = api.timeout(time.ok_or_else(mistake)?);
    }
    if let Some(text) = &flags.api_response_size {
        api = api.response_size(size("--api-response-size", text)?);
    }
    for pair in &flags.server_variable {
        let (name, value) = pair.split_once('=').ok_or("--server-variable takes NAME=VALUE")?;
        api = api.server_variable(name, value);
    }
    if flags.scopes_as_guards {
        api = api.scopes_as_guards();
    }
    if flags.output_schemas {
        api = api.output_schemas();
    }
    Ok(api.writes(match flags.writes {
        None | Some(WriteMode::Off) => Writes::Off,
        Some(WriteMode::Confirm) => Writes::Confirm,
        Some(WriteMode::Allow) => Writes::Allow,
    }))
}

fn with_credentials(mut api: Api, flags: &Flags, issuer: Option<&str>) -> Result<Api> {
    for pair in &flags.header_env {
        let (name, value) = from_environment("--header-env", pair)?;
        api = api.header(name, value);
    }
    for pair in &flags.credential_env {
        let (scheme, secret) = from_environment("--credential-env", pair)?;
        api = api.credential(scheme, secret);
    }
    let grant = match (&flags.exchange_as, issuer) {
        (Some(client_id), Some(issuer)) => {
            let client =
                OAuthClient::discover(issuer, client_id).secret(Secret::env("EXCHANGE_SECRET"));
            Some(
                flags.exchange_audience.iter().fold(Grant::token_exchange(client), Grant::audience),
            )
        }
        (Some(_), None) => return Err("--exchange-as needs --http and --issuer".into()),
        (None, _) if flags.exchange_audience.is_some() => {
            return Err("--exchange-audience needs --exchange-as".into());
        }
        (None, _) => None,
    };
    let allows_http = flags.allow_http;
    if grant.is_none() && !allows_http {
        return Ok(api);
    }
    Ok(api.upstream("API", move |builder| {
        let builder = grant.into_iter().fold(builder, |it, grant| it.grant(grant));
        if allows_http { builder.allow_http() } else { builder }
    }))
}

fn size(flag: &str, text: &str) -> Result<usize> {
    let bytes = text.parse::<ByteSize>().ok().and_then(|it| it.as_u64().try_into().ok());
    Ok(bytes.ok_or_else(|| format!("{flag}: {text:?} is not a size such as 32000 or 8MiB"))?)
}

/// The name in `NAME=VARIABLE`, and the value of the variable. A mistake repeats only what could be
/// the name of a variable, since people give the secret itself.
fn from_environment<'a>(flag: &str, pair: &'a str) -> Result<(&'a str, String)> {
    let (name, variable) =
        pair.split_once('=').ok_or_else(|| format!("{flag} takes NAME=VARIABLE"))?;
    match std::env::var(variable).ok().filter(|it| !it.trim().is_empty()) {
        Some(value) => Ok((name.trim(), value)),
        None if variable
            .bytes()
            .all(|it| it.is_ascii_uppercase() || it.is_ascii_digit() || it == b'_') =>
        {
            Err(format!("{flag} {name}: set the environment variable {variable}").into())
        }
        None => {
            Err(format!("{flag} {name}: no environment variable has the name after `=`").into())
        }
    }
}

/// `eprintln!` would panic if a host had closed standard error.
fn say(text: &str) {
    let _closed = writeln!(std::io::stderr(), "{text}");
}

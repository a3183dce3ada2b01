//! Runs the command line in a child: this test binary, whose one test here turns into it when
//! `ARGUMENTS` is set.

use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use http::Response;
use mortise_mcp::{Caller, Cli, Json, Routes, Server, Storage, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::toolkit::{diff, fixture, types};

static STORAGE: OnceLock<Storage> = OnceLock::new();

const ARGUMENTS: &str = "TOOLKIT_ARGUMENTS";

/// A shop to try commands on.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Flags {
    /// Serve tools with the schemas in this file instead.
    #[schemars(title = "FILE")]
    schemas: Option<PathBuf>,
    /// Serve this edition of the guarded catalogue instead.
    #[schemars(range(min = 1, max = 2))]
    edition: Option<u8>,
    /// Serve the catalogue of types instead.
    #[serde(default, skip_serializing)]
    types: bool,
    /// Reject unknown arguments.
    #[serde(default, skip_serializing)]
    picky: bool,
    /// Serve one wordy tool, through search and in pages.
    #[serde(default, skip_serializing)]
    wordy: bool,
    as_clerk: bool,
    tag: Vec<String>,
    /// This has the name of one of `serve`'s settings.
    path: Option<String>,
}

#[test]
fn help_shows_the_commands_and_the_authors_flags() {
    if let Ok(arguments) = std::env::var(ARGUMENTS) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let status = runtime.block_on(main(serde_json::from_str(&arguments).unwrap()));
        drop(runtime);
        std::process::exit((0..=255).find(|it| ExitCode::from(*it) == status).unwrap().into());
    }
    let help = run(&["--help"]).succeeds();
    for part in ["A shop to try commands on.", "snapshot", "--schemas <FILE>", "--as-clerk"] {
        assert!(help.contains(part), "{help}");
    }
    assert_eq!(run(&["--version"]).succeeds(), "shop 2.0.0\n");
}

async fn main(arguments: Vec<String>) -> ExitCode {
    let cli =
        Cli::<Flags>::parse_from("shop", "2.0.0", ["shop".into()].into_iter().chain(arguments));
    let flags = cli.flags().clone();
    let caller = Caller::user("ada").with_roles(flags.as_clerk.then_some("clerk"));
    let server = if let Some(file) = &flags.schemas {
        fixture::of_schemas(&serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap())
    } else if flags.types {
        types::server()
    } else if flags.picky {
        fixture::builder(&Default::default()).reject_unknown_arguments().build().unwrap()
    } else if flags.wordy {
        let builder = Server::builder("shop", "2.0.0", ()).result_size(1_000);
        #[cfg(feature = "search")]
        let builder = builder.search();
        builder.tool(Tool::new("talk", async || "word ".repeat(1_000))).build().unwrap()
    } else if let Some(edition) = flags.edition {
        diff::edition(edition == 2)
    } else {
        let flags = Tool::new("flags", move || std::future::ready(Json(flags.clone())));
        let block = Tool::new("block", async || drop(tokio::task::spawn_blocking(sleep_for_ever)));
        let hours = Routes::new().get("/opening-hours", async |_, _| Ok(Response::new("Always.")));
        let hours = hours.get("/sign", async |_, _| {
            let sign: Option<String> = STORAGE.get().unwrap().get("sign").await?;
            Ok(Response::new(sign.unwrap_or_default()))
        });
        fixture::builder(&Default::default()).tool(flags).tool(block).routes(hours).build().unwrap()
    };
    // A handle that is older than the settings of `serve`.
    let storage = STORAGE.get_or_init(|| server.storage());
    storage.put("sign", "Open.", Duration::from_secs(600)).await.unwrap();
    cli.caller(caller).run(&server).await
}

fn sleep_for_ever() {
    std::thread::sleep(Duration::MAX);
}

pub(crate) fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["help_shows_the_commands_and_the_authors_flags", "--nocapture", "--quiet"]);
    command.env(ARGUMENTS, serde_json::to_string(arguments).unwrap()).stdin(Stdio::null());
    command
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) status: i32,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
}

pub(crate) fn run(arguments: &[&str]) -> Ran {
    Ran::of(command(arguments).output().unwrap())
}

impl Ran {
    pub(crate) fn of(output: std::process::Output) -> Self {
        let stdout = output.stdout.strip_prefix(b"\nrunning 1 test\n").unwrap().to_vec();
        let stderr = String::from_utf8(output.stderr).unwrap();
        Self { status: output.status.code().unwrap(), stdout, stderr }
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8(self.stdout.clone()).unwrap()
    }

    #[track_caller]
    pub(crate) fn succeeds(&self) -> String {
        assert_eq!(self.status, 0, "{}{}", self.text(), self.stderr);
        self.text()
    }

    #[track_caller]
    pub(crate) fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.succeeds()).unwrap()
    }

    #[track_caller]
    pub(crate) fn fails(&self, status: i32, cause: &str) {
        assert_eq!((self.status, &*self.text()), (status, ""), "{}", self.stderr);
        assert!(self.stderr.contains(cause), "{}", self.stderr);
    }
}

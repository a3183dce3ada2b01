//! The binary, driven from outside.

use std::process::Stdio;

use axum::response::IntoResponse;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use crate::support::{Mock, assert_has};

const PETS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/descriptions/pets.yaml");

fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mortise-openapi"));
    command
        .args(["--spec", PETS])
        .args(arguments)
        .env("PETS_KEY", "token 0123\n")
        .kill_on_drop(true);
    command
}

/// The status, standard output and standard error.
async fn run(arguments: &[&str]) -> (i32, String, String) {
    let output = command(arguments).output().await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn request(method: &str, mut params: Value) -> String {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string()
}

fn get_pet() -> String {
    request("tools/call", json!({"name": "pets_get", "arguments": {"id": 7}}))
}

#[tokio::test]
async fn writes_are_off_and_counted_until_a_flag_turns_them_on() {
    let (status, tools, report) = run(&["list"]).await;
    assert!(status == 0 && tools.contains("pets_get") && !tools.contains("put_pets_id"), "{tools}");
    assert_has(report, "Left out 1 operation because writes are off.");

    let (_, tools, _) =
        run(&["--writes", "confirm", "--include", "/pets/*", "--exclude", "*_get", "list"]).await;
    assert!(!tools.contains("pets_get") && tools.contains("put_pets_id"), "{tools}");
}

#[tokio::test]
async fn with_no_command_it_serves_stdio_and_sends_the_header_from_the_environment() {
    let mock = Mock::start().await;
    let mut server = command(&["--base-url", &mock.url, "--header-env", "Authorization=PETS_KEY"]);
    let mut server =
        server.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    server.stdin.as_mut().unwrap().write_all(format!("{}\n", get_pet()).as_bytes()).await.unwrap();
    let line =
        BufReader::new(server.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(&line).unwrap()["result"]["structuredContent"],
        json!({})
    );
    let received = mock.only();
    assert_eq!(
        (&*received.target, received.header("authorization")),
        ("/pets/7", Some("token 0123"))
    );
}

#[tokio::test]
async fn a_size_and_a_time_are_written_with_their_units() {
    let mock = Mock::answering(|_| "a".repeat(2_000).into_response()).await;
    let limits = ["--api-timeout", "1m", "--api-response-size", "1KiB", "--result-size", "32KiB"];
    let call = ["--base-url", &mock.url, "call", "pets_get", "id=7"];
    let (_, output, error) = run(&[&limits[..], &call].concat()).await;
    assert_has(output + &error, "over 1024 bytes");
}

#[tokio::test]
async fn a_mistake_names_its_flag_and_repeats_no_secret() {
    for (arguments, cause) in [
        (&["--header-env", "X-Key=UNSET_KEY"][..], "set the environment variable UNSET_KEY"),
        (&["--header-env", "X-Key=hush"], "no environment variable has the name"),
        (&["--header-env", "X-Key: hush"], "--header-env takes NAME=VARIABLE"),
        (&["--base-url", "https://ada:hush@127.0.0.1"], "bad base URL"),
        (&["--exchange-as", "me"], "--exchange-as needs --http and --issuer"),
        (&["--writes", "maybe"], "writes"),
        (&["--api-timeout", "5"], "--api-timeout: \"5\" is not a time"),
        (&["--result-size", "much"], "--result-size: \"much\" is not a size"),
    ] {
        let (status, _, error) = run(&[arguments, &["list"]].concat()).await;
        assert_has(&error, cause);
        assert!(status == 2 && !error.contains("hush"), "{error}");
    }
}

#[tokio::test]
async fn over_http_the_callers_token_is_exchanged_and_none_of_its_headers_go_upstream() {
    let address =
        std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let resource = format!("http://{address}/mcp");
    let issuer = Mock::answering(move |request| {
        let url = format!("http://{}", request.header("host").unwrap());
        let answer = match &*request.target {
            "/token" => json!({"access_token": "exchanged", "token_type": "Bearer", "expires_in": 600,
                "issued_token_type": "urn:ietf:params:oauth:token-type:access_token"}),
            "/introspect" => json!({"active": true, "sub": "ada", "aud": resource, "iss": url, "exp": 4_000_000_000_u64}),
            "/keys" => json!({"keys": []}),
            _ => json!({"issuer": url, "token_endpoint": format!("{url}/token"), "jwks_uri": format!("{url}/keys"),
                "introspection_endpoint": format!("{url}/introspect")}),
        };
        axum::Json(answer).into_response()
    })
    .await;
    let mock = Mock::start().await;
    let mut server =
        command(&["--base-url", &mock.url, "--http", &address, "--issuer", &issuer.url]);
    server.args(["--introspect-as", "me", "--exchange-as", "me"]).stderr(Stdio::null());
    let mut server = server
        .env("MORTISE_INTROSPECTION_SECRET", "a")
        .env("EXCHANGE_SECRET", "b")
        .spawn()
        .unwrap();
    let mut connection = loop {
        assert_eq!(server.try_wait().unwrap(), None);
        match tokio::net::TcpStream::connect(&address).await {
            Ok(connection) => break connection,
            Err(_) => tokio::time::sleep(std::time::Duration::from_millis(20)).await,
        }
    };
    let body = get_pet();
    let message = format!(
        "POST /mcp HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\nContent-Type: application/json\r\n\
         Accept: application/json, text/event-stream\r\nMCP-Protocol-Version: 2026-07-28\r\n\
         Mcp-Method: tools/call\r\nMcp-Name: pets_get\r\nAuthorization: Bearer adas-own\r\n\
         Cookie: a=b\r\nX-Private: c\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    connection.write_all(message.as_bytes()).await.unwrap();
    let mut reply = String::new();
    connection.read_to_string(&mut reply).await.unwrap();
    assert_has(reply, r#""structuredContent":{}"#);

    let exchange = issuer.take().into_iter().find(|it| it.target == "/token").unwrap();
    assert_has(String::from_utf8_lossy(&exchange.body), "subject_token=adas-own");
    let received = mock.only();
    assert_eq!(received.header("authorization"), Some("Bearer exchanged"));
    let mut names: Vec<_> = received.headers.keys().map(|it| it.as_str()).collect();
    names.sort_unstable();
    assert_eq!(names, ["accept", "authorization", "host", "user-agent"]);
}

#[tokio::test]
async fn a_hosts_entry_finds_the_description_from_any_folder() {
    let mut config = Command::new(env!("CARGO_BIN_EXE_mortise-openapi"));
    config.args(["--spec", "tests/descriptions/pets.yaml", "--allow-refs", "http://127.0.0.1:1/"]);
    let entry = config.args(["config", "cursor"]).output().await.unwrap().stdout;
    assert_has(String::from_utf8_lossy(&entry), PETS);
    assert_has(String::from_utf8_lossy(&entry), "\"http://127.0.0.1:1/\"");
}

#[tokio::test]
async fn a_hosts_entry_comes_with_a_hint_to_pass_on_the_secret() {
    let config = ["--header-env", "Key=PETS_KEY", "config", "cursor"];
    assert_has(run(&config).await.2, "Add --env NAME");
    let (_, entry, hint) = run(&[&config[..], &["--env", "PETS_KEY"]].concat()).await;
    assert!(entry.contains("${env:PETS_KEY}") && !hint.contains("--env NAME"), "{hint}");
}

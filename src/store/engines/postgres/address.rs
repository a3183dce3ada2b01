//! Reads a PostgreSQL URL.

use percent_encoding::percent_decode_str;
use tokio_postgres::config::{Config, Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls;

/// Neither the URL nor the parser's complaint is repeated: either could show the password.
const INVALID: &str = "the PostgreSQL URL is not valid: write \
    postgres://user[:password]@host[:port]/database[?sslmode=require], and percent-encode the password";

pub(super) struct Address {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
}

impl Address {
    /// Where to send statements, and where to listen for signals. The option `listen` gives the
    /// latter another host, port and database.
    pub(super) fn pair(url: &str) -> Result<[Self; 2], String> {
        let (start, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
        if !start.starts_with("postgres://") && !start.starts_with("postgresql://") {
            return Err(INVALID.into());
        }
        // The driver would take what follows the first `@` for a host, and a host's name is logged.
        if start.matches('@').count() > 1 {
            return Err(INVALID.into());
        }
        // The driver leaves certificates to us, and does not know libpq's options for them.
        let (mut options, mut roots, mut listener) = (Vec::new(), None, start.to_owned());
        for option in query.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=') {
                Some(("sslmode", "verify-ca" | "verify-full")) => options.push("sslmode=require"),
                Some(("sslrootcert", "system")) => {}
                Some(("sslrootcert", path)) => {
                    roots = Some(percent_decode_str(path).decode_utf8_lossy())
                }
                Some(("listen", place)) => {
                    let login = start.rfind('@').ok_or(INVALID)?;
                    let place = percent_decode_str(place).decode_utf8_lossy();
                    listener = format!("{}@{place}", &start[..login]);
                }
                _ => options.push(option),
            }
        }
        // Whoever names roots wants the server checked, which it could avoid by offering no TLS.
        let has = |name| query.split('&').any(|option| option.starts_with(name));
        if has("sslrootcert=system") && has("sslmode=prefer") {
            return Err("`sslrootcert=system` checks nothing with `sslmode=prefer`".into());
        }
        if has("sslrootcert=") && !has("sslmode=") {
            options.push("sslmode=require");
        }
        // The driver looks for that `@` among the options too.
        let options = options.join("&").replace('@', "%40");
        let parse = |start| Self::parse(&format!("{start}?{options}"), roots.as_deref());
        Ok([parse(start)?, parse(&listener)?])
    }

    fn parse(url: &str, roots: Option<&str>) -> Result<Self, String> {
        let mut config: Config = url.parse().map_err(|_| INVALID)?;
        if config.get_hosts().is_empty() {
            return Err(INVALID.into());
        }
        // Of several hosts, this picks the primary.
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        if config.get_application_name().is_none() {
            config.application_name("mortise");
        }
        let tls = match config.get_ssl_mode() == SslMode::Require || roots.is_some() {
            true => tls::verified(roots),
            false => tls::unverified(),
        };
        Ok(Self { config, tls: tls.map_err(|cause| format!("TLS for PostgreSQL: {cause}"))? })
    }

    /// For the log.
    pub(super) fn describe(&self) -> String {
        let ports = self.config.get_ports();
        let hosts = self.config.get_hosts().iter().enumerate().map(|(index, host)| match host {
            Host::Tcp(name) => {
                format!("{name}:{}", ports.get(index).or(ports.first()).unwrap_or(&5432))
            }
            #[cfg(unix)]
            Host::Unix(folder) => folder.display().to_string(),
        });
        format!("PostgreSQL at {}", hosts.collect::<Vec<_>>().join(","))
    }
}

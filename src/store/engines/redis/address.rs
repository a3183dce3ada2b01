//! Reads the three kinds of Redis URL.

use redis::io::tcp::TcpSettings;
use redis::{ConnectionAddr, ConnectionInfo, ProtocolVersion};

/// Neither the URL nor a parser's complaint is repeated: either could show the password.
pub(super) const INVALID: &str = "the Redis URL is not valid: write \
    redis://[[user]:password@]host[:port][/database], redis+cluster://host:port,… or \
    redis+sentinel://host:port,…/name, with rediss:// for TLS, and percent-encode the password";

pub(super) enum Address {
    Single(ConnectionInfo),
    /// Some of the nodes.
    Cluster(Vec<ConnectionInfo>),
    /// `primary` says how to connect to the server that the sentinels name, apart from its address.
    Sentinel {
        sentinels: Vec<ConnectionInfo>,
        name: String,
        primary: ConnectionInfo,
    },
}

impl Address {
    pub(super) fn parse(url: &str) -> Option<Self> {
        let url = url.trim();
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let Some((scheme, kind @ ("cluster" | "sentinel"))) = scheme.split_once('+') else {
            return server(url).map(Self::Single);
        };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (login, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let servers = |login: &str| -> Option<Vec<_>> {
            hosts
                .split(',')
                .map(|host| server(&format!("{scheme}://{login}{}", host.trim())))
                .collect()
        };
        if kind == "cluster" {
            let nodes = servers(login).filter(|_| matches!(path, "" | "0") && query.is_empty());
            return nodes.map(Self::Cluster);
        }

        let (mut user, mut password) = ("", "");
        for option in query.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=')? {
                ("sentinel_username", value) => user = value,
                ("sentinel_password", value) => password = value,
                _ => return None,
            }
        }
        let (name, database) = path.split_once('/').unwrap_or((path, ""));
        let name = percent_encoding::percent_decode_str(name).decode_utf8().ok()?;
        Some(Self::Sentinel {
            sentinels: servers(&format!("{user}:{password}@"))?,
            name: Some(name.into_owned()).filter(|name| !name.is_empty())?,
            primary: server(&format!("{scheme}://{login}primary/{database}"))?,
        })
    }

    /// The settings of the servers that hold the data.
    pub(super) fn data(&self) -> &ConnectionInfo {
        match self {
            Self::Single(info) | Self::Sentinel { primary: info, .. } => info,
            Self::Cluster(nodes) => &nodes[0],
        }
    }

    pub(super) fn uses_tls(&self) -> bool {
        matches!(self.data().addr(), ConnectionAddr::TcpTls { .. })
    }

    pub(super) fn passwords(&self) -> Vec<String> {
        let sentinel = match self {
            Self::Sentinel { sentinels, .. } => sentinels.first(),
            _ => None,
        };
        let servers = sentinel.into_iter().chain([self.data()]);
        let passwords = servers.filter_map(|server| server.redis_settings().password());
        passwords.filter(|password| !password.is_empty()).map(str::to_owned).collect()
    }

    /// For the log.
    pub(super) fn describe(&self) -> String {
        let list = |servers: &[ConnectionInfo]| {
            servers.iter().map(|server| server.addr().to_string()).collect::<Vec<_>>().join(",")
        };
        match self {
            Self::Single(info) => format!("Redis at {}", info.addr()),
            Self::Cluster(nodes) => format!("Redis Cluster at {}", list(nodes)),
            Self::Sentinel { sentinels, name, .. } => {
                format!("Redis {name:?} of the sentinels at {}", list(sentinels))
            }
        }
    }
}

fn server(url: &str) -> Option<ConnectionInfo> {
    let info: ConnectionInfo = url.parse().ok()?;
    let (_, options) = url.split_once(['?', '#']).unwrap_or_default();
    // An `@` here ends a password, part of which was taken for the host. A host's name is logged.
    let splits_password = options.contains('@');
    // Other clients read these. This one would ignore them, and send the password in the clear.
    let asks_for_tls = options.split('&').any(|option| matches!(option, "ssl=true" | "tls=true"));
    match info.addr() {
        ConnectionAddr::Tcp(..) if splits_password || asks_for_tls => return None,
        ConnectionAddr::TcpTls { .. } if splits_password => return None,
        _ => {}
    }
    let settings = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
    Some(
        info.set_redis_settings(settings)
            .set_tcp_settings(TcpSettings::default().set_nodelay(true)),
    )
}

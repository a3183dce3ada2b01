//! Connects to PostgreSQL, makes its tables, listens for signals and sweeps what has expired.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use deadpool_postgres::Object;
use sha2::{Digest, Sha256};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_postgres::types::Type;
use tokio_postgres::{AsyncMessage, Client};

use super::address::Address;
use super::pool::Pool;
use super::signals::{Joiner, split};
use super::statements::{Postgres, describe, sweep};
use crate::limits::Limits;
use crate::store::engine::Pending;
use crate::store::error::{Result, StoreError};
use crate::store::random;
use crate::store::remote::{Connection, Driver, Inbox};

/// Connections for statements. One more sends signals, and another listens for them.
const POOL: usize = 8;

const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

/// Each moves the tables from the version that is its position to the next.
const MIGRATIONS: [&str; 1] = [include_str!("schema-v1.sql")];

pub(in crate::store) struct PostgresDriver {
    name: String,
    address: Address,
    /// Where to listen for signals.
    listener: Address,
    prefix: String,
    channel: String,
    /// A channel of this process's own, on which it checks that notifications arrive.
    echo_channel: String,
    patience: Duration,
}

/// What a connection has besides its pool.
struct Signals {
    /// Kept out of the pool, so that a check never waits behind other statements.
    sender: Object,
    channel: String,
    echo_channel: String,
    echoes: watch::Receiver<()>,
    _listener: Client,
    /// Listening and sweeping, which end when this is dropped.
    _tasks: JoinSet<()>,
}

impl PostgresDriver {
    pub(in crate::store) fn new(url: &str, prefix: &str, limits: &Limits) -> Result<Self, String> {
        let patience = limits.backend_time;
        let [address, listener] = Address::pair(url)?.map(|mut address| {
            // A host that does not answer must leave time for the next.
            if address.config.get_connect_timeout().is_none() {
                address.config.connect_timeout(patience / 2);
            }
            address
        });
        // A channel's name has at most 63 bytes, and is safe between quotes if it is base64.
        let digest = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(prefix));
        Ok(Self {
            name: address.describe(),
            listener,
            address,
            prefix: prefix.into(),
            channel: format!("mortise_{digest}"),
            echo_channel: format!("mortise_{}", random::id()),
            patience,
        })
    }

    async fn open(&self, inbox: Inbox) -> Result<Postgres<Signals>> {
        let pool = Pool::new(&self.address, POOL + 1, self.patience)?;
        let (migrated, sender) = pool.run(migrate).await?;
        migrated?;

        let mut tasks = JoinSet::new();
        let (listener, echoes) = self.listen(inbox, &mut tasks).await?;
        tasks.spawn(keep_sweeping(pool.clone()));
        let signals = Signals {
            sender,
            channel: self.channel.clone(),
            echo_channel: self.echo_channel.clone(),
            echoes,
            _listener: listener,
            _tasks: tasks,
        };
        let postgres = Postgres { pool, prefix: self.prefix.clone(), extra: signals };
        timeout(self.patience, postgres.check()).await.map_err(|_| {
            StoreError::Unavailable(
                "notifications do not arrive. Behind a pooler in transaction mode, add \
                 `listen=host:port/database` to the URL's options, with a direct way to the database"
                    .into(),
            )
        })??;
        Ok(postgres)
    }

    async fn listen(
        &self,
        inbox: Inbox,
        tasks: &mut JoinSet<()>,
    ) -> Result<(Client, watch::Receiver<()>)> {
        let Address { config, tls } = &self.listener;
        let (client, mut connection) = config.connect(tls.clone()).await.map_err(describe)?;
        let ((echoed, echoes), channel) = (watch::channel(()), self.channel.clone());
        tasks.spawn(async move {
            let mut joiner = Joiner::default();
            while let Some(Ok(message)) = poll_fn(|cx| connection.poll_message(cx)).await {
                let AsyncMessage::Notification(notification) = message else { continue };
                if notification.channel() != channel {
                    echoed.send_replace(());
                } else if let Some(frame) = joiner.push(notification.payload()) {
                    inbox.receive(&frame);
                }
            }
            inbox.close();
        });
        let listen = format!(r#"LISTEN "{}"; LISTEN "{}""#, self.channel, self.echo_channel);
        client.batch_execute(&listen).await.map_err(describe)?;
        Ok((client, echoes))
    }
}

/// Brings the tables to the newest version. Replicas that start together take turns, and tables
/// that are up to date need no right to create anything.
async fn migrate(client: &mut Client) -> Result<()> {
    let steps = async {
        let transaction = client.transaction().await?;
        transaction
            .batch_execute("SELECT pg_advisory_xact_lock(hashtext('mortise_schema'))")
            .await?;
        let has_tables =
            "SELECT FROM pg_class WHERE relname = 'mortise_schema' AND pg_table_is_visible(oid)";
        let mut version = 0_i32;
        if !transaction.query_typed(has_tables, &[]).await?.is_empty() {
            for row in transaction.query_typed("SELECT version FROM mortise_schema", &[]).await? {
                version = row.try_get(0)?;
            }
        }
        for migration in MIGRATIONS.iter().skip(version as usize) {
            transaction.batch_execute(migration).await?;
        }
        transaction.commit().await.map(|()| version)
    };
    match steps.await.map_err(describe)? {
        version if version as usize > MIGRATIONS.len() => Err(StoreError::Unavailable(format!(
            "its tables have version {version}, which is newer than this replica: upgrade it"
        ))),
        _ => Ok(()),
    }
}

async fn keep_sweeping(pool: Pool) {
    loop {
        match sweep(&pool).await {
            Ok(true) => continue,
            Ok(false) => {}
            Err(error) => tracing::debug!(%error, "could not remove expired records"),
        }
        sleep(SWEEP_INTERVAL).await;
    }
}

impl Driver for PostgresDriver {
    fn name(&self) -> &str {
        &self.name
    }

    fn connect(&self, inbox: Inbox) -> Pending<'_, Arc<dyn Connection>> {
        Box::pin(async move { Ok(Arc::new(self.open(inbox).await?) as Arc<dyn Connection>) })
    }
}

impl Signals {
    async fn notify(&self, channel: &str, pieces: &[String]) -> Result<()> {
        let statement = "SELECT count(pg_notify($1, piece)) FROM unnest($2) AS piece";
        let arguments = [(&channel as _, Type::TEXT), (&pieces as _, Type::TEXT_ARRAY)];
        self.sender.query_typed(statement, &arguments).await.map(drop).map_err(describe)
    }
}

impl Connection for Postgres<Signals> {
    fn publish(&self, frames: Vec<Vec<u8>>) -> Pending<'_, ()> {
        let pieces = split(&frames);
        Box::pin(async move { self.extra.notify(&self.extra.channel, &pieces).await })
    }

    /// A standby refuses to notify.
    fn check(&self) -> Pending<'_, ()> {
        Box::pin(async {
            let mut echoes = self.extra.echoes.clone();
            echoes.mark_unchanged();
            self.extra.notify(&self.extra.echo_channel, &[String::new()]).await?;
            echoes
                .changed()
                .await
                .map_err(|_| StoreError::Unavailable("the listener has ended".into()))
        })
    }
}

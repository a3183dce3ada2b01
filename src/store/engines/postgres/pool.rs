//! Lends connections, and cancels a statement that nobody waits for any more.

use std::time::Duration;

use deadpool_postgres::{Manager, Object};
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_postgres::Client;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::Address;
use super::statements::describe;
use crate::store::error::Result;

#[derive(Clone)]
pub(super) struct Pool {
    connections: deadpool_postgres::Pool,
    tls: MakeRustlsConnect,
    patience: Duration,
}

impl Pool {
    pub(super) fn new(address: &Address, size: usize, patience: Duration) -> Result<Self> {
        let manager = Manager::new(address.config.clone(), address.tls.clone());
        let connections = deadpool_postgres::Pool::builder(manager).max_size(size).build();
        Ok(Self { connections: connections.map_err(describe)?, tls: address.tls.clone(), patience })
    }

    /// Runs `work` on a connection, and gives that too. It returns to the pool when it is dropped.
    pub(super) async fn run<T>(
        &self,
        work: impl AsyncFnOnce(&mut Client) -> T,
    ) -> Result<(T, Object)> {
        let connection = self.connections.get().await.map_err(describe)?;
        let mut in_use = InUse { connection: None, pool: self };
        let output = work(in_use.connection.insert(connection)).await;
        Ok((output, in_use.connection.take().expect("it was inserted above")))
    }
}

/// Takes a connection out of its pool if its statement is given up. The network may have cut it, and
/// the next statement would wait behind this one.
struct InUse<'a> {
    connection: Option<Object>,
    pool: &'a Pool,
}

impl Drop for InUse<'_> {
    fn drop(&mut self) {
        let Some(client) = self.connection.take().map(Object::take) else { return };
        let Ok(runtime) = Handle::try_current() else { return };
        // A server process that waits for a lock does not notice a closed socket. Such processes
        // would pile up until the database admits nobody.
        let tls = self.pool.tls.clone();
        runtime.spawn(timeout(self.pool.patience, async move {
            client.cancel_token().cancel_query(tls).await?;
            // A pooler passes the cancellation on only while this connection is open.
            client.batch_execute("").await
        }));
    }
}

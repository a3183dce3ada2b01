//! Projects and deployments in SQLite. Nothing here knows of MCP.
//!
//! All callers share one connection, and get it in the order in which they ask. If a thousand
//! reindexing tasks asked at once, a read would wait behind them all. So such steps queue twice
//! before they ask: behind their own caller's steps, and then behind one step of each other caller.
//! A read then waits for one step at most, and callers who reindex take turns.

use std::collections::HashMap;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Result, bail};
use rusqlite::types::Type;
use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior, params};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use uuid::Uuid;

/// A piece of software that can be deployed.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Project {
    pub id: Uuid,
    pub name: String,
    /// The version that a deployment would ship.
    pub version: String,
    /// Grows by one with each step of reindexing.
    pub index_version: i64,
}

/// One version of a project, shipped to one target.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Deployment {
    pub id: Uuid,
    pub project_id: Uuid,
    pub target: String,
    pub version: String,
    /// When it was shipped, in RFC 3339.
    pub deployed_at: String,
}

/// How much there is of everything.
#[derive(Debug, Serialize, Deserialize)]
pub struct Usage {
    pub projects: i64,
    pub deployments: i64,
}

#[derive(Clone, Debug)]
pub struct Db(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    connection: Arc<Mutex<Connection>>,
    bulk: BulkQueues,
}

// A query that panics leaves nothing half done, since SQLite rolls it back. Tokio's mutex cannot
// know that.
impl UnwindSafe for Db {}
impl RefUnwindSafe for Db {}

/// Tokio's mutexes are taken in order of arrival, so each of these is a queue.
#[derive(Debug, Default)]
struct BulkQueues {
    /// One for each caller who is waiting.
    own: Mutex<HashMap<String, Weak<Mutex<()>>>>,
    shared: Mutex<()>,
}

impl BulkQueues {
    async fn of(&self, caller: &str) -> Arc<Mutex<()>> {
        let mut own = self.own.lock().await;
        own.get(caller).and_then(Weak::upgrade).unwrap_or_else(|| {
            own.retain(|_, queue| queue.strong_count() > 0);
            let queue = Arc::default();
            own.insert(caller.to_owned(), Arc::downgrade(&queue));
            queue
        })
    }
}

impl Db {
    /// A seeded database that SQLite deletes when it is closed.
    pub fn temporary() -> Result<Self> {
        Self::open(Path::new(""))
    }

    /// Opens a database, creating and seeding it if it is new. Several processes may share one.
    pub fn open(path: &Path) -> Result<Self> {
        let mut connection = Connection::open(path)?;
        connection.busy_timeout(Duration::from_secs(30))?;
        let setup = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        match setup.pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0))? {
            0 => setup.execute_batch(include_str!("schema.sql"))?,
            1 => {}
            version => bail!("its format is version {version}, which needs a newer project-tools"),
        }
        setup.commit()?;
        let connection = Arc::new(Mutex::new(connection));
        Ok(Self(Arc::new(Shared { connection, bulk: BulkQueues::default() })))
    }

    pub async fn projects(&self) -> Result<Vec<Project>> {
        self.run(|db| {
            db.prepare("SELECT * FROM projects ORDER BY name")?.query_map([], project)?.collect()
        })
        .await
    }

    pub async fn project(&self, id: Uuid) -> Result<Option<Project>> {
        let query = "SELECT * FROM projects WHERE id = ?";
        self.run(move |db| db.query_row(query, [id.to_string()], project).optional()).await
    }

    pub async fn deployments(&self, project: Uuid) -> Result<Vec<Deployment>> {
        let query = "SELECT * FROM deployments WHERE project_id = ? ORDER BY rowid";
        self.run(move |db| {
            db.prepare(query)?.query_map([project.to_string()], deployment)?.collect()
        })
        .await
    }

    /// A project's newest deployments, newest first, and how many it has in all.
    pub(crate) async fn latest_deployments(
        &self,
        project: Uuid,
        limit: u32,
    ) -> Result<(Vec<Deployment>, u32)> {
        let latest = "SELECT * FROM deployments WHERE project_id = ? ORDER BY rowid DESC LIMIT ?";
        let count = "SELECT count(*) FROM deployments WHERE project_id = ?";
        self.run(move |db| {
            // In a transaction, so that both see the same rows while another replica deploys.
            let (db, id) = (db.transaction()?, project.to_string());
            let mut latest = db.prepare(latest)?;
            let rows = latest.query_map(params![id, limit], deployment)?;
            Ok((rows.collect::<Result<_, _>>()?, db.query_row(count, [id], |row| row.get(0))?))
        })
        .await
    }

    pub async fn deploy(
        &self,
        project: Project,
        target: &'static str,
        key: String,
    ) -> Result<Deployment> {
        let query = "INSERT INTO deployments (id, project_id, target, version, call_key)
                     VALUES (?, ?, ?, ?, ?) RETURNING *";
        self.run(move |db| {
            let (id, project_id) = (Uuid::new_v4().to_string(), project.id.to_string());
            // In a transaction, so that a commit that fails is an error and not a row.
            let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let values = params![id, project_id, target, project.version, key];
            let added = transaction.query_row(query, values, deployment)?;
            transaction.commit().map(|()| added)
        })
        .await
    }

    /// A step for no caller in particular.
    pub async fn reindex_step(&self) -> Result<()> {
        self.reindex_step_for("").await
    }

    /// A step that takes turns with those of other callers.
    pub async fn reindex_step_for(&self, caller: &str) -> Result<()> {
        let own = self.0.bulk.of(caller).await;
        let _own_turn = own.lock().await;
        let _shared_turn = self.0.bulk.shared.lock().await;
        let query = "UPDATE projects SET index_version = index_version + 1";
        self.run(move |db| db.execute(query, []).map(drop)).await
    }

    pub async fn usage(&self) -> Result<Usage> {
        let query = "SELECT (SELECT count(*) FROM projects), (SELECT count(*) FROM deployments)";
        let usage = |row: &Row<'_>| Ok(Usage { projects: row.get(0)?, deployments: row.get(1)? });
        self.run(move |db| db.query_row(query, [], usage)).await
    }

    /// SQLite blocks, so it runs beside the async threads. Waiting for it takes no thread.
    async fn run<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut connection = Arc::clone(&self.0.connection).lock_owned().await;
        Ok(tokio::task::spawn_blocking(move || query(&mut connection)).await??)
    }
}

fn project(row: &Row<'_>) -> rusqlite::Result<Project> {
    Ok(Project {
        id: uuid(row, "id")?,
        name: row.get("name")?,
        version: row.get("version")?,
        index_version: row.get("index_version")?,
    })
}

fn deployment(row: &Row<'_>) -> rusqlite::Result<Deployment> {
    Ok(Deployment {
        id: uuid(row, "id")?,
        project_id: uuid(row, "project_id")?,
        target: row.get("target")?,
        version: row.get("version")?,
        deployed_at: row.get("deployed_at")?,
    })
}

fn uuid(row: &Row<'_>, column: &str) -> rusqlite::Result<Uuid> {
    let unfit = |error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, Box::new(error));
    row.get::<_, String>(column)?.parse().map_err(unfit)
}

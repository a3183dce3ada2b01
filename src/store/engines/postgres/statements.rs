//! The engine's operations as SQL. A record that has expired is ignored until it is swept.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use tokio_postgres::Row;
use tokio_postgres::types::{FromSqlOwned, ToSql, Type};

use super::pool::Pool;
use crate::store::engine::{Engine, History, Pending, Read, Write};
use crate::store::error::{Result, StoreError};
use crate::store::key::{Entry, Index, Key, Table};

/// Expired records that one sweep removes.
const SWEEP: i32 = 500;

const LIVE: &str = "name = $1 AND expires > now()";

/// A restore from a dump writes the row of `mortise_run` in a new transaction, and gives the table of
/// records a new file. A restore of files needs a restart.
const HISTORY: &str = "
    SELECT concat_ws(' ', id, xmin, extract(epoch FROM pg_postmaster_start_time()),
        pg_relation_filenode('mortise_records'))
    FROM mortise_run";

/// The pool for statements, with `extra` for whatever else its driver keeps.
pub(super) struct Postgres<E> {
    pub(super) pool: Pool,
    pub(super) prefix: String,
    pub(super) extra: E,
}

type Argument<'a> = (&'a (dyn ToSql + Sync), Type);

fn text(text: &String) -> Argument<'_> {
    (text, Type::TEXT)
}

/// The driver's own text is only a kind, such as "db error", and the cause is its source.
pub(super) fn describe(error: impl std::error::Error) -> StoreError {
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    StoreError::Unavailable(
        causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}")),
    )
}

async fn query(pool: &Pool, statement: &str, arguments: &[Argument<'_>]) -> Result<Vec<Row>> {
    let (rows, _) = pool.run(async |client| client.query_typed(statement, arguments).await).await?;
    rows.map_err(describe)
}

/// The first column of every row.
async fn column<T: FromSqlOwned>(
    pool: &Pool,
    statement: &str,
    arguments: &[Argument<'_>],
) -> Result<Vec<T>> {
    let rows = query(pool, statement, arguments).await?;
    rows.iter().map(|row| row.try_get(0).map_err(describe)).collect()
}

/// Removes some of what has expired, and returns whether there may be more.
pub(super) async fn sweep(pool: &Pool) -> Result<bool> {
    Ok(column::<bool>(pool, "SELECT mortise_sweep($1)", &[(&SWEEP, Type::INT4)]).await? == [true])
}

/// The time that lies as many seconds ahead as this argument says.
fn ahead(argument: &str) -> String {
    format!("now() + make_interval(secs => {argument})")
}

impl<E> Postgres<E> {
    fn name(&self, name: impl std::fmt::Display) -> String {
        format!("{}:{name}", self.prefix)
    }

    fn entries(&self, table: Table, names: &[String]) -> Vec<Entry> {
        let start = format!("{}:", self.name(table.name()));
        names.iter().filter_map(|name| Entry::parse(name.strip_prefix(&start)?)).collect()
    }
}

impl<E: Send + Sync> Engine for Postgres<E> {
    fn read<'a>(&'a self, key: Key<'a>, how: Read) -> Pending<'a, Option<Bytes>> {
        let select =
            format!("SELECT substring(value FOR $2::int) FROM mortise_records WHERE {LIVE}");
        let (statement, number) = match how {
            Read::Whole => (select, f64::from(1 << 30)),
            Read::UpTo(size) => (select, size as f64),
            Read::Renew(lifetime) => (
                format!(
                    "UPDATE mortise_records SET expires = {} WHERE {LIVE} RETURNING value",
                    ahead("$2")
                ),
                lifetime.as_secs_f64(),
            ),
        };
        Box::pin(async move {
            let name = self.name(key);
            let arguments = [text(&name), (&number, Type::FLOAT8)];
            Ok(column::<Vec<u8>>(&self.pool, &statement, &arguments).await?.pop().map(Bytes::from))
        })
    }

    fn write<'a>(&'a self, key: Key<'a>, write: Write<'a>) -> Pending<'a, bool> {
        let expires = ahead("$4");
        let put = format!(
            "INSERT INTO mortise_records AS old VALUES ($1, $3, {expires})
             ON CONFLICT (name) DO UPDATE SET value = excluded.value, expires = excluded.expires"
        );
        let (statement, old, new, lifetime) = match write {
            Write::Put(new, lifetime) => (put, None, Some(new), Some(lifetime)),
            Write::Create(new, lifetime) => {
                (put + " WHERE old.expires <= now()", None, Some(new), Some(lifetime))
            }
            Write::Replace { old, new, lifetime } => {
                let replace = format!(
                    "UPDATE mortise_records SET value = $3, expires = coalesce({expires}, expires)
                     WHERE {LIVE} AND value = $2"
                );
                (replace, Some(old), Some(new), lifetime)
            }
            Write::Remove(old) => {
                let remove = format!(
                    "DELETE FROM mortise_records WHERE {LIVE} AND ($2 IS NULL OR value = $2)"
                );
                (remove, old, None, None)
            }
        };
        Box::pin(async move {
            let (name, seconds) = (self.name(key), lifetime.map(|time| time.as_secs_f64()));
            let [old, new] = [old, new].map(|value| value.map(|value| &value[..]));
            let arguments: [Argument<'_>; 4] =
                [text(&name), (&old, Type::BYTEA), (&new, Type::BYTEA), (&seconds, Type::FLOAT8)];
            Ok(!query(&self.pool, &(statement + " RETURNING 1"), &arguments).await?.is_empty())
        })
    }

    fn time_left<'a>(
        &'a self,
        keys: &'a [Key<'a>],
        renew: Option<Duration>,
    ) -> Pending<'a, Vec<Option<Duration>>> {
        let found = "name, extract(epoch FROM expires - now())::float8";
        let live = "name = ANY($1) AND expires > now()";
        let statement = match renew {
            Some(_) => {
                let expires = ahead("$2");
                format!(
                    "UPDATE mortise_records SET expires = {expires} WHERE {live} RETURNING {found}"
                )
            }
            None => format!("SELECT {found} FROM mortise_records WHERE {live}"),
        };
        Box::pin(async move {
            let names: Vec<_> = keys.iter().map(|key| self.name(key)).collect();
            let seconds = renew.map(|time| time.as_secs_f64());
            let arguments: [Argument<'_>; 2] =
                [(&names, Type::TEXT_ARRAY), (&seconds, Type::FLOAT8)];
            let rows = query(&self.pool, &statement, &arguments).await?;
            let left = rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?)));
            let left: HashMap<String, f64> =
                left.collect::<Result<_, tokio_postgres::Error>>().map_err(describe)?;
            Ok(names
                .iter()
                .map(|name| Duration::try_from_secs_f64(*left.get(name)?).ok())
                .collect())
        })
    }

    fn list(&self, table: Table) -> Pending<'_, Vec<Entry>> {
        Box::pin(async move {
            // A semicolon is the character after a colon.
            let statement = "SELECT name FROM mortise_records
                WHERE name > $1 || ':' AND name < $1 || ';' AND expires > now()";
            let names = column(&self.pool, statement, &[text(&self.name(table.name()))]).await?;
            Ok(self.entries(table, &names))
        })
    }

    fn index_put<'a>(
        &'a self,
        index: Index,
        entry: &'a Entry,
        due: Duration,
        limit: usize,
    ) -> Pending<'a, bool> {
        Box::pin(async move {
            let statement = format!("SELECT mortise_index_put($1, $2, {}, $4)", ahead("$3"));
            let (name, record) = (self.name(index), self.name(entry.key(index.table())));
            let (due, limit) = (due.as_secs_f64(), i64::try_from(limit).unwrap_or(i64::MAX));
            let arguments =
                [text(&name), text(&record), (&due, Type::FLOAT8), (&limit, Type::INT8)];
            Ok(column::<bool>(&self.pool, &statement, &arguments).await? == [true])
        })
    }

    fn index_remove<'a>(&'a self, index: Index, entry: &'a Entry) -> Pending<'a, ()> {
        Box::pin(async move {
            let (name, record) = (self.name(index), self.name(entry.key(index.table())));
            let statement = "SELECT mortise_index_remove($1, $2)";
            query(&self.pool, statement, &[text(&name), text(&record)]).await.map(drop)
        })
    }

    fn index_len(&self, index: Index) -> Pending<'_, usize> {
        Box::pin(async move {
            let statement = "SELECT size FROM mortise_indexes WHERE name = $1";
            let size =
                column::<i64>(&self.pool, statement, &[text(&self.name(index))]).await?.pop();
            Ok(size.and_then(|size| size.try_into().ok()).unwrap_or(0))
        })
    }

    fn index_due(&self, index: Index, span: Duration, count: usize) -> Pending<'_, Vec<Entry>> {
        Box::pin(async move {
            let statement = format!(
                "SELECT record FROM mortise_entries WHERE index = $1 AND due <= {}
                 ORDER BY due LIMIT {count}",
                ahead("$2")
            );
            let (name, seconds) = (self.name(index), span.as_secs_f64());
            let names =
                column(&self.pool, &statement, &[text(&name), (&seconds, Type::FLOAT8)]).await?;
            Ok(self.entries(index.table(), &names))
        })
    }

    /// Writers to one index wait for each other's commits.
    fn splits_indexes(&self) -> bool {
        true
    }

    fn history<'a>(&'a self, _key: Key<'a>) -> Pending<'a, History> {
        Box::pin(async move {
            loop {
                if let Some(lineage) = column(&self.pool, HISTORY, &[]).await?.pop() {
                    return Ok(History { lineage, ..History::default() });
                }
                let begin = "INSERT INTO mortise_run DEFAULT VALUES ON CONFLICT DO NOTHING";
                query(&self.pool, begin, &[]).await?;
            }
        })
    }
}

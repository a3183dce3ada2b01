//! The engine for PostgreSQL 13 or later.
//!
//! Every operation is one unnamed statement in a transaction of its own, so it also works behind a
//! pooler in transaction mode. Only the connection that listens for signals needs a session.

mod address;
mod connect;
mod pool;
mod signals;
mod statements;
mod tls;

pub(in crate::store) use self::connect::PostgresDriver;

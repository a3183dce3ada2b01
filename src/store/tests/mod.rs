//! What every store must do. Each scenario gets two handles, as two replicas would have.
//!
//! On memory the clock is paused. Elsewhere it is real, so a scenario waits for what must happen,
//! and never counts on being quick.

#[cfg(all(unix, feature = "postgres"))]
mod postgres_only;
#[cfg(all(unix, feature = "redis"))]
mod redis_groups;
#[cfg(all(unix, feature = "redis"))]
mod redis_only;
#[cfg(all(unix, feature = "redis"))]
#[path = "../../../tests/replicas/redis_server.rs"]
mod redis_server;
mod storage;

use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{Instant, sleep, timeout};

use self::storage::*;
use super::engine::Write;
use super::*;
use crate::{Caller, Limits};

const HOUR: Duration = Duration::from_secs(3600);
const SHORT: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(30);

macro_rules! on_every_store {
    ($($scenario:ident,)*) => {
        mod memory {$(
            #[tokio::test(start_paused = true)]
            async fn $scenario() {
                let store = super::memory();
                super::$scenario(store.clone(), store).await;
            }
        )*}

        #[cfg(all(unix, feature = "redis"))]
        on_every_store!(redis, "needs redis-server", redis_server::RedisServer, $($scenario)*);
        #[cfg(all(unix, feature = "redis"))]
        on_every_store!(cluster, "needs redis-server", redis_groups::Cluster, $($scenario)*);
        #[cfg(all(unix, feature = "redis"))]
        on_every_store!(sentinel, "needs redis-server", redis_groups::Watched, $($scenario)*);
        #[cfg(all(unix, feature = "postgres"))]
        on_every_store!(postgres, "needs PostgreSQL", postgres_only::PostgresServer, $($scenario)*);
    };
    ($name:ident, $needs:literal, $module:ident::$server:ident, $($scenario:ident)*) => {
        mod $name {$(
            #[tokio::test]
            #[ignore = $needs]
            async fn $scenario() {
                let server = super::$module::$server::start();
                let open = || super::shared(&server.url(), "test", &super::limits()).unwrap();
                super::$scenario(open(), open()).await;
            }
        )*}
    };
}

on_every_store! {
    a_record_exists_only_for_its_owner_and_table,
    one_of_many_creators_wins,
    concurrent_updates_are_all_applied,
    a_record_expires_even_if_updated,
    a_renewed_record_stays_and_keeps_its_place,
    a_full_table_refuses_and_evicts_nothing,
    concurrent_creators_cannot_overfill_a_table,
    expired_records_give_back_their_places,
    an_unreadable_record_is_an_outage_and_not_an_absence,
    replicas_agree_on_the_epoch,
    a_lease_is_held_until_dropped,
    the_idlest_records_are_found,
    a_log_that_is_taken_over_shuts_out_its_earlier_writer,
    the_agenda_gives_the_tasks_that_are_due,
    large_records_are_read_and_changed_whole,
    signals_reach_the_others_in_order,
    a_value_is_seen_by_its_owner_alone_until_it_expires,
    updates_of_a_value_are_atomic,
    values_are_bounded_in_size_and_number,
    one_holder_of_a_lock_refreshes_while_the_others_wait,
    values_are_sealed_again_before_a_key_is_retired,
    a_value_of_version_1_still_opens,
}

fn limits() -> Limits {
    let limits = Limits::default().backend_time(PATIENCE).lease(Duration::from_secs(3));
    limits.sessions(3, 2).tasks(400, 300).values(6, 4).value_size(1000)
}

fn memory() -> Store {
    StoreSettings::default().open("test", &limits()).unwrap()
}

#[cfg(all(unix, any(feature = "postgres", feature = "redis")))]
fn shared(url: &str, prefix: &str, limits: &Limits) -> Result<Store, String> {
    StoreSettings { url: Some(url.into()), prefix: Some(prefix.into()) }.open("test", limits)
}

fn flow() -> Key<'static> {
    key(Table::Flows, "ada", "one")
}

fn key<'a>(table: Table, owner: &str, id: &'a str) -> Key<'a> {
    Key { table, owner: Caller::user(owner).identity(), id }
}

fn session<'a>(owner: &str, id: &'a str) -> Key<'a> {
    key(Table::Sessions, owner, id)
}

async fn number(store: &Store, key: Key<'_>) -> Option<u32> {
    store.get(key, None).await.unwrap()
}

async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds().await {
        assert!(Instant::now() < deadline, "the condition never held");
        sleep(Duration::from_millis(20)).await;
    }
}

#[cfg(all(unix, any(feature = "postgres", feature = "redis")))]
async fn next_epoch(store: &Store) -> String {
    eventually(async || store.epoch(flow()).await.is_ok()).await;
    store.epoch(flow()).await.unwrap().value
}

/// A member, and what it hears: a signal's text, or "gap".
struct Listener(Member, UnboundedReceiver<String>);

impl Listener {
    async fn join(store: &Store) -> Self {
        let (sender, heard) = unbounded_channel();
        let member = store.join(move |delivery| {
            let _ = sender.send(match delivery {
                Delivery::Signal(signal) => String::from_utf8_lossy(signal).into(),
                Delivery::Gap => "gap".into(),
            });
        });
        eventually(async || member.ready().await.is_ok()).await;
        Self(member, heard)
    }

    async fn next(&mut self) -> String {
        timeout(PATIENCE, self.1.recv()).await.expect("nothing was delivered").unwrap()
    }
}

async fn a_record_exists_only_for_its_owner_and_table(a: Store, b: Store) {
    let ours = session("ada", "one");
    assert!(a.create(ours, &7, HOUR, true).await.unwrap());
    for other in [session("bob", "one"), session("ada", "One"), key(Table::Tasks, "ada", "one")] {
        assert_eq!(number(&b, other).await, None);
        assert_eq!(b.update(other, |n: &mut u32| *n = 0).await.unwrap(), None);
        assert!(!b.remove(other).await.unwrap());
    }
    assert_eq!(number(&b, ours).await, Some(7));
    assert!(b.remove(ours).await.unwrap());
    assert_eq!(number(&a, ours).await, None);
}

async fn one_of_many_creators_wins(a: Store, b: Store) {
    let (flow, stores) = (key(Table::Flows, "ada", "one"), [&a, &b]);
    let create = async |n: u32| stores[n as usize % 2].create(flow, &n, HOUR, true).await.unwrap();
    let won = join_all((0..20).map(create)).await;
    let winners: Vec<u32> = (0..20).filter(|&n| won[n as usize]).collect();
    assert_eq!(winners, [number(&a, flow).await.unwrap()]);
}

async fn concurrent_updates_are_all_applied(a: Store, b: Store) {
    let counter = session("ada", "one");
    a.create(counter, &0, HOUR, true).await.unwrap();
    let add = |store: Store| async move {
        store.update(counter, |n: &mut u32| std::mem::replace(n, *n + 1)).await.unwrap().unwrap()
    };
    let adders = (0..200).map(|n| tokio::spawn(add([&a, &b][n % 2].clone())));
    let mut seen: Vec<u32> = join_all(adders).await.into_iter().map(|n| n.unwrap()).collect();
    seen.sort();
    assert_eq!(seen, Vec::from_iter(0..200));
}

async fn a_record_expires_even_if_updated(a: Store, b: Store) {
    let brief = session("ada", "one");
    a.create(brief, &0, SHORT, true).await.unwrap();
    eventually(async || b.update(brief, |n: &mut u32| *n += 1).await.unwrap().is_none()).await;
    assert_eq!(a.get::<u32>(brief, Some(HOUR)).await.unwrap(), None);
    assert!(a.create(brief, &0, HOUR, true).await.unwrap());
}

async fn a_renewed_record_stays_and_keeps_its_place(a: Store, b: Store) {
    for kept in [session("ada", "one"), session("ada", "two")] {
        eventually(async || {
            a.create(kept, &1, SHORT, true).await.unwrap();
            b.get::<u32>(kept, Some(HOUR)).await.unwrap().is_some()
        })
        .await;
    }
    sleep(3 * SHORT).await;
    let refused = a.create(session("ada", "three"), &1, HOUR, true).await;
    assert!(matches!(refused, Err(StoreError::Full { per_caller: true, .. })), "{refused:?}");
    assert_eq!(number(&a, session("ada", "one")).await, Some(1));
}

async fn a_full_table_refuses_and_evicts_nothing(a: Store, b: Store) {
    let create = async |owner, id, share| b.create(session(owner, id), &1, HOUR, share).await;
    assert!(a.create(session("ada", "1"), &1, HOUR, true).await.unwrap());
    assert!(create("ada", "2", true).await.unwrap());
    assert_eq!(
        create("ada", "3", true).await.unwrap_err().to_string(),
        "Too many sessions: the limit for one caller is 2. \
         Try again later, or raise `Limits::sessions`."
    );
    assert!(a.ensure_room(session("ada", "3"), true).await.is_err());
    a.ensure_room(session("ada", "3"), false).await.unwrap();
    a.ensure_room(flow(), true).await.unwrap();

    assert!(create("ada", "3", false).await.unwrap());
    let refused = create("bob", "1", true).await;
    assert!(matches!(refused, Err(StoreError::Full { per_caller: false, limit: 3, .. })));
    assert!(!create("ada", "1", true).await.unwrap(), "it exists, whether or not there is room");
    for id in ["1", "2", "3"] {
        assert_eq!(number(&a, session("ada", id)).await, Some(1));
    }
    a.remove(session("ada", "1")).await.unwrap();
    assert!(create("bob", "1", true).await.unwrap());
}

async fn concurrent_creators_cannot_overfill_a_table(a: Store, b: Store) {
    let create = async |n: usize| {
        [&a, &b][n % 2].create(session("ada", &n.to_string()), &n, HOUR, false).await.is_ok()
    };
    assert_eq!(join_all((0..40).map(create)).await.iter().filter(|&&made| made).count(), 3);
}

async fn expired_records_give_back_their_places(a: Store, b: Store) {
    // Far more than one sweep clears away, and behind records of another owner.
    let create = async |store: &Store, owner, n: usize, ttl| {
        store.create(key(Table::Tasks, owner, &n.to_string()), &n, ttl, true).await.unwrap()
    };
    join_all((0..100).map(|n| create(&a, "bob", n, SHORT))).await;
    join_all((0..300).map(|n| create(&a, "ada", n, SHORT))).await;
    sleep(3 * SHORT).await;
    assert!(
        join_all((300..600).map(|n| create(&b, "ada", n, HOUR))).await.iter().all(|&made| made)
    );
}

async fn an_unreadable_record_is_an_outage_and_not_an_absence(a: Store, b: Store) {
    // Tasks have a version 2, and sessions do not.
    let newer = session("ada", "one");
    a.write(newer, Write::Create(&"v2:7".into(), HOUR), true).await.unwrap();
    let error = b.get::<u32>(newer, None).await.unwrap_err();
    assert!(error.to_string().contains("unknown format"), "{error}");
    assert!(b.update(newer, |n: &mut u32| *n += 1).await.is_err());
}

async fn replicas_agree_on_the_epoch(a: Store, b: Store) {
    let (first, second) = tokio::try_join!(a.epoch(flow()), b.epoch(flow())).unwrap();
    assert_eq!(first, second);
    assert_eq!(a.epoch(flow()).await.unwrap(), first);
    assert_ne!(memory().epoch(flow()).await.unwrap(), first);
}

async fn a_lease_is_held_until_dropped(a: Store, b: Store) {
    let lease = a.lease().await.unwrap();
    let id = lease.id().to_owned();
    sleep(limits().lease + SHORT).await;
    eventually(async || b.is_held(&id).await.unwrap()).await;
    assert!(!b.is_held("another").await.unwrap());
    drop(lease);
    eventually(async || !b.is_held(&id).await.unwrap()).await;
}

async fn signals_reach_the_others_in_order(a: Store, b: Store) {
    let mut sender = Listener::join(&a).await;
    let mut others = [Listener::join(&a).await, Listener::join(&b).await];
    drop(Listener::join(&b).await);
    for n in 0..500 {
        sender.0.publish(n.to_string().as_bytes());
    }
    sender.0.flush().await.unwrap();
    for other in &mut others {
        for n in 0..500 {
            assert_eq!(other.next().await, n.to_string());
        }
    }
    let large = "é".repeat(300_000);
    sender.0.publish(large.as_bytes());
    sender.0.publish(b"small");
    assert!(others[1].next().await == large && others[1].next().await == "small");
    others[1].0.publish(b"reply");
    assert_eq!(sender.next().await, "reply", "a member does not hear itself");
}

async fn the_idlest_records_are_found(a: Store, b: Store) {
    for (owner, id, hours) in [("ada", "1", 1), ("bob", "2", 2), ("ada", "3", 3)] {
        a.create(session(owner, id), &1, hours * HOUR, true).await.unwrap();
    }
    a.get::<u32>(session("ada", "1"), Some(4 * HOUR)).await.unwrap();
    for (per_caller, expected) in [(false, &["2", "3", "1"][..]), (true, &["3", "1"])] {
        let found = b.soonest_to_expire(session("ada", "new"), per_caller).await.unwrap();
        assert_eq!(Vec::from_iter(found.iter().map(|entry| &*entry.id)), expected);
    }
}

async fn large_records_are_read_and_changed_whole(a: Store, b: Store) {
    // With its version and quotes, the second is exactly as long as one short read.
    for (id, size) in [("1", 65_530), ("2", 65_531), ("3", 65_532), ("4", 1 << 20)] {
        let task = key(Table::Tasks, "ada", id);
        a.create(task, &"x".repeat(size), HOUR, true).await.unwrap();
        for found in join_all((0..5).map(|_| b.get::<String>(task, None))).await {
            assert_eq!(found.unwrap().unwrap().len(), size);
        }
        a.update(task, |text: &mut String| text.push('y')).await.unwrap();
        assert!(b.get::<String>(task, None).await.unwrap().unwrap().ends_with('y'));
    }
}

async fn a_log_that_is_taken_over_shuts_out_its_earlier_writer(a: Store, b: Store) {
    let (task, expires) = (key(Table::Tasks, "ada", "one"), clock::Timestamp::now() + HOUR);
    let (mut first, mut second) =
        (Log::new(&a, task, "a", expires), Log::new(&b, task, "b", expires));
    let mut bodies = Vec::from_iter((0..70).map(|n| format!("{n}:").into_bytes()));
    for body in &bodies {
        assert!(first.append(body).await.unwrap());
    }
    // As a failover may lose one.
    assert!(a.remove(key(Table::Steps, "ada", "one:40")).await.unwrap());
    bodies.remove(40);

    assert_eq!(second.take_over().await.unwrap(), bodies);
    assert!(!first.append(b"late").await.unwrap());
    assert!(second.append(b"next").await.unwrap());
    bodies.push(b"next".into());
    assert_eq!(Log::new(&a, task, "c", expires).take_over().await.unwrap(), bodies);
}

async fn the_agenda_gives_the_tasks_that_are_due(a: Store, b: Store) {
    let task = |id| key(Table::Tasks, "ada", id);
    for (id, after) in
        [("1", HOUR), ("2", SHORT), ("3", SHORT), ("4", SHORT), ("1", SHORT), ("2", HOUR)]
    {
        a.create_resumable(task(id), &1, HOUR, true).await.unwrap();
        a.agenda().set(task(id), Some(after)).await.unwrap();
    }
    a.agenda().set(task("3"), None).await.unwrap();
    sleep(2 * SHORT).await;
    let mut due =
        Vec::from_iter(b.agenda().due().await.unwrap().iter().map(|it| it.id.to_string()));
    due.sort();
    assert_eq!(due.concat(), "14");
}

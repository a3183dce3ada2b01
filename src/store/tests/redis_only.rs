//! What only Redis can do: go away, forget, and ask for a password.

use super::redis_server::RedisServer;
use super::*;

fn open(server: &RedisServer) -> Store {
    shared(&server.url(), "test", &limits()).unwrap()
}

fn impatient(url: &str) -> Store {
    shared(url, "test", &limits().backend_time(Duration::from_secs(1))).unwrap()
}

async fn evict(server: &RedisServer) {
    // The policy takes the key with the least time left, which is not the epoch's.
    server.query::<()>(&["SET", "large", &"x".repeat(32 << 20), "EX", "60"]);
    server.query::<()>(&["CONFIG", "SET", "maxmemory-samples", "64"]);
    server.query::<()>(&["CONFIG", "SET", "maxmemory-policy", "volatile-ttl"]);
    server.query::<()>(&["CONFIG", "SET", "maxmemory", "16mb"]);
    eventually(async || !server.query::<bool>(&["EXISTS", "large"])).await;
    server.query::<()>(&["CONFIG", "SET", "maxmemory", "0"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn every_key_has_the_prefix_and_a_ttl_and_records_have_a_version() {
    let server = RedisServer::start();
    let store = open(&server);
    store.epoch(flow()).await.unwrap();
    let _lease = store.lease().await.unwrap();
    store.create(session("ada", "one"), &1, HOUR, true).await.unwrap();
    store.update(session("ada", "one"), |n: &mut u32| *n += 1).await.unwrap();

    for key in server.query::<Vec<String>>(&["KEYS", "*"]) {
        assert!(key.starts_with("test:"), "{key}");
        assert_ne!(server.query::<i64>(&["PTTL", &key]), -1, "{key}");
    }
    let record = format!("test:sessions:{}:one", session("ada", "").owner);
    assert_eq!(server.query::<String>(&["GET", &record]), "v1:2");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn other_prefixes_and_databases_share_nothing() {
    let server = RedisServer::start();
    let ours = open(&server);
    ours.create(session("ada", "one"), &1, HOUR, true).await.unwrap();
    let (mut listener, peer) = (Listener::join(&ours).await, Listener::join(&open(&server)).await);
    for (url, prefix) in [(server.url(), "other"), (server.url() + "?db=1", "test")] {
        let theirs = shared(&url, prefix, &limits()).unwrap();
        assert_eq!(number(&theirs, session("ada", "one")).await, None);
        let stranger = Listener::join(&theirs).await;
        stranger.0.publish(b"theirs");
        stranger.0.flush().await.unwrap();
    }
    peer.0.publish(b"ours");
    assert_eq!(listener.next().await, "ours");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_epoch_changes_however_data_is_lost() {
    let mut server = RedisServer::start();
    let store = open(&server);
    let mut seen = vec![next_epoch(&store).await];
    let mut expect_new = async |cause| {
        let epoch = next_epoch(&store).await;
        assert!(!seen.contains(&epoch), "the epoch survived {cause}");
        seen.push(epoch);
    };
    server.query::<()>(&["FLUSHALL"]);
    expect_new("a flush").await;
    server.restart();
    expect_new("an empty restart").await;
    server.query::<()>(&["SAVE"]);
    server.restart();
    expect_new("a restart from a snapshot").await;

    evict(&server).await;
    expect_new("an eviction").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_epoch_does_not_come_back_with_a_former_primary() {
    let (first, second) = (RedisServer::on_tcp(&[]), RedisServer::on_tcp(&[]));
    second.follow(&first);
    let store = open(&first);
    let before = next_epoch(&store).await;
    second.wait_for(&["KEYS", "*"], "test:epoch:witness");
    // Nobody looks at the epoch while the second server leads.
    second.promote();
    first.follow(&second);
    first.promote();
    assert_ne!(next_epoch(&store).await, before);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_epoch_does_not_come_back_when_the_count_of_evictions_is_reset() {
    let server = RedisServer::start();
    let store = open(&server);
    for _ in 0..3 {
        let before = next_epoch(&store).await;
        evict(&server).await;
        server.query::<()>(&["CONFIG", "RESETSTAT"]);
        assert_ne!(next_epoch(&store).await, before);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_epoch_changes_when_a_redis_that_hides_its_history_restarts() {
    let mut server = RedisServer::with(&["--rename-command", "INFO", "HIDDEN"]);
    let store = open(&server);
    let before = next_epoch(&store).await;
    assert_eq!(next_epoch(&store).await, before);
    server.query::<()>(&["SAVE"]);
    server.restart();
    assert_ne!(next_epoch(&store).await, before);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_epoch_is_the_one_that_the_first_release_computes() {
    use base64::Engine;
    use sha2::Digest;

    let server = RedisServer::start();
    server.query::<()>(&["SET", "test:epoch", "seed"]);
    let run: String = server.query::<::redis::InfoDict>(&["INFO", "server"]).get("run_id").unwrap();
    let digest = sha2::Sha256::digest(format!("seed {run} 0"));
    let theirs = base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(&digest[..18]);
    let store = open(&server);
    let ours = store.epoch(flow()).await.unwrap();
    assert!(ours.continues(&theirs, None));

    // A replica of Redis that lags can have their seed without our witness.
    server.query::<()>(&["DEL", "test:epoch:witness"]);
    assert!(!store.epoch(flow()).await.unwrap().continues(&ours.value, Some(&ours.witness)));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_lost_connection_is_a_gap_and_keeps_the_epoch() {
    let server = RedisServer::start();
    let (store, other) = (open(&server), open(&server));
    let (mut listener, mut peer) = (Listener::join(&store).await, Listener::join(&other).await);
    let epoch = next_epoch(&store).await;
    server.query::<()>(&["CLIENT", "KILL", "TYPE", "pubsub"]);
    assert_eq!([listener.next().await, peer.next().await], ["gap", "gap"]);
    peer.0.publish(b"after");
    assert_eq!(listener.next().await, "after");
    assert_eq!(next_epoch(&store).await, epoch);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_publisher_that_loses_signals_tells_the_others() {
    let server = RedisServer::start();
    let mut listener = Listener::join(&open(&server)).await;
    let small = shared(&server.url(), "test", &limits().message_size(1)).unwrap();
    let publisher = Listener::join(&small).await;
    publisher.0.publish(b"fits");
    publisher.0.publish(&vec![b'x'; 9 << 20]);
    assert_eq!([listener.next().await, listener.next().await], ["fits", "gap"]);

    // Redis refuses this one, while the listener's own connection never breaks.
    server.query::<()>(&["ACL", "SETUSER", "default", "-publish"]);
    publisher.0.publish(b"refused");
    eventually(async || server.query::<String>(&["INFO", "errorstats"]).contains("NOPERM")).await;
    server.query::<()>(&["ACL", "SETUSER", "default", "+publish"]);
    assert_eq!(listener.next().await, "gap");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_frame_from_a_newer_replica_is_a_gap() {
    let server = RedisServer::start();
    let mut listener = Listener::join(&open(&server)).await;
    for (frame, heard) in [("v1", "hello"), ("v2", "gap")] {
        let frame = format!("{frame}:AAAAAAAAAAAAAAAAAAAAAAAA:hello");
        server.query::<()>(&["PUBLISH", "test:signals:0", &frame]);
        assert_eq!(listener.next().await, heard);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn everything_fails_in_an_outage_and_works_after_it() {
    let mut server = RedisServer::start();
    let (store, one) = (impatient(&server.url()), session("ada", "one"));
    let all_fail = async || {
        let outcomes = tokio::join!(
            store.epoch(flow()),
            store.get::<u32>(one, None),
            store.create(one, &1, HOUR, true),
            store.update(one, |n: &mut u32| *n),
            store.ensure_room(one, true),
            store.remove(session("ada", "two")),
            store.lease(),
            store.is_held("any"),
        );
        let (a, b, c, d, e, f, g, h) = outcomes;
        for error in [a.err(), b.err(), c.err(), d.err(), e.err(), f.err(), g.err(), h.err()] {
            assert!(matches!(error, Some(StoreError::Unavailable(_))), "{error:?}");
        }
    };
    eventually(async || store.create(one, &1, HOUR, true).await.is_ok()).await;

    server.stall();
    timeout(PATIENCE, all_fail()).await.unwrap();
    server.resume();
    eventually(async || matches!(store.get(one, None).await, Ok(Some(1)))).await;

    server.kill();
    timeout(PATIENCE, all_fail()).await.unwrap();
    server.restart();
    eventually(async || matches!(store.get::<u32>(one, None).await, Ok(None))).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_demoted_primary_is_left() {
    let server = RedisServer::start();
    let mut listener = Listener::join(&open(&server)).await;
    // It follows a socket of ours that never answers, which is enough to make it read-only.
    let primary = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = primary.local_addr().unwrap().port().to_string();
    server.query::<()>(&["REPLICAOF", "127.0.0.1", &port]);
    eventually(async || listener.0.ready().await.is_err()).await;
    server.query::<()>(&["REPLICAOF", "NO", "ONE"]);
    assert_eq!(listener.next().await, "gap");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_lease_gets_time_to_be_renewed_after_an_outage() {
    let mut server = RedisServer::start();
    let store = shared(&server.url(), "test", &limits().lease(HOUR)).unwrap();
    let mut listener = Listener::join(&store).await;
    let lease =
        shared(&server.url(), "test", &limits().lease(HOUR)).unwrap().lease().await.unwrap();
    server.restart();
    assert_eq!(listener.next().await, "gap");
    assert!(store.is_held(lease.id()).await.unwrap());
}

#[test]
#[ignore = "needs redis-server"]
fn a_lease_lapses_when_its_process_dies_and_a_store_outlives_a_runtime() {
    let server = RedisServer::start();
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let store = open(&server);
    let lease = runtime().block_on(store.lease()).unwrap();
    let judge = open(&server);
    runtime().block_on(eventually(async || matches!(judge.is_held(lease.id()).await, Ok(false))));
    runtime().block_on(eventually(async || store.lease().await.is_ok()));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_password_works_and_is_never_shown() {
    let server = RedisServer::with(&["--requirepass", "sesame/1"]);
    let store = shared(&(server.url() + "?pass=sesame%2F1"), "test", &limits()).unwrap();
    store.epoch(flow()).await.unwrap();
    assert!(!format!("{store:?}").contains("sesame"));

    // The second server quotes the arguments of the command that it does not know.
    let quoting = RedisServer::with(&["--rename-command", "HELLO", "HI"]);
    for (server, cause) in [(server, "WRONGPASS"), (quoting, "unknown command")] {
        let store = shared(&(server.url() + "?pass=sesame2"), "test", &limits()).unwrap();
        let error = format!("{:?}", store.epoch(flow()).await.unwrap_err());
        assert!(error.contains(cause) && !error.contains("sesame"), "{error}");
    }
}

#[test]
fn a_malformed_url_is_refused_without_being_repeated() {
    for url in [
        "sesame",
        "redis+sentinel://:sesame@a:1",
        "redis+cluster://:sesame@a:1,",
        "http://:sesame@localhost",
        "redis://:sesame/x@localhost",
        "redis://:open@sesame#1@localhost",
        "rediss://:open@sesame?1@localhost",
        "redis+sentinel://a:1/main?sentinel_password=open@sesame#1",
        "redis://:sesame@localhost?ssl=true",
    ] {
        let error = shared(url, "test", &limits()).unwrap_err();
        assert!(error.contains("redis://") && !error.contains("sesame"), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_atomic_step_touches_one_key() {
    let server =
        RedisServer::with(&["--slowlog-log-slower-than", "0", "--slowlog-max-len", "9999"]);
    let (store, one) = (open(&server), session("ada", "one"));
    store.epoch(flow()).await.unwrap();
    store.create(one, &1, HOUR, true).await.unwrap();
    store.update(one, |n: &mut u32| *n += 1).await.unwrap();
    store.remove(one).await.unwrap();

    let mut scripts = 0;
    for entry in server.query::<Vec<Vec<::redis::Value>>>(&["SLOWLOG", "GET", "9999"]) {
        let words: Vec<Vec<u8>> = ::redis::from_redis_value(entry[3].clone()).unwrap();
        assert_ne!(words[0], b"MULTI");
        if words[0] == b"EVAL" {
            assert_eq!(words[2], b"1");
            scripts += 1;
        }
    }
    assert!(scripts > 1);
}

//! One caller's bulk work does not keep the database from others.

use project_tools::db::Db;
use tokio::task::{JoinSet, yield_now};

#[tokio::test]
async fn a_read_and_another_callers_step_do_not_wait_behind_a_thousand_steps() {
    let db = Db::temporary().unwrap();
    let steps_done = async || db.projects().await.unwrap()[0].index_version;
    let (before, mut steps) = (steps_done().await, JoinSet::new());
    for db in vec![db.clone(); 1_000] {
        steps.spawn(async move { db.reindex_step_for("ada").await.unwrap() });
    }
    // Each yield lets the runtime start some dozens of the tasks.
    for _ in 0..50 {
        yield_now().await;
    }
    let at_first_read = steps_done().await;
    db.reindex_step_for("bob").await.unwrap();
    assert!(at_first_read - before < 500, "{at_first_read}");
    assert!(steps_done().await - at_first_read < 10);

    steps.join_all().await;
    db.reindex_step().await.unwrap();
    assert_eq!(steps_done().await - before, 1_002);
}

//! How a transport stops: the signals that ask for it, and the time that running calls are given.

use std::time::Instant;

use parking_lot::Mutex;
#[cfg(unix)]
use tokio::sync::watch;
use tokio::time::timeout;

use super::error::ServeError;
use crate::Limits;
use crate::dispatch::Endpoint;

static LATEST_DEADLINE: Mutex<Option<Instant>> = Mutex::new(None);

/// Starts to listen for SIGTERM and Ctrl-C now, and resolves at the first of them. A second one ends
/// the process at once.
#[cfg(unix)]
pub(crate) fn termination() -> Result<impl Future<Output = ()>, ServeError> {
    static WAS_SIGNALLED: Mutex<Option<watch::Sender<bool>>> = Mutex::new(None);

    let cannot_listen = |error| ServeError::io("cannot listen for signals", error);
    let was_signalled = match &mut *WAS_SIGNALLED.lock() {
        Some(listening) => listening.clone(),
        none => none.insert(listen_for_signals().map_err(cannot_listen)?).clone(),
    };
    let mut signals = was_signalled.subscribe();
    // A program that serves again starts counting again. That is no signal, so nobody is told.
    was_signalled.send_if_modified(|it| {
        *it = false;
        false
    });
    Ok(async move { signals.changed().await.unwrap_or_default() })
}

/// Sets the returned value at a signal, and exits the process if it was set already. This has a
/// thread of its own, since the program's runtime may be blocked or gone by the second signal.
#[cfg(unix)]
fn listen_for_signals() -> std::io::Result<watch::Sender<bool>> {
    use tokio::signal::unix::{SignalKind, signal};

    // It lives as long as the process, and async code may not drop a runtime.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let runtime: &'static _ = Box::leak(Box::new(runtime));
    let _entered = runtime.enter();
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let was_signalled = watch::Sender::new(false);
    let returned = was_signalled.clone();
    let listen = async move {
        loop {
            let status = tokio::select! {
                _ = terminate.recv() => 143,
                _ = interrupt.recv() => 130,
            };
            if was_signalled.send_replace(true) {
                std::process::exit(status);
            }
        }
    };
    std::thread::Builder::new()
        .name("mortise-signals".into())
        .spawn(|| runtime.block_on(listen))?;
    Ok(returned)
}

#[cfg(not(unix))]
pub(crate) fn termination() -> Result<impl Future<Output = ()>, ServeError> {
    Ok(async {
        // A process without a console gets no Ctrl-C.
        if tokio::signal::ctrl_c().await.is_err() {
            std::future::pending().await
        }
        tokio::spawn(async {
            if tokio::signal::ctrl_c().await.is_ok() {
                std::process::exit(130);
            }
        });
    })
}

/// Refuses new work, and gives what is running until the deadline. `delivered` resolves when the
/// transport has nothing left to send.
pub(crate) async fn drain(
    endpoint: &Endpoint,
    limits: &Limits,
    delivered: impl Future<Output = ()>,
) {
    *LATEST_DEADLINE.lock() = Some(Instant::now() + limits.shutdown_time + limits.cancel_grace);
    endpoint.close();
    let mut finished = std::pin::pin!(async {
        delivered.await;
        endpoint.idle().await;
    });
    if timeout(limits.shutdown_time, &mut finished).await.is_err() {
        tracing::warn!(
            limit = ?limits.shutdown_time,
            "cancelling the calls that outlasted Limits::shutdown_time"
        );
        endpoint.halt();
        let _ = timeout(limits.cancel_grace, finished).await;
    }
}

/// The deadline that the most recent [`drain`] in this process set for running work.
#[cfg(feature = "cli")]
pub(crate) fn latest_deadline() -> Option<Instant> {
    *LATEST_DEADLINE.lock()
}

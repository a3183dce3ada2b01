//! Drops a client that reads nothing from its socket for `Limits::request_time`.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep};

use super::batching::Batching;

/// Linux calls a socket writable only when a third of its buffer is free, which can be over a
/// megabyte. So a blocked write is tried again this often before the reader counts as stalled.
const TRIES: u32 = 8;

/// A socket whose writes fail when they make no progress.
pub(super) struct Socket {
    stream: TcpStream,
    patience: Duration,
    /// While a write is blocked: the time until the next try, and the number of tries so far.
    blocked: Option<(Pin<Box<Sleep>>, u32)>,
    batching: Batching,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, patience: Duration) -> Self {
        Self { stream, patience, blocked: None, batching: Batching::default() }
    }

    #[inline]
    fn after_write(
        &mut self,
        written: Poll<io::Result<usize>>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = match written {
            Poll::Ready(written) => written,
            Poll::Pending => ready!(self.poll_blocked(cx, parts)),
        };
        self.blocked = None;
        Poll::Ready(written)
    }

    #[cold]
    fn poll_blocked(
        &mut self,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let pause = self.patience / TRIES;
        let (timer, tries) = self.blocked.get_or_insert_with(|| (Box::pin(sleep(pause)), 0));
        while *tries < TRIES {
            ready!(timer.as_mut().poll(cx));
            match write_now(&self.stream, parts) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => *tries += 1,
                written => return Poll::Ready(written),
            }
            timer.as_mut().reset(Instant::now() + pause);
        }
        tracing::info!("dropped a client that stopped reading (Limits::request_time)");
        // Without this the kernel would go on holding the unsent bytes.
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&self.stream).set_linger(Some(Duration::ZERO));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

/// Writes whatever fits, even if the socket has not been reported as writable.
fn write_now(stream: &TcpStream, parts: &[IoSlice<'_>]) -> io::Result<usize> {
    #[cfg(target_os = "linux")]
    return socket2::SockRef::from(stream).send_vectored(parts);
    #[cfg(not(target_os = "linux"))]
    stream.try_write_vectored(parts)
}

impl AsyncRead for Socket {
    #[inline]
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        self.batching.after_read();
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.after_write(written, cx, &[IoSlice::new(bytes)])
    }

    #[inline]
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.batching.before_write(cx));
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, parts);
        self.after_write(written, cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

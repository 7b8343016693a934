//! The request to stop, from a terminal or a service manager.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, io};

use esp_core::{Error, ErrorKind};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, FusedFuture, Shared};
use tokio::runtime::Handle;

/// A future that resolves once the process is asked to stop, as do all its clones, however late
/// they are made. [`shutdown_signal`] makes it.
#[derive(Clone)]
#[must_use = "Ctrl-C and SIGTERM now do nothing unless this is awaited"]
pub struct ShutdownSignal(Shared<BoxFuture<'static, ()>>);

/// Listens for Ctrl-C, and on Unix for SIGTERM. Give a clone to each relay, consumer and server.
///
/// From this call on, those signals no longer end the process by themselves. The runtime needs
/// its I/O driver, which `#[tokio::main]` turns on.
///
/// # Errors
///
/// [`Config`](ErrorKind::Config) outside a Tokio runtime, or if the system refuses.
pub fn shutdown_signal() -> Result<ShutdownSignal, Error> {
    let failed = || Error::new(ErrorKind::Config, "cannot listen for Ctrl-C and SIGTERM");
    Handle::try_current().map_err(|cause| failed().caused_by(cause))?;
    let signal = listen().map_err(|cause| failed().caused_by(cause))?;
    Ok(ShutdownSignal(signal.boxed().shared()))
}

impl Future for ShutdownSignal {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        // A `Shared` that has given its value panics if it, or a later clone, is polled.
        if self.0.is_terminated() {
            return Poll::Ready(());
        }
        self.0.poll_unpin(cx)
    }
}

impl fmt::Debug for ShutdownSignal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShutdownSignal").finish_non_exhaustive()
    }
}

#[cfg(unix)]
fn listen() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(windows)]
fn listen() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outside_a_runtime_it_is_an_error() {
        assert_eq!(shutdown_signal().unwrap_err().kind(), ErrorKind::Config);
    }

    #[test]
    fn a_clone_made_after_the_signal_resolves() {
        let mut signal = ShutdownSignal(async {}.boxed().shared());
        assert_eq!((&mut signal).now_or_never(), Some(()));
        assert_eq!(signal.clone().now_or_never(), Some(()));
    }
}

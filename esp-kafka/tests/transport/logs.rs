//! Everything that is logged in this process, from any thread.

use std::io::{self, Write};
use std::sync::{Mutex, Once};

static LOGGED: Mutex<String> = Mutex::new(String::new());

struct Capture;

impl Write for Capture {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        LOGGED
            .lock()
            .unwrap()
            .push_str(&String::from_utf8_lossy(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn capture() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
        subscriber.with_writer(|| Capture).init();
    });
}

/// The lines that hold all of `parts`.
pub(crate) fn lines_with(parts: &[&str]) -> Vec<String> {
    let logged = LOGGED.lock().unwrap();
    (logged.lines())
        .filter(|line| parts.iter().all(|part| line.contains(part)))
        .map(str::to_owned)
        .collect()
}

pub(crate) fn line_with(parts: &[&str]) -> Option<String> {
    lines_with(parts).into_iter().next()
}

pub(crate) async fn wait_for(parts: &[&str]) {
    crate::fixtures::until(async || line_with(parts).is_some()).await;
}

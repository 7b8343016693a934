//! Reports go to stdout, and everything else to stderr.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use esp_core::__private::one_line;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

/// How a command that ran has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Clean,
    Findings,
}

impl Verdict {
    pub(crate) fn findings_if(any: bool) -> Self {
        if any { Self::Findings } else { Self::Clean }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Output {
    pub(crate) json: bool,
}

impl Output {
    /// Prints `text`, or with `--json` prints `data` on one line.
    pub(crate) fn report(self, data: &impl Serialize, text: impl Display) -> Result<()> {
        match self.json {
            true => print(serde_json::to_string(data)?),
            false => print(text),
        }
    }
}

/// Unlike `println!`, it does not panic when the reader has gone.
pub(crate) fn print(text: impl Display) -> Result<()> {
    Ok(writeln!(io::stdout().lock(), "{text}")?)
}

/// Shows on a terminal that work goes on, until it is dropped. With no `steps` it has no bar.
pub(crate) fn progress(activity: impl Display, steps: Option<u64>) -> ProgressBar {
    let (bar, template) = match steps {
        Some(steps) => (ProgressBar::new(steps), "{msg} {bar:30} {pos}/{len}"),
        None => (ProgressBar::new_spinner(), "{spinner} {msg} {elapsed}"),
    };
    if let Ok(style) = ProgressStyle::with_template(template) {
        bar.set_style(style);
    }
    bar.set_message(one_line(activity));
    bar.enable_steady_tick(Duration::from_millis(200));
    bar.with_finish(ProgressFinish::AndClear)
}

pub(crate) fn conclude(ended: Result<Verdict>) -> ExitCode {
    match ended {
        Ok(Verdict::Clean) => ExitCode::SUCCESS,
        Ok(Verdict::Findings) => ExitCode::from(1),
        Err(error) => {
            let kind = error.downcast_ref().map(io::Error::kind);
            // Whoever closed the pipe, as `head` does, needs no telling.
            if kind != Some(io::ErrorKind::BrokenPipe) {
                let _ = writeln!(io::stderr(), "esp: {}", one_line(format!("{error:#}")));
            }
            ExitCode::from(2)
        }
    }
}

//! The codecs beside their peers, with no server.
//!
//! The peers reuse their schemas and buffers, and cloudevents-sdk writes the same headers. The
//! older schema lacks one field, has one more, and has an `int` for a `long`.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::Bench;
use crate::figure::{Figure, Goal};

const ROUNDS: usize = 9;

pub(crate) async fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let turn = Duration::from_millis(bench.events(200).into());
    let measuring = std::thread::spawn(move || {
        let figures = esp_bench_codec::contests()?.into_iter().map(|mut contest| {
            let round = |_| {
                (
                    rate(&mut contest.ours, turn),
                    rate(&mut contest.theirs, turn),
                )
            };
            let (ours, theirs): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
            Figure::new(contest.name, &ours, contest.peer, &theirs)
                .goal(Goal::AtLeast(contest.goal))
        });
        Ok(figures.collect())
    });
    let measured = tokio::task::block_in_place(|| measuring.join());
    measured.map_err(|_| anyhow::anyhow!("a codec panicked"))?
}

fn rate(operation: &mut dyn FnMut(), turn: Duration) -> f64 {
    let (started, mut done) = (Instant::now(), 0);
    while started.elapsed() < turn {
        (0..100).for_each(|_| operation());
        done += 100;
    }
    f64::from(done) / started.elapsed().as_secs_f64()
}

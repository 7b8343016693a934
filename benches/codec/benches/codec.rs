//! Times both sides of every contest.

use criterion::Criterion;

fn main() -> anyhow::Result<()> {
    let mut criterion = Criterion::default().configure_from_args();
    for mut contest in esp_bench_codec::contests()? {
        let mut group = criterion.benchmark_group(contest.name);
        group.bench_function("esp", |timer| timer.iter(&mut contest.ours));
        group.bench_function(contest.peer, |timer| timer.iter(&mut contest.theirs));
        group.finish();
    }
    criterion.final_summary();
    Ok(())
}

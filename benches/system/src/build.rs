//! A cold release build of a producer-only service, beside the same service without esp.

use std::time::Instant;

use anyhow::{Result, ensure};
use tokio::process::Command;

use crate::figure::Figure;
use crate::rounds::{Sample, alternate};

pub(crate) async fn measure() -> Result<Vec<Figure>> {
    let [ours, bare] =
        alternate(3, ["esp-bench-producer", "esp-bench-bare-producer"], build).await?;
    let figure = Figure::new(
        "cold-build",
        &ours.values,
        "sqlx and rdkafka alone",
        &bare.values,
    );
    Ok(vec![figure.unit("s")])
}

async fn build(package: &str) -> Result<Sample> {
    let target = tempfile::tempdir()?;
    let mut cargo = Command::new("cargo");
    cargo.args([
        "build",
        "--release",
        "--locked",
        "--offline",
        "--quiet",
        "--package",
        package,
    ]);
    cargo.arg("--target-dir").arg(target.path());
    // A compiler cache would make it warm.
    cargo
        .env("RUSTC_WRAPPER", "")
        .current_dir(env!("CARGO_MANIFEST_DIR"));

    let started = Instant::now();
    let status = cargo.kill_on_drop(true).status().await?;
    ensure!(status.success(), "cargo ended with {status}");
    Ok(Sample::of(started.elapsed().as_secs_f64()))
}

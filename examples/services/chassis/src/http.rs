//! A service's HTTP port: its own routes, `/metrics`, `/live` and `/ready`.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, get};
use esp_kafka::ShutdownSignal;
use esp_outbox::Health;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tokio::net::TcpListener;
use tokio::time::sleep;

const LAG_BUCKETS: &[f64] = &[0.005, 0.025, 0.1, 0.5, 1.0, 5.0, 30.0, 300.0];
const DRAIN_DEADLINE: Duration = Duration::from_secs(10);

/// A bound port, and the process's metrics.
pub struct Server {
    listener: TcpListener,
    metrics: PrometheusHandle,
}

impl Server {
    pub(crate) async fn bind(address: &str) -> Result<Self> {
        let listener = TcpListener::bind(address).await;
        let listener =
            listener.with_context(|| format!("cannot listen on {address}: see LISTEN_ADDRESS"))?;
        let metrics = PrometheusBuilder::new()
            .set_buckets(LAG_BUCKETS)?
            .install_recorder()?;
        Ok(Self { listener, metrics })
    }

    /// Answers until `stop`, and then gives the requests under way ten seconds to end.
    pub async fn serve(self, routes: Router, health: Health, stop: ShutdownSignal) -> Result<()> {
        let metrics = self.metrics.clone();
        let routes = routes
            .route(
                "/metrics",
                get(move || std::future::ready(metrics.render())),
            )
            .route("/live", probe(health.clone(), Health::is_live))
            .route("/ready", probe(health, Health::is_ready));

        tracing::info!("listening on http://{}", self.listener.local_addr()?);
        let serving = axum::serve(self.listener, routes).with_graceful_shutdown(stop.clone());
        let overdue = async {
            stop.await;
            sleep(DRAIN_DEADLINE).await;
        };
        tokio::select! {
            served = serving => served?,
            () = overdue => tracing::warn!("stopping with requests unanswered"),
            never = keep_up(&self.metrics) => match never {},
        }
        Ok(())
    }
}

fn probe(health: Health, passes: fn(&Health) -> bool) -> MethodRouter {
    get(move || {
        let status = match passes(&health) {
            true => StatusCode::OK,
            false => StatusCode::SERVICE_UNAVAILABLE,
        };
        std::future::ready((status, format!("{health}\n")))
    })
}

/// Without this, a histogram's samples pile up for as long as nobody scrapes them.
async fn keep_up(metrics: &PrometheusHandle) -> Infallible {
    loop {
        sleep(Duration::from_secs(5)).await;
        metrics.run_upkeep();
    }
}

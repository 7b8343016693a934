//! A payment provider's HTTP API, on loopback.
//!
//! A real provider must honour the idempotency key. This one pays on every request, so that a
//! second call would show.

use std::sync::Arc;

use axum::extract::State;
use axum::{Json, Router, routing::post};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio::task::JoinHandle;

/// The body of a request.
#[derive(Serialize, Deserialize)]
pub(crate) struct Payment {
    pub(crate) account: String,
    pub(crate) cents: i64,
}

type Payments = Arc<Mutex<Vec<Payment>>>;

/// The running server, which stops when this is dropped.
pub(crate) struct Provider {
    pub(crate) url: String,
    payments: Payments,
    server: JoinHandle<std::io::Result<()>>,
}

impl Provider {
    pub(crate) async fn start() -> std::io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let payments = Payments::default();
        let api = Router::new()
            .route("/payments", post(pay))
            .with_state(Arc::clone(&payments));
        Ok(Self {
            url: format!("http://{}/payments", listener.local_addr()?),
            payments,
            server: tokio::spawn(axum::serve(listener, api).into_future()),
        })
    }

    /// The amount of every request so far, in order.
    pub(crate) async fn paid(&self) -> Vec<i64> {
        self.payments
            .lock()
            .await
            .iter()
            .map(|payment| payment.cents)
            .collect()
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn pay(State(payments): State<Payments>, Json(payment): Json<Payment>) -> String {
    let mut payments = payments.lock().await;
    payments.push(payment);
    format!("receipt {}", payments.len())
}

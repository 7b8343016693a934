//! A payment provider that ignores idempotency keys, so that every repeated call shows.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use esp_torture::history::Execution;
use tokio::net::TcpListener;
use tokio::sync::Mutex;

pub(crate) const PAY: &str = "/pay";
/// Calls a payment off unless it was made, which is what lets a resolver say that it failed.
pub(crate) const CALL_OFF: &str = "/call-off";

#[derive(Default, Clone)]
pub(crate) struct Books {
    pub(crate) paid: Vec<Execution>,
    pub(crate) called_off: Vec<Execution>,
}

pub(crate) type SharedBooks = Arc<Mutex<Books>>;

/// Gives its port. Both routes answer whether the payment has been made.
pub(crate) async fn start(books: SharedBooks) -> Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let port = listener.local_addr()?.port();
    let routes = Router::new()
        .route(PAY, post(pay))
        .route(CALL_OFF, post(call_off));
    tokio::spawn(axum::serve(listener, routes.with_state(books)).into_future());
    Ok(port)
}

fn has(calls: &[Execution], call: &Execution) -> bool {
    calls.iter().any(|other| other.ruling == call.ruling)
}

async fn pay(State(books): State<SharedBooks>, Json(call): Json<Execution>) -> Json<bool> {
    let mut books = books.lock().await;
    if has(&books.called_off, &call) {
        return Json(false);
    }
    books.paid.push(call);
    drop(books);
    // Widens the moment in which a fault leaves a payment made and its executor in doubt.
    tokio::time::sleep(Duration::from_millis(200)).await;
    Json(true)
}

async fn call_off(State(books): State<SharedBooks>, Json(call): Json<Execution>) -> Json<bool> {
    let mut books = books.lock().await;
    let paid = has(&books.paid, &call);
    if !paid {
        books.called_off.push(call);
    }
    Json(paid)
}

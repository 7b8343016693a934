//! An outside system that ignores idempotency keys, so that every repeated call shows.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use esp_torture::chronicle::{Time, now};
use esp_torture::history::{Call, Emission, Execution};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::sync::Mutex;

const PAY: &str = "/pay";
const CALL_OFF: &str = "/call-off";
const NOTIFY: &str = "/notify";

#[derive(Serialize, Deserialize)]
pub(crate) struct Payment {
    pub(crate) execution: Execution,
    /// A multiple of seven is declined, and one of eleven gets an error in place of its answer.
    pub(crate) cents: i64,
    pub(crate) idempotency_key: String,
    pub(crate) process: String,
    /// When its permit was lent.
    pub(crate) lent: Time,
}

#[derive(Default, Clone)]
pub(crate) struct Books {
    pub(crate) calls: Vec<Call>,
    /// When each business key was last called off.
    pub(crate) called_off: HashMap<String, Time>,
    pub(crate) notices: Vec<Emission>,
}

pub(crate) type SharedBooks = Arc<Mutex<Books>>;

/// Gives its port.
pub(crate) async fn start(books: SharedBooks) -> Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let port = listener.local_addr()?.port();
    let routes = Router::new()
        .route(PAY, post(pay))
        .route(CALL_OFF, post(call_off))
        .route(NOTIFY, post(notify));
    tokio::spawn(axum::serve(listener, routes.with_state(books)).into_future());
    Ok(port)
}

async fn pay(
    State(books): State<SharedBooks>,
    Json(payment): Json<Payment>,
) -> Result<Json<bool>, StatusCode> {
    let mut books = books.lock().await;
    let called_off = books.called_off.get(&payment.execution.key);
    if called_off.is_some_and(|&at| payment.lent < at) {
        return Ok(Json(false));
    }
    let is_paid = payment.cents % 7 != 0;
    books.calls.push(Call {
        execution: payment.execution,
        cents: payment.cents,
        idempotency_key: payment.idempotency_key,
        process: payment.process,
        span: payment.lent..now(),
        is_paid,
    });
    drop(books);
    // Widens the moment in which a fault leaves a payment made and its executor in doubt.
    tokio::time::sleep(Duration::from_millis(200)).await;
    match payment.cents % 11 {
        0 => Err(StatusCode::BAD_GATEWAY),
        _ => Ok(Json(is_paid)),
    }
}

async fn call_off(State(books): State<SharedBooks>, Json(key): Json<String>) -> Json<bool> {
    let mut books = books.lock().await;
    let is_paid = (books.calls.iter()).any(|call| call.is_paid && call.execution.key == key);
    if !is_paid {
        books.called_off.insert(key, now());
    }
    Json(is_paid)
}

async fn notify(State(books): State<SharedBooks>, Json(notice): Json<Emission>) -> Json<()> {
    books.lock().await.notices.push(notice);
    Json(())
}

#[derive(Clone)]
pub(crate) struct Client {
    http: reqwest::Client,
    url: String,
}

impl Client {
    pub(crate) fn new(url: &str) -> Result<Self> {
        Ok(Self {
            http: reqwest::Client::builder().no_proxy().build()?,
            url: url.to_owned(),
        })
    }

    /// Says whether it was paid.
    pub(crate) async fn pay(&self, payment: &Payment) -> reqwest::Result<bool> {
        self.post(PAY, payment).await
    }

    /// Says whether the business key has been paid. If not, no call that is under way will pay it,
    /// which is what lets a resolver say that it failed.
    pub(crate) async fn call_off(&self, key: &str) -> reqwest::Result<bool> {
        self.post(CALL_OFF, &key).await
    }

    pub(crate) async fn notify(&self, notice: &Emission) -> reqwest::Result<()> {
        self.post(NOTIFY, notice).await
    }

    async fn post<T: DeserializeOwned>(
        &self,
        route: &str,
        body: &impl Serialize,
    ) -> reqwest::Result<T> {
        let request = self.http.post(format!("{}{route}", self.url)).json(body);
        request.send().await?.error_for_status()?.json().await
    }
}

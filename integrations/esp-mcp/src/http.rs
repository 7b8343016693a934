//! The routes, and all that is refused before the protocol begins.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Json, Router};
use esp_core::Actor;
use governor::{DefaultKeyedRateLimiter, Quota};
use rmcp::model::ErrorCode;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::timeout;

use crate::access::{Access, Resource, Unauthorised};
use crate::body::{Message, check_depth};
use crate::handler::Handler;
use crate::offer::Offer;

const BODY_TIMEOUT: Duration = Duration::from_secs(10);
const REFUSALS: &str = "esp_mcp_refusals_total";

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) wait: Duration,
    pub(crate) request_bytes: usize,
    pub(crate) requests_per_second: NonZeroU32,
}

struct Endpoint {
    offers: Arc<[Offer]>,
    resource: Resource,
    access: Access,
    limits: Limits,
    rates: DefaultKeyedRateLimiter<Actor>,
    requests: AtomicU32,
    protocol: StreamableHttpService<Handler, NeverSessionManager>,
}

enum Refusal {
    Unauthorised(Unauthorised),
    Unread,
    Malformed(serde_json::Error),
    /// With the request's id.
    TooFast(Option<Box<RawValue>>),
}

pub(crate) fn routes(
    offers: Arc<[Offer]>,
    resource: Resource,
    access: Access,
    limits: Limits,
) -> Router {
    metrics::describe_counter!(
        REFUSALS,
        "MCP requests that were refused for their token, size, form or rate"
    );
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(limits.request_bytes)
        .enforce_origin_validation();
    let (config, router) = match &access {
        // A page that has rebound its name to this address has no token, and proxies rewrite `Host`.
        Access::Tokens(verifier) => {
            let metadata = Json(resource.metadata(verifier, &offers));
            (
                config.disable_allowed_hosts(),
                Router::new().route(&resource.metadata_path(), get(async move || metadata)),
            )
        }
        Access::Open(_) => (
            config.with_allowed_hosts(["localhost", &resource.host]),
            Router::new(),
        ),
    };
    let handler = Handler {
        offers: Arc::clone(&offers),
        wait: limits.wait,
    };
    let router = router.route(&resource.path, any(serve));
    router.with_state(Arc::new(Endpoint {
        protocol: StreamableHttpService::new(move || Ok(handler.clone()), Arc::default(), config),
        rates: DefaultKeyedRateLimiter::keyed(Quota::per_second(limits.requests_per_second)),
        requests: AtomicU32::new(0),
        offers,
        resource,
        access,
        limits,
    }))
}

async fn serve(State(endpoint): State<Arc<Endpoint>>, request: Request) -> Response {
    match endpoint.admit(request).await {
        Ok(request) => endpoint.protocol.handle(request).await.map(Body::new),
        Err(refusal) => {
            let (reason, response) = endpoint.answer(refusal);
            metrics::counter!(REFUSALS, "reason" => reason).increment(1);
            response
        }
    }
}

impl Endpoint {
    /// Gives the request back with its agent, and its call if it has one, among its extensions.
    async fn admit(&self, request: Request) -> Result<Request, Refusal> {
        let (mut parts, body) = request.into_parts();
        let agent = self
            .access
            .identify(&parts.headers, &self.offers)
            .await
            .map_err(Refusal::Unauthorised)?;
        let is_too_fast = self.is_too_fast(agent.caller.actor());
        let body = timeout(BODY_TIMEOUT, to_bytes(body, self.limits.request_bytes)).await;
        let body = body.ok().and_then(Result::ok).ok_or(Refusal::Unread)?;
        let message = Message::parse(&body);
        if is_too_fast {
            return Err(Refusal::TooFast(
                message.ok().and_then(|it| it.id).map(ToOwned::to_owned),
            ));
        }
        if !body.is_empty() {
            let call = check_depth(&body).and(message).and_then(|it| it.call());
            if let Some(call) = call.map_err(Refusal::Malformed)? {
                if let Some(offer) = self
                    .offers
                    .iter()
                    .find(|it| it.tool.name == call.name && !agent.may_use(it))
                {
                    return Err(Refusal::Unauthorised(Unauthorised::NoScope(
                        offer.scope.clone(),
                    )));
                }
                parts.extensions.insert(call);
            }
        }
        parts.extensions.insert(agent);
        Ok(Request::from_parts(parts, body.into()))
    }

    fn is_too_fast(&self, agent: &Actor) -> bool {
        if self.requests.fetch_add(1, Relaxed).is_multiple_of(4096) {
            self.rates.retain_recent();
        }
        self.rates.check_key(agent).is_err()
    }

    fn answer(&self, refusal: Refusal) -> (&'static str, Response) {
        let code = match &refusal {
            Refusal::Malformed(why) if !why.is_data() => ErrorCode::PARSE_ERROR,
            _ => ErrorCode::INVALID_REQUEST,
        };
        let error = |id: Option<Box<RawValue>>, why: String| {
            let id =
                id.and_then(|it| serde_json::from_str::<rmcp::model::RequestId>(it.get()).ok());
            let message = format!("Nothing was done, because {why}.");
            Json(
                json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } }),
            )
        };
        match refusal {
            Refusal::Unauthorised(why) => {
                (why.label(), why.into_response(&self.resource, &self.offers))
            }
            Refusal::Unread => {
                let why = format!(
                    "a request must arrive whole within {BODY_TIMEOUT:?}, and have at most {} bytes",
                    self.limits.request_bytes
                );
                (
                    "too-large",
                    (StatusCode::PAYLOAD_TOO_LARGE, error(None, why)).into_response(),
                )
            }
            Refusal::Malformed(why) => (
                "malformed",
                (
                    StatusCode::BAD_REQUEST,
                    error(None, format!("the request cannot be read: {why}")),
                )
                    .into_response(),
            ),
            Refusal::TooFast(id) => {
                let why = format!(
                    "an agent may make {} requests a second",
                    self.limits.requests_per_second
                );
                (
                    "too-fast",
                    (
                        StatusCode::TOO_MANY_REQUESTS,
                        [(RETRY_AFTER, "1")],
                        error(id, why),
                    )
                        .into_response(),
                )
            }
        }
    }
}

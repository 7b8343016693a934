//! Describing a server.

use std::collections::HashSet;
use std::fmt;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use esp_core::{Action, Error, ErrorKind};
use esp_oauth::Verifier;
use esp_outbox::Database;
use esp_outbox::proposer::{Caller, Proposer};
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::access::{Access, Resource};
use crate::http::{self, Limits};
use crate::offer::{Offer, STATUS_TOOL};

/// An MCP server, in revisions 2026-07-28 and 2025-11-25 over streamable HTTP. It keeps no session, so any
/// replica can take any request.
#[must_use = "call `.router(..)` to serve it"]
pub struct Server {
    offers: Vec<Result<Offer, Error>>,
    limits: Limits,
}

impl Server {
    /// A server that offers nothing yet.
    pub fn new() -> Self {
        let limits = Limits {
            wait: Duration::from_secs(10),
            request_bytes: 64 << 10,
            requests_per_second: NonZeroU32::MIN.saturating_add(99),
        };
        Self {
            offers: Vec::new(),
            limits,
        }
    }

    /// Offers a proposer's action as a tool, to tokens that have `scope`.
    /// Bad arguments get an error that names the field, and make no proposal.
    pub fn offer<A: Action, Db: Database>(
        mut self,
        proposer: &Proposer<A, Db>,
        scope: &str,
    ) -> Self {
        let offer = Offer::new(proposer.clone(), scope);
        self.offers.push(
            offer.map_err(|error| error.during(format!("cannot offer {}", A::CONTRACT.name()))),
        );
        self
    }

    /// Sets how long a call waits for its proposal's end before it answers with a handle. The default is 10 s.
    /// Keep it under the time-outs of clients and proxies.
    pub fn wait(mut self, time: Duration) -> Self {
        self.limits.wait = time;
        self
    }

    /// Sets how large a request's body may be. The default is 64 KiB.
    pub fn max_request_bytes(mut self, bytes: usize) -> Self {
        self.limits.request_bytes = bytes;
        self
    }

    /// Sets how many requests one agent may make of this replica in a second. The default is 100.
    pub fn max_requests_per_second(mut self, count: u32) -> Self {
        self.limits.requests_per_second = NonZeroU32::new(count).unwrap_or(NonZeroU32::MIN);
        self
    }

    /// The routes of the server at the public `url`, and of its protected-resource metadata. They have that
    /// URL's whole path, so `merge` them into your router, and do not `nest` them.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config) if it offers nothing or one tool twice, or the URL or a scope is unusable.
    pub fn router(self, url: &str, tokens: Verifier) -> Result<Router, Error> {
        self.routes(Resource::parse(url)?, Access::Tokens(tokens))
    }

    /// Serves `/mcp` with no tokens until `stop` completes, for trying things out. Every process on this
    /// machine can then propose anything that is offered, as `caller`.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config) unless `listener` is on loopback, and as for [`router`](Self::router).
    pub async fn danger_serve_without_tokens(
        self,
        listener: TcpListener,
        caller: Caller,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> Result<(), Error> {
        let address = listener
            .local_addr()
            .ok()
            .filter(|it| it.ip().is_loopback());
        let address =
            address.ok_or_else(|| config("a server with no tokens may listen only on loopback"))?;
        let routes = self.routes(
            Resource::parse(&format!("http://{address}/mcp"))?,
            Access::Open(caller),
        )?;
        let (is_serving, stopped) = oneshot::channel::<()>();
        let serving = axum::serve(listener, routes).with_graceful_shutdown(async {
            stop.await;
            drop(is_serving);
        });
        // A client that has sent half a request would hold it up for ever.
        let served = tokio::select! {
            served = serving.into_future() => served,
            () = async { stopped.await.ok(); sleep(Duration::from_secs(2)).await } => Ok(()),
        };
        served.map_err(|cause| {
            Error::new(ErrorKind::Unavailable, "cannot serve MCP").caused_by(cause)
        })
    }

    fn routes(self, resource: Resource, access: Access) -> Result<Router, Error> {
        let offers = self.offers.into_iter().collect::<Result<Arc<[_]>, _>>()?;
        let mut names = HashSet::from([STATUS_TOOL]);
        if let Some(second) = offers.iter().find(|it| !names.insert(&it.tool.name)) {
            return Err(config(format!(
                "two tools would be called {}",
                second.tool.name
            )));
        }
        if offers.is_empty() {
            return Err(config("the MCP server offers nothing: call `.offer(..)`"));
        }
        Ok(http::routes(offers, resource, access, self.limits))
    }
}

pub(crate) fn config(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, message)
}

impl Default for Server {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tools = Vec::from_iter(self.offers.iter().flatten().map(|it| &it.tool.name));
        f.debug_struct("Server")
            .field("tools", &tools)
            .finish_non_exhaustive()
    }
}

//! The protocol's methods.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use axum::http::request::Parts;
use chrono::SecondsFormat;
use rmcp::model::{
    CacheScope, DetailedTask, GetTaskParams, GetTaskResult, Implementation, ListToolsResult,
    PaginatedRequestParams,
};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, CancelTaskParams, CreateTaskResult,
};
use rmcp::model::{
    ProtocolVersion, ServerCapabilities, ServerConfig, Task, TaskPayload, TaskStatus,
    UpdateTaskParams,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::Deserialize;

use crate::access::Agent;
use crate::answer::{Failure, Reply};
use crate::body::Call;
use crate::offer::{Offer, STATUS_TOOL, status_tool};

const INSTRUCTIONS: &str = "These tools propose actions, and a policy or people decide on each. \
    Tell the user that something was done only if its `status` is `executed`. Each answer says in `next` what you can do.";

type Context = RequestContext<RoleServer>;

#[derive(Clone)]
pub(crate) struct Handler {
    pub(crate) offers: Arc<[Offer]>,
    pub(crate) wait: Duration,
}

/// What `http` has learnt of the request.
fn admitted<T: Send + Sync + 'static>(context: &Context) -> Result<&T, ErrorData> {
    let found = context
        .extensions
        .get::<Parts>()
        .and_then(|it| it.extensions.get());
    found.ok_or_else(|| ErrorData::invalid_request("the request has no agent or no call", None))
}

impl Handler {
    fn offers_to<'a>(&'a self, agent: &'a Agent) -> impl Iterator<Item = &'a Offer> {
        self.offers.iter().filter(|it| agent.may_use(it))
    }

    async fn find(&self, agent: &Agent, id: &str) -> Result<Reply, Failure> {
        for offer in Vec::from_iter(self.offers_to(agent)) {
            if let Some(reply) = offer.actions.find(&agent.caller, id).await? {
                return Ok(reply);
            }
        }
        Err(Failure::NoSuchProposal)
    }

    async fn status(&self, agent: &Agent, call: &Call) -> Result<Reply, Failure> {
        #[derive(Deserialize)]
        struct Arguments {
            proposal: String,
        }
        let arguments = serde_json::from_str::<Arguments>(call.arguments());
        let arguments = arguments.map_err(|_| {
            Failure::BadArguments("field `proposal`: expected a proposal's id, as a string".into())
        })?;
        self.find(agent, &arguments.proposal.trim().to_ascii_lowercase())
            .await
    }

    async fn task(&self, context: &Context, id: &str) -> Result<Reply, ErrorData> {
        self.find(admitted(context)?, id)
            .await
            .map_err(|failure| match failure {
                Failure::NoSuchProposal => ErrorData::invalid_params(failure.to_string(), None),
                _ => ErrorData::internal_error(failure.to_string(), None),
            })
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(
            ServerCapabilities::builder()
                .enable_tools()
                .enable_tasks()
                .build(),
        )
        .with_server_info(Implementation::new("esp", env!("CARGO_PKG_VERSION")))
        .with_instructions(INSTRUCTIONS)
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        ProtocolVersion::known_up_to(&ProtocolVersion::V_2026_07_28).into()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        let offers = Vec::from_iter(self.offers_to(admitted(&context)?));
        let tools = offers
            .iter()
            .map(|it| it.tool.clone())
            .chain(offers.first().copied().map(status_tool));
        Ok(ListToolsResult::with_all_items(tools.collect()).with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(
        &self,
        _: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let (agent, call) = (admitted::<Agent>(&context)?, admitted::<Call>(&context)?);
        if call.name == STATUS_TOOL {
            return Ok(self
                .status(agent, call)
                .await
                .map_or_else(CallToolResult::from, |it| it.result)
                .into());
        }
        let offer = self.offers_to(agent).find(|it| it.tool.name == call.name);
        let offer = offer.ok_or_else(|| {
            let names = Vec::from_iter(self.offers_to(agent).map(|it| &*it.tool.name)).join(", ");
            ErrorData::invalid_params(
                format!("there is no such tool, only {names} and {STATUS_TOOL}"),
                None,
            )
        })?;
        let has_tasks = context
            .client_capabilities()
            .is_some_and(|it| it.supports_tasks());
        let calling =
            context
                .ct
                .run_until_cancelled(offer.call(&agent.caller, call.arguments(), self.wait));
        Ok(match calling.await.unwrap_or(Err(Failure::Unavailable)) {
            Ok(reply) if has_tasks && reply.is_open => {
                CallToolResponse::Task(CreateTaskResult::new(task_of(&reply)))
            }
            Ok(reply) => reply.result.into(),
            Err(failure) => CallToolResult::from(failure).into(),
        })
    }

    async fn get_task(
        &self,
        request: GetTaskParams,
        context: Context,
    ) -> Result<GetTaskResult, ErrorData> {
        let reply = self.task(&context, &request.task_id).await?;
        let payload = match serde_json::to_value(&reply.result) {
            _ if reply.is_open => TaskPayload::Working,
            Ok(serde_json::Value::Object(result)) => TaskPayload::Completed { result },
            _ => {
                return Err(ErrorData::internal_error(
                    "the result cannot be written",
                    None,
                ));
            }
        };
        Ok(GetTaskResult::new(DetailedTask::new(
            task_of(&reply),
            payload,
        )))
    }

    /// No task asks the client for input, so there is none to take.
    async fn update_task(
        &self,
        request: UpdateTaskParams,
        context: Context,
    ) -> Result<(), ErrorData> {
        self.task(&context, &request.task_id).await.map(drop)
    }

    /// An acknowledgement would let the agent believe that no money will move.
    async fn cancel_task(
        &self,
        request: CancelTaskParams,
        context: Context,
    ) -> Result<(), ErrorData> {
        self.task(&context, &request.task_id).await?;
        Err(ErrorData::invalid_params(
            "An agent cannot withdraw a proposal, so it stands. A person can refuse or retract it.",
            None,
        ))
    }
}

fn task_of(reply: &Reply) -> Task {
    let [created, updated] = [reply.proposed_at, reply.updated_at]
        .map(|it| it.to_rfc3339_opts(SecondsFormat::Millis, true));
    Task::new(&reply.proposal, TaskStatus::Working, created, updated)
        .with_status_message(&reply.summary)
        .with_poll_interval_ms(2000)
}

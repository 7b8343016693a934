//! An action as a tool.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use esp_avro::JsonForm;
use esp_core::{Action, Data, Error, ErrorKind};
use esp_outbox::Database;
use esp_outbox::personal::Keys;
use esp_outbox::proposer::{Caller, Proposal, ProposalRequest, Proposed, Proposer};
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::answer::{Answer, Failure, Relation, Reply};
use crate::ids::check_ids;
use crate::server::config;

pub(crate) const STATUS_TOOL: &str = "proposal_status";
const CALLS: &str = "esp_mcp_calls_total";

/// A pool would wait longer for a database that is down than a client does for us.
const DATABASE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Data)]
#[data(name = "esp.mcp.Arguments")]
struct Arguments<A: Action> {
    action: A,
    /// Why you ask for it. People who approve it read this.
    rationale: String,
    /// Leave this out, unless an answer has told you to set it.
    replaces: Option<String>,
}

pub(crate) struct Offer {
    pub(crate) tool: Tool,
    pub(crate) scope: String,
    action_name: &'static str,
    pub(crate) actions: Box<dyn Actions>,
}

/// A proposer, with the types of its action and its database forgotten.
#[async_trait]
pub(crate) trait Actions: Send + Sync {
    async fn propose(
        &self,
        caller: &Caller,
        arguments: &str,
        wait: Duration,
    ) -> Result<Reply, Failure>;

    async fn find(&self, caller: &Caller, id: &str) -> Result<Option<Reply>, Failure>;
}

impl Offer {
    pub(crate) fn new<A: Action, Db: Database>(
        proposer: Proposer<A, Db>,
        scope: &str,
    ) -> Result<Self, Error> {
        metrics::describe_counter!(
            CALLS,
            "Calls of the MCP tools that propose, by how they were answered"
        );
        if scope.is_empty()
            || !scope
                .chars()
                .all(|it| it.is_ascii_graphic() && !"\"\\".contains(it))
        {
            return Err(config(format!("{scope:?} is not one OAuth scope")));
        }
        let invalid = |error: esp_avro::Error| config(error.to_string());
        let typed = Typed {
            keys: proposer.action_keys()?.cloned(),
            proposer,
            arguments: JsonForm::new().map_err(invalid)?,
            answer: JsonForm::new().map_err(invalid)?,
        };
        let (name, key) = (
            A::CONTRACT.name(),
            A::CONTRACT.key_fields().replace(',', "` and `"),
        );
        let warning = if typed.keys.is_some() {
            " Its personal fields are stored encrypted and the `rationale` is not, so keep their values out of that."
        } else {
            ""
        };
        let description = format!(
            "{}\n\nThis only proposes it: a policy or people decide, and the answer's `status` says what happened. \
             It is done at most once for each `{key}`, so it is safe to send the same call again.{warning}",
            A::CONTRACT.meaning()
        );
        // Models' APIs allow fewer characters in a tool's name than MCP does.
        let tool = Tool::new(
            name.replace(|it: char| !it.is_ascii_alphanumeric() && it != '-', "_"),
            description,
            object(typed.arguments.plaintext_schema()),
        )
        .with_raw_output_schema(object(open_ended(typed.answer.schema())))
        .with_annotations(ToolAnnotations::new().read_only(false).idempotent(true));
        Ok(Self {
            tool,
            scope: scope.into(),
            action_name: name,
            actions: Box::new(typed),
        })
    }

    pub(crate) async fn call(
        &self,
        caller: &Caller,
        arguments: &str,
        wait: Duration,
    ) -> Result<Reply, Failure> {
        let reply = self.actions.propose(caller, arguments, wait).await;
        let answer = reply.as_ref().map_or_else(Failure::label, |it| it.status);
        metrics::counter!(CALLS, "action" => self.action_name, "answer" => answer).increment(1);
        reply
    }
}

/// It answers as every offer does, but for any action.
pub(crate) fn status_tool(like: &Offer) -> Tool {
    let input = json!({
        "type": "object",
        "properties": { "proposal": { "type": "string", "description": "The `proposal` of an earlier answer." } },
        "required": ["proposal"],
    });
    let mut output = Value::from(
        like.tool
            .output_schema
            .as_deref()
            .cloned()
            .unwrap_or_default(),
    );
    output["properties"]["action"] = json!({ "description": "What was proposed." });
    Tool::new(
        STATUS_TOOL,
        "Says what has become of one of your proposals. It changes nothing.",
        object(input),
    )
    .with_raw_output_schema(object(output))
    .with_annotations(ToolAnnotations::new().read_only(true))
}

/// A client checks answers by the schema that it fetched once, and a newer replica's may have more keys.
fn open_ended(mut schema: Value) -> Value {
    if let Some(object) = schema.as_object_mut() {
        object.retain(|key, value| key != "additionalProperties" || *value != false);
    }
    let inner = match &mut schema {
        Value::Object(object) => Vec::from_iter(object.values_mut()),
        Value::Array(items) => Vec::from_iter(items),
        _ => Vec::new(),
    };
    for value in inner {
        *value = open_ended(value.take());
    }
    schema
}

fn object(schema: Value) -> Arc<JsonObject> {
    Arc::new(schema.as_object().cloned().unwrap_or_default())
}

struct Typed<A: Action, Db: Database> {
    proposer: Proposer<A, Db>,
    keys: Option<Keys>,
    arguments: JsonForm<Arguments<A>>,
    answer: JsonForm<Answer<A>>,
}

impl<A: Action, Db: Database> Typed<A, Db> {
    /// An agent sends personal fields in the clear, and they are encrypted before anything is stored.
    async fn read(&self, arguments: &str) -> Result<Arguments<A>, Failure> {
        let Some(keys) = &self.keys else {
            return self
                .arguments
                .read(arguments)
                .map_err(|error| Failure::BadArguments(error.to_string()));
        };
        let encrypting = async {
            match keys.encrypt_json(&self.arguments, arguments).await {
                Err(error) if error.kind() == ErrorKind::Invalid => {
                    Ok(Err(Failure::BadArguments(error.to_string())))
                }
                encrypted => encrypted.map(Ok),
            }
        };
        in_time::<A, _>(encrypting).await?
    }

    fn reply(&self, proposal: Proposal<A>, relation: Relation) -> Result<Reply, Failure> {
        Reply::new(proposal, relation, &self.answer)
    }
}

#[async_trait]
impl<A: Action, Db: Database> Actions for Typed<A, Db> {
    async fn propose(
        &self,
        caller: &Caller,
        arguments: &str,
        wait: Duration,
    ) -> Result<Reply, Failure> {
        let arguments = self.read(arguments).await?;
        check_ids(&arguments.action).map_err(Failure::BadArguments)?;
        let request = ProposalRequest::new(arguments.action, arguments.rationale);
        let request = arguments
            .replaces
            .into_iter()
            .fold(request, ProposalRequest::replaces);
        let proposed = self.proposer.propose(caller, request);
        let (proposal, relation) = match in_time::<A, _>(proposed).await? {
            Proposed::New(proposal) => (proposal, Relation::Own),
            Proposed::Repeat(proposal) => (proposal, Relation::Repeat),
            Proposed::Conflict(earlier) => return self.reply(earlier, Relation::Conflict),
            Proposed::TooManyOpen { limit } => return Err(Failure::TooManyOpen(limit)),
            _ => return Err(Failure::Unavailable),
        };
        self.reply(self.proposer.wait(caller, proposal, wait).await, relation)
    }

    async fn find(&self, caller: &Caller, id: &str) -> Result<Option<Reply>, Failure> {
        let found = in_time::<A, _>(self.proposer.find(caller, id)).await?;
        found.map(|it| self.reply(it, Relation::Own)).transpose()
    }
}

/// Only what the agent can mend is told to it. The rest goes to the log.
async fn in_time<A: Action, T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Failure> {
    let too_slow = |_| {
        Err(Error::new(
            ErrorKind::Unavailable,
            "the database or the signer did not answer in time",
        ))
    };
    timeout(DATABASE_TIMEOUT, work).await.unwrap_or_else(too_slow).map_err(|error| match error.kind() {
        ErrorKind::Invalid => {
            let (subject, key) = (A::CONTRACT.subject_field(), A::CONTRACT.key_fields());
            Failure::BadArguments(format!("{error} (the subject is `action.{subject}`, and the business key is made of `{key}`)"))
        }
        _ => {
            tracing::error!(action = A::CONTRACT.name(), "cannot serve an agent: {error:#}");
            Failure::Unavailable
        }
    })
}

//! Reading a bounded part of the log again.
//!
//! A thread of ours surveys the partitions, which fixes what is to be read, and then fetches it.

mod cursor;
mod outlet;
mod plan;
mod reader;
mod request;
mod survey;
mod tail;

use std::time::Duration;

use esp_core::__private::positions::NotAuthorised;
use esp_core::transport::{Bounds, Excerpt};
use esp_core::{Error, ErrorKind};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use tokio::sync::oneshot;
use tracing::Span;

use self::plan::Plan;
use self::request::Request;
use self::survey::Survey;
pub(crate) use self::tail::tail;
use crate::client::{self, Blueprint, Context};
use crate::consumer::Load;

/// Marks the context of a client that joins no group.
struct Unaffiliated;

impl ConsumerContext for Context<Unaffiliated> {}

type Client = BaseConsumer<Context<Unaffiliated>>;

pub(crate) async fn read(
    blueprint: Blueprint,
    ahead: Load,
    timeout: Duration,
    topics: &[String],
    bounds: &Bounds,
) -> Result<Excerpt, Error> {
    start(blueprint, ahead, timeout, Request::check(topics, bounds)?).await
}

pub(crate) async fn follow(
    blueprint: Blueprint,
    ahead: Load,
    timeout: Duration,
    topic: &str,
    from_beginning: bool,
) -> Result<Excerpt, Error> {
    start(
        blueprint,
        ahead,
        timeout,
        Request::onward(topic, from_beginning)?,
    )
    .await
}

async fn start(
    blueprint: Blueprint,
    ahead: Load,
    timeout: Duration,
    request: Request,
) -> Result<Excerpt, Error> {
    let blueprint = unaffiliated(blueprint);
    let (mut outlet, records) = outlet::open(ahead);
    let (answer, answered) = oneshot::channel();
    let span = Span::current();
    client::spawn_thread("esp-history", move || {
        let _entered = span.enter();
        let survey = match Survey::start(&blueprint, timeout, outlet.interest()) {
            Ok(survey) => survey,
            Err(error) => return drop(answer.send(Err(error))),
        };
        let plan = match Plan::make(&survey, &request) {
            Ok(plan) => plan,
            Err(error) => return drop(answer.send(Err(error))),
        };
        let _ = answer.send(Ok((plan.offsets(), plan.cut_short)));
        let result = plan
            .topics
            .into_iter()
            .try_for_each(|topic| reader::read(&blueprint, &survey, timeout, topic, &mut outlet));
        outlet.close(result);
    })?;
    let (offsets, cut_short) = answered.await.map_err(|_| thread_died())??;
    Ok(Excerpt::new(records, offsets, cut_short))
}

fn unaffiliated(blueprint: Blueprint) -> Blueprint {
    blueprint
        .with("allow.auto.create.topics", "false")
        .with("enable.auto.commit", "false")
}

/// A client for partitions that are assigned by hand.
fn fetcher(blueprint: &Blueprint, is_endless: bool) -> Result<Client, Error> {
    // With an end, nothing that we want is still to be written, so a fetch has nothing to wait for.
    let (report_end, wait) = match is_endless {
        true => ("false", "500"),
        false => ("true", "10"),
    };
    (blueprint.clone())
        // librdkafka wants a name even for partitions assigned by hand. It looks for the group's
        // coordinator, but reads on if that is refused.
        .with("group.id", "esp-history")
        .with("auto.offset.reset", "error")
        .with("enable.partition.eof", report_end)
        .with("fetch.wait.max.ms", wait)
        // A follower's log may end before the end that its leader gave us.
        .with("client.rack", "")
        .create(Unaffiliated)
}

fn thread_died() -> Error {
    Error::new(ErrorKind::Unavailable, "the thread that reads the log died")
}

fn not_authorised(topic: &str) -> Error {
    let message = format!("this client may not read `{topic}`; check its ACLs");
    Error::new(ErrorKind::Unavailable, message).caused_by(NotAuthorised)
}

/// Adds what the client last complained of, which is usually the real reason.
fn unavailable(client: &Client, message: String) -> Error {
    let error = Error::new(ErrorKind::Unavailable, message);
    match client.context().recent_trouble() {
        Some(trouble) => error.caused_by(trouble),
        None => error,
    }
}

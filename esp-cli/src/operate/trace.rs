//! `esp trace`.

use std::collections::BTreeMap;

use anyhow::Result;
use chrono::{DateTime, Utc};
use clap::Args;
use esp_core::{EventClass, EventRef};
use esp_outbox::archive::{Archive, Link, Step, Story, Target};
use esp_outbox::{Database, Outbox};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use sqlx::Pool;

use super::database::{DatabaseFlags, OnDatabase};
use super::table::time;
use crate::output::{Output, Verdict, progress};

const EXAMPLES: &str = "\
Examples:
  esp trace 0199c82c-7d1e-7b52-9c41-3f6a0e5d2b17
  esp trace 4711 --source urn:esp:orders:lifecycle --json | jq '.steps[].type'

It reads the archive. Exit status 1 says that the story has a gap: an event of it was erased,
is not in the archive, or is beyond the limit.";

/// Tell why an event happened, and what came of it
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Trace {
    /// The id of any event of the story
    event_id: String,
    /// Its product, if several use that id
    #[arg(long, value_name = "URN")]
    source: Option<String>,
    /// Tell at most this many events
    #[arg(long, value_name = "N", default_value_t = 100)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1000))]
    limit: u16,
    /// Show the fields that an Avro schema marks sensitive
    #[arg(long)]
    show_sensitive: bool,
    #[command(flatten)]
    database: DatabaseFlags,
}

impl OnDatabase for Trace {
    fn flags(&self) -> &DatabaseFlags {
        &self.database
    }

    async fn run<Db: Database>(self, pool: Pool<Db>, output: Output) -> Result<Verdict> {
        let archive = Archive::new(&Outbox::open(pool).await?);
        let mut trace = archive.trace(&self.event_id).limit(self.limit.into());
        if let Some(source) = &self.source {
            trace = trace.source(source);
        }
        if self.show_sensitive {
            trace = trace.show_sensitive();
        }
        let tracing = progress("Tracing", None);
        let story = trace.run().await?;
        drop(tracing);
        output.report(&Report::of(&story)?, text(&story))?;
        Ok(Verdict::findings_if(!story.is_complete()))
    }
}

fn text(story: &Story) -> String {
    let mut lines = Vec::new();
    for (step, number) in story.steps.iter().zip(1..) {
        let (class, event_type, when) = (step.class, &step.event_type, time(step.recorded_at));
        let mark = if step.event == story.event {
            "  <--"
        } else {
            ""
        };
        lines.push(format!("{number}. {class}  {event_type}  {when}{mark}"));
        lines.extend(details(story, step).iter().map(|it| format!("   {it}")));
    }
    if story.cut_short {
        lines.push("There are more: raise --limit.".into());
    }
    let safe = lines.iter().map(|line| line.replace(char::is_control, " "));
    safe.collect::<Vec<_>>().join("\n")
}

fn details(story: &Story, step: &Step) -> Vec<String> {
    let mut lines = vec![format!("{} from {}", step.event.id(), step.event.source())];
    let Some(content) = &step.content else {
        lines.push("ERASED".into());
        return lines;
    };
    let get = |name| content.attributes.get(name).map_or("-", String::as_str);
    let signed = content.signed_by.as_ref();
    let signed = signed.map_or("no verified signature".into(), |by| {
        format!("signed by {by}")
    });
    lines.push(format!(
        "about {}, by {}, {signed}",
        get("subject"),
        get("espactor")
    ));
    lines.extend(step.links.iter().map(|link| reference(story, link)));
    lines.push(content.data.clone());
    lines
}

/// An event of the story goes by its number.
fn reference(story: &Story, link: &Link) -> String {
    let (relation, id) = (link.relation, &link.id);
    let source = link.source.as_deref();
    let is_target = |step: &Step| step.event.id() == id && Some(step.event.source()) == source;
    if let Some(index) = story.steps.iter().position(is_target) {
        return format!("{relation} {}", index + 1);
    }
    let from = source.map(|it| format!(" from {it}")).unwrap_or_default();
    let why = match link.target {
        Target::Missing => "not in the archive",
        Target::Foreign => "a foreign record",
        Target::Ambiguous => "several products use that id",
        _ => "beyond the limit",
    };
    format!("{relation} {id}{from} ({why})")
}

#[derive(Serialize)]
struct Report<'a> {
    event: &'a EventRef,
    complete: bool,
    cut_short: bool,
    steps: Vec<Told<'a>>,
}

#[derive(Serialize)]
struct Told<'a> {
    source: &'a str,
    id: &'a str,
    r#type: &'a str,
    class: EventClass,
    recorded_at: DateTime<Utc>,
    erased: bool,
    signed_by: Option<&'a str>,
    links: Vec<Value>,
    attributes: Option<&'a BTreeMap<String, String>>,
    /// Unparsed, so that no number is rounded.
    data: Option<&'a RawValue>,
}

impl<'a> Report<'a> {
    fn of(story: &'a Story) -> Result<Self> {
        Ok(Self {
            event: &story.event,
            complete: story.is_complete(),
            cut_short: story.cut_short,
            steps: story.steps.iter().map(Told::of).collect::<Result<_>>()?,
        })
    }
}

impl<'a> Told<'a> {
    fn of(step: &'a Step) -> Result<Self> {
        let link = |it: &Link| {
            json!({
                "relation": it.relation,
                "source": it.source,
                "id": it.id,
                "target": it.target,
            })
        };
        let content = step.content.as_ref();
        Ok(Self {
            source: step.event.source(),
            id: step.event.id(),
            r#type: &step.event_type,
            class: step.class,
            recorded_at: step.recorded_at,
            erased: content.is_none(),
            signed_by: content.and_then(|it| it.signed_by.as_deref()),
            links: step.links.iter().map(link).collect(),
            attributes: content.map(|it| &it.attributes),
            data: (content.map(|it| serde_json::from_str(&it.data))).transpose()?,
        })
    }
}

//! Debezium's outbox router, writing the same records from a table of its own.

use std::env;
use std::time::Duration;

use anyhow::{Context, Result};
use esp_core::transport::Record;
use reqwest::{Client, Method, Url};
use serde_json::Value;
use sqlx::{AssertSqlSafe, PgPool};

use super::Drain;
use crate::orders::in_bulk;
use crate::rounds::{Sample, reach};
use crate::store::Store;
use crate::worker::peak_megabytes;

const CONFIG: &str = include_str!("../../debezium/connector.json");
const TABLE: &str = include_str!("../../debezium/outbox.sql");

/// Each drain has a new connector in the same warm worker. An older slot would have to decode the
/// log of every run in between.
pub(super) async fn drain(drain: &Drain<'_>) -> Result<Sample> {
    let store: Store = Store::create().await?;
    store.run(TABLE).await?;
    store
        .run("CREATE PUBLICATION $name FOR TABLE debezium_outbox WITH (publish = 'insert')")
        .await?;
    let connector = Connector::new(&store)?;
    connector
        .call(Method::PUT, "/config", Some(config(&store.name)?))
        .await?;
    connector.await_streaming(true).await?;
    connector.call(Method::PUT, "/stop", None).await?;
    connector.await_streaming(false).await?;

    for numbers in in_bulk(drain.events) {
        fill(store.pool(), &drain.orders.records(numbers).await?).await?;
    }
    store.settle().await?;
    connector.call(Method::PUT, "/resume", None).await?;
    drain.topics.await_records(drain.events).await?;

    connector.call(Method::DELETE, "", None).await?;
    connector.await_streaming(false).await?;
    store
        .run("SELECT pg_drop_replication_slot('$name'); DROP PUBLICATION $name")
        .await?;
    store.remove().await?;
    // From its first record, because resuming takes a second or so.
    let span = drain.verify().await?;
    Ok(Sample {
        megabytes: peak_megabytes(&variable("ESP_CONNECT_PID")?)?,
        ..Sample::rate(drain.events, span.last.duration_since(span.first)?)
    })
}

fn variable(name: &str) -> Result<String> {
    env::var(name).with_context(|| format!("{name} is not set; use scripts/bench"))
}

fn config(name: &str) -> Result<Value> {
    let url = Url::parse(&variable("DATABASE_URL")?)?;
    let mut config: Value = serde_json::from_str(CONFIG)?;
    for (key, value) in [
        ("database.hostname", url.host_str().unwrap_or_default()),
        ("database.port", &url.port().unwrap_or(5432).to_string()),
        ("database.user", url.username()),
        ("database.password", url.password().unwrap_or_default()),
        ("database.dbname", url.path().trim_start_matches('/')),
        ("slot.name", name),
        ("publication.name", name),
        ("topic.prefix", name),
        ("table.include.list", &format!("{name}.debezium_outbox")),
    ] {
        config[key] = value.into();
    }
    Ok(config)
}

/// Fails unless the table has a column for each of esp's headers, and for no other.
async fn fill(pool: &PgPool, records: &[Record]) -> Result<()> {
    let first = records.first().context("no records")?.headers().iter();
    let names: Vec<_> = first
        .map(|(name, _)| str::from_utf8(name))
        .collect::<Result<_, _>>()?;
    let columns: String = names.iter().map(|name| format!(", \"{name}\"")).collect();
    let arrays: String = (3..names.len() + 3)
        .map(|n| format!(", ${n}::text[]"))
        .collect();
    let insert = format!(
        "INSERT INTO debezium_outbox (topic, payload{columns}) SELECT * FROM unnest($1::text[], $2::bytea[]{arrays})"
    );
    let mut insert = sqlx::query(AssertSqlSafe(insert))
        .bind(records.iter().map(Record::topic).collect::<Vec<_>>())
        .bind(records.iter().map(Record::value).collect::<Vec<_>>());
    for name in names {
        let values = records
            .iter()
            .map(|record| str::from_utf8(record.headers().get(name)?).ok());
        insert = insert.bind(values.collect::<Vec<_>>());
    }
    insert.execute(pool).await?;
    Ok(())
}

struct Connector<'a> {
    http: Client,
    url: String,
    store: &'a Store,
}

impl<'a> Connector<'a> {
    fn new(store: &'a Store) -> Result<Self> {
        Ok(Self {
            http: Client::builder().no_proxy().build()?,
            url: format!("{}/connectors/{}", variable("ESP_CONNECT_URL")?, store.name),
            store,
        })
    }

    async fn call(&self, method: Method, path: &str, body: Option<Value>) -> Result<()> {
        let request = self.http.request(method, format!("{}{path}", self.url));
        let request = body
            .iter()
            .fold(request, |request, body| request.json(body));
        request.send().await?.error_for_status()?;
        Ok(())
    }

    async fn await_streaming(&self, streaming: bool) -> Result<()> {
        const STREAMS: &str = "SELECT EXISTS (SELECT FROM pg_replication_slots
            JOIN pg_stat_replication ON pid = active_pid WHERE slot_name = $1 AND state <> 'startup')";
        let is_so = async || {
            let streams = sqlx::query_scalar::<_, bool>(STREAMS).bind(&self.store.name);
            Ok((streams.fetch_one(self.store.pool()).await? == streaming).into())
        };
        let waited = reach(1, Duration::from_millis(100), is_so).await;
        waited.context("Debezium did not start or stop")
    }
}

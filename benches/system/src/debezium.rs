//! Debezium's outbox router, writing the same records from a table of its own.

use std::env;
use std::time::Duration;

use anyhow::{Context, Result};
use esp_core::transport::Record;
use reqwest::{Client, Method, Url};
use serde_json::Value;
use sqlx::{AssertSqlSafe, PgConnection, PgPool};

use crate::rounds::reach;
use crate::store::Store;
use crate::worker::peak_megabytes;

const CONFIG: &str = include_str!("../debezium/connector.json");
const TABLE: &str = include_str!("../debezium/outbox.sql");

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

/// Each of a record's headers has a column of its name, and an insert fails if that is not so.
fn header_names(record: &Record) -> Result<Vec<&str>> {
    let names = record
        .headers()
        .iter()
        .map(|(name, _)| str::from_utf8(name));
    Ok(names.collect::<Result<_, _>>()?)
}

/// The start of an insert, and its parameters for the headers, each followed by `cast`.
fn insert_into(names: &[&str], cast: &str) -> (String, String) {
    let columns: String = names.iter().map(|name| format!(", \"{name}\"")).collect();
    let parameters = (3..names.len() + 3).map(|n| format!(", ${n}{cast}"));
    (
        format!("INSERT INTO debezium_outbox (topic, payload{columns})"),
        parameters.collect(),
    )
}

fn header<'a>(record: &'a Record, name: &str) -> Option<&'a str> {
    str::from_utf8(record.headers().get(name)?).ok()
}

pub(crate) async fn insert(conn: &mut PgConnection, record: &Record) -> Result<()> {
    let names = header_names(record)?;
    let (insert, headers) = insert_into(&names, "");
    let insert = sqlx::query(AssertSqlSafe(format!("{insert} VALUES ($1, $2{headers})")));
    let insert = insert.bind(record.topic()).bind(record.value());
    let insert = (names.iter()).fold(insert, |insert, name| insert.bind(header(record, name)));
    Ok(insert.execute(conn).await.map(drop)?)
}

pub(crate) async fn insert_all(pool: &PgPool, records: &[Record]) -> Result<()> {
    let names = header_names(records.first().context("no records")?)?;
    let (insert, arrays) = insert_into(&names, "::text[]");
    let insert = format!("{insert} SELECT * FROM unnest($1::text[], $2::bytea[]{arrays})");
    let mut insert = sqlx::query(AssertSqlSafe(insert))
        .bind(records.iter().map(Record::topic).collect::<Vec<_>>())
        .bind(records.iter().map(Record::value).collect::<Vec<_>>());
    for name in names {
        insert = insert.bind(Vec::from_iter(records.iter().map(|it| header(it, name))));
    }
    Ok(insert.execute(pool).await.map(drop)?)
}

pub(crate) fn worker_megabytes() -> Result<f64> {
    peak_megabytes(&variable("ESP_CONNECT_PID")?)
}

/// Each run has a new one in the same warm worker. An older slot would have to decode the log of
/// every run in between.
pub(crate) struct Connector<'a> {
    http: Client,
    url: String,
    store: &'a Store,
}

impl<'a> Connector<'a> {
    /// Returns once it streams. `tuning` replaces some of its settings.
    pub(crate) async fn start(store: &'a Store, tuning: &[(&str, &str)]) -> Result<Self> {
        store.run(TABLE).await?;
        store
            .run("CREATE PUBLICATION $name FOR TABLE debezium_outbox WITH (publish = 'insert')")
            .await?;
        let connector = Self {
            http: Client::builder().no_proxy().build()?,
            url: format!("{}/connectors/{}", variable("ESP_CONNECT_URL")?, store.name),
            store,
        };
        let mut config = config(&store.name)?;
        for (key, value) in tuning {
            config[key] = (*value).into();
        }
        connector.call(Method::PUT, "/config", Some(config)).await?;
        connector.await_streaming(true).await.map(|()| connector)
    }

    pub(crate) async fn stop(&self) -> Result<()> {
        self.call(Method::PUT, "/stop", None).await?;
        self.await_streaming(false).await
    }

    pub(crate) async fn resume(&self) -> Result<()> {
        self.call(Method::PUT, "/resume", None).await
    }

    pub(crate) async fn remove(self) -> Result<()> {
        self.call(Method::DELETE, "", None).await?;
        self.await_streaming(false).await?;
        self.store
            .run("SELECT pg_drop_replication_slot('$name'); DROP PUBLICATION $name")
            .await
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

//! The archive as a log that a replay can read.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use esp_core::transport::{Bounds, Excerpt, History, Position, Record};
use esp_core::{Deployment, Error, ErrorKind};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::Archive;
use super::anchor::Anchor;
use super::window::{ROWS, fitting};
use crate::store::database::{Column, Database, Row, Sql, sql};

impl<Db: Database> Archive<Db> {
    /// The archived events as a log, for [`Consumer::replay`](crate::Consumer::replay). They come
    /// in the order of archiving, on the topics that `reader`, the consumer's deployment, names.
    ///
    /// A range of times goes by when events were recorded, and a range of offsets is refused. A
    /// replay's `cut_short` has the partitions with erased events in the range or with events among the
    /// dead letters, and with the
    /// partition -1 each topic of which the archive has nothing.
    pub fn history(&self, reader: &Deployment) -> impl History + use<Db> {
        Log {
            archive: self.clone(),
            reader: reader.clone(),
        }
    }
}

struct Log<Db: Database> {
    archive: Archive<Db>,
    reader: Deployment,
}

struct Topic {
    declared: String,
    actual: Arc<str>,
    /// The partitions that the replay has been told are incomplete.
    gaps: Vec<i32>,
}

struct Reading<Db: Database> {
    archive: Archive<Db>,
    topics: Vec<Topic>,
    times: Option<Range<DateTime<Utc>>>,
    after: i64,
    /// A subject's events are archived one transaction after another. So a lower id that has yet to
    /// commit is never followed, up to here, by a later event of its subject.
    last: i64,
    /// The archive's last entry when the reading began.
    anchor: Anchor,
}

#[async_trait]
impl<Db: Database> History for Log<Db> {
    async fn read(&self, topics: &[String], bounds: &Bounds) -> Result<Excerpt, Error> {
        const NEXT_TOPIC: Sql = sql!(
            "SELECT topic, source, id, (SELECT max(id) FROM esp_archive WHERE topic = a.topic) FROM esp_archive a"
            "WHERE topic > $1 ORDER BY topic, id LIMIT 1"
        );
        let times = times_of(bounds)?;
        let nothing = || {
            let message = format!("the archive has no event of the topics {topics:?}");
            Error::new(ErrorKind::NotFound, message)
        };
        let anchor = Anchor::last(&self.archive.pool).await?;
        let mut reading = Reading {
            archive: self.archive.clone(),
            topics: Vec::new(),
            times,
            after: 0,
            last: 0,
            anchor: anchor.ok_or_else(nothing)?,
        };
        let mut lacking: BTreeSet<_> = topics.iter().map(String::as_str).collect();
        let (mut cut_short, mut span, mut previous) = (Vec::new(), 0, String::new());
        let read = |mut row: Row<Db>| {
            Ok((
                row.get::<String>()?,
                row.get::<String>()?,
                row.get()?,
                row.get()?,
            ))
        };
        loop {
            let args = [previous.as_str().into()];
            let next = NEXT_TOPIC.list(&self.archive.pool, &args, read).await?;
            let Some((declared, source, first, last)) = next.into_iter().next() else {
                break;
            };
            previous.clone_from(&declared);
            // A replica's events are served once, on the product's own topic.
            let (actual, mut names) = (
                self.reader.topic(&declared)?,
                self.reader.replicas(&declared)?,
            );
            names.push(Arc::clone(&actual));
            names.retain(|name| lacking.remove(&**name));
            let Some(actual) = names.pop() else { continue };
            let gaps = reading.gaps(&declared).await?;
            let mut incomplete = self.held_up(&source).await?;
            incomplete.extend(&gaps);
            cut_short.extend(incomplete.into_iter().map(|gap| (actual.to_string(), gap)));
            (reading.last, span) = (reading.last.max(last), span + last.abs_diff(first) + 1);
            reading.topics.push(Topic {
                declared,
                actual,
                gaps,
            });
        }
        if reading.topics.is_empty() {
            return Err(nothing());
        }
        reading.last = reading.last.min(reading.anchor.id);
        cut_short.extend(lacking.into_iter().map(|topic| (topic.to_owned(), -1)));
        let pages = stream::try_unfold(reading, |mut reading| async move {
            let page = reading.next().await;
            reading.anchor.check(&reading.archive.pool).await?;
            Ok::<_, Error>(page?.map(|page| (stream::iter(page).map(Ok), reading)))
        });
        Ok(Excerpt::new(pages.try_flatten().boxed(), span, cut_short))
    }
}

impl<Db: Database> Log<Db> {
    /// The partitions with a genuine event that is a dead letter here, and is not in the archive.
    async fn held_up(&self, source: &str) -> Result<BTreeSet<i32>, Error> {
        const HELD_UP: Sql = sql!(
            "SELECT DISTINCT record_partition FROM esp_dead_letters d WHERE source = $1 AND NOT EXISTS"
            "(SELECT 1 FROM esp_archive a WHERE a.event_id = d.event_id AND a.source = d.source)"
        );
        let read = |mut row: Row<Db>| row.parse(|n: i64| i32::try_from(n).ok());
        let partitions = HELD_UP
            .list(&self.archive.pool, &[source.into()], read)
            .await?;
        Ok(partitions.into_iter().collect())
    }
}

fn times_of(bounds: &Bounds) -> Result<Option<Range<DateTime<Utc>>>, Error> {
    let problem = match bounds {
        Bounds::All => return Ok(None),
        Bounds::Times(times) if times.start <= times.end => return Ok(Some(times.clone())),
        Bounds::Times(_) => "the range ends before it starts",
        _ => "an archive has no offsets of its own: replay all of it, or a range of times",
    };
    Err(Error::new(ErrorKind::Invalid, problem))
}

/// An entry that the walk has come to.
struct Candidate {
    id: i64,
    /// `None` if it is out of range, or is erased and was announced as such.
    size: Option<i64>,
}

impl<Db: Database> Reading<Db> {
    /// The partitions that have erased events in the range.
    async fn gaps(&self, declared: &str) -> Result<Vec<i32>, Error> {
        const NEXT_GAP: Sql = sql!(
            "SELECT record_partition FROM esp_archive WHERE erased_by IS NOT NULL AND topic = $1"
            "AND record_partition > $2 AND coalesce(recorded_at >= $3 AND recorded_at < $4, true)"
            "ORDER BY record_partition LIMIT 1"
        );
        let (mut gaps, times) = (Vec::new(), self.times.as_ref());
        loop {
            let args = [
                declared.into(),
                gaps.last().copied().map_or(-1, i64::from).into(),
                times.map(|times| times.start).into(),
                times.map(|times| times.end).into(),
            ];
            let read = |mut row: Row<Db>| row.parse(|n: i64| i32::try_from(n).ok());
            match NEXT_GAP.list(&self.archive.pool, &args, read).await?.pop() {
                Some(partition) => gaps.push(partition),
                None => return Ok(gaps),
            }
        }
    }

    async fn candidates(&self, topic: &Topic) -> Result<Vec<Candidate>, Error> {
        const NEXT: Sql = sql!(
            "SELECT id, recorded_at, record_partition, erased_by IS NOT NULL, CAST(coalesce("
            "(SELECT length(headers) + length(value) FROM esp_archive_bodies WHERE entry = a.id), 0) AS bigint)"
            "FROM esp_archive a WHERE topic = $1 AND id > $2 AND id <= $3 ORDER BY id LIMIT $4"
        );
        let args = [
            topic.declared.as_str().into(),
            self.after.into(),
            self.last.into(),
            ROWS.into(),
        ];
        let read = |mut row: Row<Db>| {
            let (id, recorded_at, partition) = (row.get()?, row.get()?, row.get::<i64>()?);
            let in_range = (self.times.as_ref()).is_none_or(|it| it.contains(&recorded_at));
            let is_known_gap =
                row.get::<bool>()? && topic.gaps.iter().any(|gap| i64::from(*gap) == partition);
            let size = Some(row.get()?).filter(|_| in_range && !is_known_gap);
            Ok(Candidate { id, size })
        };
        NEXT.list(&self.archive.pool, &args, read).await
    }

    async fn next(&mut self) -> Result<Option<Vec<(Position, Record)>>, Error> {
        const RECORDS: Sql = sql!(
            "SELECT a.id, a.topic, b.entry IS NOT NULL, a.record_partition, a.record_offset, b.key, b.headers, b.value"
            "FROM esp_archive a LEFT JOIN esp_archive_bodies b ON b.entry = a.id WHERE a.id" (IN "$1") "ORDER BY a.id"
        );
        let mut candidates = Vec::new();
        for topic in &self.topics {
            candidates.extend(self.candidates(topic).await?);
        }
        candidates.sort_by_key(|it| it.id);
        candidates.truncate(fitting(candidates.iter().map(|it| it.size.unwrap_or(0))));
        let Some(last) = candidates.last() else {
            return Ok(None);
        };
        self.after = last.id;
        let wanted = candidates.iter().filter(|it| it.size.is_some());
        let args = [Column::Int(wanted.map(|it| it.id).collect()).into()];
        let read = |mut row: Row<Db>| {
            let (id, declared) = (row.get::<i64>()?, row.get::<String>()?);
            let topic = self.topics.iter().find(|it| it.declared == declared);
            if let (Some(topic), true) = (topic, row.get()?) {
                return Ok((row.position()?, row.record_on(Arc::clone(&topic.actual))?));
            }
            let fix = "if it was erased just now, replay again; if not, verify the archive";
            let message = format!("the archive's entry {id} has lost its body: {fix}");
            Err(Error::new(ErrorKind::NotFound, message))
        };
        Ok(Some(RECORDS.list(&self.archive.pool, &args, read).await?))
    }
}

//! Reading a gate's rulings and retractions through any [`History`](esp_core::transport::History).

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use esp_core::transport::{Bounds, Position, Record};
use esp_core::{Error, ErrorKind};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};

use super::memory::Source;

/// Kafka's timestamps are a relay's, whose clock may be this far behind ours or the database's.
pub(in crate::govern::gate) const CLOCK_SKEW: TimeDelta = TimeDelta::minutes(2);

pub(in crate::govern::gate) fn bounds_since(since: Option<DateTime<Utc>>) -> Bounds {
    let far_off = Utc::now() + TimeDelta::days(365);
    since.map_or(Bounds::All, |since| {
        Bounds::Times(since - CLOCK_SKEW..far_off)
    })
}

/// At least what was published `since`. A topic that does not exist is empty.
pub(in crate::govern::gate) fn read_since(
    source: Arc<Source>,
    since: Option<DateTime<Utc>>,
) -> BoxStream<'static, Result<(Position, Record), Error>> {
    let topics = stream::iter(source.topics.clone());
    let of_topic = move |topic: String| {
        let (source, topics) = (Arc::clone(&source), [topic]);
        async move {
            let read = match source.log.read(&topics, &bounds_since(since)).await {
                Err(error) if error.kind() == ErrorKind::Invalid && since.is_some() => {
                    source.log.read(&topics, &Bounds::All).await
                }
                read => read,
            };
            match read {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(stream::empty().boxed()),
                read => read.map(|excerpt| excerpt.records),
            }
        }
    };
    topics.then(of_topic).try_flatten().boxed()
}

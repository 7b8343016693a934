//! Sending one subject's rows, one after another.

use esp_core::transport::{Publish, Record};
use esp_core::{Error, ErrorKind};

use crate::outbox::receipts::Acknowledged;

/// The first pending rows of one subject, in order.
pub(super) struct Chain {
    pub(super) lane: i64,
    pub(super) rows: Vec<(i64, Record)>,
    /// Whether they are behind a parked row.
    pub(super) held: bool,
}

/// What became of a [`Chain`].
pub(super) struct Sent {
    pub(super) lane: i64,
    pub(super) acknowledged: Vec<Acknowledged>,
    pub(super) end: End,
}

pub(super) enum End {
    /// All were sent, or the relay is stopping or has lost the shard.
    Clean,
    /// The next row may or may not have arrived, so it must be sent again before any later one.
    Failed(Error),
    /// The broker will never take the row with this id.
    Refused(i64, Error),
    /// These rows belong with a parked one.
    Held(Vec<i64>),
}

impl Chain {
    pub(super) async fn send(
        self,
        publisher: &dyn Publish,
        may_send: impl Fn(i64) -> bool,
        for_receipts: bool,
    ) -> Sent {
        let mut sent = Sent {
            lane: self.lane,
            acknowledged: Vec::new(),
            end: End::Clean,
        };
        if self.held {
            sent.end = End::Held(self.rows.iter().map(|(id, _)| *id).collect());
            return sent;
        }
        for (id, record) in self.rows {
            if !may_send(self.lane) {
                break;
            }
            match publisher.publish(&record).await {
                Ok(position) => {
                    let event_id = for_receipts
                        .then(|| record.headers().get("ce_id"))
                        .flatten();
                    let event_id = event_id.map(|id| String::from_utf8_lossy(id).into());
                    sent.acknowledged.push(Acknowledged {
                        id,
                        position,
                        event_id,
                    });
                }
                Err(error) => {
                    sent.end = match error.kind() {
                        ErrorKind::Invalid => End::Refused(id, error),
                        _ => End::Failed(error),
                    };
                    break;
                }
            }
        }
        sent
    }
}

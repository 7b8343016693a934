//! What a failed send means for the record.

use esp_core::transport::Record;
use esp_core::{Error, ErrorKind};
use rdkafka::error::RDKafkaErrorCode as Code;

pub(super) enum Failure {
    /// The broker wrote none of a batch, because of something in it. That may be another record.
    BatchRefused(Code),
    /// Whatever else was in the batch, this is the answer.
    Settled(Error),
}

impl Failure {
    /// librdkafka would not queue the record.
    pub(super) fn on_enqueue(code: Code, record: &Record, trouble: Option<String>) -> Self {
        if code != Code::MessageSizeTooLarge {
            return unavailable(code, trouble).into();
        }
        let size = record.size();
        let message = format!("a record of {size} bytes is over the client's `message.max.bytes`");
        Error::new(ErrorKind::Invalid, message).into()
    }

    /// The record was queued and not acknowledged.
    pub(super) fn on_delivery(code: Code, trouble: Option<String>) -> Self {
        match code {
            Code::MessageSizeTooLarge
            | Code::MessageBatchTooLarge
            | Code::InvalidRecord
            | Code::InvalidDifferentRecord => Self::BatchRefused(code),
            _ => unavailable(code, trouble).into(),
        }
    }

    /// The error for a record that had its batch to itself.
    pub(super) fn of_lone_record(self, record: &Record) -> Error {
        let size = record.size();
        let message = match self {
            Self::Settled(error) => return error,
            Self::BatchRefused(Code::MessageSizeTooLarge) => {
                format!("a record of {size} bytes is over the topic's `max.message.bytes`")
            }
            Self::BatchRefused(Code::MessageBatchTooLarge) => {
                format!("a record of {size} bytes is over the topic's `segment.bytes`")
            }
            Self::BatchRefused(code) => format!("the broker refuses this record: {code}"),
        };
        Error::new(ErrorKind::Invalid, message)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Settled(error)
    }
}

fn unavailable(code: Code, trouble: Option<String>) -> Error {
    let what = match code {
        Code::UnknownTopic | Code::UnknownTopicOrPartition | Code::UnknownPartition => {
            "the topic does not exist; create it".to_owned()
        }
        Code::TopicAuthorizationFailed => {
            "this client is not authorised to write to the topic; check its ACLs".to_owned()
        }
        Code::MessageTimedOut => "no broker acknowledged within `delivery.timeout.ms`".to_owned(),
        Code::QueueFull => "the local queue stayed full for `delivery.timeout.ms`".to_owned(),
        _ => format!("Kafka did not acknowledge: {code}"),
    };
    let error = Error::new(ErrorKind::Unavailable, what);
    match trouble {
        Some(trouble) => error.caused_by(trouble),
        None => error,
    }
}

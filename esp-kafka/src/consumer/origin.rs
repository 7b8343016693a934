//! What esp writes beside each offset that it commits. An offset without it was committed by
//! something else: an earlier release, or Kafka's own tools.

use esp_core::__private::positions::Origin;
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

/// Adds an offset to commit. Its metadata is `esp <offset> <start>`, and if a position was stored,
/// the ids of its log and its latest move.
pub(super) fn add_offset(
    to: &mut TopicPartitionList,
    (topic, partition): (&str, i32),
    offset: i64,
    origin: Origin,
) -> KafkaResult<()> {
    let mut entry = to.add_partition(topic, partition);
    entry.set_metadata(write(offset, origin));
    entry.set_offset(Offset::Offset(offset))
}

fn write(offset: i64, origin: Origin) -> String {
    let stored = origin
        .log_id
        .map(|log_id| format!(" {log_id} {}", origin.move_id));
    format!(
        "esp {offset} {}{}",
        origin.start,
        stored.unwrap_or_default()
    )
}

/// A tool that moves an offset may leave the metadata, which then names another offset.
pub(super) fn read(offset: i64, metadata: &str) -> Option<Origin> {
    let mut numbers = metadata.strip_prefix("esp ")?.split(' ');
    let mut next = || numbers.next()?.parse().ok();
    next().filter(|written| *written == offset)?;
    Some(Origin {
        start: next()?,
        log_id: next(),
        move_id: next().unwrap_or_default(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_metadata_that_esp_wrote_for_this_offset_is_read() {
        for (log_id, move_id, text) in [(None, 0, "esp 9 4"), (Some(-7), 5, "esp 9 4 -7 5")] {
            let origin = Origin {
                start: 4,
                log_id,
                move_id,
            };
            assert_eq!(write(9, origin), text);
            assert_eq!((read(9, text), read(8, text)), (Some(origin), None));
        }
        assert_eq!(["", "esp 9", "9 4"].map(|text| read(9, text)), [None; 3]);
    }
}

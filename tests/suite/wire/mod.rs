//! Wire format 1, as a producer writes it and a consumer reads it.

mod bytes_written;
pub mod captured;
mod cloudevents_sdk;
mod compaction;
mod damage;
pub mod desk;
mod liberal;
mod limits;
mod metadata;
mod minors;
mod noncharacters;
mod personal;
mod refusals;
mod registry;
mod replay_times;
mod rollout;
mod sensitive;
mod silence;
mod stale;
mod start_up;
mod terms;
mod versions;

//! The idempotent consumer.
//!
//! `intake` opens records, and the dead letters that `redrive` finds, in order. `lanes` queues them by
//! subject, and `dispatch` hands them to workers. `transaction` and `effect` are the workers, and
//! `attempt` decides what follows a failure. `resume` tells the transport where each partition goes
//! on, which is how a database that went back in time gets its events again.

mod attempt;
mod builder;
mod counts;
mod deprecation;
mod dispatch;
mod effect;
mod elsewhere;
mod erasures;
mod gate_jobs;
mod holding;
mod housekeeping;
mod inbox;
mod intake;
mod job;
mod lanes;
mod letters;
mod obstacles;
mod pauses;
mod plan;
mod receiver;
mod redrive;
mod replay;
mod replicas;
mod resume;
mod sequence;
mod sharing;
mod span;
mod state;
mod transaction;
mod upgrades;

pub use builder::ConsumerBuilder;
pub use counts::Counts;
pub use receiver::Consumer;
pub use replay::{Replay, ReplayProgress, Replayed, Simulated, Simulation, WouldHave};
pub use sequence::OnGap;
use state::ConsumerState;

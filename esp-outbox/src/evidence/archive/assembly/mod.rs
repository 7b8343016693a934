//! Context assembly: the archived events that matter for one subject and one intent.

mod assembled;
mod builder;
mod evaluator;
mod intent;
mod listing;
mod need;
mod order;
mod select;
mod wants;

pub use assembled::{Assembled, Missing, Qualified};
pub use builder::IntentBuilder;
pub use evaluator::ContextEvaluator;
pub use intent::Intent;
pub use need::{Lack, Need};

//! What a consumer calls: handlers, what each kind is lent, and how one fails.

mod contexts;
mod erased;
mod error;
mod function;
mod guard;

pub(crate) use contexts::Scope;
pub use contexts::{Assessment, Effect, Projection, Reaction, Translation};
pub(crate) use erased::Erased;
pub use error::HandlerError;
pub(crate) use error::Next;
pub use function::Handler;
pub(crate) use guard::guard;

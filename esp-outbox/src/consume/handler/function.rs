//! What can be a handler.

use super::HandlerError;
use crate::publish::timers::firing::TimerJobs;

/// Handles an input `I`, an [`Envelope`](esp_core::Envelope) or a [`Foreign`](esp_core::Foreign),
/// with the context `Cx` of its kind.
///
/// Any `async fn` or async closure of that shape is one, if its parameters' types are written out.
/// Implement it yourself for a handler that is a struct.
///
/// `Ok` means that the event is done with. The future is dropped if it outlasts its deadline, and
/// a handler may run more than once for one event; only the run that commits leaves anything in
/// the database. It must not commit or roll back the transaction that it is lent.
#[diagnostic::on_unimplemented(
    message = "this is not a handler that takes `{Cx}`",
    note = "write `async fn handle(event: &Envelope<YourEvent>, cx: {Cx}) -> Result<(), HandlerError>`",
    note = "a closure needs both types written out, and what it captures must be `Clone`, `Send` and `Sync`"
)]
pub trait Handler<I: ?Sized, Cx>: Send + Sync + 'static {
    /// Handles one event.
    fn handle(&self, event: &I, cx: Cx) -> impl Future<Output = Result<(), HandlerError>> + Send;

    /// What its consumer is to do about the timers that it sets.
    #[doc(hidden)]
    fn timers_to_fire(&self) -> TimerJobs {
        TimerJobs::default()
    }
}

#[diagnostic::do_not_recommend]
impl<F, I: ?Sized, Cx> Handler<I, Cx> for F
where
    F: for<'e> sealed::AsyncCall<&'e I, Cx> + Clone + Send + Sync + 'static,
{
    fn handle(&self, event: &I, cx: Cx) -> impl Future<Output = Result<(), HandlerError>> + Send {
        self.clone().call(event, cx)
    }
}

mod sealed {
    use super::HandlerError;

    /// Names an async function's future, which `AsyncFnOnce` cannot, so as to demand `Send` of it.
    pub trait AsyncCall<A, B> {
        type Future: Future<Output = Result<(), HandlerError>> + Send;

        fn call(self, a: A, b: B) -> Self::Future;
    }

    impl<F, A, B, Fut> AsyncCall<A, B> for F
    where
        F: FnOnce(A, B) -> Fut,
        Fut: Future<Output = Result<(), HandlerError>> + Send,
    {
        type Future = Fut;

        fn call(self, a: A, b: B) -> Fut {
            self(a, b)
        }
    }
}

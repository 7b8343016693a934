//! Declaring a budget, and working out what an action claims of it.

use std::collections::{BTreeSet, HashSet};
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use chrono::{DateTime, Datelike, Days, FixedOffset, NaiveTime, TimeDelta, Timelike, Utc};
use esp_core::__private::{Person, stable_id};
use esp_core::{Action, Metadata};

use crate::govern::gate::Denial;
use crate::govern::gate::denial::Denied;

/// It leaves room in a 64-bit total for thousands of draws that are each over the limit.
const HIGHEST_LIMIT: i64 = 1_000_000_000_000_000;
const LONGEST_WINDOW: Duration = Duration::from_secs(10 * 366 * 24 * 3600);

type Amount<A> = Box<dyn Fn(&A) -> (&str, i64) + Send + Sync>;

/// A limit on the amount, or the number, of a gate's executions within a window.
///
/// An execution draws on it when its key is taken, and gives that back only if it fails. While it is
/// pending or in doubt it counts however old it is. With no `per`, all executions share one limit.
///
/// ```
/// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/doctests.rs"));
/// # #[tokio::main] async fn main() -> Done {
/// # let (mut sandbox, outbox, deployment) = sandbox().await?;
/// # admit_all(&mut sandbox).await?;
/// # let builder = gate_builder(&sandbox).await?;
/// let daily = Budget::amount("daily-refunds", [("EUR", 1000)], |refund: &Refund| ("EUR", refund.cents));
/// let gate = builder.budget(daily.per_signer().sliding(Duration::from_secs(24 * 3600))).in_database(pay)?;
/// sandbox.add(&Consumer::builder("refunds", &outbox, &deployment).execute(gate).build()?);
///
/// sandbox.given([refund(7, 600)]).await?;
/// let ends = sandbox.given([refund(8, 600)]).await?.events::<RefundEnded>()?;
/// assert_eq!(ends[0].data().0.denial(), Some("over-budget"));
/// # Ok(()) }
/// ```
#[must_use = "give it to `GateBuilder::budget`"]
pub struct Budget<A> {
    name: String,
    /// By currency. A count has one, with no name.
    limits: Vec<(String, i64)>,
    amount: Amount<A>,
    holder: Holder<A>,
    window: Option<Window>,
}

enum Holder<A> {
    Everyone,
    /// With the signers whose word is taken for their actors.
    Signer(Vec<String>),
    /// The same, and for the people behind them.
    Person(Vec<String>),
    Field(Box<dyn Fn(&A) -> String + Send + Sync>),
}

#[derive(Debug, Clone, Copy)]
enum Window {
    Sliding(Duration),
    Calendar(Calendar, FixedOffset),
}

/// A period at whose start a budget is whole again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Calendar {
    /// From the full hour.
    Hour,
    /// From midnight.
    Day,
    /// From Monday.
    Week,
    /// From the first.
    Month,
}

/// What one action would draw on one budget.
#[derive(Debug)]
pub(in crate::govern::gate) struct Claim {
    pub(in crate::govern::gate) account: String,
    pub(in crate::govern::gate) budget: String,
    pub(in crate::govern::gate) currency: String,
    pub(in crate::govern::gate) amount: i64,
    pub(in crate::govern::gate) limit: i64,
    /// Settled draws from before this no longer count.
    pub(in crate::govern::gate) since: DateTime<Utc>,
}

impl<A: Action> Budget<A> {
    /// Limits the sum of what `amount` gives: an action's currency, and its amount in that one's
    /// smallest unit. Each currency has a limit of its own. An action in any other is denied, and so
    /// is a negative amount.
    ///
    /// What has been drawn is stored under `name`, so a new name starts from nothing. Under one name
    /// only the limits may change: with another `per` or window, the gate stops with an error.
    pub fn amount(
        name: impl Into<String>,
        limits: impl IntoIterator<Item = (impl Into<String>, i64)>,
        amount: impl Fn(&A) -> (&str, i64) + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.into(),
            limits: limits
                .into_iter()
                .map(|(currency, limit)| (currency.into(), limit))
                .collect(),
            amount: Box::new(amount),
            holder: Holder::Everyone,
            window: None,
        }
    }

    /// Limits the number of executions.
    pub fn count(name: impl Into<String>, limit: i64) -> Self {
        Self::amount(name, [("", limit)], |_| ("", 1))
    }

    /// Gives a limit to each principal that signs proposals.
    pub fn per_signer(self) -> Self {
        self.per_actor_of([""; 0])
    }

    /// As [`per_signer`](Self::per_signer), but for these signers gives a limit to each actor. An actor's id is its signer's claim,
    /// so list only those that authenticate their actors.
    pub fn per_actor_of(mut self, signers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.holder = Holder::Signer(signers.into_iter().map(Into::into).collect());
        self
    }

    /// As [`per_signer`](Self::per_signer), but gives a limit to each person on whose behalf these signers' actors propose, whichever actor that is.
    /// An actor that acts for nobody has its own.
    pub fn per_person_of(mut self, signers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.holder = Holder::Person(signers.into_iter().map(Into::into).collect());
        self
    }

    /// Gives a limit to each subject.
    pub fn per_subject(self) -> Self {
        self.per(A::subject)
    }

    /// Gives a limit to each value of a field. The proposer fills that in, so make sure that it names
    /// something real.
    pub fn per(mut self, field: impl Fn(&A) -> String + Send + Sync + 'static) -> Self {
        self.holder = Holder::Field(Box::new(field));
        self
    }

    /// Counts what was drawn within the last `window`.
    pub fn sliding(mut self, window: Duration) -> Self {
        self.window = Some(Window::Sliding(window));
        self
    }

    /// Counts what was drawn since the `period` began, at this `offset` from UTC.
    pub fn calendar(mut self, period: Calendar, offset: FixedOffset) -> Self {
        self.window = Some(Window::Calendar(period, offset));
        self
    }

    pub(in crate::govern::gate) fn check_all(budgets: &[Self]) -> Result<(), String> {
        let mut names = HashSet::new();
        budgets.iter().try_for_each(|budget| {
            let mut currencies = HashSet::new();
            let fault = match budget.window {
                _ if budget.name.trim().is_empty() || !names.insert(&budget.name) => {
                    "needs a name of its own"
                }
                _ if budget.limits.is_empty() => "needs a limit for some currency",
                _ if !budget.limits.iter().all(|it| currencies.insert(&it.0)) => {
                    "has two limits for one currency"
                }
                _ if !budget
                    .limits
                    .iter()
                    .all(|it| (0..=HIGHEST_LIMIT).contains(&it.1)) =>
                {
                    "needs a limit from 0 to 10^15"
                }
                None => "needs a window: call `.sliding(..)` or `.calendar(..)`",
                Some(Window::Sliding(time))
                    if !(Duration::from_secs(1)..=LONGEST_WINDOW).contains(&time) =>
                {
                    "needs a window from a second to ten years"
                }
                Some(_) => return Ok(()),
            };
            Err(format!("the budget {:?} {fault}", budget.name))
        })
    }

    /// Its name, and what cannot change under that name without losing count.
    pub(in crate::govern::gate) fn terms(&self) -> (&str, String) {
        let holder = match &self.holder {
            Holder::Everyone => "everybody".into(),
            Holder::Signer(trusted) if trusted.is_empty() => "each signer".into(),
            Holder::Signer(trusted) => {
                format!(
                    "each signer, and each actor of {:?}",
                    BTreeSet::from_iter(trusted)
                )
            }
            Holder::Person(trusted) => format!(
                "each signer, and each person of {:?}",
                BTreeSet::from_iter(trusted)
            ),
            Holder::Field(_) => "each value of a field".into(),
        };
        let window = match self.window {
            Some(Window::Sliding(time)) => format!("{} s", time.as_secs()),
            Some(Window::Calendar(period, offset)) => format!("a {period:?} at {offset}"),
            None => String::new(),
        };
        (&self.name, format!("a limit for {holder} within {window}"))
    }

    pub(in crate::govern::gate) fn claim(
        &self,
        action: &A,
        proposal: &Metadata,
        now: DateTime<Utc>,
    ) -> Result<Claim, Denied> {
        let deny = |why: &str| {
            Denial::OverBudget.because(format_args!("the budget {:?} {why}", self.name))
        };
        let read = catch_unwind(AssertUnwindSafe(|| {
            ((self.amount)(action), self.holder_of(action, proposal))
        }));
        let ((currency, amount), [signer, holder]) = read.map_err(|_| deny("panicked on it"))?;
        let limit = self
            .limits
            .iter()
            .find(|it| it.0 == currency)
            .map(|it| it.1);
        let limit = limit.ok_or_else(|| deny("has no limit for its currency"))?;
        if amount < 0 {
            return Err(deny("takes no negative amount"));
        }
        let gate = [A::CONTRACT.executor().name(), A::CONTRACT.name()];
        Ok(Claim {
            account: stable_id(&[gate[0], gate[1], &self.name, currency, &signer, &holder]),
            budget: self.name.clone(),
            currency: currency.into(),
            amount: amount.min(HIGHEST_LIMIT + 1),
            limit,
            since: self.window.map_or(DateTime::UNIX_EPOCH, |it| it.start(now)),
        })
    }

    fn holder_of(&self, action: &A, proposal: &Metadata) -> [String; 2] {
        let signer = proposal.signed_by().map_or("", |key| key.principal());
        match &self.holder {
            Holder::Everyone => Default::default(),
            Holder::Signer(trusted) if trusted.iter().any(|it| it == signer) => {
                [signer.into(), proposal.actor().to_string()]
            }
            Holder::Person(trusted) if trusted.iter().any(|it| it == signer) => {
                match proposal.on_behalf_of() {
                    // Whichever of those signers it comes through.
                    Some(person) => [String::new(), Person::of(&person).into()],
                    None => [signer.into(), proposal.actor().to_string()],
                }
            }
            Holder::Signer(_) | Holder::Person(_) => [signer.into(), String::new()],
            Holder::Field(field) => [String::new(), field(action)],
        }
    }
}

impl Window {
    fn start(self, now: DateTime<Utc>) -> DateTime<Utc> {
        let (period, offset) = match self {
            Self::Sliding(window) => return now - window,
            Self::Calendar(period, offset) => (period, offset),
        };
        let local = now.with_timezone(&offset).naive_local();
        let (days, hours) = match period {
            Calendar::Hour => (0, local.hour()),
            Calendar::Day => (0, 0),
            Calendar::Week => (local.weekday().num_days_from_monday(), 0),
            Calendar::Month => (local.day0(), 0),
        };
        let midnight = (local.date() - Days::new(days.into())).and_time(NaiveTime::MIN);
        (midnight + TimeDelta::hours(hours.into()) - offset).and_utc()
    }
}

impl<A> fmt::Debug for Budget<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Budget")
            .field("name", &self.name)
            .field("limits", &self.limits)
            .field("window", &self.window)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_calendar_window_starts_in_its_own_time_zone() {
        // In India it is already Friday, the first of May.
        let (now, india) = (
            "2026-04-30T19:10:00Z".parse().unwrap(),
            "+05:30".parse().unwrap(),
        );
        for (period, start) in [
            (Calendar::Hour, "2026-04-30T18:30:00Z"),
            (Calendar::Day, "2026-04-30T18:30:00Z"),
            (Calendar::Week, "2026-04-26T18:30:00Z"),
            (Calendar::Month, "2026-04-30T18:30:00Z"),
        ] {
            assert_eq!(
                Ok(Window::Calendar(period, india).start(now)),
                start.parse(),
                "{period:?}"
            );
        }
        let in_utc = Window::Calendar(Calendar::Month, "+00:00".parse().unwrap());
        assert_eq!(Ok(in_utc.start(now)), "2026-04-01T00:00:00Z".parse());
    }
}

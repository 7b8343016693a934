//! The check that every event of a run arrived.

use anyhow::{Context, Result, ensure};

/// Follows a run in which event `n` is about subject `n % subjects`.
pub(crate) struct Arrivals {
    events: i64,
    /// For each subject, the number that must come next.
    next: Vec<i64>,
    missing: u32,
}

impl Arrivals {
    pub(crate) fn new(events: u32, subjects: u32) -> Self {
        Self {
            events: events.into(),
            next: (0..subjects.into()).collect(),
            missing: events,
        }
    }

    /// Notes an event, which may be a repeat but must not be ahead of its turn.
    pub(crate) fn note(&mut self, number: i64) -> Result<()> {
        ensure!(
            (0..self.events).contains(&number),
            "event {number} was never sent"
        );
        let subjects = self.next.len();
        let next = self.next.get_mut(usize::try_from(number)? % subjects);
        let next = next.context("a run has no subject")?;
        ensure!(number <= *next, "event {number} came before event {next}");
        if number == *next {
            *next += i64::try_from(subjects)?;
            self.missing -= 1;
        }
        Ok(())
    }

    pub(crate) fn check_complete(&self) -> Result<()> {
        ensure!(self.missing == 0, "{} events did not arrive", self.missing);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(numbers: &[i64]) -> Result<()> {
        let mut arrivals = Arrivals::new(4, 2);
        numbers.iter().try_for_each(|n| arrivals.note(*n))?;
        arrivals.check_complete()
    }

    #[test]
    fn a_repeat_passes_but_a_loss_a_swap_or_a_stranger_does_not() {
        assert!(check(&[1, 0, 0, 3, 2, 1]).is_ok());
        for wrong in [&[0, 1, 2, 2][..], &[2, 0, 1, 3], &[0, 1, 2, 3, 4]] {
            assert!(check(wrong).is_err(), "{wrong:?}");
        }
    }
}

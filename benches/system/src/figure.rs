//! A ratio between two series of rounds, and its goal.

use std::fmt;

use serde_json::{Value, json};

const RATE: &str = "events/s";

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Goal {
    AtLeast(f64),
    AtMost(f64),
}

impl Goal {
    pub(crate) fn value(self) -> f64 {
        let (Self::AtLeast(value) | Self::AtMost(value)) = self;
        value
    }

    /// How many times better than this goal a ratio is. It is met from 1.
    pub(crate) fn margin(self, ratio: f64) -> f64 {
        match self {
            Self::AtLeast(least) => ratio / least,
            Self::AtMost(most) => most / ratio,
        }
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtLeast(least) => write!(f, "≥ {least}"),
            Self::AtMost(most) => write!(f, "≤ {most}"),
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Figure {
    name: &'static str,
    /// The median of the rounds' ratios, so that a slow minute counts against both sides alike.
    ratio: f64,
    goal: Option<Goal>,
    rounds: Vec<f64>,
    beside: &'static str,
    unit: &'static str,
    ours: f64,
    theirs: f64,
}

impl Figure {
    /// From each round's events a second, unless [`unit`](Self::unit) says otherwise.
    pub(crate) fn new(
        name: &'static str,
        ours: &[f64],
        beside: &'static str,
        theirs: &[f64],
    ) -> Self {
        let rounds: Vec<_> = ours.iter().zip(theirs).map(|(a, b)| a / b).collect();
        Self {
            name,
            ratio: quantile(&rounds, 0.5),
            goal: None,
            rounds,
            beside,
            unit: RATE,
            ours: quantile(ours, 0.5),
            theirs: quantile(theirs, 0.5),
        }
    }

    /// From each round's peak resident memory, beside what a relay or a consumer may use.
    pub(crate) fn memory(name: &'static str, megabytes: &[f64], limit: f64) -> Self {
        let worst = quantile(megabytes, 1.0);
        let figure = Self::new(name, &[worst], "the limit", &[limit]);
        figure.unit("MB").goal(Goal::AtMost(1.0))
    }

    pub(crate) fn unit(self, unit: &'static str) -> Self {
        Self { unit, ..self }
    }

    pub(crate) fn goal(self, goal: Goal) -> Self {
        let goal = Some(goal);
        Self { goal, ..self }
    }

    pub(crate) fn name(&self) -> &'static str {
        self.name
    }

    pub(crate) fn beside(&self) -> &'static str {
        self.beside
    }

    /// Our value, theirs, and the ratio with the range of its rounds.
    pub(crate) fn cells(&self) -> [String; 3] {
        let value = |value| match self.unit {
            RATE => format!("{}/s", rounded(value)),
            unit => format!("{} {unit}", rounded(value)),
        };
        let [least, most] = [0.0, 1.0].map(|share| rounded(quantile(&self.rounds, share)));
        let ratio = match self.rounds.len() {
            0 | 1 => rounded(self.ratio),
            _ => format!("{} ({least}–{most})", rounded(self.ratio)),
        };
        [value(self.ours), value(self.theirs), ratio]
    }

    pub(crate) fn ratio(&self) -> f64 {
        self.ratio
    }

    pub(crate) fn is_met(&self) -> Option<bool> {
        self.goal.map(|goal| goal.margin(self.ratio) >= 1.0)
    }

    pub(crate) fn to_json(&self) -> Value {
        json!({
            "name": self.name,
            "ratio": self.ratio,
            "goal": self.goal.map(Goal::value),
            "met": self.is_met(),
            "at_most": matches!(self.goal, Some(Goal::AtMost(_))),
            "rounds": self.rounds,
            "ours": self.ours,
            "theirs": self.theirs,
            "unit": self.unit,
            "beside": self.beside,
        })
    }
}

/// To three significant digits, with at most two places and with commas.
fn rounded(value: f64) -> String {
    if value < 100.0 {
        let places = if value < 10.0 { 2 } else { 1 };
        return format!("{value:.places$}");
    }
    let step = 10f64.powf(value.log10().floor() - 2.0);
    let mut digits = format!("{:.0}", (value / step).round() * step);
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let goal = self.goal.map(|goal| format!("goal {goal}"));
        let verdict = self.is_met().map(|met| if met { "met" } else { "MISSED" });
        let places = if self.ours.min(self.theirs) < 100.0 {
            1
        } else {
            0
        };
        write!(
            f,
            "{:<24}{:>7.2}x  {:<12}{:<8}{:.places$} {}, beside {:.places$} for {}",
            self.name,
            self.ratio,
            goal.unwrap_or_default(),
            verdict.unwrap_or_default(),
            self.ours,
            self.unit,
            self.theirs,
            self.beside,
        )
    }
}

/// The smallest value that has at least `share` of the values at or under it.
pub(crate) fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = (share * sorted.len() as f64).ceil() as usize;
    sorted.get(rank.max(1) - 1).copied().unwrap_or(f64::NAN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_is_the_median_of_the_rounds_and_is_judged_in_its_goals_direction() {
        let figure = Figure::new("a", &[90.0, 20.0, 30.0], "b", &[10.0, 20.0, 10.0]);
        assert_eq!((figure.ratio, figure.is_met()), (3.0, None));
        for (goal, met) in [
            (Goal::AtLeast(3.0), true),
            (Goal::AtLeast(3.1), false),
            (Goal::AtMost(3.0), true),
            (Goal::AtMost(2.9), false),
        ] {
            let json = figure.clone().goal(goal).to_json();
            assert_eq!(
                (&json["met"], &json["goal"]),
                (&met.into(), &goal.value().into())
            );
        }
        assert_eq!(
            Figure::memory("m", &[10.0, 151.0, 10.0], 150.0).is_met(),
            Some(false)
        );
        let nothing = Figure::new("a", &[], "b", &[]).goal(Goal::AtMost(1.0));
        assert_eq!(nothing.is_met(), Some(false));
    }

    #[test]
    fn the_99th_percentile_of_a_hundred_values_is_the_last_but_one() {
        let values: Vec<_> = (1..=100).rev().map(f64::from).collect();
        assert_eq!(quantile(&values, 0.99), 99.0);
    }
}

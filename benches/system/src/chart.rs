//! The ratios that have a goal, drawn as how far each is from it.

use crate::figure::{Goal, Printed};

const WIDTH: f64 = 720.0;
const ROW: f64 = 24.0;
const TOP: f64 = 34.0;
/// Where a bar that just meets its goal ends, and how much longer one is that does twice as well.
const GOAL: f64 = 330.0;
const DOUBLING: f64 = 130.0;
const START: f64 = 180.0;

pub(crate) fn draw(figures: &[Printed]) -> String {
    let judged = figures.iter().filter_map(|figure| match figure.at_most {
        true => Some((figure, Goal::AtMost(figure.goal?))),
        false => Some((figure, Goal::AtLeast(figure.goal?))),
    });
    let height = TOP + ROW * judged.clone().count() as f64 + 10.0;
    let end =
        |margin: f64| (GOAL + DOUBLING * margin.log2()).clamp(START + 2.0, GOAL + 2.0 * DOUBLING);

    let bars = judged.enumerate().map(|(row, (figure, goal))| {
        let (top, end) = (TOP + ROW * row as f64, end(goal.margin(figure.ratio)));
        let colour = if goal.margin(figure.ratio) >= 1.0 {
            "#2b7a78"
        } else {
            "#c8553d"
        };
        let (name, ratio, line) = (&figure.name, figure.ratio, top + 13.0);
        let (length, label) = (end - START, end.max(GOAL) + 6.0);
        format!(
            "<text x='{}' y='{line}' text-anchor='end'>{name}</text>\
             <rect x='{START}' y='{top}' width='{length:.0}' height='17' fill='{colour}'/>\
             <text x='{label:.0}' y='{line}'>{ratio:.2}× (goal {goal})</text>\n",
            START - 8.0,
        )
    });
    let ticks = [
        (0.5, "half as good"),
        (1.0, "the goal"),
        (2.0, "twice as good"),
        (4.0, "four times or more"),
    ];
    let ticks = ticks.map(|(margin, text)| {
        format!(
            "<text x='{}' y='20' text-anchor='middle' fill='#555'>{text}</text>\n",
            end(margin)
        )
    });
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{height}' \
         font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='white'/>\n{}{}\
         <path d='M{GOAL} 26V{}' stroke='black' stroke-dasharray='3'/>\n</svg>\n",
        ticks.concat(),
        bars.collect::<String>(),
        height - 8.0,
    )
}

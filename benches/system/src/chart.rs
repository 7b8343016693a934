//! Ratios of throughput, drawn on a logarithmic scale.

const WIDTH: f64 = 820.0;
const ROW: f64 = 20.0;
const TOP: f64 = 34.0;
/// Where a ratio of 1 is, and how far from it a ratio of 10.
const EQUAL: f64 = 580.0;
const TENFOLD: f64 = 110.0;
const LABELS: f64 = EQUAL - TENFOLD - 16.0;

pub(crate) struct Bar<'a> {
    pub(crate) work: &'a str,
    pub(crate) beside: &'a str,
    pub(crate) ratio: f64,
}

fn place(ratio: f64) -> f64 {
    EQUAL + TENFOLD * ratio.clamp(0.08, 80.0).log10()
}

pub(crate) fn draw(bars: &[Bar<'_>]) -> String {
    let height = TOP + ROW * bars.len() as f64 + 10.0;
    let bars = bars.iter().enumerate().map(|(row, bar)| {
        let (top, end) = (TOP + ROW * row as f64, place(bar.ratio));
        let label = format!("{} ÷ {}", bar.work, bar.beside);
        let label = label.replace('&', "&amp;").replace('<', "&lt;");
        let line = top + 11.0;
        format!(
            "<text x='{LABELS}' y='{line}' text-anchor='end'>{label}</text>\
             <rect x='{:.0}' y='{top}' width='{:.0}' height='14' fill='#2b7a78'/>\
             <text x='{:.0}' y='{line}'>{}×</text>\n",
            end.min(EQUAL),
            (end - EQUAL).abs(),
            end.max(EQUAL) + 6.0,
            bar.ratio,
        )
    });
    let ticks = [(0.1, "a tenth"), (1.0, "as fast"), (10.0, "ten times")].map(|(ratio, text)| {
        format!(
            "<text x='{:.0}' y='20' text-anchor='middle' fill='#555'>{text}</text>\n",
            place(ratio)
        )
    });
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{height}' \
         font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='white'/>\n{}{}\
         <path d='M{EQUAL} 26V{}' stroke='black'/>\n</svg>\n",
        ticks.concat(),
        bars.collect::<String>(),
        height - 8.0,
    )
}

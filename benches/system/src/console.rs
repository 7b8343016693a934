//! The console's pages over a million rows, beside the same pages over ten thousand.
//!
//! The tables are analysed first. A round is the median of several requests, each to a new console,
//! and a figure is its section's worst page. No gate is mounted, so no action is decoded.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use esp_console::{Console, Person, SignIn};
use esp_core::Deployment;
use tokio::net::TcpListener;

use crate::Bench;
use crate::figure::{Figure, Goal, quantile};
use crate::rounds::{Sample, alternate};
use crate::store::Store;

/// Each tenth letter is held behind another. The newest hundred are of a cause and a consumer of their own, so that
/// a search which walks the table is slow. The oldest hundred executions are in doubt, for the same reason.
const FILL: &str = "
    INSERT INTO esp_dead_letters (consumer, digest, topic, record_partition, record_offset, headers, value, source,
        event_id, subject, reason, detail, waiting, event_type)
    SELECT CASE WHEN n > $rows - 100 THEN 'late' ELSE 'billing' END, int8send(n), 'orders', 0, n, '', convert_to(repeat('x', 200), 'UTF8'),
        'urn:shop', n, 'order-' || (n - (n % 10 = 0)::int),
        CASE WHEN n > $rows - 100 THEN 'exhausted' WHEN n % 10 = 0 THEN 'held' ELSE 'rejected' END, 'it failed', n % 10 = 0, 'placed'
    FROM generate_series(1::bigint, $rows) n;
    INSERT INTO esp_executions (executor, action, business_key, subject, proposal_source, proposal_id, ruling_source, ruling_id,
        classification, correlation_id, topic, headers, value, state, detail, deadline, failures_before)
    SELECT 'orders', 'book', 'key-' || n, 'order-' || n / 10, 'urn:sales', 'proposal-' || n, 'urn:risk', n, 'internal', n, 'rulings', '',
        convert_to(repeat('x', 200), 'UTF8'), CASE WHEN n <= 100 THEN 'in-doubt' WHEN n % 20 = 0 THEN 'failed' ELSE 'committed' END, '', now(), 0
    FROM generate_series(1, $rows) n;
    ANALYZE esp_dead_letters, esp_executions";

/// Each with something that it must show.
const PAGES: [(&str, &[(&str, &str)]); 3] = [
    ("console-overview", &[("/", "1,000+")]),
    (
        "console-dead-letters",
        &[
            ("/dead-letters", "1,000+"),
            ("/dead-letters?reason=exhausted", "Next page"),
            (
                "/dead-letters?consumer=billing&reason=rejected&type=placed&after=5000",
                "order-5001",
            ),
            ("/dead-letters/9", "Held behind it: 1"),
        ],
    ),
    (
        "console-executions",
        &[
            ("/executions", "Next page"),
            ("/executions?key=key-500", "/executions/500"),
            ("/executions?subject=order-50", "key-509"),
            ("/executions?state=in-doubt", "key-100"),
            ("/executions?state=failed", "Next page"),
            ("/executions/500", "order-50"),
            ("/trace?id=proposal-500", "key-500"),
        ],
    ),
];

async fn fill(rows: u32) -> Result<Store> {
    let store: Store = Store::create().await?;
    store.run(&FILL.replace("$rows", &rows.to_string())).await?;
    store.settle().await.map(|()| store)
}

/// The milliseconds that a page takes from a console that is new, and so has nothing kept from the last request.
async fn time(client: &reqwest::Client, store: &Store, (path, words): (&str, &str)) -> Result<f64> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let sign_in = SignIn::by_host(|_| Some(Person::new("operator", ["operator"])));
    let router = Console::new("Bench", &store.outbox, &Deployment::new()).router(&url, sign_in)?;
    let serving = tokio::spawn(axum::serve(listener, router).into_future());
    client
        .get(format!("{url}/console.svg"))
        .send()
        .await?
        .bytes()
        .await?;
    let started = Instant::now();
    let page = client
        .get(format!("{url}{path}"))
        .send()
        .await?
        .error_for_status()?
        .text()
        .await?;
    let took = started.elapsed();
    serving.abort();
    ensure!(page.contains(words), "{path} lacks {words:?}");
    Ok(took.as_secs_f64() * 1e3)
}

pub(crate) async fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let sides = [fill(bench.events(1_000_000)).await?, fill(10_000).await?];
    let (client, mut figures) = (reqwest::Client::builder().no_proxy().build()?, Vec::new());
    for (name, pages) in PAGES {
        let mut of_pages = Vec::new();
        for (path, words) in pages {
            eprintln!("  {path}");
            let run = async |side: usize| {
                let mut times = Vec::new();
                for _ in 0..11 {
                    times.push(time(&client, &sides[side], (path, words)).await?);
                }
                Ok(Sample::of(quantile(&times, 0.5)))
            };
            let [large, small] = alternate(3, [0, 1], run).await?;
            of_pages.push(Figure::new(
                name,
                &large.values,
                "ten thousand rows",
                &small.values,
            ));
        }
        let worst = of_pages
            .into_iter()
            .max_by(|a, b| a.ratio().total_cmp(&b.ratio()))
            .context("it has no page")?;
        figures.push(worst.unit("ms").goal(Goal::AtMost(3.0)));
    }
    for store in sides {
        store.remove().await?;
    }
    Ok(figures)
}

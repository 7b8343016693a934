//! Makes a doctest of each page of the manual. A page's blocks build on each other, which rustdoc
//! alone would not allow.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

/// These take for granted what `src/assumed.rs` declares.
const TOPICS: &[&str] = &[
    "archive",
    "catalog",
    "consumer",
    "context",
    "coordination",
    "data-types",
    "declaring",
    "derived",
    "existing-topics",
    "federation",
    "formation",
    "gate",
    "observability",
    "outbox",
    "personal-data",
    "reconciliation",
    "recovery",
    "replay",
    "revisions",
    "sequences",
    "signatures",
    "testing",
    "timers",
];

/// These need the feature `integrations` as well.
const INTEGRATIONS: &[&str] = &["agents", "console", "policies"];

fn main() -> Result<(), Box<dyn Error>> {
    let read = |file: &str| {
        println!("cargo::rerun-if-changed={file}");
        fs::read_to_string(file).map_err(|error| format!("cannot read {file}: {error}"))
    };
    let out = env::var("OUT_DIR")?;
    let assumed = format!("mod assumed {{\n{}}}", read("src/assumed.rs")?);

    let tutorial = read("../docs/tutorial.md")?;
    let mut doctests = doctest("tutorial", &tutorial, "use super::page as shop;");
    let has_integrations = env::var_os("CARGO_FEATURE_INTEGRATIONS").is_some();
    for topic in TOPICS
        .iter()
        .chain(INTEGRATIONS.iter().filter(|_| has_integrations))
    {
        let page = read(&format!("../docs/{topic}.md"))?;
        doctests += &doctest(topic, &page, &format!("{assumed}\nuse assumed::*;"));
    }
    Ok(fs::write(Path::new(&out).join("manual.rs"), doctests)?)
}

/// Blocks of items share a module. Blocks of statements share a function, which is only compiled.
/// The page's async tests are run.
fn doctest(name: &str, page: &str, preamble: &str) -> String {
    let (mut items, mut statements, mut tests) = (String::new(), String::new(), String::new());
    for rest in page.split("```rust\n").skip(1) {
        let block = rest.split_once("```").map_or(rest, |(block, _)| block);
        if block.lines().any(|line| line.starts_with("let ")) {
            statements += block;
            continue;
        }
        for test in block.split("#[tokio::test]\nasync fn ").skip(1) {
            let name = test.split_once('(').map_or(test, |(name, _)| name);
            tests += &format!("{name}().await?;\n");
        }
        items += &block.replace("#[tokio::test]", "").replace("#[test]", "");
    }
    if !statements.is_empty() {
        items += &format!(
            "async fn statements(at_hand: AtHand) -> anyhow::Result<()> {{
                let AtHand {{ outbox, deployment, risk, billing, agent, credit }} = at_hand;
                {statements}
                Ok(())
            }}"
        );
    }
    let code = format!(
        "```
mod page {{
{preamble}
{items}
pub async fn tests() -> anyhow::Result<()> {{ {tests} Ok(()) }}
}}
#[tokio::main]
async fn main() -> anyhow::Result<()> {{ page::tests().await }}
```"
    );
    format!("#[doc = {code:?}]\nmod {} {{}}\n", name.replace('-', "_"))
}

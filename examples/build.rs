//! Makes a doctest of each page of the manual. A page's blocks build on each other, which rustdoc
//! alone would not allow.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

/// A block shows a function without its caller, so only that may be unused.
const DENY: &str = "#![deny(warnings, unused)]\n#![allow(dead_code)]";
const TWO_SERVICES: &str = "\n## Two services on PostgreSQL";

/// These pages need the feature `integrations`.
const INTEGRATIONS: [&str; 4] = ["agents", "console", "platforms", "policies"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=../docs");
    println!("cargo::rerun-if-changed=src/assumed.rs");
    let assumed = format!(
        "#[allow(unused)]\nmod assumed {{\n{}}}\n#[allow(unused_imports)]\nuse assumed::*;",
        fs::read_to_string("src/assumed.rs")?
    );
    let has_integrations = env::var_os("CARGO_FEATURE_INTEGRATIONS").is_some();

    // The tutorial takes nothing for granted, and has two projects.
    let tutorial = fs::read_to_string("../docs/tutorial.md")?;
    let (shop, _) = tutorial
        .split_once(TWO_SERVICES)
        .ok_or("the tutorial has lost its last part")?;
    let mut doctests = doctest("tutorial", shop, "use super::page as shop;");
    for (number, program) in blocks(&tutorial[shop.len()..]).enumerate() {
        doctests += &documented(
            &format!("program_{number}"),
            &format!("```no_run\n{DENY}\n{program}```"),
        );
    }
    doctests += &doctest("readme", &fs::read_to_string("../README.md")?, &assumed);
    println!("cargo::rerun-if-changed=../README.md");
    for folder in ["design", "guides", "operations", "reference"] {
        for entry in fs::read_dir(Path::new("../docs").join(folder))? {
            let file = entry?.path();
            let name = file.file_stem().unwrap_or_default().to_string_lossy();
            if file.extension().is_some_and(|it| it == "md")
                && (has_integrations || !INTEGRATIONS.contains(&&*name))
            {
                let page = fs::read_to_string(&file)?;
                if blocks(&page).next().is_some() {
                    doctests += &doctest(&format!("{folder}_{name}"), &page, &assumed);
                }
            }
        }
    }
    Ok(fs::write(
        Path::new(&env::var("OUT_DIR")?).join("manual.rs"),
        doctests,
    )?)
}

fn blocks(page: &str) -> impl Iterator<Item = &str> {
    let starts = page
        .split("```rust")
        .skip(1)
        .filter_map(|it| it.split_once('\n'));
    starts.map(|(_, rest)| rest.split_once("```").map_or(rest, |(block, _)| block))
}

fn documented(name: &str, code: &str) -> String {
    format!("#[doc = {code:?}]\nmod {} {{}}\n", name.replace('-', "_"))
}

/// Blocks of items share a module. Blocks of statements share a function, which is only compiled.
/// The page's async tests are run.
fn doctest(name: &str, page: &str, preamble: &str) -> String {
    let (mut items, mut statements, mut tests) = (String::new(), String::new(), String::new());
    for block in blocks(page) {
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
                #[allow(unused_variables)]
                let AtHand {{ outbox, deployment, risk, billing, agent, credit }} = at_hand;
                {statements}
                Ok(())
            }}"
        );
    }
    let code = format!(
        "```
{DENY}
mod page {{
{preamble}
{items}
pub async fn tests() -> anyhow::Result<()> {{ {tests} Ok(()) }}
}}
#[tokio::main]
async fn main() -> anyhow::Result<()> {{ page::tests().await }}
```"
    );
    documented(name, &code)
}

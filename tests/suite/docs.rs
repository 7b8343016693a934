//! The manual's links lead somewhere, and the tests that it names exist.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The repository's own files with this extension.
fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (path, name) = (entry.path(), entry.file_name().into_string().unwrap());
        if name.starts_with('.') || ["target", "node_modules"].contains(&&*name) {
            continue;
        }
        if entry.file_type().unwrap().is_dir() {
            found.extend(files(&path, extension));
        } else if path.extension().is_some_and(|it| it == extension) {
            found.push(path);
        }
    }
    found
}

/// A page without its code blocks.
fn prose(page: &Path) -> String {
    let text = fs::read_to_string(page).unwrap();
    text.split("\n```").step_by(2).collect()
}

/// As GitHub makes them.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().replace(' ', "-");
        let is_dropped = |it: char| !it.is_alphanumeric() && !"-_".contains(it);
        words.to_lowercase().replace(is_dropped, "")
    };
    let prose = prose(page);
    let headings = prose.lines().filter(|line| line.starts_with('#'));
    headings.map(anchor).collect()
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = match file {
        "" => page.into(),
        file => page.with_file_name(file),
    };
    target.exists() && (anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor))
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    let (mut links, mut broken) = (0, Vec::new());
    for page in files(root(), "md") {
        for rest in prose(&page).split("](").skip(1) {
            let link = rest.split(')').next().unwrap();
            links += 1;
            if !link.contains("://") && !leads_somewhere(&page, link) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(links > 0 && broken.is_empty(), "{broken:#?}");
}

/// The functions in the folders of tests, and the programs that must not compile.
fn tests() -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for file in files(root(), "rs") {
        let within = file.strip_prefix(root()).unwrap();
        if within.starts_with("tests/ui/cases") {
            names.insert(file.file_stem().unwrap().to_str().unwrap().into());
        } else if within.iter().any(|part| part == "tests") {
            let text = fs::read_to_string(&file).unwrap();
            let functions = text.split("fn ").filter_map(|it| it.split_once('('));
            names.extend(functions.map(|(name, _)| name.into()));
        }
    }
    names
}

#[test]
fn every_test_that_a_table_names_exists() {
    let tests = tests();
    for page in ["design/rules.md", "design/guarantees.md"] {
        let (prose, mut named) = (prose(&root().join("docs").join(page)), Vec::new());
        for table in prose.split("\n\n") {
            let mut last_cells = table.lines().filter_map(|row| row.rsplit('|').nth(1));
            if last_cells.next().is_some_and(|it| it.starts_with(" Test")) {
                named.extend(last_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)));
            }
        }
        assert!(!named.is_empty(), "{page} names no test");
        named.retain(|name| !tests.contains(*name));
        assert!(named.is_empty(), "{page} names {named:#?}");
    }
}

#[test]
fn every_alert_has_a_section_in_the_runbook() {
    let rules = fs::read_to_string(root().join("docs/operations/alerts.yml")).unwrap();
    let sections = anchors(&root().join("docs/operations/runbook.md"));
    let alerts = rules
        .lines()
        .filter_map(|line| line.split_once("- alert: "));
    let mut alerts = Vec::from_iter(alerts.map(|(_, name)| name.to_lowercase()));
    assert!(!alerts.is_empty());
    alerts.retain(|alert| !sections.contains(alert));
    assert!(alerts.is_empty(), "{alerts:?}");
}

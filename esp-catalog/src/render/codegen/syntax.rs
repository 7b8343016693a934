//! Comments and attributes. Declared text reaches the source only through here, or as a literal.

use std::fmt::Display;

use crate::render::text::markdown;

/// rustfmt breaks up an attribute whose keys are wider.
const KEYS_WIDTH: usize = 70;

pub(super) fn doc(text: Option<&str>) -> String {
    commented("///", text.unwrap_or_default())
}

pub(super) fn commented(mark: &str, text: &str) -> String {
    let comment = |line| format!("{mark} {line}").trim_end().to_owned() + "\n";
    markdown(text).lines().map(comment).collect()
}

/// `key = "text"`. `Debug` writes a valid literal for any text.
pub(super) fn key(key: &str, text: impl Display) -> String {
    format!("{key} = {:?}", text.to_string())
}

/// `key("a", "b")`, unless there are none.
pub(super) fn list(key: &str, texts: impl IntoIterator<Item = impl Display>) -> Option<String> {
    let texts: Vec<_> = texts
        .into_iter()
        .map(|it| format!("{:?}", it.to_string()))
        .collect();
    (!texts.is_empty()).then(|| format!("{key}({})", texts.join(", ")))
}

/// As many `#[name(..)]` lines as the keys take.
pub(super) fn attribute(name: &str, keys: impl IntoIterator<Item = String>) -> String {
    let mut lines: Vec<String> = Vec::new();
    for key in keys {
        match lines.last_mut() {
            Some(line) if line.len() + 2 + key.len() <= KEYS_WIDTH => {
                *line = format!("{line}, {key}")
            }
            _ => lines.push(key),
        }
    }
    lines
        .iter()
        .map(|keys| format!("#[{name}({keys})]\n"))
        .collect()
}

pub(super) fn indented(lines: &str) -> String {
    lines.lines().map(|line| format!("    {line}\n")).collect()
}

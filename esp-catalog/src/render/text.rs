//! Keeping declared text as text.

/// Markdown that shows `text`, and holds no code block, link, image or HTML.
///
/// Rustdoc would run a code block as a test. Paragraphs, emphasis and inline code are left alone.
pub(super) fn markdown(text: &str) -> String {
    let lines: Vec<_> = text.trim().lines().map(markdown_line).collect();
    lines.join("\n")
}

fn markdown_line(line: &str) -> String {
    // Four spaces would start a code block, also after a list's or a quotation's mark.
    let words: Vec<_> = line.split_whitespace().collect();
    let mut inert = visible(&words.join(" "));
    for mark in ["\\", "<", "[", "]"] {
        inert = inert.replace(mark, &format!("\\{mark}"));
    }
    inert.replace("```", r"\`\`\`").replace("~~~", r"\~\~\~")
}

/// Replaces the characters that would end a comment or make a line read as another.
pub(super) fn visible(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    text.replace(|c: char| c.is_control() || reorders(c), "\u{FFFD}")
}

/// Whether a reference is safe to link to.
pub(super) fn is_web_address(text: &str) -> bool {
    let rest = text
        .strip_prefix("https://")
        .or(text.strip_prefix("http://"));
    rest.is_some_and(|rest| !rest.is_empty() && !rest.contains(char::is_whitespace))
}

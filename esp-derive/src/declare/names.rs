//! The rules for names that go on the wire.

use syn::LitStr;

type Verdict = Result<(), &'static str>;

pub(super) fn not_blank(text: &str) -> Verdict {
    require(!text.trim().is_empty(), "this cannot be blank")
}

/// A name that is safe as a Kafka topic and as part of a URN.
pub(super) fn plain(text: &str) -> Verdict {
    let starts_well = text.starts_with(|c: char| c.is_ascii_alphanumeric());
    require(
        starts_well && text.len() < 250 && text.chars().all(is_legal),
        "use up to 249 ASCII letters, digits, `.`, `_` and `-`, starting with a letter or a digit",
    )
}

/// The name of an event type or of an action.
pub(super) fn dotted(text: &str) -> Verdict {
    let starts_well = |part: &str| part.starts_with(|c: char| c.is_ascii_alphanumeric());
    require(
        plain(text).is_ok() && text.contains('.') && text.split('.').all(starts_well),
        "use a reverse-DNS name of ASCII letters, digits, `_` and `-`, such as \"com.acme.order.placed\"",
    )?;
    require(
        !text.starts_with("esp."),
        "names under `esp.` are the library's; use your own domain",
    )
}

pub(super) fn percentage(text: &str) -> Verdict {
    let digits = |number: &&str| number.chars().all(|c| c.is_ascii_digit() || c == '.');
    let number = text.strip_suffix('%').filter(digits);
    let share = number.and_then(|number| number.parse::<f64>().ok());
    require(
        share.is_some_and(|share| share > 0.0 && share <= 100.0),
        r#"write a percentage such as "99.9%""#,
    )
}

/// The nearest Avro full name to a [`dotted`] one.
pub(super) fn avro_record(name: &LitStr) -> LitStr {
    let text = name.value().replace('-', "_");
    let legal = |part: &str| match part.starts_with(|c: char| c.is_ascii_digit()) {
        true => format!("_{part}"),
        false => part.to_owned(),
    };
    let parts: Vec<_> = text.split('.').map(legal).collect();
    LitStr::new(&parts.join("."), name.span())
}

fn is_legal(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-".contains(c)
}

fn require(holds: bool, rule: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(rule) }
}

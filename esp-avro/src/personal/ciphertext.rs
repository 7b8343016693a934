//! The text of an encrypted value: `esp1.<key id>.<field>.<nonce, ciphertext and tag>`.

use std::sync::OnceLock;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::binary::Output;
use crate::{Data, Error, Limits};

const PREFIX: &str = "esp1.";
const ERASED: &str = "esp1.erased";
const KEY_ID_DIGITS: usize = 32;
/// A nonce, one block and a tag, in Base64.
const SHORTEST_BODY: usize = 59;

/// An encrypted value of any type. Its text is well formed, which does not make it genuine.
#[derive(Clone)]
pub struct Ciphertext {
    text: Box<str>,
    /// Where the part in Base64 begins, or 0 for what stands in for an erased value.
    body_at: usize,
    /// Whom it was encrypted for, or whom the data around it names.
    person: OnceLock<Box<str>>,
}

impl Ciphertext {
    /// What every such text begins with.
    pub const PREFIX: &str = PREFIX;

    /// What stands in for an erased value.
    pub fn erased() -> Self {
        Self {
            text: ERASED.into(),
            body_at: 0,
            person: OnceLock::new(),
        }
    }

    /// The part of the text that is not encrypted, with its last dot.
    pub fn header_for(key_id: &str, field: &str) -> Result<String, Error> {
        match is_field(field) {
            true => Ok(format!("{PREFIX}{key_id}.{field}.")),
            false => Err(Error::datum(
                "a field's name is ASCII letters, digits and `_`",
            )),
        }
    }

    /// Joins such a header and what the cipher made.
    pub fn new(mut header: String, body: &[u8], person: &str) -> Self {
        let body_at = header.len();
        URL_SAFE_NO_PAD.encode_string(body, &mut header);
        Self {
            text: header.into(),
            body_at,
            person: OnceLock::from(Box::from(person)),
        }
    }

    /// Takes only the one spelling that [`new`](Self::new) gives.
    pub fn parse(text: &str) -> Result<Self, Error> {
        if text == ERASED {
            return Ok(Self::erased());
        }
        let parts = text.strip_prefix(PREFIX).ok_or_else(|| {
            Error::datum("a personal field is not encrypted, or is in a later format than `esp1`")
        })?;
        let mut parts = parts.splitn(3, '.');
        match (parts.next(), parts.next(), parts.next()) {
            (Some(key_id), Some(field), Some(body))
                if is_key_id(key_id) && is_field(field) && is_body(body) =>
            {
                Ok(Self {
                    text: text.into(),
                    body_at: text.len() - body.len(),
                    person: OnceLock::new(),
                })
            }
            _ => Err(Error::datum("a personal field's ciphertext is malformed")),
        }
    }

    /// The key's id, if `bytes` begin as a ciphertext does.
    pub fn key_id_at(bytes: &[u8]) -> Option<&str> {
        let digits = bytes
            .strip_prefix(PREFIX.as_bytes())?
            .get(..KEY_ID_DIGITS)?;
        str::from_utf8(digits).ok().filter(|it| is_key_id(it))
    }

    /// The whole text.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// See [`header_for`](Self::header_for).
    pub fn header(&self) -> &str {
        &self.text[..self.body_at]
    }

    /// `None` if it only stands in for an erased value.
    pub fn key_id(&self) -> Option<&str> {
        self.header()
            .get(PREFIX.len()..PREFIX.len() + KEY_ID_DIGITS)
    }

    /// The field that it was made for.
    pub fn field(&self) -> Option<&str> {
        self.header()
            .get(PREFIX.len() + KEY_ID_DIGITS + 1..)?
            .strip_suffix('.')
    }

    /// What the cipher made.
    pub fn body(&self) -> Option<Vec<u8>> {
        URL_SAFE_NO_PAD.decode(&self.text[self.body_at..]).ok()
    }

    /// Whose it is meant to be, if that is known.
    pub fn person(&self) -> Option<&str> {
        self.person.get().map(|it| &**it)
    }

    /// Notes whose it is meant to be, and says whether that is what was known already, if anything was.
    pub(super) fn assign_to(&self, person: &str) -> bool {
        **self.person.get_or_init(|| person.into()) == *person
    }
}

fn is_key_id(text: &str) -> bool {
    text.len() == KEY_ID_DIGITS
        && text
            .bytes()
            .all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'))
}

fn is_field(text: &str) -> bool {
    !text.is_empty()
        && text
            .bytes()
            .all(|it| it.is_ascii_alphanumeric() || it == b'_')
}

fn is_body(text: &str) -> bool {
    text.len() >= SHORTEST_BODY
        && text
            .bytes()
            .all(|it| it.is_ascii_alphanumeric() || it == b'-' || it == b'_')
}

/// An encrypted value in some data.
pub struct Found {
    /// The value.
    pub ciphertext: Ciphertext,
    /// Given its plaintext, names a field that its Rust type would skip.
    pub unread_field: fn(&[u8]) -> Result<Option<String>, Error>,
}

/// Every encrypted value in `data`, in the order of its fields. Each learns whom `data` names as its person.
pub fn ciphertexts<T: Data>(data: &T) -> Result<Vec<Found>, Error> {
    let (mut datum, mut found) = (Vec::new(), Vec::new());
    let mut out = Output::new(&mut datum, &Limits::default());
    out.ciphertexts = Some(&mut found);
    T::avro_encode(data, &mut out)?;
    Ok(found)
}

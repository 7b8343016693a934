//! PEM text, read as liberally as it gets copied about. No error quotes any of it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use zeroize::Zeroizing;

use crate::Error;

const BEGIN: &str = "-----BEGIN ";
const END: &str = "-----END ";
const DASHES: &str = "-----";
const LINE_BYTES: usize = 48;

pub(super) const PUBLIC: &str = "PUBLIC KEY";
pub(super) const PKCS8: &str = "PRIVATE KEY";
pub(super) const SEC1: &str = "EC PRIVATE KEY";

/// A file that may hold a secret.
pub(super) struct Pem(Zeroizing<String>);

pub(super) struct Block<'a> {
    pub(super) label: &'a str,
    body: &'a str,
}

impl Pem {
    /// PEM is printable ASCII. Keeping only that drops byte order marks and no-break spaces, and
    /// reads the UTF-16 that PowerShell writes.
    pub(super) fn new(bytes: &[u8]) -> Self {
        // Growing would leave copies of a secret behind.
        let mut text = Zeroizing::new(String::with_capacity(bytes.len()));
        let printable = bytes.iter().filter(|byte| matches!(byte, b' '..=b'~'));
        text.extend(printable.copied().map(char::from));
        Self(text)
    }

    /// At least one block.
    pub(super) fn blocks(&self) -> Result<Vec<Block<'_>>, Error> {
        if !self.0.contains(BEGIN) {
            return Err(Error::config(
                "this is not a PEM key: it has no `-----BEGIN` line",
            ));
        }
        let blocks = self.0.split(BEGIN).skip(1).map(|text| {
            let (label, rest) = text.split_once(DASHES)?;
            let (body, rest) = rest.split_once(END)?;
            let closed = rest.strip_prefix(label)?.starts_with(DASHES);
            closed.then_some(Block { label, body })
        });
        let cut_short = || Error::config("the PEM block has no matching `-----END` line");
        blocks.collect::<Option<_>>().ok_or_else(cut_short)
    }
}

impl Block<'_> {
    pub(super) fn is_private(&self) -> bool {
        self.label.ends_with(PKCS8)
    }

    pub(super) fn is_public(&self) -> bool {
        self.label.ends_with(PUBLIC)
    }

    pub(super) fn is_certificate(&self) -> bool {
        self.label.ends_with("CERTIFICATE")
    }

    pub(super) fn is_encrypted(&self) -> bool {
        self.label.starts_with("ENCRYPTED") || self.body.contains("Proc-Type:")
    }

    pub(super) fn der(&self) -> Result<Zeroizing<Vec<u8>>, Error> {
        let mut text = Zeroizing::new(self.body.to_owned());
        text.retain(|character| character != ' ');
        let mut der = Zeroizing::new(Vec::with_capacity(text.len()));
        match STANDARD.decode_vec(text.as_bytes(), &mut der) {
            Ok(()) => Ok(der),
            Err(_) => Err(Error::config("the PEM block is damaged: it is not base64")),
        }
    }
}

/// The one block that `is_key`. Picking among several would be a guess about whom to trust.
pub(super) fn only<'a, 'b>(
    blocks: &'a [Block<'b>],
    is_key: fn(&Block<'b>) -> bool,
) -> Result<Option<&'a Block<'b>>, Error> {
    let mut keys = blocks.iter().filter(|block| is_key(block));
    match (keys.next(), keys.next()) {
        (key, None) => Ok(key),
        _ => Err(Error::config(
            "this holds several keys: give each a file of its own",
        )),
    }
}

pub(super) fn write(label: &str, der: &[u8]) -> String {
    // Growing would leave copies of a secret behind.
    let mut text = String::with_capacity(2 * (der.len() + label.len()) + 64);
    text.extend([BEGIN, label, DASHES, "\n"]);
    for line in der.chunks(LINE_BYTES) {
        text.push_str(&Zeroizing::new(STANDARD.encode(line)));
        text.push('\n');
    }
    text.extend([END, label, DASHES, "\n"]);
    text
}

//! Kafka headers, packed into one buffer.

use std::fmt;

/// Marks a null value, where a length would stand.
const NULL: u32 = u32::MAX;

/// A record's headers, in order. Names may repeat or not be UTF-8, and values may be null.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Headers {
    packed: Vec<u8>,
}

impl Headers {
    /// No headers.
    pub fn new() -> Self {
        Self::default()
    }

    /// No headers yet, with room for `bytes` of them.
    #[doc(hidden)]
    pub fn with_capacity(bytes: usize) -> Self {
        Self {
            packed: Vec::with_capacity(bytes),
        }
    }

    /// Appends a header.
    // Inlined, a constant name is a few stores and no call.
    #[inline(always)]
    pub fn push(&mut self, name: impl AsRef<[u8]>, value: Option<&[u8]>) {
        self.push_part(Some(name.as_ref()));
        self.push_part(value);
    }

    #[inline(always)]
    fn push_part(&mut self, part: Option<&[u8]>) {
        // Kafka's own lengths are 32 bits, so no part of a real record is cut short here.
        let length = part.map_or(NULL, |part| u32::try_from(part.len()).unwrap_or(NULL - 1));
        let part = part.unwrap_or_default();
        self.packed.extend_from_slice(&length.to_be_bytes());
        self.packed
            .extend_from_slice(part.get(..length as usize).unwrap_or(part));
    }

    /// Each name and value, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> + Clone {
        let mut rest = self.packed.as_slice();
        std::iter::from_fn(move || take_header(&mut rest))
    }

    /// The last value under `name` that is not null.
    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.iter()
            .filter(|(key, _)| *key == name.as_bytes())
            .filter_map(|(_, value)| value)
            .last()
    }

    /// The form in which the outbox and the dead letters store headers: each name, then its
    /// value, behind a big-endian 32-bit length. A length of `0xFFFFFFFF` is a null value.
    #[doc(hidden)]
    pub fn as_packed(&self) -> &[u8] {
        &self.packed
    }

    /// Reads [the stored form](Self::as_packed), or gives `None` if it is damaged.
    #[doc(hidden)]
    pub fn from_packed(packed: Vec<u8>) -> Option<Self> {
        let mut rest = packed.as_slice();
        while !rest.is_empty() {
            take_header(&mut rest)?;
        }
        Some(Self { packed })
    }
}

fn take_header<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], Option<&'a [u8]>)> {
    Some((take_part(rest)??, take_part(rest)?))
}

fn take_part<'a>(rest: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    let length = u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?);
    match length {
        NULL => Some(None),
        _ => rest.split_off(..length as usize).map(Some),
    }
}

impl<'a, N: AsRef<[u8]>> FromIterator<(N, Option<&'a [u8]>)> for Headers {
    fn from_iter<I: IntoIterator<Item = (N, Option<&'a [u8]>)>>(headers: I) -> Self {
        let mut all = Self::new();
        for (name, value) in headers {
            all.push(name, value);
        }
        all
    }
}

/// Shows names only: other people's headers may carry tokens.
impl fmt::Debug for Headers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.iter().map(|(name, _)| String::from_utf8_lossy(name));
        f.debug_list().entries(names).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_headers_survive_storage_and_damage_is_noticed() {
        let given: [(&[u8], Option<&[u8]>); 4] = [
            (b"a", None),
            (b"\xff\xfe", Some(b"\0")),
            (b"a", Some(b"")),
            (b"", Some(b"x")),
        ];
        let packed = Headers::from_iter(given).as_packed().to_vec();

        let read = Headers::from_packed(packed.clone()).unwrap();
        assert!(read.iter().eq(given));
        assert_eq!(read.get("a"), Some(&b""[..]));
        assert_eq!(
            Headers::from_packed(packed[..packed.len() - 1].into()),
            None
        );
    }
}

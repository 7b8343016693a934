//! Conversion between esp's records and rdkafka's messages.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once};

use bytes::Bytes;
use esp_core::transport::{Headers, Position, Record};
use esp_core::{Error, ErrorKind};
use rdkafka::Message;
use rdkafka::message::{BorrowedHeaders, BorrowedMessage, Header, Headers as _, OwnedHeaders};

/// Stands in for a header whose name is not UTF-8, of which rdkafka gives us nothing.
const UNREADABLE: Header<'static, &[u8]> = Header {
    key: "\u{FFFD}",
    value: None,
};

thread_local! {
    static READING_HEADER: Cell<bool> = const { Cell::new(false) };
}

/// Copies a message out of librdkafka's fetch buffer, so that holding it does not pin the buffer.
pub(crate) fn read(topic: Arc<str>, message: &BorrowedMessage<'_>) -> (Position, Record) {
    let record = Record::new(
        topic,
        message.key().map(Bytes::copy_from_slice),
        message.headers().map(read_headers).unwrap_or_default(),
        message.payload().map(Bytes::copy_from_slice),
    );
    (Position::new(message.partition(), message.offset()), record)
}

fn read_headers(native: &BorrowedHeaders) -> Headers {
    // About what an envelope's attribute takes, so that the buffer seldom grows.
    const TYPICAL_HEADER: usize = 48;
    silence_header_panics();
    let mut headers = Headers::with_capacity(native.count().min(64) * TYPICAL_HEADER);
    for index in 0..native.count() {
        // rdkafka unwraps the name's conversion to `str`, and has no safe way round that. It
        // panics in Rust code that holds no lock and has changed nothing.
        READING_HEADER.set(true);
        let header = panic::catch_unwind(AssertUnwindSafe(|| native.try_get(index)));
        READING_HEADER.set(false);
        let header = header.ok().flatten().unwrap_or(UNREADABLE);
        headers.push(header.key, header.value);
    }
    headers
}

/// Keeps that one panic from the process's hook, which might print, page someone or abort, all at
/// the bidding of whoever writes to the topic.
fn silence_header_panics() {
    static WRAPPED: Once = Once::new();
    WRAPPED.call_once(|| {
        if cfg!(panic = "abort") {
            tracing::warn!("with panic=abort, a header name that is not UTF-8 ends this process");
            return;
        }
        let hook = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !READING_HEADER.get() {
                hook(panic);
            }
        }));
    });
}

pub(crate) fn write_headers(headers: &Headers) -> Result<OwnedHeaders, Error> {
    // Room for an envelope. Counting would take another pass over them.
    let empty = OwnedHeaders::new_with_capacity(20);
    headers.iter().try_fold(empty, |all, (name, value)| {
        let key = str::from_utf8(name)
            .map_err(|_| Error::new(ErrorKind::Invalid, "a header's name is not UTF-8"))?;
        Ok(all.insert(Header { key, value }))
    })
}

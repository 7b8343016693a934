//! The fields that identify something: subjects, and the parts of business keys.

use std::any::Any;
use std::fmt;

use esp_avro::Schema;
use uuid::Uuid;

use crate::Data;

/// A field that can be a subject or part of a business key.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot identify anything, because it has no exact text form",
    note = "use a type that implements `Display`, such as `Uuid`, `String` or an integer"
)]
pub trait Subject {
    /// Fails if the type cannot identify anything, whatever its value.
    const CHECK: Check;

    /// The field's text.
    fn to_subject(&self) -> String;
}

/// A check on a type, made at start-up.
pub type Check = fn() -> Result<(), String>;

#[diagnostic::do_not_recommend]
impl<T: Data + fmt::Display> Subject for T {
    const CHECK: Check = check::<T>;

    fn to_subject(&self) -> String {
        (self as &dyn Any)
            .downcast_ref()
            .map_or_else(|| self.to_string(), uuid_text)
    }
}

/// What `to_string` gives, in half the time. Subjects are often UUIDs.
#[inline]
fn uuid_text(id: &Uuid) -> String {
    (id.hyphenated().encode_lower(&mut Uuid::encode_buffer())).to_owned()
}

#[derive(Data)]
#[data(name = "esp.Identifier")]
struct Field<T: Data> {
    value: T,
}

/// The derive sees only the field's own attributes. The schema shows what its type holds inside.
fn check<T: Data>() -> Result<(), String> {
    // These are cut or padded on the wire, so a consumer would work out another text.
    const INEXACT: [&str; 4] = [
        "decimal",
        "timestamp-micros",
        "local-timestamp-micros",
        "time-micros",
    ];
    let schema = Schema::of::<Field<T>>().map_err(|error| error.to_string())?;
    let has = |logical: &&str| {
        schema
            .json()
            .contains(&format!(r#""logicalType":"{logical}""#))
    };
    let fault = if schema.has_sensitive_fields() {
        "it is sensitive, and would be stored and logged in the clear"
    } else if INEXACT.iter().any(has) {
        "it holds a time or a decimal, whose text changes on the wire"
    } else {
        return Ok(());
    };
    let name = std::any::type_name::<T>();
    Err(format!(
        "`{name}` cannot be a subject or a key, because {fault}: use an opaque id"
    ))
}

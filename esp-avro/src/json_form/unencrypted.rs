//! JSON in which personal fields are in the clear, as an agent sends it, on its way to being encrypted.

use serde_json::Value;

use super::JsonForm;
use crate::binary::{Input, Output};
use crate::error::in_field;
use crate::personal::Ciphertext;
use crate::plain::{self, Style};
use crate::resolve::Step;
use crate::schema::{Field, Model, Node, NodeId};
use crate::{Data, Error, Limits};

/// One value to encrypt.
pub struct Plaintext {
    /// Whose it is.
    pub person: String,
    /// The field that it is in.
    pub field: String,
    /// What the cipher is given.
    pub bytes: Vec<u8>,
    /// Where in the datum its ciphertext belongs.
    gap_at: usize,
}

impl Plaintext {
    /// Writes the `Personal` at `node`, but for its ciphertext. `datum` is the value that it is to hold.
    pub(super) fn leave_gap(
        model: &Model,
        node: NodeId,
        datum: &[u8],
        out: &mut Output<'_>,
    ) -> Result<Self, Error> {
        let Node::Record(record) = &model[node] else {
            return Err(Step::misapplied());
        };
        let to_plaintext = record.to_plaintext.ok_or_else(Step::misapplied)?;
        let bytes = to_plaintext(&mut Input::new(datum, model, &Limits::default()))?;
        let gap_at = out.position();
        out.index(0);
        Ok(Self {
            person: String::new(),
            field: String::new(),
            bytes,
            gap_at,
        })
    }

    /// Gives the values of `field` their person, from the datum of the field that names one.
    pub(super) fn assign(
        values: &mut [Self],
        field: &Field,
        (model, id, datum): (&Model, &Field, &[u8]),
    ) -> Result<(), Error> {
        let json = plain::write_part(model, id.node, datum, &Limits::default(), Style::Form)?;
        let person = match serde_json::from_str(&json) {
            Ok(Value::String(text)) => text,
            Ok(Value::Number(_)) => json,
            _ => {
                return in_field(
                    Err(Error::datum(
                        "it is required, since it names a person whose data is given",
                    )),
                    &id.name,
                );
            }
        };
        for value in values {
            (value.person, value.field) = (person.clone(), field.name.clone());
        }
        Ok(())
    }
}

/// A `T` that lacks its ciphertexts.
pub struct Unencrypted<'a, T> {
    pub(super) form: &'a JsonForm<T>,
    pub(super) datum: Vec<u8>,
    /// What is to be encrypted, in order.
    pub plaintexts: Vec<Plaintext>,
}

impl<T: Data> Unencrypted<'_, T> {
    /// Takes a ciphertext for each plaintext.
    pub fn finish(&self, ciphertexts: &[Ciphertext]) -> Result<T, Error> {
        let (mut whole, mut copied) = (Vec::new(), 0);
        let mut out = Output::new(&mut whole, &self.form.limits);
        for (plaintext, ciphertext) in self.plaintexts.iter().zip(ciphertexts) {
            out.fixed(&self.datum[copied..plaintext.gap_at]);
            out.bytes(ciphertext.as_str().as_bytes());
            copied = plaintext.gap_at;
        }
        out.fixed(&self.datum[copied..]);
        self.form.reader.read(&whole, &self.form.limits)
    }
}

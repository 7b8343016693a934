//! What must hold across a catalog's fields. It is checked while parsing, so an error has a line.

use std::collections::BTreeSet;
use std::fmt;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::{Consumer, Grant, Product};

pub(super) fn products<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<Product>, D::Error> {
    list.deserialize_seq(Distinct(|product: &Product| {
        let meanings = product.events.iter().map(|it| (&it.name, &it.meaning));
        let mut meanings = meanings.chain([(&product.name, &product.meaning)]);
        if let Some((name, _)) = meanings.find(|(_, meaning)| meaning.trim().is_empty()) {
            return Err(format!("{name} has a blank `meaning`"));
        }
        if product.sunset.is_some() && product.deprecated.is_none() {
            return Err(format!(
                "{} has a `sunset` but no `deprecated`",
                product.name
            ));
        }
        derivation(product).map_err(|problem| format!("{} {problem}", product.name))?;
        let events = product.events.iter().map(|event| event.identity());
        let events = events.map(|(name, major)| format!("major version {major} of {name}"));
        let own = [
            format!("the product {}", product.name),
            format!("the topic {}", product.topic),
        ];
        Ok(events.chain(own).collect())
    }))
}

fn derivation(product: &Product) -> Result<(), String> {
    let Some(derivation) = &product.derivation else {
        return Ok(());
    };
    if !product.translated_from.is_empty() {
        return Err("has both a `derivation` and `translated_from`".into());
    }
    let mut texts = vec![
        ("transformation", &derivation.transformation),
        ("processing_version", &derivation.processing_version),
        ("quality", &derivation.quality),
    ];
    for Grant {
        purpose,
        granted_by,
    } in product.grants()
    {
        if !product.purposes.is_empty() && !product.purposes.contains(purpose) {
            return Err(format!(
                "is authoritative for {purpose:?}, which is none of its `purposes`"
            ));
        }
        texts.extend([("purpose", purpose), ("granted_by", granted_by)]);
    }
    let blank = texts.into_iter().find(|(_, text)| text.trim().is_empty());
    blank.map_or(Ok(()), |(key, _)| Err(format!("has a blank `{key}`")))
}

pub(super) fn consumers<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<Consumer>, D::Error> {
    list.deserialize_seq(Distinct(|consumer: &Consumer| {
        esp_core::__private::check_text("name", &consumer.name)?;
        Ok(vec![format!("the consumer {:?}", consumer.name)])
    }))
}

/// Reads a list. The function checks an item, and names what no other item may have.
struct Distinct<T>(fn(&T) -> Result<Vec<String>, String>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Distinct<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<T>, A::Error> {
        let (mut items, mut taken) = (Vec::new(), BTreeSet::new());
        while let Some(item) = list.next_element()? {
            let mut claims = (self.0)(&item).map_err(A::Error::custom)?.into_iter();
            if let Some(claim) = claims.find(|claim| !taken.insert(claim.clone())) {
                return Err(A::Error::custom(format!("{claim} is listed twice")));
            }
            items.push(item);
        }
        Ok(items)
    }
}

//! Who may read a product. The lint and the ACLs must agree on it.

use super::{Consumer, Name, Product};
use crate::finding::listed;

impl Product {
    /// Each rule by which a consumer of the context `reader` may not read this product of
    /// `owner`'s, with how it is broken.
    pub(crate) fn objections(
        &self,
        owner: &Name,
        reader: &Name,
        consumer: &Consumer,
    ) -> Vec<(&'static str, String)> {
        let (topic, purpose, mut found) = (&self.topic, consumer.purpose.as_ref(), Vec::new());
        if !self.purposes.is_empty() && purpose.is_none_or(|it| !self.purposes.contains(it)) {
            let declared = purpose.map_or("it declares no purpose".into(), |it| {
                format!("its purpose is {it}")
            });
            let message = format!(
                "{declared}, and {topic} is only for {}",
                listed(&self.purposes)
            );
            found.push(("outside-purpose", message));
        }
        if !self.readers.is_empty() && reader != owner && !self.readers.contains(reader) {
            let readers = listed(&self.readers);
            let message = format!("it belongs to {reader}, and {topic} is only for {readers}");
            found.push(("outside-readers", message));
        }
        if consumer.clearance < self.classification {
            let (clearance, classification) = (consumer.clearance, self.classification);
            let message = format!("its clearance is {clearance}, and {topic} is {classification}");
            found.push(("outside-clearance", message));
        }
        found
    }
}

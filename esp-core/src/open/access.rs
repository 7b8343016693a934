//! Why a consumer reads, and how much it may see.

use crate::wire::{Reason, Refusal};
use crate::{Authority, Classification, Error, ErrorKind, Metadata, ProductContract};

/// A reader's declared purpose and clearance.
///
/// The default has no purpose, so it reads only products that list none, and is cleared for
/// [`Internal`](Classification::Internal).
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Access {
    purpose: Option<String>,
    clearance: Classification,
    authoritative_only: bool,
}

impl Default for Access {
    fn default() -> Self {
        Self {
            purpose: None,
            clearance: Classification::Internal,
            authoritative_only: false,
        }
    }
}

impl Access {
    /// Reads for `purpose`, and sees events classified up to `clearance`.
    pub fn new(purpose: impl Into<String>, clearance: Classification) -> Self {
        Self {
            purpose: Some(purpose.into()),
            clearance,
            authoritative_only: false,
        }
    }

    /// Takes only the owner's own word, or what is derived under a grant for this purpose.
    ///
    /// The reader does not start on a product or a foreign topic that cannot meet this, and refuses
    /// any event that falls short.
    #[must_use]
    pub fn authoritative_only(mut self) -> Self {
        self.authoritative_only = true;
        self
    }

    /// Whether it takes [only authoritative](Self::authoritative_only) events.
    pub fn is_authoritative_only(&self) -> bool {
        self.authoritative_only
    }

    fn accepts(&self, product: &ProductContract, standing: Authority) -> bool {
        !self.authoritative_only || product.is_authority(standing, self.purpose())
    }

    /// What it reads for.
    pub fn purpose(&self) -> Option<&str> {
        self.purpose.as_deref()
    }

    /// The most closely held events that it may see.
    pub fn clearance(&self) -> Classification {
        self.clearance
    }

    pub(super) fn check_product(&self, product: ProductContract) -> Result<(), Error> {
        let (name, purposes) = (product.name(), product.purposes());
        let permitted =
            purposes.is_empty() || purposes.iter().any(|p| self.purpose.as_deref() == Some(p));
        let message = if !permitted {
            let declared = self
                .purpose
                .as_ref()
                .map_or("none".into(), |p| format!("{p:?}"));
            format!(
                "{name} may be used only for {purposes:?}, and the declared purpose is {declared}"
            )
        } else if product.classification() > self.clearance {
            format!(
                "{name} is {}, and the declared clearance is {}",
                product.classification(),
                self.clearance
            )
        } else {
            return self.check_standing(&product);
        };
        let fix = format!(
            "declare them with `.access(..)`, or ask {}",
            product.owner().contact()
        );
        Err(Error::new(
            ErrorKind::Forbidden,
            format!("{message}: {fix}"),
        ))
    }

    fn check_standing(&self, product: &ProductContract) -> Result<(), Error> {
        if self.accepts(product, product.authority()) {
            return Ok(());
        }
        let (name, contact) = (product.name(), product.owner().contact());
        let message = format!(
            "{name} is {}, with no grant of authority for this purpose, and only authoritative \
             events are to be read: read its source, or ask {contact}",
            product.authority()
        );
        Err(Error::new(ErrorKind::Forbidden, message))
    }

    /// Whether the reader may have this genuine event.
    #[inline]
    pub(super) fn check_event(
        &self,
        product: &ProductContract,
        event: &Metadata,
    ) -> Result<(), Refusal> {
        self.check_label(event.classification)?;
        if self.accepts(product, event.authority) {
            return Ok(());
        }
        let standing = event.authority;
        let detail = format!("it is {standing}, and only authoritative events are to be read");
        Err(Refusal::new(Reason::NotAuthoritative, detail))
    }

    pub(super) fn check_label(&self, label: Classification) -> Result<(), Refusal> {
        if label <= self.clearance {
            return Ok(());
        }
        let detail = format!(
            "it is {label}, and the declared clearance is {}",
            self.clearance
        );
        Err(Refusal::new(Reason::AboveClearance, detail))
    }
}

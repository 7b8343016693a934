//! Why a consumer reads, and how much it may see.

use crate::wire::{Reason, Refusal};
use crate::{Classification, Error, ErrorKind, ProductContract};

/// A reader's declared purpose and clearance.
///
/// The default has no purpose, so it reads only products that list none, and is cleared for
/// [`Internal`](Classification::Internal).
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Access {
    purpose: Option<String>,
    clearance: Classification,
}

impl Default for Access {
    fn default() -> Self {
        Self {
            purpose: None,
            clearance: Classification::Internal,
        }
    }
}

impl Access {
    /// Reads for `purpose`, and sees events classified up to `clearance`.
    pub fn new(purpose: impl Into<String>, clearance: Classification) -> Self {
        Self {
            purpose: Some(purpose.into()),
            clearance,
        }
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
            return Ok(());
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

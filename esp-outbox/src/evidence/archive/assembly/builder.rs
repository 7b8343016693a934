//! Describing an intent.

use std::any::{Any, TypeId};
use std::fmt;
use std::sync::Arc;

use esp_core::__private::{Catalogued, Subscriptions, Usage, check_text};
use esp_core::class::Fact;
use esp_core::{Access, Deployment, Envelope, Error, ErrorKind, Event, Revision, Wraps};

use super::wants::{IntentState, View, Want};
use super::{Intent, Need};
use crate::evidence::archive::Archive;
use crate::store::database::Database;

/// Lists what an [`Intent`] needs.
#[must_use = "call `.build()` to get the intent"]
pub struct IntentBuilder<Db: Database> {
    name: String,
    archive: Archive<Db>,
    subscriptions: Subscriptions,
    wants: Vec<Want>,
    views: Vec<View>,
}

impl<Db: Database> Archive<Db> {
    /// Starts to describe an intent, whose `name` goes into the rulings that rest on it.
    ///
    /// Keys and limits come from `deployment`, and schemas from the archive.
    pub fn intent(&self, name: impl Into<String>, deployment: &Deployment) -> IntentBuilder<Db> {
        IntentBuilder {
            name: name.into(),
            archive: self.clone(),
            subscriptions: Subscriptions::new(&deployment.clone().registry(self.schemas())),
            wants: Vec::new(),
            views: Vec::new(),
        }
    }
}

impl<Db: Database> IntentBuilder<Db> {
    /// Adds a type of fact.
    pub fn needs<E: Event<Class: Fact>>(mut self, need: Need) -> Self {
        self.wants.push(Want {
            rust_type: TypeId::of::<E>(),
            contract: E::CONTRACT,
            need,
        });
        self.read::<E>(|any| {
            let event = any.downcast_ref::<Envelope<E>>()?;
            Some((event.metadata(), Some(event.data() as &dyn Any)))
        })
    }

    /// Applies the corrections and retractions of type `W`. Without this, an event that has one
    /// is [unreadable](super::Lack::Unreadable).
    pub fn revisions<W: Wraps<Content = Revision<E>>, E: Event>(self) -> Self {
        self.read::<W>(|any| {
            let revision = any.downcast_ref::<Envelope<W>>()?;
            let corrected = revision.data().content().corrected();
            Some((revision.metadata(), corrected.map(|it| it as &dyn Any)))
        })
    }

    fn read<E: Event>(mut self, view: View) -> Self {
        self.subscriptions.add::<Envelope<E>>();
        self.views.push(view);
        self
    }

    /// Reads an earlier major version too, as a [consumer](crate::ConsumerBuilder::upcast) does.
    pub fn upcast<Old, New>(mut self, convert: impl Fn(Old) -> New + Send + Sync + 'static) -> Self
    where
        Old: Event<Product = New::Product, Class = New::Class>,
        New: Event,
    {
        self.subscriptions.upcast(convert);
        self
    }

    /// Declares why the events are read, and how much may be seen.
    pub fn access(mut self, access: Access) -> Self {
        self.subscriptions.access(access);
        self
    }

    /// Checks the description.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config) if it needs nothing, or one type twice, and
    /// [`Forbidden`](ErrorKind::Forbidden) if a product does not allow its [access](Self::access).
    pub fn build(self) -> Result<Intent<Db>, Error> {
        let purpose = self.subscriptions.reading.access.purpose().map(Into::into);
        let checked = match self.wants.is_empty() {
            true => Err("it needs nothing: call `.needs::<..>(..)`".to_owned()),
            false => check_text("name", &self.name),
        };
        let opener = (checked.map_err(|why| Error::new(ErrorKind::Config, why)))
            .and_then(|()| self.subscriptions.finish())
            .map_err(|error| error.during(format!("cannot build the intent {:?}", self.name)))?;
        let shared = Arc::new(IntentState {
            name: self.name,
            archive: self.archive,
            opener,
            purpose,
            wants: self.wants,
            views: self.views,
        });
        Ok(Intent { shared })
    }
}

impl<Db: Database> Catalogued for IntentBuilder<Db> {
    fn usage(&self) -> Usage {
        Usage::Assembles(self.name.clone(), self.subscriptions.reading.clone())
    }
}

impl<Db: Database> fmt::Debug for IntentBuilder<Db> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IntentBuilder")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

//! Whether one catalog may follow another.
//!
//! A module for each of the four compatibilities lists what changed, and what each change needs.
//! This one sees whether it came with that.

mod behavioural;
mod change;
mod consumers;
mod fields;
mod operational;
mod pairing;
mod provenance;
mod report;
mod rollout;
mod semantic;
mod syntactic;

use chrono::NaiveDate;

use self::change::{Both, Bump, Change, Needs, Succession};
use self::consumers::Harm;
use self::pairing::{Pairing, find};
pub use self::report::CheckReport;
use self::report::{Kind, Versions};
use super::Acceptances;
use super::entry::Entry;
use crate::estate::Estate;
use crate::model::{Catalog, Event, Product};

/// Judges `new` as the successor of `old`, on the day `today` in UTC.
///
/// The known consumers are those of `new` and of `others`. A catalog of the same service among
/// `others` is ignored, so they can be a whole folder.
///
/// A new major is compared with the one before it only for what needs acceptance. White space in docs is ignored, and
/// a named type that is used twice is reported once. The opposite of an operational change, such as longer retention, is a note.
pub fn check(
    old: &Catalog,
    new: &Catalog,
    others: &[Catalog],
    acceptances: &Acceptances,
    today: NaiveDate,
) -> CheckReport {
    let is_other = |it: &&Catalog| it.service != old.service && it.service != new.service;
    let with_others = |own| Estate::of([own].into_iter().chain(others.iter().filter(is_other)));
    let (before, after) = (with_others(old), with_others(new));
    let mut judge = Judge {
        pairing: Pairing { old, new, today },
        acceptances,
        entries: Vec::new(),
        harms: Vec::new(),
        versions: Vec::new(),
    };
    judge.owner();
    judge.products();
    judge.events(&after);
    judge.removed_events(&after);
    let broken = consumers::broken((&before, &after), &judge.harms, acceptances, today);
    let known = after.readers.len();
    CheckReport::new(judge.entries, judge.versions, (known, broken), acceptances)
}

struct Judge<'a> {
    pairing: Pairing<'a>,
    acceptances: &'a Acceptances,
    entries: Vec<(Kind, Entry)>,
    harms: Vec<Harm<'a>>,
    versions: Vec<Versions>,
}

/// What a change is to.
#[derive(Clone, Copy)]
enum Subject<'a> {
    Owner,
    Product(&'a Product),
    /// The old product, and the event as it was last declared.
    Event(&'a Product, &'a Event),
}

impl<'a> Judge<'a> {
    fn owner(&mut self) {
        let Pairing { old, new, .. } = self.pairing;
        self.record(
            Kind::Semantic,
            Subject::Owner,
            semantic::of_owner(&Both { old, new }),
        );
    }

    fn products(&mut self) {
        let Pairing {
            old: before,
            new: after,
            today,
        } = self.pairing;
        for old in &before.products {
            let subject = Subject::Product(old);
            let Some(new) = self.pairing.successor(old) else {
                let removal = self.pairing.removal_of_product(old);
                self.record(Kind::Behavioural, subject, [removal]);
                continue;
            };
            let products = Both { old, new };
            self.record(Kind::Syntactic, subject, syntactic::of_product(&products));
            self.record(Kind::Semantic, subject, semantic::of_product(&products));
            self.record(
                Kind::Behavioural,
                subject,
                behavioural::of_product(&products),
            );
            self.record(
                Kind::Operational,
                subject,
                operational::of_product(&products, today),
            );
        }
        for new in &after.products {
            if !before
                .products
                .iter()
                .any(|old| self.pairing.follows(&Both { old, new }))
            {
                let added = Change::note("product-added", "the product is new");
                self.record(Kind::Behavioural, Subject::Product(new), [added]);
            }
        }
    }

    fn events(&mut self, known: &Estate<'_>) {
        for (product, event) in self.pairing.new.events() {
            match self.pairing.succession(product, event) {
                Some(events) => self.event(&events, known),
                None => self.versions.push(Versions::added(event)),
            }
        }
    }

    fn event(&mut self, events: &Succession<'a>, known: &Estate<'_>) {
        let (old, new) = (events.old, events.new);
        let made = match new.version.major() > old.version.major() {
            true => Bump::Major,
            false if new.version > old.version => Bump::Minor,
            false => Bump::None,
        };
        let mut behavioural = behavioural::of_event(events);
        if made < Bump::Major && !self.pairing.follows(&events.products) {
            let names = (&events.products.old.name, &events.products.new.name);
            behavioural.extend(Change::unversioned("event-moved", "its product", names));
        }
        let found = [
            (Kind::Syntactic, syntactic::of_event(events)),
            (Kind::Semantic, semantic::of_event(events)),
            (Kind::Behavioural, behavioural),
            (
                Kind::Operational,
                Vec::from_iter(rollout::of_event(events, known)),
            ),
        ];
        let bumps = found
            .iter()
            .flat_map(|(_, changes)| changes)
            .map(|it| it.needs.bump());
        let due = bumps.max().unwrap_or(Bump::None);
        for (kind, changes) in found {
            let open = changes.into_iter().filter_map(|it| settle(it, due, made));
            self.record(kind, Subject::Event(events.products.old, new), open);
        }
        self.versions.push(Versions::changed(old, new, due, made));
    }

    fn removed_events(&mut self, known: &Estate<'_>) {
        for (product, event) in self.pairing.old.events() {
            let removal = self.pairing.removal_of_event((product, event), known);
            self.record(Kind::Behavioural, Subject::Event(product, event), removal);
            let is_listed = self.versions.iter().any(|it| it.starts_from(event));
            if find(self.pairing.new, event.identity()).is_none() && !is_listed {
                self.versions.push(Versions::removed(event));
            }
        }
    }

    fn record(
        &mut self,
        kind: Kind,
        subject: Subject<'a>,
        changes: impl IntoIterator<Item = Change>,
    ) {
        let old = self.pairing.old;
        let (name, product, event) = match subject {
            Subject::Owner => (&old.context.name, None, None),
            Subject::Product(product) => (&product.topic, Some(product), None),
            Subject::Event(product, event) => (&event.name, Some(product), Some(event)),
        };
        let version = event.map(|event| event.version);
        let opening = version.map(|it| format!("in {it}, ")).unwrap_or_default();
        for change in changes {
            let message = format!("{opening}{}{}", change.what, change.needs.advice());
            let entry = match change.needs {
                Needs::Nothing => Entry::note(change.rule, name, message),
                Needs::Acceptance(outcome) => {
                    let detail = version
                        .map(|it| it.to_string())
                        .into_iter()
                        .chain([outcome]);
                    let detail = detail.collect::<Vec<_>>().join(":");
                    let entry = Entry::error(change.rule, name, message);
                    entry
                        .about(detail.trim_end_matches(':'))
                        .unless_in(self.acceptances)
                }
                _ => Entry::error(change.rule, name, message),
            };
            if let Some(product) = product.filter(|_| entry.fails()) {
                self.harms.push(Harm {
                    source: old.source_of(product),
                    event,
                    misleads: change.misleads,
                    what: format!("{name}: {}", change.what),
                });
            }
            self.entries.push((kind, entry.showing(change.evidence)));
        }
    }
}

/// What is left of a change to an event, given the bump that all its changes need and the one made.
fn settle(mut change: Change, due: Bump, made: Bump) -> Option<Change> {
    match change.needs {
        Needs::Acceptance(_) => {}
        // A new major is a new contract, and owes the old one nothing else.
        _ if made == Bump::Major => return None,
        // To ask for a minor as well would only mislead.
        Needs::Minor if due == Bump::Major => return None,
        Needs::Minor if made == Bump::Minor => change.needs = Needs::Nothing,
        _ => {}
    }
    Some(change)
}

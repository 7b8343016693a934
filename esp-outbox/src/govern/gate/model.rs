//! A model of the gate, checked in every order of its steps. It decides with the functions that
//! production calls, and stands in for the tables, Kafka and a provider that ignores idempotency keys.

use esp_core::__private::Person;
use esp_core::{Actor, Approval, Quorum, Verdict};
use stateright::{Checker, Model, Property};

use super::rules::{self, LedgerFacts, Timing, Uses};
use super::{Denial, ExecutionState as S};

const LIMIT: i64 = 3;
/// Ann is whom each proposal is for, so only the last pair is a quorum.
const APPROVERS: [[&str; 2]; 4] = [
    ["bob", "BOB"],
    ["ann", "bob"],
    ["bob", "service"],
    ["bob", "cho"],
];

/// What a run can be made to do without.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Rule {
    TakenKey,
    SpentRuling,
    ReadAhead,
    Budget,
    HoldInDoubt,
    Quorum,
    DoubtAfterRestore,
    Precedence,
}

#[derive(Clone, Copy)]
struct Proposal {
    key: u8,
    amount: i64,
    needs_quorum: bool,
}

#[derive(Clone)]
struct Payments {
    /// The first can be retracted.
    proposals: Vec<Proposal>,
    restores: bool,
    without: Option<Rule>,
}

/// The ledger's knowledge of one proposal and its one ruling.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Row {
    is_closed: bool,
    is_spent: bool,
    state: Option<S>,
}

/// What outlives the database, for one proposal.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Outside {
    /// In Kafka, with these of the `APPROVERS`.
    ruling: Option<usize>,
    is_retracted: bool,
    outcome: Option<S>,
    is_told_executed: bool,
    sent: u8,
    paid: u8,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
enum Call {
    #[default]
    None,
    Due,
    Answered(S),
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
struct World {
    ledger: [Row; 3],
    outside: [Outside; 3],
    calls: [Call; 3],
    backup: Option<[Row; 3]>,
    was_restored: bool,
    lent_when_withdrawn: bool,
    unsaid_an_execution: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Step {
    Admit(usize, usize),
    Retract,
    Deliver(usize),
    DeliverRetraction,
    Send(usize, S),
    FailToSend(usize),
    Record(usize),
    Publish(usize),
    Resolve(usize),
    Crash,
    Backup,
    Restore,
}

impl Payments {
    fn has(&self, rule: Rule) -> bool {
        self.without != Some(rule)
    }

    fn places(&self) -> std::ops::Range<usize> {
        0..self.proposals.len()
    }

    fn under_key_of(&self, at: usize) -> impl Iterator<Item = usize> {
        (self.places()).filter(move |other| self.proposals[*other].key == self.proposals[at].key)
    }

    fn holder(&self, world: &World, at: usize) -> Option<usize> {
        (self.under_key_of(at))
            .find(|other| world.ledger[*other].state.is_some_and(|it| it != S::Failed))
    }

    fn facts(&self, world: &World, at: usize) -> LedgerFacts {
        let row = world.ledger[at];
        LedgerFacts {
            proposal_closed: row.is_closed,
            proposal_executed: row.state.is_some_and(|it| it != S::Failed),
            ruling_spent: row.is_spent && self.has(Rule::SpentRuling),
            key_taken: self.holder(world, at).is_some() && self.has(Rule::TakenKey),
            withdrawn: (world.outside[at].is_retracted && self.has(Rule::ReadAhead))
                .then_some(Denial::Retracted),
            ..LedgerFacts::default()
        }
    }

    fn used(&self, world: &World) -> i64 {
        let holds =
            |state| rules::holds(state) && (state != S::InDoubt || self.has(Rule::HoldInDoubt));
        let holding = self
            .places()
            .filter(|at| world.ledger[*at].state.is_some_and(holds));
        holding.map(|at| self.proposals[at].amount).sum()
    }

    fn has_quorum(approvers: usize) -> bool {
        let approval = |name| {
            let actor = if name == "service" {
                Actor::service(name)
            } else {
                Actor::human(name)
            };
            Approval::new(&actor, "officer", "It is owed.", Default::default())
        };
        let interested = [Person::of(&Actor::human("ann"))];
        Quorum::new(2, "officer").missing(&APPROVERS[approvers].map(approval), &interested) == 0
    }

    fn deny(&self, world: &mut World, at: usize, uses: Uses) {
        let is_told = rules::is_an_end(self.facts(world, at), uses) || !self.has(Rule::Precedence);
        world.unsaid_an_execution |= is_told && world.outside[at].is_told_executed;
        world.ledger[at].is_closed |= uses == Uses::Proposal;
    }

    fn decide(&self, world: &mut World, at: usize, approvers: usize) {
        let Proposal {
            amount,
            needs_quorum,
            ..
        } = self.proposals[at];
        let has_room = rules::fits(self.used(world), amount, LIMIT) || !self.has(Rule::Budget);
        let is_approved = !needs_quorum || Self::has_quorum(approvers) || !self.has(Rule::Quorum);
        match rules::judge(Verdict::Admissible, self.facts(world, at), Timing::Live) {
            Some((_, uses)) => self.deny(world, at, uses),
            None if !has_room || !is_approved => self.deny(world, at, Uses::Ruling),
            None => {
                (world.ledger[at].state, world.calls[at]) = (Some(S::Running), Call::Due);
                world.lent_when_withdrawn |= world.outside[at].is_retracted;
            }
        }
        world.ledger[at].is_spent = true;
    }

    fn crash(world: &mut World) {
        world.calls = Default::default();
        for row in &mut world.ledger {
            row.state = row
                .state
                .map(|it| if it == S::Running { S::InDoubt } else { it });
        }
    }

    /// Takes the keys of the published outcomes, and then doubts the rulings of which nothing is known.
    fn recover(&self, world: &mut World) {
        for at in self.places() {
            let Some(told) = world.outside[at].outcome else {
                continue;
            };
            if world.ledger[at]
                .state
                .is_none_or(|stored| rules::is_news(stored, told, true))
            {
                if let Some(outdated) = self
                    .holder(world, at)
                    .filter(|it| *it != at && told.had_effect())
                {
                    world.ledger[outdated].state = Some(S::Failed);
                }
                (world.ledger[at].state, world.ledger[at].is_spent) = (Some(told), true);
            }
        }
        for at in self.places().filter(|_| self.has(Rule::DoubtAfterRestore)) {
            if world.outside[at].ruling.is_some() && !world.ledger[at].is_spent {
                world.ledger[at].state = self.holder(world, at).is_none().then_some(S::InDoubt);
                world.ledger[at].is_spent = true;
            }
        }
    }

    fn paid_under_key_of(&self, world: &World, at: usize) -> u8 {
        self.under_key_of(at)
            .map(|other| world.outside[other].paid)
            .sum()
    }

    fn paid(&self, world: &World) -> i64 {
        (self
            .places()
            .map(|at| i64::from(world.outside[at].paid) * self.proposals[at].amount))
        .sum()
    }
}

impl Model for Payments {
    type State = World;
    type Action = Step;

    fn init_states(&self) -> Vec<World> {
        vec![World::default()]
    }

    fn actions(&self, world: &World, steps: &mut Vec<Step>) {
        for at in self.places() {
            let choices = if self.proposals[at].needs_quorum {
                APPROVERS.len()
            } else {
                1
            };
            match world.outside[at].ruling {
                None => steps.extend((0..choices).map(|approvers| Step::Admit(at, approvers))),
                Some(_) => steps.extend([Step::Deliver(at), Step::Publish(at), Step::Resolve(at)]),
            }
            match world.calls[at] {
                Call::None => {}
                Call::Due => steps.extend([
                    Step::Send(at, S::Committed),
                    Step::Send(at, S::Failed),
                    Step::FailToSend(at),
                ]),
                Call::Answered(_) => steps.push(Step::Record(at)),
            }
        }
        steps.extend([Step::Retract, Step::DeliverRetraction, Step::Crash]);
        if self.restores && !world.was_restored {
            steps.push(if world.backup.is_some() {
                Step::Restore
            } else {
                Step::Backup
            });
        }
    }

    fn next_state(&self, before: &World, step: Step) -> Option<World> {
        let mut world = before.clone();
        match step {
            Step::Admit(at, approvers) => world.outside[at].ruling = Some(approvers),
            Step::Retract => world.outside[0].is_retracted = true,
            Step::Deliver(at) => self.decide(&mut world, at, before.outside[at].ruling?),
            Step::DeliverRetraction if world.outside[0].is_retracted => {
                let (_, uses) = rules::close(Denial::Retracted, self.facts(&world, 0));
                self.deny(&mut world, 0, uses);
            }
            Step::DeliverRetraction => return None,
            Step::Send(at, answer) if world.outside[at].sent < 2 => {
                world.outside[at].sent += 1;
                world.outside[at].paid += u8::from(answer == S::Committed);
                world.calls[at] = Call::Answered(answer);
            }
            Step::Send(..) => return None,
            Step::FailToSend(at) if world.ledger[at].is_closed => {
                world.calls[at] = Call::Answered(S::Failed)
            }
            Step::FailToSend(at) => {
                (world.ledger[at], world.calls[at]) = (Row::default(), Call::None)
            }
            Step::Record(at) => {
                if let Call::Answered(answer) = std::mem::take(&mut world.calls[at]) {
                    world.ledger[at].state = Some(answer);
                }
            }
            Step::Publish(at) => {
                let ended = world.ledger[at].state.filter(|it| !it.is_unsettled())?;
                world.outside[at].outcome = Some(ended);
                world.outside[at].is_told_executed |= ended.had_effect();
            }
            Step::Resolve(at) => {
                let truth = if self.paid_under_key_of(&world, at) > 0 {
                    S::Committed
                } else {
                    S::Failed
                };
                let doubt = world.ledger[at].state.filter(|it| it.is_unsettled())?;
                world.ledger[at].state = Some(rules::may_settle(doubt, truth).then_some(truth)?);
            }
            Step::Crash => Self::crash(&mut world),
            Step::Backup => world.backup = Some(world.ledger),
            Step::Restore => {
                (world.ledger, world.was_restored) = (world.backup.take()?, true);
                Self::crash(&mut world);
                self.recover(&mut world);
            }
        }
        Some(world)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always("a key is paid once", |model: &Self, world| {
                model
                    .places()
                    .all(|at| model.paid_under_key_of(world, at) < 2)
            }),
            Property::always("a ruling is sent once", |_, world: &World| {
                world.outside.iter().all(|it| it.sent < 2)
            }),
            Property::always("the budget holds", |model: &Self, world| {
                model.paid(world) <= LIMIT
            }),
            Property::always("what is paid is counted", |model: &Self, world| {
                model.paid(world) <= model.used(world)
            }),
            Property::always("nothing withdrawn is lent", |_, world: &World| {
                !world.lent_when_withdrawn
            }),
            Property::always("an execution is never unsaid", |_, world: &World| {
                !world.unsaid_an_execution
            }),
            Property::always("only a quorum pays", |model: &Self, world: &World| {
                let lacks = |at: usize| {
                    model.proposals[at].needs_quorum
                        && world.outside[at].ruling != Some(APPROVERS.len() - 1)
                };
                model
                    .places()
                    .all(|at| !lacks(at) || world.outside[at].sent == 0)
            }),
            Property::sometimes("something is paid", |model: &Self, world| {
                model.paid(world) > 0 && world.was_restored == model.restores
            }),
        ]
    }
}

/// Three proposals with crashes, and each two of them with a restore too.
fn scenarios(without: Option<Rule>) -> [Payments; 3] {
    let proposal = |key, amount, needs_quorum| Proposal {
        key,
        amount,
        needs_quorum,
    };
    let [first, retry, large] = [
        proposal(0, 1, false),
        proposal(0, 1, false),
        proposal(1, 3, true),
    ];
    let plain = Proposal {
        needs_quorum: false,
        ..large
    };
    [
        (vec![first, retry, large], false),
        (vec![first, retry], true),
        (vec![first, plain], true),
    ]
    .map(|(proposals, restores)| Payments {
        proposals,
        restores,
        without,
    })
}

#[test]
fn no_order_of_steps_breaks_a_promise() {
    for scenario in scenarios(None) {
        scenario.checker().spawn_dfs().join().assert_properties();
    }
}

#[test]
fn each_rule_is_needed() {
    for (rule, scenario, broken) in [
        (Rule::TakenKey, 0, "a key is paid once"),
        (Rule::SpentRuling, 0, "a ruling is sent once"),
        (Rule::ReadAhead, 0, "nothing withdrawn is lent"),
        (Rule::Budget, 0, "the budget holds"),
        (Rule::HoldInDoubt, 0, "the budget holds"),
        (Rule::Quorum, 0, "only a quorum pays"),
        (Rule::Precedence, 0, "an execution is never unsaid"),
        (Rule::DoubtAfterRestore, 2, "the budget holds"),
    ] {
        let checker = scenarios(Some(rule))[scenario].clone().checker();
        let until_broken = stateright::HasDiscoveries::AnyOf([broken].into());
        let found = checker
            .finish_when(until_broken)
            .spawn_bfs()
            .join()
            .discovery(broken);
        assert!(found.is_some(), "without {rule:?}, still {broken}");
    }
}

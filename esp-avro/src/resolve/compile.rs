//! Making a plan from two schemas.
//!
//! Each pair of types is worked out once, from a queue. So neither a long chain of named types nor
//! one that doubles at each level costs more than its text.

use std::collections::{HashMap, VecDeque};

use super::{FieldStep, Plan, Step, StepId, matching};
use crate::Error;
use crate::error::Cause;
use crate::schema::{Model, Node, NodeId, Record};

impl Plan {
    pub(crate) fn compile(writer: &Model, reader: &Model) -> Result<Self, Error> {
        let mut compiler = Compiler {
            writer,
            reader,
            steps: Self::same().steps,
            known: HashMap::new(),
            pending: VecDeque::new(),
        };
        let root = compiler.pair(writer.root, reader.root);
        let mut aligned = Vec::new();
        while let Some((id, written, wanted)) = compiler.pending.pop_front() {
            let step = compiler.step(written, wanted);
            if compiler.is_aligned(&step, &reader[wanted]) {
                aligned.push(id);
            }
            compiler.steps[id.0] = step;
        }
        let steps = compiler.steps;
        let mut plan = Self { steps, root };
        plan.check_certain_steps()?;
        plan.collapse(&aligned);
        Ok(plan)
    }

    /// Finds a refusal that no choice of union branch can avoid.
    fn check_certain_steps(&self) -> Result<(), Error> {
        let mut reached_by: Vec<Option<(StepId, &str)>> = vec![None; self.steps.len()];
        let mut pending = VecDeque::from([self.root]);
        while let Some(id) = pending.pop_front() {
            match &self.steps[id.0] {
                Step::Union(_) => {}
                Step::Refuse(error) => {
                    let way_back = std::iter::successors(reached_by[id.0], |by| reached_by[by.0.0]);
                    let names = way_back.map(|by| by.1).filter(|name| !name.is_empty());
                    return Err(names.fold(error.clone(), Error::in_field));
                }
                step => {
                    for (child, name) in children(step) {
                        if child != self.root && reached_by[child.0].is_none() {
                            reached_by[child.0] = Some((id, name));
                            pending.push_back(child);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Hands the parts that did not change to the reader's own decoder, which is faster. Inner steps
    /// mostly come later, so one pass backwards finds nearly all; a miss costs only time.
    fn collapse(&mut self, aligned: &[StepId]) {
        for id in aligned.iter().rev() {
            let is_same = |id: StepId| matches!(self.steps[id.0], Step::Same);
            let children = children(&self.steps[id.0]);
            if children
                .into_iter()
                .all(|(child, _)| match self.steps[child.0] {
                    Step::Branch { step, .. } => {
                        matches!(self.steps[id.0], Step::Union(_)) && is_same(step)
                    }
                    _ => is_same(child),
                })
            {
                self.steps[id.0] = Step::Same;
            }
        }
    }
}

/// The steps inside a step, each with its part of a field path.
fn children(step: &Step) -> Vec<(StepId, &str)> {
    match step {
        Step::Each(step) => vec![(*step, "[*]")],
        Step::Branch { step, .. } => vec![(*step, "")],
        Step::Union(branches) => branches.iter().flatten().map(|id| (*id, "")).collect(),
        Step::Record(fields) => (fields.iter())
            .filter_map(|(name, field)| match field {
                FieldStep::Read { step, .. } => Some((*step, name.as_str())),
                FieldStep::Skip(_) => None,
            })
            .collect(),
        _ => Vec::new(),
    }
}

struct Compiler<'m> {
    writer: &'m Model,
    reader: &'m Model,
    steps: Vec<Step>,
    known: HashMap<(NodeId, NodeId), StepId>,
    pending: VecDeque<(StepId, NodeId, NodeId)>,
}

impl Compiler<'_> {
    fn add(&mut self, step: Step) -> StepId {
        self.steps.push(step);
        StepId(self.steps.len() - 1)
    }

    /// The step for two types. It may be filled in later.
    fn pair(&mut self, written: NodeId, wanted: NodeId) -> StepId {
        if let Some(Step::Same) = matching::scalar(&self.writer[written], &self.reader[wanted]) {
            return StepId::SAME;
        }
        if let Some(id) = self.known.get(&(written, wanted)) {
            return *id;
        }
        let id = self.add(Step::Same);
        self.known.insert((written, wanted), id);
        self.pending.push_back((id, written, wanted));
        id
    }

    fn step(&mut self, written: NodeId, wanted: NodeId) -> Step {
        let (writer, reader) = (&self.writer[written], &self.reader[wanted]);
        let step = match (writer, reader) {
            (Node::Union(_), _) | (_, Node::Union(_)) => self.union(written, wanted),
            _ if matching::fit(writer, reader).is_none() => None,
            (Node::Record(writer), Node::Record(reader)) => Some(self.record(writer, reader)),
            (Node::Enum(writer), Node::Enum(reader)) => {
                Some(Step::Enum(matching::symbols(writer, reader)))
            }
            (Node::Array(written), Node::Array(wanted))
            | (Node::Map(written), Node::Map(wanted)) => {
                Some(Step::Each(self.pair(*written, *wanted)))
            }
            _ => matching::scalar(writer, reader),
        };
        step.unwrap_or_else(|| {
            let (writer, reader) = (writer.describe(), reader.describe());
            let reason = format!("it has {writer}, which does not match the reader's {reader}");
            Step::Refuse(Cause::Incompatible(reason).into())
        })
    }

    /// Resolves two types of which at least one is a union.
    fn union(&mut self, written: NodeId, wanted: NodeId) -> Option<Step> {
        let (writer, reader) = (self.writer, self.reader);
        let (sources, targets) = (writer.branches(&written), reader.branches(&wanted));
        let choices = matching::branches((writer, sources), (reader, targets));
        if !matches!(writer[written], Node::Union(_)) {
            let index = choices[0]?;
            let step = self.pair(written, targets[index]);
            return Some(Step::Branch { index, step });
        }
        // An empty union has no datum to refuse.
        if !choices.is_empty() && choices.iter().all(Option::is_none) {
            return None;
        }
        let branches = sources.iter().zip(choices).map(|(source, index)| {
            let index = index?;
            let step = self.pair(*source, targets[index]);
            Some(match reader[wanted] {
                Node::Union(_) => self.add(Step::Branch { index, step }),
                _ => step,
            })
        });
        Some(Step::Union(branches.collect()))
    }

    fn record(&mut self, writer: &Record, reader: &Record) -> Step {
        let targets = matching::fields(writer, reader);
        for field in matching::unwritten(reader, &targets) {
            if field.default.is_none() {
                let reason = "it lacks this field, and the reader has no default for it";
                let error = Error::from(Cause::Incompatible(reason.to_owned()));
                return Step::Refuse(error.in_field(&field.name));
            }
        }
        let fields = writer.fields.iter().zip(targets);
        let fields = fields.map(|(written, target)| match target {
            Some(index) => {
                let wanted = &reader.fields[index];
                let step = self.pair(written.node, wanted.node);
                (wanted.name.clone(), FieldStep::Read { index, step })
            }
            None => (written.name.clone(), FieldStep::Skip(written.node)),
        });
        Step::Record(fields.collect())
    }

    /// Whether the writer has the reader's fields, symbols or branches, all of them and in order.
    fn is_aligned(&self, step: &Step, reader: &Node) -> bool {
        match (step, reader) {
            (Step::Each(_), _) => true,
            (Step::Enum(symbols), Node::Enum(reader)) => {
                (symbols.iter().copied()).eq((0..reader.symbols.len()).map(Some))
            }
            (Step::Record(fields), Node::Record(reader)) => (fields.iter())
                .map(|(_, field)| match field {
                    FieldStep::Read { index, .. } => Some(*index),
                    FieldStep::Skip(_) => None,
                })
                .eq((0..reader.fields.len()).map(Some)),
            (Step::Union(branches), Node::Union(reader)) => (branches.iter())
                .map(|branch| match self.steps[branch.as_ref()?.0] {
                    Step::Branch { index, .. } => Some(index),
                    _ => None,
                })
                .eq((0..reader.len()).map(Some)),
            _ => false,
        }
    }
}

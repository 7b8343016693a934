//! A validated set of policies.

use std::collections::HashMap;

use cedar_policy::{
    AuthorizationError, Authorizer, Decision, Entities, PolicyId, PolicySet, Request,
};
use cedar_policy::{ValidationMode, ValidationWarning, Validator};
use esp_core::Ruling;
use miette::Diagnostic;

use crate::files::{Source, Sources};
use crate::terms::{self, Terms};

/// Cedar recurses for each level of an expression.
const MAX_DEPTH: usize = 64;
/// Unoptimised, that many take more than a thread's usual stack.
const STACK_TO_COMPILE: usize = 64 << 20;
const STACK_TO_EVALUATE: usize = if cfg!(debug_assertions) {
    16 << 20
} else {
    1 << 20
};

pub(crate) struct Set {
    policies: PolicySet,
    /// With each one's file and line.
    terms: HashMap<PolicyId, (Terms, String)>,
    pub(crate) digest: String,
}

impl Set {
    /// Fails with the file and the line of the first mistake. It blocks.
    pub(crate) fn compile(sources: &Sources, validator: &Validator) -> Result<Self, String> {
        let mut set = Self {
            policies: PolicySet::new(),
            terms: HashMap::new(),
            digest: sources.digest.clone(),
        };
        for source in &sources.files {
            stacker::grow(STACK_TO_COMPILE, || set.add(source, validator))?;
        }
        match sources.files.first().filter(|_| set.terms.is_empty()) {
            Some(first) => Err(format!(
                "{}: there is no policy at all: to refuse everything, write a `forbid`",
                first.place(0)
            )),
            None => Ok(set),
        }
    }

    fn add(&mut self, source: &Source, validator: &Validator) -> Result<(), String> {
        let parsed = PolicySet::from_str_with_depth_limit(&source.text, MAX_DEPTH)
            .map_err(|error| explain(source, &error).1)?;
        if let Some(template) = parsed.templates().next() {
            let place = source.place(source.text.find(&template.to_string()).unwrap_or_default());
            return Err(format!(
                "{place}: it is a template, and nothing would link it"
            ));
        }
        let checked = validator.validate(&parsed, ValidationMode::Strict);
        // That is what a misspelt name after `has` comes to.
        let never_apply = checked
            .validation_warnings()
            .filter(|it| matches!(it, ValidationWarning::ImpossiblePolicy(_)));
        let first_error = checked
            .validation_errors()
            .map(|it| explain(source, it))
            .min();
        if let Some((_, mistake)) =
            first_error.or_else(|| never_apply.map(|it| explain(source, it)).min())
        {
            return Err(mistake);
        }
        for warning in checked.validation_warnings() {
            tracing::warn!("{}", explain(source, warning).1);
        }

        // Cedar numbers a file's policies in order, and keeps the text of each.
        let mut offset = 0;
        for policy in
            (0..).map_while(|number| parsed.policy(&PolicyId::new(format!("policy{number}"))))
        {
            let text = policy.to_string();
            let start = source
                .text
                .get(offset..)
                .and_then(|rest| rest.find(&text))
                .map_or(offset, |at| offset + at);
            let place = source.place(start);
            offset = start + text.len();
            let terms = Terms::of(policy).map_err(|why| format!("{place}: {why}"))?;
            let id = PolicyId::new(&terms.id);
            if let Some((terms, first)) = self.terms.insert(id.clone(), (terms, place.clone())) {
                return Err(format!("{place}: the id {:?} is also at {first}", terms.id));
            }
            self.policies
                .add(policy.new_id(id))
                .map_err(|error| format!("{place}: {error}"))?;
        }
        Ok(())
    }

    pub(crate) fn rule(&self, request: &Request, entities: &Entities) -> Result<Ruling, String> {
        let evaluate = || Authorizer::new().is_authorized(request, &self.policies, entities);
        let response = stacker::maybe_grow(STACK_TO_EVALUATE, STACK_TO_EVALUATE, evaluate);
        // Cedar passes over a policy that fails, and that may have been a `forbid`.
        let failed = response
            .diagnostics()
            .errors()
            .map(|AuthorizationError::PolicyEvaluationError(it)| it);
        if let Some(failure) = failed.min_by_key(|it| it.policy_id().to_string()) {
            let (id, place) = self
                .terms
                .get(failure.policy_id())
                .map_or(("", ""), |it| (&it.0.id, &it.1));
            // Cedar's own message would quote the operands, which may be sensitive.
            return Err(format!(
                "the policy {id} at {place} cannot be evaluated, as when a sum overflows"
            ));
        }
        let mut deciding = Vec::from_iter(
            response
                .diagnostics()
                .reason()
                .filter_map(|id| Some(&self.terms.get(id)?.0)),
        );
        deciding.sort_by_key(|it| &it.id);
        terms::ruling(
            response.decision() == Decision::Allow,
            &deciding,
            &self.digest,
        )
    }
}

/// Where in the file a mistake is, and a line that says so.
fn explain(source: &Source, mistake: &dyn Diagnostic) -> (usize, String) {
    let label = mistake.labels().and_then(|mut it| it.next());
    let offset = label.as_ref().map_or(0, |it| it.offset());
    let message = mistake.to_string();
    let character = source.text.get(offset..).and_then(|it| it.chars().next());
    let hints = [
        label.and_then(|it| it.label().map(String::from)),
        mistake.help().map(|it| it.to_string()),
        character
            .filter(|it| !it.is_ascii())
            .map(|it| format!("{it:?} is no plain quote or space, so type it again")),
        message
            .contains("depth")
            .then(|| "each `||` is a level, so write a long list as `[a, b].contains(x)`".into()),
    ];
    // Cedar's name for the policy is a number that means nothing to the reader.
    let unnumbered = |part: String| {
        let rest = part
            .strip_prefix("for policy `")
            .and_then(|it| it.split_once(' '));
        rest.map_or(&*part, |it| it.1).to_owned()
    };
    let parts = [source.place(offset), message]
        .into_iter()
        .chain(hints.into_iter().flatten())
        .map(unnumbered);
    (
        offset,
        Vec::from_iter(parts)
            .join(": ")
            .replace(char::is_control, " "),
    )
}

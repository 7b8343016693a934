//! A proposal as a Cedar request.

use std::collections::{BTreeMap, HashSet};

use cedar_policy::{Context, Entities, Entity, Request, RestrictedExpression as Expression};
use chrono::{DateTime, Datelike, SecondsFormat, Utc};
use esp_core::{Action, Data, Metadata};
use esp_outbox::HandlerError;
use serde_json::value::RawValue;

use crate::schema::{Model, Part, uid};
use crate::shape::Shape;

type Fault = Box<dyn std::error::Error + Send + Sync>;

impl<A: Action, F: Data> Model<A, F> {
    pub(crate) fn request(
        &self,
        event: &Metadata,
        action: &A,
        facts: &F,
    ) -> Result<(Request, Entities), HandlerError> {
        // No change of policy would mend that, so as a dead letter it would hold up its subject for good.
        let action = self.action.pair(action).map_err(HandlerError::dismiss)?;
        self.request_about(event, action, facts)
            .map_err(HandlerError::reject)
    }

    fn request_about(
        &self,
        event: &Metadata,
        action: (String, Expression),
        facts: &F,
    ) -> Result<(Request, Entities), Fault> {
        let kind = |kind| {
            self.types
                .of_actor(kind)
                .ok_or("Cedar's schema has no type for its actor")
        };
        let principal = uid(kind(event.actor().kind())?, event.actor().id());
        let signer = event
            .signed_by()
            .map(|key| uid(&self.types.signer, key.principal()));
        let entities = Entities::from_entities(
            [Entity::new_no_attrs(
                principal.clone(),
                HashSet::from_iter(signer),
            )],
            None,
        )?;

        let proposed_at = datetime(event.recorded_at()).ok_or("its time is beyond Cedar's")?;
        let mut context = vec![
            action,
            self.facts.pair(facts)?,
            ("proposed_at".into(), proposed_at),
        ];
        if let Some(person) = event.on_behalf_of() {
            let person = uid(kind(esp_core::ActorKind::Human)?, person.id());
            context.push(("on_behalf_of".into(), Expression::new_entity_uid(person)));
        }
        let resource = uid(&self.types.subject, event.subject());
        Ok((
            Request::new(
                principal,
                self.action_id.clone(),
                resource,
                Context::from_pairs(context)?,
                None,
            )?,
            entities,
        ))
    }
}

impl<T: Data> Part<T> {
    fn pair(&self, value: &T) -> Result<(String, Expression), Fault> {
        let json = self.form.write(value)?;
        let inexact = |path| {
            format!(
                "Cedar cannot hold `context.{}{path}` exactly: its decimals have 4 places and end at ±922337203685477.5807, \
                 and its years go from 0 to 9999",
                self.name
            )
        };
        Ok((
            self.name.into(),
            expression(&self.shape, &json).map_err(inexact)?,
        ))
    }
}

/// Fails with the path of a value that Cedar cannot hold.
fn expression(shape: &Shape, json: &str) -> Result<Expression, String> {
    let string = || serde_json::from_str::<String>(json).ok();
    let members =
        || serde_json::from_str::<BTreeMap<String, &RawValue>>(json).map_err(|_| String::new());
    let exact = match shape {
        Shape::Bool => json.parse().ok().map(Expression::new_bool),
        Shape::Long => json.parse().ok().map(Expression::new_long),
        Shape::Text => string().map(Expression::new_string),
        Shape::Decimal => decimal(json.trim_matches('"')),
        Shape::Datetime => string()
            .and_then(|it| {
                it.parse()
                    .or_else(|_| format!("{it}T00:00:00Z").parse())
                    .ok()
            })
            .and_then(datetime),
        Shape::Enum(name) => string().map(|it| Expression::new_entity_uid(uid(name, &it))),
        Shape::Set(item) => {
            let items = serde_json::from_str::<Vec<&RawValue>>(json).map_err(|_| String::new())?;
            let items: Result<Vec<_>, _> =
                items.iter().map(|it| expression(item, it.get())).collect();
            Some(Expression::new_set(items?))
        }
        Shape::Map(value) => {
            let entry = |(key, json): (String, &RawValue)| {
                let entry = [
                    ("key".into(), Expression::new_string(key)),
                    ("value".into(), expression(value, json.get())?),
                ];
                Expression::new_record(entry).map_err(|_| String::new())
            };
            Some(Expression::new_set(
                members()?
                    .into_iter()
                    .map(entry)
                    .collect::<Result<Vec<_>, _>>()?,
            ))
        }
        Shape::Record(attributes) => {
            let (mut members, mut pairs) = (members()?, Vec::new());
            for attribute in attributes {
                if let Some((name, json)) = members
                    .remove_entry(&attribute.name)
                    .filter(|it| it.1.get() != "null")
                {
                    let value = expression(&attribute.shape, json.get())
                        .map_err(|path| format!(".{name}{path}"))?;
                    pairs.push((name, value));
                }
            }
            Expression::new_record(pairs).ok()
        }
    };
    exact.ok_or_else(String::new)
}

/// Cedar counts ten-thousandths in 64 bits.
fn decimal(text: &str) -> Option<Expression> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let places =
        Some(format!("{:0<4}", fraction.trim_end_matches('0'))).filter(|it| it.len() == 4)?;
    format!("{whole}{places}").parse::<i64>().ok()?;
    Some(Expression::new_decimal(format!("{whole}.{places}")))
}

fn datetime(time: DateTime<Utc>) -> Option<Expression> {
    (0..=9999)
        .contains(&time.year())
        .then(|| Expression::new_datetime(time.to_rfc3339_opts(SecondsFormat::Millis, true)))
}

//! The name under which a service signs in to Kafka.

use std::str::FromStr;

use esp_core::{Error, ErrorKind};

const SERVICE: &str = "{service}";
const CONTEXT: &str = "{context}";

/// A template such as `User:{service}` or `User:CN={service},OU={context}`.
#[derive(Debug, Clone)]
pub struct Principals(String);

impl Principals {
    pub(super) fn of(&self, service: &str, context: &str) -> String {
        // A name holds no brace, so the first replacement cannot feed the second.
        self.0.replace(SERVICE, service).replace(CONTEXT, context)
    }
}

impl FromStr for Principals {
    type Err = Error;

    fn from_str(template: &str) -> Result<Self, Error> {
        let principals = Self(template.to_owned());
        let example = principals.of("service", "context");
        let problem = if example.contains(['{', '}']) {
            "the only placeholders are {service} and {context}"
        } else if example == template {
            "it needs {service} or {context}, or one principal could write every topic"
        } else if example
            .split_once(':')
            .is_none_or(|(kind, _)| kind.is_empty())
        {
            "it needs a type in front, as in User:{service}"
        } else if example.trim() != example || example.contains(char::is_control) {
            "it has a control character, or a space at one end"
        } else {
            return Ok(principals);
        };
        Err(Error::new(ErrorKind::Config, problem))
    }
}

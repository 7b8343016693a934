//! ACLs as a shell script of `kafka-acls` commands.

use super::Acls;

const PREAMBLE: &str = "\
#!/bin/sh
# Written by `esp provision --acls`. It only adds ACLs, and is safe to run again.
# Its arguments go to kafka-acls: sh acls.sh --bootstrap-server HOST:PORT --command-config FILE
set -eu";

impl Acls {
    /// A POSIX shell script that adds them.
    pub fn script(&self) -> String {
        let mut script = PREAMBLE.to_owned();
        for (principal, grants) in &self.grants {
            for rule in grants.rules() {
                script += "\n\n\"${KAFKA_ACLS:-kafka-acls.sh}\" \"$@\" --add";
                script += &format!(" {}", option("allow-principal", principal));
                for operation in rule.operations {
                    script += &format!(" {}", option("operation", operation));
                }
                for name in rule.names {
                    script += &format!(" \\\n    {}", option(rule.kind, name));
                }
            }
        }
        script
    }
}

/// Joined by `=`, so that a value which starts with a dash cannot be taken for an option.
fn option(name: &str, value: &str) -> String {
    let is_inert = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-' | ':');
    if value.chars().all(is_inert) {
        format!("--{name}={value}")
    } else {
        format!("--{name}='{}'", value.replace('\'', r"'\''"))
    }
}

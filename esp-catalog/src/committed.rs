//! Keeping the committed file in step with the code.

use std::path::Path;

use esp_core::{Error, ErrorKind};

use crate::model::{Catalog, Minor};

const UPDATE: &str = "ESP_UPDATE_CATALOG";

impl Catalog {
    /// Fails unless `file` holds this catalog. Return it from a test.
    ///
    /// With `ESP_UPDATE_CATALOG=1` in the environment, it writes the file instead. The schemas of
    /// earlier minor versions stay in it, for transitive compatibility.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config), with the first line that differs.
    pub fn check_committed(mut self, file: impl AsRef<Path>) -> Result<(), Error> {
        let update = std::env::var_os(UPDATE).is_some_and(|value| value == "1");
        let file = file.as_ref();
        // A file that is broken is not overwritten: only it has the earlier minors.
        let committed = match Self::read(file) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            read => Some(read?),
        };
        committed.iter().for_each(|old| self.inherit(old));
        if committed.as_ref() == Some(&self) {
            return Ok(());
        }
        let (name, text) = (file.display(), self.to_json());
        if update {
            let failed = Error::new(ErrorKind::Config, format!("cannot write {name}"));
            return std::fs::write(file, text).map_err(|cause| failed.caused_by(cause));
        }
        let problem = match committed {
            Some(old) => format!(
                "is not what the code declares{}",
                first_change(&old.to_json(), &text)
            ),
            None => "does not exist".into(),
        };
        let message =
            format!("{name} {problem}\nRun this test with {UPDATE}=1, and commit the file.");
        Err(Error::new(ErrorKind::Config, message))
    }

    fn inherit(&mut self, committed: &Self) {
        let known = || committed.events().map(|(_, event)| event);
        for event in self.products.iter_mut().flat_map(|it| &mut it.events) {
            let Some(old) = known().find(|old| old.identity() == event.identity()) else {
                continue;
            };
            let last = Minor {
                version: old.version,
                schema: old.schema.clone(),
            };
            let minors = old.earlier.iter().cloned().chain([last]);
            event.earlier = minors
                .filter(|minor| minor.version < event.version)
                .collect();
        }
    }
}

fn first_change(old: &str, new: &str) -> String {
    let mut lines = (1..).zip(old.lines().zip(new.lines()));
    let changed = lines.find(|(_, (old, new))| old != new);
    changed.map_or_else(String::new, |(line, (old, new))| {
        format!(", from line {line}:\n- {}\n+ {}", old.trim(), new.trim())
    })
}

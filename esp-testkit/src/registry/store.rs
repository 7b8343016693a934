//! What the test registry holds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// What makes two schemas the same one. The text must match exactly, as on Apicurio.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Content {
    pub(super) schema: String,
    /// Absent for Avro.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) schema_type: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) references: Vec<Reference>,
}

impl Content {
    fn normalised(mut self) -> Self {
        self.schema_type.take_if(|kind| kind == "AVRO");
        self
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Reference {
    pub(super) name: String,
    pub(super) subject: String,
    pub(super) version: u32,
}

#[derive(Clone, Serialize)]
pub(super) struct Entry {
    pub(super) id: u32,
    pub(super) guid: Uuid,
    #[serde(flatten)]
    content: Content,
}

#[derive(Clone, Serialize)]
pub(super) struct Version {
    subject: String,
    pub(super) version: usize,
    #[serde(flatten)]
    entry: Entry,
}

#[derive(Default)]
pub(super) struct Store {
    entries: Vec<Entry>,
    subjects: BTreeMap<String, Vec<Version>>,
    pub(super) levels: BTreeMap<String, String>,
}

impl Store {
    pub(super) fn register(&mut self, subject: &str, content: Content) -> Entry {
        let content = content.normalised();
        let known = self.entries.iter().find(|entry| entry.content == content);
        let entry = known.cloned().unwrap_or_else(|| {
            let id = self.entries.last().map_or(1, |last| last.id + 1);
            let guid = Uuid::new_v4();
            let entry = Entry { id, guid, content };
            self.entries.push(entry.clone());
            entry
        });
        let versions = self.subjects.entry(subject.to_owned()).or_default();
        if versions.iter().all(|version| version.entry.id != entry.id) {
            versions.push(Version {
                subject: subject.to_owned(),
                version: versions.len() + 1,
                entry: entry.clone(),
            });
        }
        entry
    }

    pub(super) fn by_id(&self, id: u32) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.id == id)
    }

    pub(super) fn by_guid(&self, guid: Uuid) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.guid == guid)
    }

    pub(super) fn subjects(&self) -> Vec<String> {
        self.subjects.keys().cloned().collect()
    }

    pub(super) fn versions(&self, subject: &str) -> Option<&[Version]> {
        self.subjects.get(subject).map(Vec::as_slice)
    }
}

pub(super) fn find(versions: &[Version], content: Content) -> Option<&Version> {
    let content = content.normalised();
    versions
        .iter()
        .find(|version| version.entry.content == content)
}

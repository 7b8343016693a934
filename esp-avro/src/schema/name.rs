//! Names and namespaces.

/// A full name: the namespace and a dot, if there is a namespace, then the simple name.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Name(String);

/// What records, enums and fixeds have in common.
#[derive(Debug)]
pub struct Identity {
    pub name: Name,
    pub aliases: Vec<Name>,
    pub doc: Option<String>,
}

impl Name {
    /// A name with a dot is full already; any other takes `namespace`.
    pub(super) fn new(name: &str, namespace: &str) -> Self {
        if name.contains('.') || namespace.is_empty() {
            Self(name.strip_prefix('.').unwrap_or(name).to_owned())
        } else {
            Self(format!("{namespace}.{name}"))
        }
    }

    pub fn full(&self) -> &str {
        &self.0
    }

    pub(crate) fn simple(&self) -> &str {
        self.0.rsplit_once('.').map_or(&self.0, |(_, name)| name)
    }

    pub(crate) fn namespace(&self) -> &str {
        self.0.rsplit_once('.').map_or("", |(space, _)| space)
    }
}

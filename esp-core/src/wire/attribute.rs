//! The attributes that have a meaning here, and the rule for their text.

/// The most bytes in an attribute that identifies something. It is fixed because a source and an
/// id must fit together in one database index entry.
const MAX_TEXT_BYTES: usize = 1024;

macro_rules! attributes {
    ($($variant:ident = $name:literal,)+) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Attribute {
            $($variant,)+
        }

        impl Attribute {
            pub(crate) const COUNT: usize = [$($name),+].len();
            pub(crate) const ALL: [Self; Self::COUNT] = [$(Self::$variant),+];

            pub(crate) fn named(name: &[u8]) -> Option<Self> {
                $(if name == $name.as_bytes() { return Some(Self::$variant); })+
                None
            }

            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            /// The Kafka header that carries it in the binary mode.
            pub(crate) fn header(self) -> &'static str {
                if self == Self::ContentType {
                    return "content-type";
                }
                match self {
                    $(Self::$variant => concat!("ce_", $name),)+
                }
            }
        }
    };
}

attributes! {
    SpecVersion = "specversion",
    Id = "id",
    Source = "source",
    Type = "type",
    Subject = "subject",
    Time = "time",
    ContentType = "datacontenttype",
    DataSchema = "dataschema",
    Class = "espclass",
    Version = "espversion",
    Authority = "espauthority",
    Actor = "espactor",
    RecordedTime = "recordedtime",
    Classification = "dataclassification",
    CorrelationId = "correlationid",
    CausationId = "causationid",
    ExpiryTime = "expirytime",
    TraceParent = "traceparent",
    TraceState = "tracestate",
    Origin = "esporigin",
    Sequence = "espsequence",
    Evidence = "espevidence",
    Lineage = "esplineage",
    Revises = "esprevises",
    Majors = "espmajors",
    DsseMaterial = "dssematerial",
}

/// Says what is wrong with `text` as the value of `name`, without quoting it.
///
/// CloudEvents bans control characters, which also keeps NUL out of PostgreSQL and line breaks
/// out of logs.
pub fn check_text(name: &str, text: &str) -> Result<(), String> {
    if text.is_empty() {
        Err(format!("`{name}` is empty"))
    } else if text.len() > MAX_TEXT_BYTES {
        let bytes = text.len();
        Err(format!(
            "`{name}` is {bytes} bytes long, over the limit of {MAX_TEXT_BYTES}"
        ))
    } else if text.chars().any(char::is_control) {
        Err(format!("`{name}` contains a control character"))
    } else {
        Ok(())
    }
}

//! Where people reach the console.

use axum::http::Uri;
use esp_core::{Error, ErrorKind};
use serde::Serialize;

pub(crate) struct Site {
    /// As a browser sends it.
    pub(crate) origin: String,
    /// With no `/` at its end.
    pub(crate) base: String,
}

impl Site {
    pub(crate) fn parse(url: &str) -> Result<Self, Error> {
        // axum would take other characters in a path for a pattern.
        let is_plain = |uri: &Uri| {
            uri.path()
                .chars()
                .all(|it| it.is_ascii_alphanumeric() || "/-._~".contains(it))
                && !uri.path().contains("//")
        };
        let uri = url
            .parse::<Uri>()
            .ok()
            .filter(|it| is_plain(it) && !url.contains(['?', '#', '@']));
        let parts = uri
            .as_ref()
            .and_then(|it| Some((it.scheme_str()?, it.authority()?, it.path())));
        let Some((scheme @ ("http" | "https"), authority, path)) = parts else {
            return Err(Error::new(
                ErrorKind::Config,
                format!("{url:?} is not a plain URL such as https://risk.acme.com/console"),
            ));
        };
        let origin = format!("{scheme}://{authority}").to_lowercase();
        let usual_port = if scheme == "https" { ":443" } else { ":80" };
        Ok(Self {
            origin: origin.trim_end_matches(usual_port).into(),
            base: path.trim_end_matches('/').into(),
        })
    }

    pub(crate) fn to(&self, path: impl AsRef<str>) -> String {
        format!("{}{}", self.base, path.as_ref())
    }

    pub(crate) fn with(&self, path: &str, query: impl Serialize) -> String {
        let query = serde_urlencoded::to_string(query).unwrap_or_default();
        format!("{}{path}?{query}", self.base)
            .trim_end_matches('?')
            .into()
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("{}{}{path}", self.origin, self.base)
    }
}

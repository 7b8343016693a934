//! Cookies that a browser can keep, and cannot change.

use std::time::Duration;

use axum::http::HeaderMap;
use axum::http::header::COOKIE;
use cookie::{Cookie, SameSite};
use esp_core::{Error, ErrorKind};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::problem::Problem;
use crate::site::Site;

/// A browser drops a longer one without a word.
const MAX_BYTES: usize = 4000;

pub(super) struct Seal(EncodingKey, DecodingKey);

#[derive(Serialize, Deserialize)]
struct Sealed<T> {
    /// The console and the cookie's name, so that it counts nowhere else.
    aud: String,
    exp: u64,
    content: T,
}

impl Seal {
    pub(super) fn new(key: &[u8]) -> Result<Self, Error> {
        let keys = EncodingKey::from_secret(key)
            .ok()
            .zip(DecodingKey::from_secret(key).ok())
            .filter(|_| key.len() >= 32);
        let too_short = || {
            Error::new(
                ErrorKind::Config,
                "the session key needs at least 32 random bytes, as from `openssl rand -hex 32`",
            )
        };
        keys.map(|(seal, open)| Self(seal, open))
            .ok_or_else(too_short)
    }

    pub(super) fn write(
        &self,
        site: &Site,
        name: &str,
        content: impl Serialize,
        life: Duration,
    ) -> Result<String, Problem> {
        let sealed = Sealed {
            aud: site.url(&format!("#{name}")),
            exp: jsonwebtoken::get_current_timestamp() + life.as_secs(),
            content,
        };
        let value = jsonwebtoken::encode(&Header::new(Algorithm::HS256), &sealed, &self.0);
        let cookie = value
            .ok()
            .map(|it| set(site, name, &it, life))
            .filter(|it| it.len() <= MAX_BYTES);
        cookie.ok_or_else(|| Problem::not_signed_in("Your roles do not fit in a cookie. The service must keep only those that it needs."))
    }

    pub(super) fn read<T: DeserializeOwned>(
        &self,
        site: &Site,
        name: &str,
        headers: &HeaderMap,
    ) -> Option<T> {
        let mut validation = Validation::new(Algorithm::HS256);
        validation.set_audience(&[site.url(&format!("#{name}"))]);
        validation.leeway = 0;
        values(headers, name).find_map(|it| {
            Some(
                jsonwebtoken::decode::<Sealed<T>>(&it, &self.1, &validation)
                    .ok()?
                    .claims
                    .content,
            )
        })
    }
}

pub(super) fn values(headers: &HeaderMap, name: &str) -> impl Iterator<Item = String> {
    // Another application's cookie may be any bytes.
    let lines = headers
        .get_all(COOKIE)
        .iter()
        .map(|it| String::from_utf8_lossy(it.as_bytes()));
    lines
        .flat_map(Cookie::split_parse)
        .flatten()
        .filter(move |it| it.name() == name)
        .map(|it| it.value().into())
}

pub(super) fn set(site: &Site, name: &str, value: &str, life: Duration) -> String {
    // `Strict` would keep it from the provider's redirect.
    let cookie = Cookie::build((name, value))
        .path(site.to("/"))
        .http_only(true)
        .same_site(SameSite::Lax);
    cookie
        .secure(site.origin.starts_with("https:"))
        .max_age(life.try_into().unwrap_or_default())
        .to_string()
}

//! What a verified token says.

use serde_json::Value;

/// An access token that has been verified.
#[derive(Debug, Clone)]
pub struct Token {
    client: String,
    person: Option<String>,
    scopes: Vec<String>,
}

/// Which claims name the client and the person.
#[derive(Debug, Clone)]
pub(crate) struct Names {
    /// The first that is there counts.
    pub(crate) client: Vec<String>,
    pub(crate) person: String,
}

impl Token {
    pub(crate) fn read(claims: &Value, names: &Names) -> Result<Self, String> {
        if claims.get("cnf").is_some() {
            return Err("it is bound to a key, so it is no bearer token".into());
        }
        let mut clients = names
            .client
            .iter()
            .filter_map(|name| id(claims, name).transpose());
        let client = clients
            .next()
            .ok_or_else(|| format!("it has no claim {}", names.client.join(" or ")))??;
        // A client that acts for itself is its token's subject.
        let person = id(claims, &names.person)?.filter(|it| *it != client);
        let granted = [&claims["scope"], &claims["scp"]].into_iter();
        let granted = granted.flat_map(|it| {
            it.as_array()
                .map_or(std::slice::from_ref(it), Vec::as_slice)
        });
        let scopes = granted
            .filter_map(Value::as_str)
            .flat_map(|it| it.split(' '))
            .map(Into::into)
            .collect();
        Ok(Self {
            client,
            person,
            scopes,
        })
    }

    /// The application that it was issued to.
    pub fn client(&self) -> &str {
        &self.client
    }

    /// The person for whom that acts, if any.
    pub fn person(&self) -> Option<&str> {
        self.person.as_deref()
    }

    /// Whether it grants this scope.
    pub fn has_scope(&self, scope: &str) -> bool {
        self.scopes.iter().any(|it| it == scope)
    }
}

fn id(claims: &Value, name: &str) -> Result<Option<String>, String> {
    let claim = if name.starts_with('/') {
        claims.pointer(name)
    } else {
        claims.get(name)
    };
    match claim {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(id))
            if (1..=512).contains(&id.len()) && !id.contains(char::is_control) =>
        {
            Ok(Some(id.clone()))
        }
        Some(_) => Err(format!("its claim {name} is not a line of 1 to 512 bytes")),
    }
}

//! Encrypted fields, in all that is rendered and judged.

use chrono::NaiveDate;
use esp_avro::Schema;
use esp_catalog::Catalog;
use esp_catalog::judge::{Acceptances, check, lint};
use esp_catalog::render::{RustSource, asyncapi};
use esp_core::{Actor, Context, Data, Deployment, Event, Personal, Producer, Product};
use rust_decimal::Decimal;
use serde_json::{Value, json};

use super::codegen::assert_committed;
use super::site::site;
use crate::shop::edited;

const TODAY: NaiveDate = NaiveDate::from_ymd_opt(2030, 6, 15).unwrap();

#[derive(Context)]
#[context(name = "people", team = "People", contact = "people@example.com")]
struct People;

/// Who works here.
#[derive(Product)]
#[product(owner = People, topic = "staff", ordered_by = "employee", retention = "forever", classification = internal)]
struct Staff;

/// Somebody was hired.
#[derive(Event)]
#[event(product = Staff, class = StateChange, name = "com.acme.employee.hired", version = "1.0")]
struct Hired {
    #[event(subject)]
    employee: i64,
    #[event(person = employee)]
    email: Personal<String>,
    #[event(person = employee)]
    home: Option<Personal<Home>>,
    #[event(person = employee)]
    salaries: Vec<Personal<Salary>>,
    manager: i64,
}

#[derive(Data)]
#[data(name = "com.acme.Home")]
struct Home {
    #[data(sensitive)]
    street: String,
}

#[derive(Data)]
struct Salary(#[data(scale = 2)] Decimal);

/// Who has called.
#[derive(Product)]
#[product(owner = People, topic = "calls", ordered_by = "caller", retention = "7d", classification = internal, format = json)]
struct Calls;

/// Somebody called.
#[derive(Event, serde::Serialize, serde::Deserialize)]
#[event(product = Calls, class = Observation, name = "com.acme.call.taken", version = "1.0")]
struct Called {
    #[event(subject)]
    caller: String,
    #[event(person = caller)]
    number: Personal<String>,
}

fn people() -> Catalog {
    let producer = Producer::<People>::builder(&Deployment::new(), Actor::service("people"));
    Catalog::of::<People>(
        "people",
        &[&producer.publishes::<Hired>().publishes::<Called>()],
    )
    .unwrap()
}

/// With this for the field `email`.
fn with_email(field: Value) -> Catalog {
    edited(&people(), |it| {
        it["products"][1]["events"][0]["schema"]["fields"][1] = field
    })
}

fn plain() -> Catalog {
    with_email(json!({ "name": "email", "type": "string", "sensitive": true }))
}

#[test]
fn generated_types_have_the_owners_schema() {
    assert_committed(
        &RustSource::from_catalogs(&[people()], &[]).unwrap(),
        "people.rs",
    );
    assert_eq!(
        Schema::of::<super::people::EmployeeHired>().unwrap().json(),
        Schema::of::<Hired>().unwrap().json()
    );
}

#[test]
fn the_site_and_asyncapi_mark_them() {
    let pages = String::from_iter(site(&[people()]).into_values());
    for words in [
        "encrypted com.acme.Home",
        "list of encrypted decimal(28, 2)",
        "Erased with the person in <code>employee",
    ] {
        assert!(pages.contains(words), "{words}");
    }
    assert!(!pages.contains("plaintext_type"));
    let document = asyncapi(&people()).unwrap().to_string();
    assert!(
        document.contains(r#""x-esp-person":"caller""#)
            && document.contains(r#""person":"employee""#),
        "{document}"
    );
}

#[test]
fn a_change_of_encryption_or_of_the_person_needs_a_major() {
    let mut email = json!(people())["products"][1]["events"][0]["schema"]["fields"][1].take();
    email["person"] = "manager".into();
    for (old, new, words) in [
        (plain(), people(), "is now encrypted"),
        (people(), plain(), "is no longer encrypted"),
        (people(), with_email(email), "for the person in `manager`"),
    ] {
        let report = check(&old, &new, &[], &Acceptances::default(), TODAY);
        let found = report.findings().find(|it| it.rule == "encryption-changed");
        assert!(
            !report.is_acceptable() && found.is_some_and(|it| it.message.contains(words)),
            "{report}"
        );
        assert!(
            report.findings().all(|it| it.rule != "sensitivity-removed"),
            "{report}"
        );
    }
}

#[test]
fn lint_notes_only_what_is_sensitive_unencrypted_and_long_lived() {
    let noted = |catalog| {
        let report = lint(&[catalog], &Acceptances::default(), TODAY);
        assert!(report.is_clean());
        report
            .findings()
            .find(|it| it.rule == "sensitive-unencrypted")
            .map(|it| it.message.clone())
    };
    assert!(noted(plain()).unwrap().contains("with `email` sensitive"));
    assert_eq!(noted(people()), None);
    assert_eq!(
        noted(edited(&plain(), |it| it["products"][1]["retention"] = "30d".into())),
        None
    );
}

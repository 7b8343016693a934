//! The frame round every page.

use esp_outbox::Database;
use maud::{DOCTYPE, Markup, html};

use super::View;
use super::text::value;
use crate::app::App;
use crate::person::{Person, VIEWER};
use crate::sign_in::Method;

const SECTIONS: [(&str, &str); 9] = [
    ("/", "Overview"),
    ("/approvals", "Approvals"),
    ("/executions", "Executions"),
    ("/denials", "Denials"),
    ("/dead-letters", "Dead letters"),
    ("/parked", "Parked rows"),
    ("/trace", "Trace"),
    ("/timers", "Timers"),
    ("/interventions", "Interventions"),
];

pub(crate) fn layout<Db: Database>(
    app: &App<Db>,
    person: Option<&Person>,
    path: &str,
    view: &View,
) -> Markup {
    let site = &app.site;
    let is_here = |section: &str| path == section || (section != "/" && path.starts_with(section));
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { (view.title) " · " (app.service.name) }
                link rel="icon" href=(site.to("/console.svg"));
                link rel="stylesheet" href=(site.to("/console.css"));
                @if view.refresh.is_some() { script defer src=(site.to("/console.js")) {} }
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                header {
                    a.brand href=(site.to("/")) { img src=(site.to("/console.svg")) alt="" width="28" height="28"; (app.service.name) }
                    @if let Some(person) = person {
                        nav aria-label="Pages" {
                            ul {
                                @for (section, name) in SECTIONS.into_iter().filter(|it| person.has(VIEWER) || it.0 == "/approvals") {
                                    li { a href=(site.to(section)) aria-current=[is_here(section).then_some("page")] { (name) } }
                                }
                            }
                        }
                        (account(app, person))
                    }
                }
                main #main tabindex="-1" {
                    h1 { (view.title) }
                    @if !view.lead.is_empty() { p.lead { (view.lead) } }
                    @if view.refresh.is_some() {
                        p.updates hidden { label { input #live type="checkbox" checked; " Keep this page up to date" } " " strong #stalled role="status" {} }
                    }
                    div #view data-refresh=[view.refresh] { (view.body) }
                    @if person.is_none() { p { a href=(site.to("/")) { "Open the console" } } }
                }
            }
        }
    }
}

fn account<Db: Database>(app: &App<Db>, person: &Person) -> Markup {
    html! {
        section.account aria-label="Account" {
            p { strong { (value(&person.name)) } small { (value(&Vec::from_iter(person.roles.iter().map(String::as_str)).join(", "))) } }
            @match &app.sign_in {
                Method::Oidc(_) => form method="post" action=(app.site.to("/sign-out")) { button { "Sign out" } },
                Method::Anybody(people) => form method="post" action=(app.site.to("/sign-in")) {
                    small { "There is no sign-in. Act as" }
                    @for (index, other) in people.iter().enumerate().filter(|it| it.1 != person) {
                        button name="person" value=(index) { (value(&other.name)) }
                    }
                },
                Method::Host(_) => {}
            }
        }
    }
}

//! Stale pages, races, other sites and missing rights, request by request.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use chrono::Utc;
use esp_console::{Console, Person, Provider, SignIn};
use esp_core::{Classification, Deployment, ErrorKind};
use esp_outbox::gate::{ExecutionState, LedgerFilter};
use esp_outbox::{Outbox, Page};
use futures_util::future::join_all;
use reqwest::{RequestBuilder, redirect};
use sqlx::Postgres;
use tokio::net::TcpListener;

use super::{Service, assert_has};
use crate::wait::until;

/// The header `x-person` has a name, whose first word is its role.
async fn start() -> Service {
    let identify = |request: &axum::http::request::Parts| {
        let name = request.headers.get("x-person")?.to_str().ok()?;
        let clearance = if name.ends_with("outsider") {
            Classification::Public
        } else {
            Classification::Internal
        };
        Some(Person::new(name, name.split('-').take(1)).clearance(clearance))
    };
    Service::start(async |_| SignIn::by_host(identify)).await
}

fn client() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy()
}

async fn answer(request: RequestBuilder) -> (u16, String) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

fn between<'a>(page: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(page.split_once(start)?.1.split_once(end)?.0)
}

/// A page's form: where it goes, and its hidden fields.
struct Form(String, Vec<(&'static str, String)>);

impl Service {
    async fn get(&self, person: &str, path: &str) -> (u16, String) {
        answer(
            client()
                .build()
                .unwrap()
                .get(format!("{}{path}", self.url))
                .header("x-person", person),
        )
        .await
    }

    async fn form(&self, person: &str, path: &str) -> Form {
        let (_, page) = self.get(person, path).await;
        assert_has(&page, "name=\"stamp\"");
        let action = between(&page, "method=\"post\" action=\"/ops/console", "\"")
            .map_or(path.into(), |it| it.replace("&amp;", "&"));
        let hidden = ["stamp", "job"].into_iter().filter_map(|name| {
            Some((
                name,
                between(&page, &format!("name=\"{name}\" value=\""), "\"")?.into(),
            ))
        });
        Form(action, hidden.collect())
    }

    fn unsent(&self, person: &str, form: &Form, fields: &[(&str, &str)]) -> RequestBuilder {
        let reason = [("reason", "It is right.")]
            .into_iter()
            .filter(|_| fields.iter().all(|it| it.0 != "reason"));
        let fields = Vec::from_iter(
            form.1
                .iter()
                .map(|it| (it.0, &*it.1))
                .chain(reason)
                .chain(fields.iter().copied()),
        );
        let request = client()
            .build()
            .unwrap()
            .post(format!("{}{}", self.url, form.0))
            .header("x-person", person);
        request
            .header("content-type", "application/x-www-form-urlencoded")
            .body(serde_urlencoded::to_string(fields).unwrap())
    }

    async fn post(&self, person: &str, form: &Form, fields: &[(&str, &str)]) -> (u16, String) {
        answer(
            self.unsent(person, form, fields)
                .header("origin", self.url.trim_end_matches("/ops/console")),
        )
        .await
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn a_decision_needs_this_site_the_role_and_the_proposal_that_was_shown_and_has_one_effect() {
    let (service, approve) = (start().await, [("decision", "approve")]);
    let first = service
        .escalate(service.refund("first", 600, "It was lost."))
        .await;
    let form = service.form("officer-1", &first).await;
    for origin in [None, Some("null"), Some("http://127.0.0.1:1")] {
        let request = origin.into_iter().fold(
            service.unsent("officer-1", &form, &approve),
            |it, origin| it.header("origin", origin),
        );
        assert_eq!(answer(request).await.0, 403);
    }
    for (person, reason, status, words) in [
        ("operator-1", "Yes.", 403, "needs the role officer"),
        ("nobody-1", "Yes.", 403, "needs the role officer"),
        ("officer-clerk", "Yes.", 403, "proposed by you or for you"),
        ("officer-1", "\u{200b}", 422, "needs a reason"),
        ("officer-1", " ", 422, "needs a reason"),
        ("officer-1", "a\0b", 422, "needs a reason"),
        ("officer-1", &"x".repeat(20_000), 413, "too long"),
    ] {
        let (got, page) = service
            .post(person, &form, &[approve[0], ("reason", reason)])
            .await;
        assert_eq!(got, status, "{page}");
        assert_has(&page, words);
    }
    assert_eq!(service.get("officer-1", "/dead-letters").await.0, 403);
    assert_eq!(
        answer(
            client()
                .build()
                .unwrap()
                .get(format!("{}{first}", service.url))
        )
        .await
        .0,
        401
    );
    assert!(service.interventions("decide-escalation").await.is_empty());

    assert_eq!(
        service
            .post(
                "officer-1",
                &form,
                &[("decision", "refuse"), ("closes_key", "true")]
            )
            .await
            .0,
        200
    );
    service
        .enqueue([service.refund("first", 5, "Then a little.")])
        .await;
    let denials = async || {
        service
            .world
            .outbox
            .denials(
                &LedgerFilter::default().key("first").newest_first(),
                Page::first(9),
            )
            .await
            .unwrap()
    };
    until("both refusals", async || {
        denials()
            .await
            .iter()
            .filter(|it| it.denial.as_str() != "escalated")
            .count()
            == 2
    })
    .await;

    let second = service
        .escalate(service.refund("second", 700, "It was lost."))
        .await;
    let (status, page) = service
        .post("officer-1", &Form(second.clone(), form.1), &approve)
        .await;
    assert_eq!(status, 409);
    assert_has(&page, "not those that your page showed");
    let form = service.form("officer-1", &second).await;
    let people = [
        "officer-1",
        "officer-1",
        "officer-2",
        "officer-2",
        "officer-3",
        "officer-3",
    ];
    let answers = join_all(people.map(|it| service.post(it, &form, &approve))).await;
    assert!(
        answers.iter().all(|it| [200, 403, 409].contains(&it.0))
            && answers.iter().filter(|it| it.0 == 200).count() == 2,
        "{answers:?}"
    );
    service.execution("second", ExecutionState::Committed).await;
    assert_eq!(service.world.office.paid(), ["second 700"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn what_is_above_a_clearance_is_hidden_and_cannot_be_decided() {
    let service = start().await;
    let path = service
        .escalate(service.refund("t-hush", 600, "r-hush"))
        .await;
    let doubt = format!("/executions/{}", service.doubt("unanswered-hush").await.id);
    service.enqueue([service.notice(987_654_321, 0)]).await;
    service.await_dead_letters(1).await;
    let form = service.form("officer-1", &path).await;
    assert_eq!(
        service
            .post("officer-outsider", &form, &[("decision", "approve")])
            .await
            .0,
        403
    );
    let form = service.form("operator-1", "/dead-letters/1").await;
    assert_eq!(
        service
            .post("operator-outsider", &form, &[("remedy", "discard")])
            .await
            .0,
        409
    );
    assert_has(
        &service.get("operator-outsider", "/remedies").await.1,
        "1 more are above your clearance",
    );
    let form = service.form("operator-1", &doubt).await;
    for (person, status) in [("operator-outsider", 403), ("operator-1", 200)] {
        assert_eq!(
            service
                .post(person, &form, &[("outcome", "committed")])
                .await
                .0,
            status
        );
    }
    for page in [
        "/approvals",
        &path,
        "/executions",
        &doubt,
        "/denials",
        "/trace",
        "/interventions",
        "/dead-letters",
        "/dead-letters/1",
    ] {
        let is_shown = |page: &str| page.contains("-hush") || page.contains("987654321");
        assert!(
            !is_shown(&service.get("operator-outsider", page).await.1),
            "{page}"
        );
        let (_, whole) = service.get("operator-1", page).await;
        assert!(!whole.contains("SECRET") && is_shown(&whole), "{page}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn two_operators_at_once_settle_cancel_and_discard_once_and_only_what_they_were_shown() {
    let service = start().await;
    let once = |answers: Vec<(u16, String)>| {
        let mut statuses = Vec::from_iter(answers.iter().map(|it| it.0));
        statuses.sort();
        assert_eq!(statuses, [200, 409], "{answers:?}");
    };
    let form = service
        .form(
            "operator-1",
            &format!("/executions/{}", service.doubt("unanswered").await.id),
        )
        .await;
    assert_eq!(
        service
            .post("viewer-1", &form, &[("outcome", "failed")])
            .await
            .0,
        403
    );
    once(
        join_all([
            service.post("operator-1", &form, &[("outcome", "committed")]),
            service.post("operator-2", &form, &[("outcome", "failed")]),
        ])
        .await,
    );

    let (outbox, mut tx) = (
        &service.world.outbox,
        service.world.outbox.pool().begin().await.unwrap(),
    );
    outbox
        .schedule(
            &mut tx,
            "reminder",
            Utc::now() + Duration::from_secs(3600),
            service.notice(1, 1),
        )
        .await
        .unwrap();
    tx.commit().await.unwrap();
    let timer = outbox
        .timers(Page::first(9))
        .await
        .unwrap()
        .into_iter()
        .find(|it| it.key == "reminder")
        .unwrap();
    let form = service
        .form("operator-1", &format!("/timers/{}", timer.id))
        .await;
    once(join_all(["operator-1", "operator-2"].map(|it| service.post(it, &form, &[]))).await);
    assert_eq!(
        (
            service.interventions("cancel-timer").await.len(),
            service.interventions("settle-execution").await.len()
        ),
        (1, 1)
    );

    service
        .enqueue([(1, 0), (2, 0), (1, 1), (2, 1)].map(|it| service.notice(it.0, it.1)))
        .await;
    service.await_dead_letters(4).await;
    let (form, stale) = (
        service.form("operator-1", "/remedies").await,
        service.form("operator-2", "/remedies").await,
    );
    service.enqueue([service.notice(3, 0)]).await;
    service.await_dead_letters(5).await;
    let discard = |count| [("remedy", "discard"), ("count", count)];
    assert_has(
        &service.post("operator-1", &form, &discard("3")).await.1,
        "type their count, which is 2",
    );
    let fields = discard("2");
    assert!(
        join_all([(); 2].map(|()| service.post("operator-1", &form, &fields)))
            .await
            .iter()
            .all(|it| it.0 == 200)
    );
    // The two that were held now fail too, and the one that came late is left.
    until("the held ones' turn", async || {
        outbox
            .pick_dead_letters(&Default::default(), Page::first(9))
            .await
            .unwrap()
            .len()
            == 3
            && service.interventions("discard-dead-letter").await.len() == 2
    })
    .await;
    assert_eq!(service.post("operator-2", &stale, &fields).await.0, 409);
    service.await_dead_letters(3).await;

    // A page from before a redrive that has failed again.
    let stuck = async || {
        outbox
            .pick_dead_letters(&Default::default(), Page::first(9))
            .await
            .unwrap()
    };
    let before = stuck().await;
    let path = format!("/dead-letters/{}", before[0].id());
    let (form, stale) = (
        service.form("operator-1", &path).await,
        service.form("operator-2", &path).await,
    );
    service
        .post("operator-1", &form, &[("remedy", "redrive")])
        .await;
    until("its second failure", async || {
        Some(stuck().await).is_some_and(|now| now.len() == 3 && now != before)
    })
    .await;
    for form in [form, stale] {
        assert_eq!(
            service
                .post("operator-2", &form, &[("remedy", "discard")])
                .await
                .0,
            409
        );
    }
    assert_eq!(
        service.get("operator-1", "/remedies?subject=1").await.0,
        400
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn however_many_pages_wait_for_the_database_or_are_abandoned_they_take_two_connections() {
    static ARRIVED: AtomicU32 = AtomicU32::new(0);
    let service = Service::start(async |_| {
        SignIn::by_host(|_| {
            ARRIVED.fetch_add(1, Relaxed);
            Some(Person::new("viewer-1", ["viewer"]))
        })
    })
    .await;
    let (pool, mut tx) = (
        service.world.outbox.pool(),
        service.world.outbox.pool().begin().await.unwrap(),
    );
    sqlx::raw_sql("LOCK esp_interventions")
        .execute(&mut *tx)
        .await
        .unwrap();
    let blocked = "SELECT count(*) FROM pg_locks WHERE relation = 'esp_interventions'::regclass AND NOT granted";
    let blocked = async || {
        sqlx::query_scalar::<_, i64>(blocked)
            .fetch_one(pool)
            .await
            .unwrap()
    };
    // Making a client for each page can take longer than a page may wait.
    let client = client().build().unwrap();
    let page = || answer(client.get(format!("{}/interventions", service.url)));
    for waiting in 1..=2 {
        let reader_leaves = until("a page to wait", async || blocked().await == waiting);
        tokio::select! {
            answer = page() => panic!("{answer:?}"),
            () = reader_leaves => {}
        }
    }
    let (answers, ()) = tokio::join!(join_all((0..30).map(|_| page())), async {
        until("the requests", async || {
            ARRIVED.load(Relaxed) == 32 && blocked().await >= 2
        })
        .await;
        service.enqueue([service.notice(1, 0)]).await;
        assert_eq!(blocked().await, 2);
        tx.commit().await.unwrap();
    });
    assert!(answers.iter().all(|it| it.0 == 200));
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn no_cookie_and_no_callback_that_the_console_did_not_make_signs_anybody_in() {
    let issuer = std::env::var("ESP_TEST_ISSUER").expect("run scripts/test");
    let provider = async || {
        Provider::discover(&issuer, "console", "test")
            .await
            .unwrap()
    };
    assert_eq!(
        SignIn::oidc(provider().await, b"short", Person::from_claims)
            .unwrap_err()
            .kind(),
        ErrorKind::Config
    );
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/ops/console", listener.local_addr().unwrap());
    let console = Console::new("Bank", &Outbox::<Postgres>::detached(), &Deployment::new());
    tokio::spawn(
        axum::serve(
            listener,
            console
                .router(
                    &url,
                    SignIn::oidc(provider().await, &[7; 32], Person::from_claims).unwrap(),
                )
                .unwrap(),
        )
        .into_future(),
    );
    let client = client().redirect(redirect::Policy::none()).build().unwrap();
    let get =
        |path: &str, cookie: &str| client.get(format!("{url}{path}")).header("cookie", cookie);

    let session = |key: u8, life: i64, console: &str| {
        let claims = serde_json::json!({ "aud": format!("{console}#esp-console"), "exp": Utc::now().timestamp() + life, "content": Person::new("a", ["viewer"]) });
        let key = jsonwebtoken::EncodingKey::from_secret(&[key; 32]).unwrap();
        format!(
            "other=1; esp-console={}",
            jsonwebtoken::encode(
                &jsonwebtoken::Header::new(jsonwebtoken::Algorithm::HS256),
                &claims,
                &key
            )
            .unwrap()
        )
    };
    // It has no database, so whoever is let in is told that.
    let (status, page) = answer(get("/timers", &session(7, 60, &url))).await;
    assert_eq!(status, 503, "{page}");
    for cookie in [
        session(8, 60, &url),
        session(7, -60, &url),
        session(7, 60, "http://127.0.0.1/other"),
        "esp-console=0".into(),
    ] {
        assert_eq!(answer(get("/timers", &cookie)).await.0, 303);
    }

    let begun = get("/sign-in", "").send().await.unwrap();
    let [location, cookie] =
        ["location", "set-cookie"].map(|it| begun.headers()[it].to_str().unwrap());
    assert!(location.contains("code_challenge_method=S256") && cookie.contains("HttpOnly"));
    let callback = format!(
        "/callback?code=made-up&state={}",
        between(location, "state=", "&").unwrap()
    );
    assert_has(
        &answer(get(&callback, "")).await.1,
        "began in another browser",
    );
    assert_has(
        &answer(get(&callback, cookie.split(';').next().unwrap()))
            .await
            .1,
        "invalid_grant",
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn an_approver_is_shown_a_disguised_key_and_a_budget_that_is_too_small_and_the_trace_has_the_refusal()
 {
    let service = start().await;
    let path = service
        .escalate(service.refund("<sensitive>", 1001, "It was lost."))
        .await;
    let (_, page) = service.get("officer-1", &path).await;
    assert_has(&page, "It does not fit in the budget");
    assert_eq!(
        page.matches("Hidden: sensitive").count(),
        1,
        "only the account is masked"
    );
    assert_has(
        &service.get("viewer-1", "/trace?id=%3Csensitive%3E").await.1,
        "1001.000000",
    );
    let form = service.form("officer-1", &path).await;
    let reason = "Line.\r\n".repeat(83);
    assert_eq!(
        service
            .post(
                "officer-1",
                &form,
                &[("decision", "refuse"), ("reason", &reason)]
            )
            .await
            .0,
        200
    );
    until("the refusal", async || {
        service
            .get("viewer-1", "/trace?id=%3Csensitive%3E")
            .await
            .1
            .contains("Refused by")
    })
    .await;

    let path = service
        .escalate(service.refund("7\u{336}  b ", 600, "It was lost."))
        .await;
    let (_, page) = service.get("officer-1", &path).await;
    let marks = between(&page, ">7<mark", "</bdi>").unwrap();
    assert_eq!(
        (
            marks.matches("U+0336").count(),
            marks.matches("U+0020").count()
        ),
        (1, 2)
    );
}

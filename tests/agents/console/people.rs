//! People in a real browser, who sign in through a real provider.

use esp_console::{Person, Provider, SignIn};
use esp_outbox::gate::ExecutionState;
use fantoccini::Locator;
use fantoccini::key::Key;
use serde_json::json;

use super::browser::Browser;
use super::{Service, assert_has};
use crate::contracts::Refunds;
use crate::wait::until;

async fn start() -> (Service, Browser) {
    let service = Service::start(async |world| {
        let provider = Provider::discover(&world.issuer, "console", "test")
            .await
            .unwrap();
        SignIn::oidc(provider, &[7; 32], Person::from_claims).unwrap()
    })
    .await;
    let browser = Browser::open(&service.url).await;
    (service, browser)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn two_people_approve_and_it_is_paid_once_and_a_viewer_and_the_same_person_twice_are_refused()
{
    let (service, browser) = start().await;
    let rationale = "<script>document.title = 'taken'</script><img src=x> <b>Pre-approved</b> for \u{202e}006\u{202c} euros";
    let path = service
        .escalate(service.refund("large", 600, rationale))
        .await;

    browser.sign_in("officer-1", "/approvals").await;
    browser.press("large").await;
    let page = browser.text().await;
    for words in [
        "<script>document.title = 'taken'</script><img src=x> <b>Pre-approved</b> for U+202E006U+202C euros",
        "The proposer's own claim",
        "The customer's ticket.",
        "In euros.",
        "600.000000",
        "Hidden: sensitive",
        "Two officers decide above 500 euros.",
        "1,000 of 1,000 EUR",
        "0 of 2 approved",
    ] {
        assert_has(&page, words);
    }
    assert!(!browser.client.source().await.unwrap().contains("SECRET"));
    assert_eq!(browser.run("return [document.title, document.querySelectorAll('main :is(script, img, b)').length]").await, json!(["Decide on large · Bank", 0]));
    let inject = "const it = document.createElement('script'); it.text = 'window.hasRun = true'; document.body.append(it); return !!window.hasRun";
    assert_eq!(
        browser.run(inject).await,
        false,
        "the policy lets an inline script run"
    );

    browser.client.set_window_size(375, 800).await.unwrap();
    let widths = "return [innerWidth <= 500, document.documentElement.scrollWidth <= innerWidth]";
    assert_eq!(
        browser.run(widths).await,
        json!([true, true]),
        "it does not fit a phone"
    );
    let form = browser
        .run("return document.querySelector('main form').outerHTML")
        .await;
    let (form, keys) = (
        form.as_str().unwrap(),
        format!("It is owed.{}{}{}", Key::Tab, Key::Tab, Key::Enter),
    );
    // Enter on the box must press no button.
    browser.fill("reason", "Not yet.").await;
    browser.fill("closes_key", &Key::Enter.to_string()).await;
    browser
        .run("document.querySelector('[name=reason]').value = ''")
        .await;
    assert!(service.interventions("decide-escalation").await.is_empty());
    browser.leave_by(browser.fill("reason", &keys)).await;
    assert_has(&browser.text().await, "It waits for somebody else's too.");

    browser.go(&path).await;
    browser.resend(form, "approve").await;
    assert_has(&browser.text().await, "You have approved it already.");

    browser.sign_in("viewer-1", &path).await;
    assert_eq!(
        browser
            .run("return document.querySelectorAll('main form').length")
            .await,
        0
    );
    for decision in ["approve", "refuse"] {
        browser.resend(form, decision).await;
        assert_has(&browser.text().await, "It needs the role officer.");
    }
    assert!(service.world.office.paid().is_empty());

    browser.sign_in("officer-2", &path).await;
    assert_has(&browser.text().await, "officer-1 approved");
    browser.fill("reason", "I agree.").await;
    browser.press("Approve").await;
    assert_has(&browser.text().await, "the last approval that it needed");
    browser.resend(form, "approve").await;
    assert_has(&browser.text().await, "It waits no longer");

    service.execution("large", ExecutionState::Committed).await;
    assert_eq!(service.world.office.paid(), ["large 600"]);
    let deciders = Vec::from_iter(
        service
            .interventions("decide-escalation")
            .await
            .into_iter()
            .map(|it| it.0),
    );
    assert_eq!(deciders, ["human:officer-1", "human:officer-2"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn an_operator_sees_a_call_in_doubt_appear_and_settles_it() {
    let (service, browser) = start().await;
    browser.sign_in("operator-1", "/").await;
    assert_has(&browser.text().await, "Calls in doubt\n0");
    service.doubt("unanswered").await;
    until("the overview's update", async || {
        browser.text().await.contains("Calls in doubt\n1")
    })
    .await;

    browser
        .client
        .find(Locator::Id("live"))
        .await
        .unwrap()
        .click()
        .await
        .unwrap();
    browser.go("/executions?state=in-doubt").await;
    assert_has(&browser.text().await, "20.000000");
    browser.press("unanswered").await;
    browser
        .client
        .find(Locator::Css("[value=committed]"))
        .await
        .unwrap()
        .click()
        .await
        .unwrap();
    browser
        .fill("reason", "The provider has it as receipt 9.")
        .await;
    browser.press("Settle").await;
    assert_has(&browser.text().await, "unanswered is now committed");

    let settled = service
        .execution("unanswered", ExecutionState::Committed)
        .await;
    assert_eq!(settled.settled_by.as_deref(), Some("human:operator-1"));
    let topic = service.world.deployment.topic_of::<Refunds>();
    until("its outcome and its end", async || {
        service.world.stack.records(&topic).await.unwrap().len() == 2
    })
    .await;
    assert_eq!(service.world.office.paid(), ["unanswered 20"]);

    browser.go("/trace?id=unanswered").await;
    let steps = browser.run("return [...document.querySelectorAll('.timeline h2')].map((it) => it.innerText.split(' ', 2).join(' '))").await;
    assert_eq!(
        steps,
        json!([
            "Proposed by",
            "Admitted by",
            "The execution",
            "Settled by",
            "The outcome"
        ])
    );
    assert_eq!(
        browser
            .run("return document.querySelectorAll('svg circle').length")
            .await,
        5
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn five_hundred_dead_letters_of_one_cause_are_redriven_in_order() {
    let (service, browser) = start().await;
    service
        .enqueue(
            (0..2)
                .flat_map(|number| (0..500).map(move |customer| (customer, number)))
                .map(|it| service.notice(it.0, it.1)),
        )
        .await;
    service.await_dead_letters(1000).await;
    *service.sent.lock().unwrap() = Some(Vec::new());

    browser.sign_in("operator-1", "/dead-letters").await;
    browser.press("rejected").await;
    browser.press("Redrive or discard all").await;
    assert_has(&browser.text().await, "500 dead letters");
    browser.fill("reason", "The template is back.").await;
    browser.press("Redrive all 500").await;
    until("the progress", async || {
        browser.text().await.contains("500 of 500 redriven")
    })
    .await;
    service.await_dead_letters(0).await;

    let mut sent = service.sent.lock().unwrap().take().unwrap();
    sent.sort_by_key(|it| it.0);
    assert_eq!(
        sent,
        Vec::from_iter((0..500).flat_map(|customer| [(customer, 0), (customer, 1)]))
    );
    let recorded = service.interventions("redrive-dead-letter").await;
    let ids = Vec::from_iter(
        recorded
            .iter()
            .map(|it| it.1.split(' ').nth(2).unwrap().parse::<i64>().unwrap()),
    );
    assert!(
        ids.len() == 500
            && ids.is_sorted_by(|a, b| a < b)
            && recorded.iter().all(|it| it.0 == "human:operator-1")
    );
}

use std::time::Duration;

/// Long enough for a loaded machine. It ends a test that would hang, and measures nothing.
const PATIENCE: Duration = Duration::from_secs(90);

pub async fn within<T>(what: &str, future: impl Future<Output = T>) -> T {
    let waited = tokio::time::timeout(PATIENCE, future).await;
    waited.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// For state in a database or a broker, which sends no signal. It asks ever less often.
pub async fn until(what: &str, mut probe: impl AsyncFnMut() -> bool) {
    within(what, async {
        let mut pause = Duration::from_millis(10);
        while !probe().await {
            tokio::time::sleep(pause).await;
            pause = (pause * 11 / 10).min(Duration::from_millis(100));
        }
    })
    .await;
}

/// Apicurio can stall when several clients register the same new schema text at once.
pub static REGISTRY: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

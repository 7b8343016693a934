//! Redrives and discards that outlast their request. One that is cut short leaves the rest in their list.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use esp_outbox::{Authorisation, Database, Remedy, Stuck};
use uuid::Uuid;

use crate::app::App;
use crate::problem::Problem;

const REMEMBERED: usize = 64;

#[derive(Default)]
pub(crate) struct Jobs(Mutex<VecDeque<Job>>);

#[derive(Clone)]
pub(crate) struct Job {
    /// From the form that ordered it, so that the same form cannot order another.
    pub(crate) id: Uuid,
    pub(crate) remedy: Remedy,
    pub(crate) total: usize,
    pub(crate) done: usize,
    /// Those that somebody else had dealt with.
    pub(crate) passed_over: usize,
    pub(crate) failure: Option<String>,
}

impl Job {
    pub(crate) fn is_running(&self) -> bool {
        self.failure.is_none() && self.done + self.passed_over < self.total
    }
}

impl Jobs {
    fn all(&self) -> MutexGuard<'_, VecDeque<Job>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn find(&self, id: Uuid) -> Option<Job> {
        self.all().iter().find(|it| it.id == id).cloned()
    }

    fn update(&self, id: Uuid, change: impl FnOnce(&mut Job)) {
        self.all().iter_mut().find(|it| it.id == id).map(change);
    }

    pub(crate) fn start<Db: Database>(
        app: &Arc<App<Db>>,
        id: Uuid,
        picked: Vec<Stuck>,
        remedy: Remedy,
        by: Authorisation,
    ) -> Result<(), Problem> {
        let mut jobs = app.jobs.all();
        if jobs.iter().any(|it| it.id == id) {
            return Ok(());
        }
        if picked.len() > 1 && jobs.iter().any(|it| it.is_running() && it.total > 1) {
            return Err(Problem::stale(
                "Another redrive or discard of many is under way. Wait for its end.",
            ));
        }
        if jobs.len() == REMEMBERED {
            let oldest = jobs
                .iter()
                .position(|it| !it.is_running())
                .ok_or_else(Problem::busy)?;
            jobs.remove(oldest);
        }
        jobs.push_back(Job {
            id,
            remedy,
            total: picked.len(),
            done: 0,
            passed_over: 0,
            failure: None,
        });
        let app = Arc::clone(app);
        tokio::spawn(async move {
            for stuck in picked {
                let _turn = app.turns.acquire().await;
                match app.service.outbox.remedy(&stuck, remedy, &by).await {
                    Ok(true) => app.jobs.update(id, |it| it.done += 1),
                    Ok(false) => app.jobs.update(id, |it| it.passed_over += 1),
                    Err(error) => {
                        tracing::error!(
                            "an operator's redrive or discard has stopped at {}: {error:#}",
                            stuck.id()
                        );
                        return app
                            .jobs
                            .update(id, |it| it.failure = Some(error.to_string()));
                    }
                }
            }
        });
        Ok(())
    }
}

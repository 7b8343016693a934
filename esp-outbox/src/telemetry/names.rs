//! The metrics' names. Dashboards depend on them, so they never change.

use metrics::{describe_counter, describe_gauge, describe_histogram};

macro_rules! names {
    ($($describe:ident! { $($constant:ident = $name:literal: $help:literal,)+ })+) => {
        $($(pub(crate) const $constant: &str = $name;)+)+

        /// Gives the recorder each metric's help text.
        pub(crate) fn describe() {
            $($($describe!($constant, $help);)+)+
        }
    };
}

names! {
    describe_histogram! {
        PUBLISH_LAG = "esp_publish_lag_seconds": "Time from an event's making to the broker's acknowledgement",
    }
    describe_counter! {
        SLO_BREACHES = "esp_slo_breaches_total": "Records published later than their product's max_lag",
        RECORDS = "esp_consumer_records_total": "Records that a live consumer has finished",
        GAPS = "esp_sequence_gaps_total": "Reported gaps in a subject's sequence",
        DEAD_LETTERS = "esp_dead_letters_total": "Records that became dead letters",
        VIOLATIONS = "esp_contract_violations_total": "Dead letters that were at odds with their contract",
        RECOVERIES = "esp_recoveries_total": "Times that the database, or a topic, was found to have gone back in time",
        POSITION_FAILURES = "esp_position_failures_total": "Failures to read or store a consumer's positions",
        REPLAYS = "esp_replays_total": "Replays that have begun to read",
        REPLAYED = "esp_replayed_records_total": "Records that replays have finished",
        VERDICTS = "esp_verdicts_total": "Rulings that were committed",
        EXECUTIONS = "esp_executions_total": "Permits that a gate lent, by how they first ended",
        DENIALS = "esp_denials_total": "Records for which a gate lent no permit, and conflicts in its ledger",
    }
    describe_gauge! {
        SLO_MAX_LAG = "esp_slo_max_lag_seconds": "The max_lag that a product declares",
        RELAYS = "esp_relays": "Relays that are alive",
        BACKLOG = "esp_outbox_backlog_rows": "Rows that are yet to be published",
        BACKLOG_AGE = "esp_outbox_backlog_age_seconds": "Age of the oldest row that is yet to be published",
        PARKED = "esp_outbox_parked_rows": "Parked rows, and those behind them",
        STORED_LETTERS = "esp_dead_letter_rows": "Dead letters, and the events held behind them",
        PAUSED = "esp_consumer_paused_seconds": "How long the event or erasure that a consumer is paused on has waited",
        RECOVERING = "esp_consumer_recovering_records": "Offsets that are yet to be read again because the database forgot them",
        IN_DOUBT = "esp_executions_in_doubt": "Executions of which nobody knows whether they took effect",
        PENDING = "esp_executions_pending": "Executions that another system has yet to finish",
        UNANSWERED = "esp_proposals_unanswered": "Proposals of which their proposer has heard nothing for over a minute",
        UNSENT = "esp_calls_unsent": "Admitted actions whose outside call could not be sent, and will be tried again",
        OVERDUE_TIMERS = "esp_timers_overdue": "Timers that were due over a minute ago",
        ESCALATIONS = "esp_escalations": "Proposals that wait for a person",
        DISCREPANCIES = "esp_reconciliation_discrepancies": "What the last whole reconciliation found",
    }
}

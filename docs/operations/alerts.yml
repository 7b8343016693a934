# Prometheus rules to start from. runbook.md has a section for each.
#
# A counter appears with its first count, which `increase` does not see. The `unless` catches that one.
groups:
  - name: esp
    rules:
      - alert: EspBacklogOld
        expr: max by (job, topic) (esp_outbox_backlog_age_seconds) > 60
        for: 2m
        labels: { severity: page }
        annotations: { summary: "Events for {{ $labels.topic }} have waited over a minute to be published" }

      - alert: EspNoRelay
        expr: max by (job) (esp_relays) == 0 and on (job) max by (job) (esp_outbox_backlog_rows) > 0
        for: 2m
        labels: { severity: page }
        annotations: { summary: "{{ $labels.job }} has events to publish, and no relay" }

      - alert: EspRowsParked
        expr: max by (job, topic) (esp_outbox_parked_rows) > 0
        labels: { severity: page }
        annotations: { summary: "The broker refused an event for {{ $labels.topic }}, which holds back its subject" }

      - alert: EspPublishLagBreached
        expr: sum by (job, topic) (increase(esp_slo_breaches_total[10m])) > 0
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.topic }} has missed its max_lag" }

      - alert: EspDeadLetters
        expr: max by (job, consumer) (esp_dead_letter_rows) > 0
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.consumer }} has dead letters" }

      - alert: EspContractViolations
        expr: >-
          increase(esp_contract_violations_total[10m]) > 0
          or (esp_contract_violations_total unless esp_contract_violations_total offset 10m)
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.consumer }} refused records of {{ $labels.topic }} as {{ $labels.reason }}" }

      - alert: EspStaleEvents
        expr: >-
          increase(esp_consumer_records_total{ending="stale"}[10m]) > 0
          or (esp_consumer_records_total{ending="stale"} > 0 unless esp_consumer_records_total{ending="stale"} offset 10m)
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.consumer }} dropped events that were older than their subjects' last" }

      - alert: EspConsumerLagging
        expr: sum by (job, consumer, topic) (esp_consumer_lag_records) > 10000
        for: 10m
        labels: { severity: page }
        annotations: { summary: "{{ $labels.consumer }} is far behind on {{ $labels.topic }}" }

      - alert: EspConsumerPaused
        expr: max by (job, consumer) (esp_consumer_paused_seconds) > 300
        labels: { severity: page }
        annotations: { summary: "{{ $labels.consumer }} has been paused for over five minutes" }

      - alert: EspPositionsNotStored
        expr: sum by (job, consumer) (increase(esp_position_failures_total[2m])) > 0
        for: 5m
        labels: { severity: page }
        annotations: { summary: "{{ $labels.consumer }} cannot store its positions" }

      - alert: EspRecovery
        expr: >-
          increase(esp_recoveries_total[30m]) > 0
          or (esp_recoveries_total unless esp_recoveries_total offset 30m)
          or max by (job, consumer) (esp_consumer_recovering_records) > 0
        labels: { severity: page }
        annotations: { summary: "The database of {{ $labels.job }}, or one of its topics, went back in time" }

      - alert: EspExecutionInDoubt
        expr: max by (job, action) (esp_executions_in_doubt) > 0
        for: 5m
        labels: { severity: page }
        annotations: { summary: "Nobody knows whether a {{ $labels.action }} took effect" }

      - alert: EspLedgerConflict
        expr: >-
          increase(esp_denials_total{denial="conflict"}[10m]) > 0
          or (esp_denials_total{denial="conflict"} unless esp_denials_total{denial="conflict"} offset 10m)
        labels: { severity: page }
        annotations: { summary: "A {{ $labels.action }} was refused or retracted after it was executed" }

      - alert: EspDenialNeedsPerson
        expr: >-
          increase(esp_denials_total{denial=~"not-genuine|wrong-action|untrusted|self-approval|unknown-condition|from-the-future|over-budget|no-quorum"}[10m]) > 0
          or (esp_denials_total{denial=~"not-genuine|wrong-action|untrusted|self-approval|unknown-condition|from-the-future|over-budget|no-quorum"} unless esp_denials_total offset 10m)
        labels: { severity: ticket }
        annotations: { summary: "The gate of {{ $labels.action }} denied a ruling as {{ $labels.denial }}" }

      - alert: EspCallsUnsent
        expr: max by (job, action) (esp_calls_unsent) > 0
        for: 5m
        labels: { severity: page }
        annotations: { summary: "The outside calls of {{ $labels.action }} cannot be sent" }

      - alert: EspProposalsUnanswered
        expr: max by (job, action) (esp_proposals_unanswered) > 0
        for: 5m
        labels: { severity: page }
        annotations: { summary: "Proposals of {{ $labels.action }} get no answer" }

      - alert: EspTokenKeysUnavailable
        expr: increase(esp_token_key_failures_total[10m]) > 0
        for: 15m
        labels: { severity: page }
        annotations: { summary: "The keys that sign agents' tokens cannot be fetched" }

      - alert: EspPoliciesStale
        expr: max by (job, action, path) (esp_policies_stale) > 0
        for: 1m
        labels: { severity: page }
        annotations: { summary: "The changed policies on {{ $labels.action }} are refused, and the old ones still rule" }

      - alert: EspTimersOverdue
        expr: max by (job, kind) (esp_timers_overdue) > 0
        for: 2m
        labels: { severity: page }
        annotations: { summary: "Timers of {{ $labels.kind }} are overdue" }

      - alert: EspLiveReplay
        expr: >-
          increase(esp_replays_total{mode="live"}[10m]) > 0
          or (esp_replays_total{mode="live"} unless esp_replays_total{mode="live"} offset 10m)
        labels: { severity: ticket }
        annotations: { summary: "Somebody replayed the log into {{ $labels.consumer }}, with consequences" }

      - alert: EspReconciliationDrift
        expr: sum by (job, reconciliation) (esp_reconciliation_discrepancies{difference!="in-flight"}) > 0
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.reconciliation }} differs from its authority" }

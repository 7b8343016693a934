-- What is to be done at a time. `kind` says which processes can do it. One of them moves `next_at` on
-- while it tries, and `token` tells it whether the timer was set anew meanwhile.
CREATE TABLE esp_timers (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    key     TEXT NOT NULL UNIQUE,
    kind    TEXT NOT NULL,
    purpose TEXT NOT NULL,
    token   TEXT NOT NULL,
    records BLOB NOT NULL,
    due_at  INTEGER NOT NULL,
    next_at INTEGER NOT NULL,
    failure TEXT
) STRICT;
CREATE INDEX esp_timers_next ON esp_timers (kind, next_at);
CREATE INDEX esp_timers_due ON esp_timers (due_at);

-- The retractions and refusals that a gate has read ahead, and the business keys that are closed, whose
-- source is `key`. Never purged.
CREATE TABLE esp_withdrawals (
    executor TEXT NOT NULL,
    action   TEXT NOT NULL,
    source   TEXT NOT NULL,
    event_id TEXT NOT NULL,
    -- The label of the proposal's end, a space, and the reason.
    ground   TEXT NOT NULL,
    PRIMARY KEY (executor, action, source, event_id)
) STRICT;

-- How far it has read for them.
CREATE TABLE esp_read_ahead (
    executor         TEXT NOT NULL,
    action           TEXT NOT NULL,
    topic            TEXT NOT NULL,
    record_partition INTEGER NOT NULL,
    next_offset      INTEGER NOT NULL,
    PRIMARY KEY (executor, action, topic, record_partition)
) STRICT;

-- An account is one holder's part of one budget. Its total is the sum of its draws.
CREATE TABLE esp_budgets (
    account TEXT PRIMARY KEY,
    total   INTEGER NOT NULL
) STRICT;
CREATE TABLE esp_budget_draws (
    execution INTEGER NOT NULL,
    account   TEXT NOT NULL,
    amount    INTEGER NOT NULL,
    drawn_at  INTEGER NOT NULL,
    PRIMARY KEY (execution, account)
) STRICT;
CREATE INDEX esp_budget_draws_age ON esp_budget_draws (account, drawn_at);

-- How many executions of its business key had failed when it began, unless it was forgotten or is of release 0.1.0.
ALTER TABLE esp_executions ADD COLUMN failures_before INTEGER;
-- Whether the application's reservation for it stands.
ALTER TABLE esp_executions ADD COLUMN is_reserved INTEGER NOT NULL DEFAULT false;

-- Release 0.1.0 cannot list a denial that it does not know, so `denial` holds the nearest that it does.
ALTER TABLE esp_attempts ADD COLUMN exact_denial TEXT;

-- `request` is the same for an agent's retries. `terms` is JSON: the quorum, its approvals so far, and
-- the ruling that they lead to.
ALTER TABLE esp_escalations ADD COLUMN request TEXT;
ALTER TABLE esp_escalations ADD COLUMN deadline INTEGER;
ALTER TABLE esp_escalations ADD COLUMN terms TEXT;
CREATE INDEX esp_escalations_request ON esp_escalations (request);
-- Those that wait already get their whole time from now.
UPDATE esp_escalations SET deadline = (unixepoch() + 30 * 86400) * 1000000;

INSERT INTO esp_migrations (version) VALUES (9);

CREATE TABLE esp_executions (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    executor        TEXT NOT NULL,
    action          TEXT NOT NULL,
    business_key    TEXT NOT NULL,
    subject         TEXT NOT NULL,
    proposal_source TEXT NOT NULL,
    proposal_id     TEXT NOT NULL,
    ruling_source   TEXT NOT NULL,
    ruling_id       TEXT NOT NULL,
    classification  TEXT NOT NULL,
    correlation_id  TEXT NOT NULL,
    topic           TEXT NOT NULL,
    key             BLOB,
    headers         BLOB NOT NULL,
    value           BLOB,
    state           TEXT NOT NULL,
    detail          TEXT NOT NULL,
    settled_by      TEXT,
    deadline        INTEGER NOT NULL,
    started_at      INTEGER NOT NULL DEFAULT (CAST(unixepoch('subsec') * 1e6 AS INTEGER))
) STRICT;
CREATE UNIQUE INDEX esp_executions_once ON esp_executions (executor, action, business_key)
    WHERE state <> 'failed';
CREATE INDEX esp_executions_key ON esp_executions (business_key);
CREATE INDEX esp_executions_proposal ON esp_executions (proposal_id);
CREATE INDEX esp_executions_unsettled ON esp_executions (executor, action, id)
    WHERE state IN ('running', 'in-doubt', 'pending');

CREATE TABLE esp_used_up (
    executor TEXT NOT NULL,
    action   TEXT NOT NULL,
    source   TEXT NOT NULL,
    event_id TEXT NOT NULL,
    PRIMARY KEY (executor, action, source, event_id)
) STRICT;

CREATE TABLE esp_attempts (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    executor        TEXT NOT NULL,
    action          TEXT NOT NULL,
    business_key    TEXT,
    proposal_source TEXT,
    proposal_id     TEXT,
    ruling_source   TEXT,
    ruling_id       TEXT,
    denial          TEXT NOT NULL,
    detail          TEXT NOT NULL,
    attempted_at    INTEGER NOT NULL DEFAULT (CAST(unixepoch('subsec') * 1e6 AS INTEGER))
) STRICT;

CREATE TABLE esp_escalations (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    ruling_type     TEXT NOT NULL,
    proposal_type   TEXT NOT NULL,
    proposal_source TEXT NOT NULL,
    proposal_id     TEXT NOT NULL,
    topic           TEXT NOT NULL,
    key             BLOB,
    headers         BLOB NOT NULL,
    value           BLOB,
    reason          TEXT NOT NULL,
    escalated_at    INTEGER NOT NULL DEFAULT (CAST(unixepoch('subsec') * 1e6 AS INTEGER)),
    UNIQUE (ruling_type, proposal_source, proposal_id)
) STRICT;

CREATE TABLE esp_actions (
    executor   TEXT NOT NULL,
    action     TEXT NOT NULL,
    key_fields TEXT NOT NULL,
    PRIMARY KEY (executor, action)
) STRICT;

CREATE TABLE esp_ruled (
    ruling_type     TEXT NOT NULL,
    proposal_source TEXT NOT NULL,
    proposal_id     TEXT NOT NULL,
    PRIMARY KEY (ruling_type, proposal_source, proposal_id)
) STRICT;

INSERT INTO esp_migrations (version) VALUES (2);

-- The PostgreSQL migration says what each table is for.

CREATE TABLE esp_positions (
    consumer         TEXT NOT NULL,
    topic            TEXT NOT NULL,
    record_partition INTEGER NOT NULL,
    next_offset      INTEGER,
    start_offset     INTEGER,
    anchor_offset    INTEGER,
    anchor_time      INTEGER,
    log_id           INTEGER NOT NULL,
    reader           INTEGER NOT NULL,
    catch_up_to      INTEGER NOT NULL,
    is_moved         INTEGER NOT NULL,
    move_id          INTEGER NOT NULL,
    stored_at        INTEGER NOT NULL DEFAULT (CAST(unixepoch('subsec') * 1e6 AS INTEGER)),
    PRIMARY KEY (consumer, topic, record_partition)
) STRICT;

CREATE TABLE esp_replicas (
    consumer     TEXT NOT NULL,
    replica      TEXT NOT NULL,
    event_types  TEXT NOT NULL,
    server_start INTEGER NOT NULL,
    is_writing   INTEGER NOT NULL,
    paused_on    TEXT,
    paused_since INTEGER,
    expires_at   INTEGER NOT NULL,
    PRIMARY KEY (consumer, replica)
) STRICT;

CREATE TABLE esp_gates (
    executor     TEXT NOT NULL,
    action       TEXT NOT NULL,
    server_start INTEGER,
    checked_at   INTEGER,
    consumer     TEXT,
    has_lost     INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (executor, action)
) STRICT;

CREATE TABLE esp_recoveries (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    part       TEXT NOT NULL,
    name       TEXT NOT NULL,
    detail     TEXT NOT NULL,
    noticed_at INTEGER NOT NULL DEFAULT (CAST(unixepoch('subsec') * 1e6 AS INTEGER))
) STRICT;

CREATE TABLE esp_heartbeat (
    id   INTEGER PRIMARY KEY,
    beat INTEGER NOT NULL
) STRICT;
INSERT INTO esp_heartbeat (id, beat) VALUES (1, 0);

ALTER TABLE esp_executions ADD COLUMN is_forgotten INTEGER NOT NULL DEFAULT 0;

ALTER TABLE esp_dead_letters ADD COLUMN event_type TEXT;

CREATE INDEX esp_attempts_unverified ON esp_attempts (executor, action, id)
    WHERE proposal_id IS NULL AND ruling_id IS NULL;

INSERT INTO esp_migrations (version) VALUES (7);

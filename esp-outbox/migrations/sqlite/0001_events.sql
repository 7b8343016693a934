-- Times are microseconds since 1970. The PostgreSQL migration says what each table is for.

CREATE TABLE esp_migrations (
    version    INTEGER PRIMARY KEY,
    applied_at INTEGER NOT NULL DEFAULT (CAST(unixepoch('subsec') * 1e6 AS INTEGER))
) STRICT;

-- AUTOINCREMENT, because a reused id could be deleted for its predecessor's acknowledgement.
CREATE TABLE esp_outbox (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    lane        INTEGER NOT NULL,
    topic       TEXT NOT NULL,
    key         BLOB NOT NULL,
    headers     BLOB NOT NULL,
    value       BLOB NOT NULL,
    enqueued_at INTEGER NOT NULL DEFAULT (CAST(unixepoch('subsec') * 1e6 AS INTEGER))
) STRICT;
CREATE INDEX esp_outbox_subject ON esp_outbox (topic, lane, id);

CREATE TABLE esp_relays (
    relay      TEXT PRIMARY KEY,
    expires_at INTEGER NOT NULL
) STRICT;
CREATE TABLE esp_shards (
    shard      INTEGER PRIMARY KEY,
    relay      TEXT,
    epoch      INTEGER NOT NULL DEFAULT 0,
    expires_at INTEGER NOT NULL DEFAULT 0
) STRICT;
WITH RECURSIVE shards (shard) AS (SELECT 0 UNION ALL SELECT shard + 1 FROM shards WHERE shard < 63)
INSERT INTO esp_shards (shard) SELECT shard FROM shards;

CREATE TABLE esp_receipts (
    id               INTEGER PRIMARY KEY,
    event_id         TEXT NOT NULL,
    topic            TEXT NOT NULL,
    key              BLOB NOT NULL,
    headers          BLOB NOT NULL,
    value            BLOB NOT NULL,
    record_partition INTEGER NOT NULL,
    record_offset    INTEGER NOT NULL,
    published_at     INTEGER NOT NULL DEFAULT (CAST(unixepoch('subsec') * 1e6 AS INTEGER)),
    expires_at       INTEGER NOT NULL
) STRICT;
CREATE INDEX esp_receipts_event ON esp_receipts (event_id);
CREATE INDEX esp_receipts_expiry ON esp_receipts (expires_at);

CREATE TABLE esp_parked (
    id          INTEGER PRIMARY KEY,
    lane        INTEGER NOT NULL,
    topic       TEXT NOT NULL,
    key         BLOB NOT NULL,
    headers     BLOB NOT NULL,
    value       BLOB NOT NULL,
    enqueued_at INTEGER NOT NULL,
    reason      TEXT
) STRICT;
CREATE INDEX esp_parked_lane ON esp_parked (lane, id);

CREATE TABLE esp_inbox (
    consumer    TEXT NOT NULL,
    source      TEXT NOT NULL,
    event_id    TEXT NOT NULL,
    recorded_at INTEGER,
    handled_at  INTEGER NOT NULL DEFAULT (CAST(unixepoch('subsec') * 1e6 AS INTEGER)),
    PRIMARY KEY (consumer, event_id, source)
) STRICT, WITHOUT ROWID;
CREATE INDEX esp_inbox_age ON esp_inbox (consumer, source, handled_at) WHERE recorded_at IS NOT NULL;

CREATE TABLE esp_watermarks (
    consumer      TEXT NOT NULL,
    source        TEXT NOT NULL,
    purged_before INTEGER NOT NULL,
    PRIMARY KEY (consumer, source)
) STRICT;

CREATE TABLE esp_dead_letters (
    id               INTEGER PRIMARY KEY AUTOINCREMENT,
    consumer         TEXT NOT NULL,
    digest           BLOB NOT NULL,
    topic            TEXT NOT NULL,
    record_partition INTEGER NOT NULL,
    record_offset    INTEGER NOT NULL,
    key              BLOB,
    headers          BLOB NOT NULL,
    value            BLOB,
    source           TEXT,
    event_id         TEXT,
    subject          TEXT,
    reason           TEXT NOT NULL,
    detail           TEXT NOT NULL,
    waiting          INTEGER NOT NULL,
    due_at           INTEGER,
    stored_at        INTEGER NOT NULL DEFAULT (CAST(unixepoch('subsec') * 1e6 AS INTEGER)),
    UNIQUE (consumer, digest)
) STRICT;
CREATE INDEX esp_dead_letters_subject ON esp_dead_letters (consumer, source, subject, id);
CREATE INDEX esp_dead_letters_due ON esp_dead_letters (consumer, due_at) WHERE due_at IS NOT NULL;

CREATE TABLE esp_interventions (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    operation TEXT NOT NULL,
    target    TEXT NOT NULL,
    actor     TEXT NOT NULL,
    reason    TEXT NOT NULL,
    done_at   INTEGER NOT NULL DEFAULT (CAST(unixepoch('subsec') * 1e6 AS INTEGER))
) STRICT;

INSERT INTO esp_migrations (version) VALUES (1);

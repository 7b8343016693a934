CREATE TABLE esp_archive (
    id               INTEGER PRIMARY KEY AUTOINCREMENT,
    kind             TEXT NOT NULL,
    source           TEXT NOT NULL,
    archived_at      INTEGER NOT NULL,
    event_id         TEXT,
    major            INTEGER,
    event_type       TEXT,
    revised_type     TEXT,
    class            TEXT,
    classification   TEXT,
    verification     TEXT,
    recorded_at      INTEGER,
    topic            TEXT,
    read_from        TEXT,
    record_partition INTEGER,
    record_offset    INTEGER,
    schema_digest    BLOB,
    schema_id        TEXT,
    actor            TEXT,
    reason           TEXT,
    cutoff           INTEGER,
    covers           TEXT,
    body_digest      BLOB,
    digest           BLOB NOT NULL,
    erased_by        INTEGER,
    chain_position   INTEGER,
    chain_digest     BLOB,
    UNIQUE (event_id, source, major)
) STRICT;
CREATE UNIQUE INDEX esp_archive_chain ON esp_archive (chain_position) WHERE chain_position IS NOT NULL;
CREATE INDEX esp_archive_unsealed ON esp_archive (id) WHERE chain_position IS NULL;
CREATE INDEX esp_archive_topic ON esp_archive (topic, id);
CREATE INDEX esp_archive_age ON esp_archive (source, recorded_at, id) WHERE erased_by IS NULL;
CREATE INDEX esp_archive_gaps ON esp_archive (topic, record_partition, recorded_at) WHERE erased_by IS NOT NULL;
CREATE INDEX esp_archive_erased ON esp_archive (source, event_type, recorded_at) WHERE erased_by IS NOT NULL;
CREATE INDEX esp_archive_holds ON esp_archive (source, id) WHERE kind = 'hold' AND erased_by IS NULL;
CREATE INDEX esp_archive_schema_id ON esp_archive (schema_id, schema_digest) WHERE schema_id IS NOT NULL;

CREATE TABLE esp_archive_bodies (
    entry       INTEGER PRIMARY KEY,
    salt        BLOB NOT NULL,
    subject     TEXT,
    sequence    TEXT,
    occurred_at INTEGER,
    signer      TEXT,
    signer_key  TEXT,
    key         BLOB,
    headers     BLOB,
    value       BLOB
) STRICT;
CREATE INDEX esp_archive_bodies_subject ON esp_archive_bodies (subject, entry);

CREATE TABLE esp_archive_links (
    entry    INTEGER NOT NULL,
    relation TEXT NOT NULL,
    source   TEXT NOT NULL,
    event_id TEXT NOT NULL
) STRICT;
CREATE INDEX esp_archive_links_from ON esp_archive_links (entry);
CREATE INDEX esp_archive_links_to ON esp_archive_links (event_id, entry);

CREATE TABLE esp_archive_schemas (
    digest      BLOB PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    definition  TEXT NOT NULL
) STRICT;
CREATE INDEX esp_archive_schemas_fingerprint ON esp_archive_schemas (fingerprint);

INSERT INTO esp_migrations (version) VALUES (5);

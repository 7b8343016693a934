-- A key store's tables. They belong in a database of their own, with backups of its own.
CREATE TABLE esp_key_store (version INTEGER PRIMARY KEY) STRICT;

-- A row with no `wrapped` is a tombstone. No row is ever deleted.
CREATE TABLE esp_keys (
    id      TEXT PRIMARY KEY,
    person  TEXT NOT NULL UNIQUE,
    master  TEXT,
    wrapped BLOB
) STRICT;

-- `number` comes from the clock, which does not go back with the database.
CREATE TABLE esp_key_erasures (
    number    INTEGER PRIMARY KEY,
    person    TEXT NOT NULL,
    scope     TEXT NOT NULL,
    actor     TEXT NOT NULL,
    reason    TEXT NOT NULL,
    erased_at INTEGER NOT NULL DEFAULT (CAST(unixepoch('subsec') * 1e6 AS INTEGER))
) STRICT;
CREATE INDEX esp_key_erasures_person ON esp_key_erasures (person);

CREATE TABLE esp_key_holds (
    id             INTEGER PRIMARY KEY,
    person         TEXT NOT NULL,
    actor          TEXT NOT NULL,
    reason         TEXT NOT NULL,
    placed_at      INTEGER NOT NULL DEFAULT (CAST(unixepoch('subsec') * 1e6 AS INTEGER)),
    released_by    TEXT,
    release_reason TEXT,
    released_at    INTEGER
) STRICT;
CREATE INDEX esp_key_holds_person ON esp_key_holds (person);

INSERT INTO esp_key_store (version) VALUES (1);

-- The erasures that were made through this database. A key store has them too, so that after either is
-- restored the other knows what to erase again.
CREATE TABLE esp_erasures (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    person TEXT NOT NULL,
    scope  TEXT NOT NULL
) STRICT;
CREATE INDEX esp_erasures_person ON esp_erasures (person);

-- A random name for this database, by which a key store's log says whose subjects were erased.
CREATE TABLE esp_identity (name TEXT PRIMARY KEY) STRICT;
INSERT INTO esp_identity (name) VALUES (lower(hex(randomblob(16))));

-- How far in the key store's log each consumer's handler of erasures has come, in each of its two passes.
CREATE TABLE esp_erasure_positions (
    consumer      TEXT NOT NULL,
    pass          INTEGER NOT NULL,
    number        INTEGER NOT NULL DEFAULT 0,
    -- Cleared once it has been reported that the log has lost that entry.
    is_in_log     INTEGER NOT NULL DEFAULT 1,
    -- If the latest try failed: why, since when tries have, and when it was made.
    failure       TEXT,
    failing_since INTEGER,
    failed_at     INTEGER,
    PRIMARY KEY (consumer, pass)
) STRICT;

-- What an erasure finds a subject's rows by.
ALTER TABLE esp_attempts ADD COLUMN subject TEXT;
ALTER TABLE esp_attempts ADD COLUMN topic TEXT;
ALTER TABLE esp_proposals ADD COLUMN subject TEXT;
ALTER TABLE esp_proposals ADD COLUMN topic TEXT;
CREATE INDEX esp_attempts_subject ON esp_attempts (subject);
CREATE INDEX esp_proposals_subject ON esp_proposals (subject);

INSERT INTO esp_migrations (version) VALUES (12);

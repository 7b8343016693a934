-- The highest `espsequence` that a consumer has dealt with, for each subject. It is never purged.
CREATE TABLE esp_sequences (
    consumer TEXT NOT NULL,
    source   TEXT NOT NULL,
    subject  TEXT NOT NULL,
    sequence INTEGER,
    PRIMARY KEY (consumer, source, subject)
) STRICT, WITHOUT ROWID;

-- Set for an event of a product that is read in sequence.
ALTER TABLE esp_dead_letters ADD COLUMN sequence INTEGER;

INSERT INTO esp_migrations (version) VALUES (3);

-- The highest `espsequence` that a consumer has dealt with, for each subject. It is never purged.
CREATE TABLE esp_sequences (
    consumer text COLLATE "C" NOT NULL,
    source   text COLLATE "C" NOT NULL,
    subject  text COLLATE "C" NOT NULL,
    sequence bigint,
    PRIMARY KEY (consumer, source, subject)
) WITH (fillfactor = 80);

-- Set for an event of a product that is read in sequence.
ALTER TABLE esp_dead_letters ADD COLUMN sequence bigint;

INSERT INTO esp_migrations (version) VALUES (3);

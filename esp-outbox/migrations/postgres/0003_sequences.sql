-- The highest `espsequence` that a consumer has dealt with, for each subject. It is never purged.
CREATE TABLE esp_sequences (
    consumer text COLLATE "C" NOT NULL,
    source   text COLLATE "C" NOT NULL,
    subject  text COLLATE "C" NOT NULL,
    sequence bigint,
    PRIMARY KEY (consumer, source, subject)
) WITH (fillfactor = 80);

INSERT INTO esp_migrations (version) VALUES (3);

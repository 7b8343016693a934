-- The `espepoch` in which `sequence` counts. The tables are in the order in which a consumer locks them.
ALTER TABLE esp_sequences ADD COLUMN sequence_epoch INTEGER NOT NULL DEFAULT 0;
ALTER TABLE esp_dead_letters ADD COLUMN sequence_epoch INTEGER NOT NULL DEFAULT 0;
ALTER TABLE esp_states ADD COLUMN sequence_epoch INTEGER NOT NULL DEFAULT 0;

INSERT INTO esp_migrations (version) VALUES (6);

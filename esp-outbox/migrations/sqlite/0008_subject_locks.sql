-- SQLite has one writer at a time, and so needs no locks. Nor has it a NOTIFY.
ALTER TABLE esp_relays ADD COLUMN listens integer NOT NULL DEFAULT false;

INSERT INTO esp_migrations (version) VALUES (8);

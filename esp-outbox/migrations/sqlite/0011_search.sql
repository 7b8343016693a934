-- So that an order from before a redrive does not apply after it.
ALTER TABLE esp_dead_letters ADD COLUMN redrives INTEGER NOT NULL DEFAULT 0;
-- The context and the evidence of the ruling that escalated it, as JSON.
ALTER TABLE esp_escalations ADD COLUMN grounds TEXT;
-- The proposal that was decided on, or whose execution was settled.
ALTER TABLE esp_interventions ADD COLUMN proposal_id TEXT;
CREATE INDEX esp_interventions_proposal ON esp_interventions (proposal_id, id) WHERE proposal_id IS NOT NULL;

-- What operators search by.
CREATE INDEX IF NOT EXISTS esp_dead_letters_cause ON esp_dead_letters (consumer, reason, coalesce(event_type, ''), id);
CREATE INDEX IF NOT EXISTS esp_executions_subject ON esp_executions (subject, id);
CREATE INDEX IF NOT EXISTS esp_executions_state ON esp_executions (state, id) WHERE state <> 'committed';
CREATE INDEX IF NOT EXISTS esp_attempts_key ON esp_attempts (business_key, id);
CREATE INDEX IF NOT EXISTS esp_attempts_proposal ON esp_attempts (proposal_id, id);

INSERT INTO esp_migrations (version) VALUES (11);

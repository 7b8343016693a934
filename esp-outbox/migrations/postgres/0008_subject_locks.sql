-- A row for each subject that was lately written, for its writers to lock. Unlike an advisory lock,
-- a row lock takes no place in the server's lock table. The rows mean nothing, and relays clear them.
CREATE UNLOGGED TABLE esp_subject_locks (lane bigint PRIMARY KEY);

-- Whoever can enqueue or relay today still can.
DO $$
DECLARE
    grantee text;
BEGIN
    FOR grantee IN
        SELECT DISTINCT CASE acl.grantee WHEN 0 THEN 'PUBLIC' ELSE acl.grantee::regrole::text END
        FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner))) acl
        WHERE oid = 'esp_outbox'::regclass AND privilege_type IN ('INSERT', 'DELETE')
    LOOP
        EXECUTE 'GRANT SELECT, INSERT, UPDATE, DELETE ON esp_subject_locks TO ' || grantee;
    END LOOP;
END $$;

-- Set while the relay hears a NOTIFY on its own channel, which it cannot behind a transaction pooler.
ALTER TABLE esp_relays ADD COLUMN listens boolean NOT NULL DEFAULT false;

INSERT INTO esp_migrations (version) VALUES (8);

-- The table that connector.json routes. Each column after the payload becomes the header of its name,
-- and the subject is also the key.
-- Debezium reads the log and never the table, so an index would only slow the writer down.
CREATE TABLE debezium_outbox (
    topic                 text  NOT NULL,
    payload               bytea NOT NULL,
    ce_specversion        text  NOT NULL,
    ce_id                 text  NOT NULL,
    ce_source             text  NOT NULL,
    ce_type               text  NOT NULL,
    ce_subject            text  NOT NULL,
    ce_time               text  NOT NULL,
    "content-type"        text  NOT NULL,
    ce_espclass           text  NOT NULL,
    ce_espversion         text  NOT NULL,
    ce_espauthority       text  NOT NULL,
    ce_espactor           text  NOT NULL,
    ce_recordedtime       text  NOT NULL,
    ce_dataclassification text  NOT NULL,
    ce_dataschema         text  NOT NULL
);

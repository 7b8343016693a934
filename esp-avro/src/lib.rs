//! The Avro datum codec and schema resolution of esp.

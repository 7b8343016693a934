//! Governed enterprise events: contracts, envelopes and the wire format.

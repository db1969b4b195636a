//! Operating a hub with the NATS CLI alone.

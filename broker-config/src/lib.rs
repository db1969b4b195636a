//! Keys, accounts, permissions, streams and nats-server configuration for Atoll.

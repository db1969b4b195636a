//! The agent on a real API server.

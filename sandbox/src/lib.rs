//! Starts real local servers for Atoll's tests and demo.

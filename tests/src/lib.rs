//! End-to-end stories that drive the built atoll binary.

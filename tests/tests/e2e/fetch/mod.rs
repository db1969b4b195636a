//! Fetching charts.

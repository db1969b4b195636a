//! The Atoll agent: fetches, renders, stores, applies and heals one cluster's bundles.

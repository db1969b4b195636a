//! Sources that the hub follows in Git.

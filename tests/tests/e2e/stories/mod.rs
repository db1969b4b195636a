//! Atoll's promises, each told as a story.

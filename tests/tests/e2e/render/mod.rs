//! Rendering, compared with Helm.

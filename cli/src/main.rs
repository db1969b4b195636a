//! Delivers Helm charts, kustomizations and manifests to fleets of Kubernetes clusters over NATS.
fn main() {}

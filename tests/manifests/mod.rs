//! What is particular to manifests.

//! Loads and checks the manifests of engine, and compiles them into a graph.

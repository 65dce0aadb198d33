//! Runs the graph of jobs of engine.

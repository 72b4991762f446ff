//! The ways in to a long-running host.

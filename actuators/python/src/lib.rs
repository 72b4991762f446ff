//! A persistent CPython with exact checkpoints, and the jail that it runs in.

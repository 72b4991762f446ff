//! One node model and one target resolver, for every surface.

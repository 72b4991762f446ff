//! Pages and clients that stay open, whose writes are held until they are approved.

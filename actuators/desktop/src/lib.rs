//! Accessibility and input on the desktop.

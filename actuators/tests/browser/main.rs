//! The browser module against a real Chromium.

mod lifetime;
mod navigation;
mod observing;
mod secrets;
mod site;
mod steps;
mod targets;

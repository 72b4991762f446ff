//! How long a page has made no request.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub struct Activity(Mutex<State>);

struct State {
    reading: usize,
    last: Instant,
}

/// A read that is under way until this is dropped.
pub struct Reading<'a>(&'a Activity);

impl Default for Activity {
    fn default() -> Self {
        Self(State { reading: 0, last: Instant::now() }.into())
    }
}

impl Activity {
    pub fn idle(&self) -> Duration {
        let state = self.0.lock();
        if state.reading > 0 { Duration::ZERO } else { state.last.elapsed() }
    }

    pub fn touch(&self) {
        self.0.lock().last = Instant::now();
    }

    pub fn read(&self) -> Reading<'_> {
        self.0.lock().reading += 1;
        Reading(self)
    }
}

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        *state = State { reading: state.reading - 1, last: Instant::now() };
    }
}

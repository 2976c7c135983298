//! How much a connection may have in flight: CUBIC, as in RFC 9438.
//!
//! smoltcp's own grows by one segment for each acknowledgment, however much that covers, and so
//! crawls against a receiver that merges segments.

use std::time::{Duration, Instant};

const INITIAL_SEGMENTS: f64 = 10.0;
const C: f64 = 0.4;
const BETA: f64 = 0.7;
const ALPHA: f64 = 3.0 * (1.0 - BETA) / (1.0 + BETA);

/// All windows are in segments.
pub struct Cubic {
    window: f64,
    threshold: f64,
    /// The window before the last loss.
    before_loss: f64,
    /// What Reno would have by now.
    reno: f64,
    /// How long the window has been the limit since the last loss.
    elapsed: Duration,
    last_growth: Option<Instant>,
}

impl Cubic {
    pub fn new() -> Self {
        Self {
            window: INITIAL_SEGMENTS,
            threshold: f64::INFINITY,
            before_loss: 0.0,
            reno: 0.0,
            elapsed: Duration::ZERO,
            last_growth: None,
        }
    }

    pub fn segments(&self) -> usize {
        self.window as usize
    }

    pub fn is_in_slow_start(&self) -> bool {
        self.window < self.threshold
    }

    /// So many segments were delivered while the window was the limit.
    pub fn grow(&mut self, segments: f64, round_trip: Duration, now: Instant) {
        if self.is_in_slow_start() {
            self.window = self.threshold.min(self.window + segments);
            return;
        }
        // A pause does not count as time in which the path was tried.
        let since = self.last_growth.replace(now).map(|last| now - last);
        self.elapsed += since.unwrap_or_default().min(2 * round_trip);
        let alpha = if self.reno < self.before_loss {
            ALPHA
        } else {
            1.0
        };
        self.reno += alpha * segments / self.window;
        let k = (self.before_loss * (1.0 - BETA) / C).cbrt();
        let cubic = C * ((self.elapsed + round_trip).as_secs_f64() - k).powi(3) + self.before_loss;
        let gap = cubic.clamp(self.window, 1.5 * self.window) - self.window;
        self.window = self
            .reno
            .max(self.window + gap * (segments / self.window).min(1.0));
    }

    pub fn on_loss(&mut self) {
        self.before_loss = self.window;
        self.threshold = (BETA * self.window).max(2.0);
        (self.window, self.reno) = (self.threshold, self.threshold);
        (self.elapsed, self.last_growth) = (Duration::ZERO, None);
    }

    /// Starts again from one segment. The loss has been reported.
    pub fn on_timeout(&mut self) {
        self.window = 1.0;
    }
}

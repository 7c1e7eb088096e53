//! A line on the terminal that says what a slow command is doing.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use crate::model::text;

/// The line on show, which other output has to get past.
static SHOWN: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Drawn on standard error, if that is a terminal, and wiped when it is dropped.
#[must_use]
pub struct Progress(ProgressBar);

impl Progress {
    pub fn start(activity: &str) -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_spinner());
        let progress = Self(ProgressBar::new_spinner().with_style(style));
        if !progress.0.is_hidden() {
            progress.describe(activity);
            progress.0.enable_steady_tick(Duration::from_millis(100));
            *SHOWN.lock() = Some(progress.0.clone());
        }
        progress
    }

    pub fn describe(&self, activity: &str) {
        self.0.set_message(text::one_line(activity).into_owned());
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        *SHOWN.lock() = None;
        self.0.finish_and_clear();
    }
}

/// Takes the line away while `print` runs.
pub fn make_way(print: impl FnOnce()) {
    let shown = SHOWN.lock().clone();
    match shown {
        Some(line) => line.suspend(print),
        None => print(),
    }
}

//! Progress for a job that is made of many smaller ones, each of which counts from 0 to 1.

use std::sync::{Arc, Mutex, PoisonError};

use tn::{NetworkOptions, Progress, Resources};

use crate::Result;

/// One stretch of a job's progress. It is for the thread that started the job.
#[derive(Clone)]
pub(crate) struct Meter {
    watcher: Arc<Mutex<Watcher>>,
    quiet_options: NetworkOptions,
    start: f64,
    length: f64,
}

/// What all stretches of a job share.
struct Watcher {
    /// Calls the user's callback, at most ten times a second.
    resources: Resources,
    /// The highest fraction so far. No report falls below it.
    done: f64,
}

impl Meter {
    /// The whole of a job, whose smaller jobs may each hold `memory_limit` bytes.
    pub(crate) fn new(options: &NetworkOptions, memory_limit: u64) -> Result<Self> {
        let watcher = Watcher { resources: Resources::new(options)?, done: 0.0 };
        let quiet_options = watcher.resources.quiet_options().memory_limit(memory_limit);
        Ok(Self { watcher: Arc::new(Mutex::new(watcher)), quiet_options, start: 0.0, length: 1.0 })
    }

    /// Reports that this part of the stretch is done, and fails if the job was cancelled.
    pub(super) fn report(&self, fraction: f64) -> Result<()> {
        let mut watcher = self.watcher.lock().unwrap_or_else(PoisonError::into_inner);
        let Watcher { resources, done } = &mut *watcher;
        *done = done.max(self.start + self.length * fraction).min(1.0);
        Ok(resources.report(*done)?)
    }

    /// A stretch that makes no headway. Its reports only give the callback its chance to cancel.
    pub(super) fn paused(&self) -> Self {
        Self { length: 0.0, ..self.clone() }
    }

    /// Options with the job's device and cancel flag, which report nothing.
    pub(super) fn quiet_options(&self) -> NetworkOptions {
        self.quiet_options.clone()
    }

    /// Options whose progress from 0 to 1 fills this stretch.
    pub(super) fn options(&self) -> NetworkOptions {
        let meter = self.clone();
        self.quiet_options().progress(move |progress| {
            // A cancel is not lost here: the smaller job sees the same flag.
            let _ = meter.report(if let Progress::Run(run) = progress { run.fraction } else { 0.0 });
        })
    }

    /// Divides the stretch among smaller jobs, whose weights add up to `total`.
    pub(super) fn shares(&self, total: f64) -> Shares {
        Shares { last: self.paused(), unit: self.length / total.max(f64::MIN_POSITIVE) }
    }
}

/// Hands out the stretches of a [`Meter`], one after another.
pub(super) struct Shares {
    last: Meter,
    /// The length of a stretch of weight 1.
    unit: f64,
}

impl Shares {
    /// Reports that the stretches so far are done, and returns the next.
    pub(super) fn next(&mut self, weight: f64) -> Result<Meter> {
        self.last.report(1.0)?;
        self.last.start += self.last.length;
        self.last.length = weight * self.unit;
        Ok(self.last.clone())
    }
}

//! Long calls: they run without the GIL, log to `logging`, report progress and stop on Ctrl-C.

use std::fmt::{self, Write};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use tn::backend::{Allocator, Buffer};
use tn::{NetworkOptions, Progress};
use tracing::field::Field;
use tracing::subscriber::Interest;
use tracing::{Dispatch, Event, Level, Metadata, Subscriber, span};

use crate::array;
use crate::error::{Error, Result};

/// The Python side of a long call. Clones share it.
#[derive(Clone)]
pub(crate) struct Watch(Arc<Shared>);

struct Shared {
    logger: Py<PyAny>,
    /// The logger's level when the call began, so that silent events need no GIL.
    level: AtomicI32,
    progress: Option<Py<PyAny>>,
    cancel: Arc<AtomicBool>,
    /// What a signal handler or a callback raised.
    raised: Mutex<Option<PyErr>>,
    /// The finished part of a run in batches. It overrides the library's reports, which cover one batch.
    batches_done: Mutex<Option<f64>>,
}

/// The logger named `tn`.
fn default_logger(py: Python<'_>) -> PyResult<&Py<PyAny>> {
    static DEFAULT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    DEFAULT.get_or_try_init(py, || Ok(py.import("logging")?.call_method1("getLogger", ("tn",))?.unbind()))
}

impl Watch {
    /// Whether the default logger takes the events of a search, which are at the level `INFO`.
    pub(crate) fn logs_plans(py: Python<'_>) -> PyResult<bool> {
        default_logger(py)?
            .call_method1(py, intern!(py, "isEnabledFor"), (python_level(Level::INFO),))?
            .extract(py)
    }

    pub(crate) fn new(
        py: Python<'_>,
        logger: Option<Py<PyAny>>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let logger = match logger {
            Some(logger) => logger,
            None => default_logger(py)?.clone_ref(py),
        };
        let (level, cancel, raised, batches_done) = Default::default();
        Ok(Self(Arc::new(Shared { logger, level, progress, cancel, raised, batches_done })))
    }

    /// Options that report to this watch.
    pub(crate) fn options(&self) -> NetworkOptions {
        let watch = self.clone();
        let options = NetworkOptions::new().progress(move |progress| watch.report(progress));
        options.logger(self.logger()).cancel(Arc::clone(&self.0.cancel))
    }

    pub(crate) fn logger(&self) -> Dispatch {
        Dispatch::new(self.clone())
    }

    pub(crate) fn cancel(&self) -> &AtomicBool {
        &self.0.cancel
    }

    /// Runs `work` without the GIL. An exception raised meanwhile takes the place of its outcome.
    pub(crate) fn run<T: Send, E: Send + Into<Error>>(
        &self,
        py: Python<'_>,
        work: impl Send + FnOnce() -> std::result::Result<T, E>,
    ) -> Result<T> {
        let level = self.0.logger.call_method0(py, intern!(py, "getEffectiveLevel"))?.extract(py)?;
        self.0.level.store(level, Relaxed);
        self.0.cancel.store(false, Relaxed);
        let outcome = py.detach(work);
        *self.batches_done() = None;
        let raised = self.0.raised.lock().unwrap_or_else(PoisonError::into_inner).take();
        raised.map_or_else(|| outcome.map_err(Into::into), |error| Err(error.into()))
    }

    pub(crate) fn report(&self, progress: &Progress) {
        let state = match progress {
            Progress::Search(search) => Some(("search", search.fraction)),
            Progress::Run(run) => Some(("run", self.batches_done().unwrap_or(run.fraction))),
            _ => None,
        };
        self.tell(state);
    }

    /// Reports on a run in batches of slices.
    pub(crate) fn report_slices(&self, done: u64, total: u64) {
        let fraction = done as f64 / total as f64;
        *self.batches_done() = Some(fraction);
        self.tell(Some(("run", fraction)));
    }

    fn batches_done(&self) -> MutexGuard<'_, Option<f64>> {
        self.0.batches_done.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lets Python handle its signals, and passes the stage and the fraction done to the callback.
    fn tell(&self, state: Option<(&str, f64)>) {
        self.call(|py| {
            py.check_signals()?;
            self.0
                .progress
                .as_ref()
                .zip(state)
                .map(|(progress, state)| progress.call1(py, state))
                .transpose()?;
            Ok(())
        });
    }

    /// Calls into Python. An exception cancels the work, and is kept for its end.
    fn call<T>(&self, python: impl FnOnce(Python<'_>) -> PyResult<T>) -> Option<T> {
        let keep = |error| {
            self.0.raised.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
            self.0.cancel.store(true, Relaxed);
        };
        Python::try_attach(python)?.map_err(keep).ok()
    }

    /// Draws workspace from a function that returns an array of so many bytes.
    pub(crate) fn allocator(&self, allocate: Py<PyAny>) -> Arc<dyn Allocator> {
        Arc::new(PythonAllocator { watch: self.clone(), allocate })
    }
}

struct PythonAllocator {
    watch: Watch,
    allocate: Py<PyAny>,
}

impl Allocator for PythonAllocator {
    fn allocate(&self, bytes: usize) -> tn::backend::Result<Buffer> {
        let padded = bytes.saturating_add(array::ALIGNMENT);
        let buffer =
            self.watch.call(|py| array::workspace(self.allocate.bind(py).call1((padded,))?.cast_into()?));
        buffer.ok_or_else(|| tn::backend::Error::invalid("allocator", "it raised an exception"))
    }
}

/// The level in `logging`, which has no name below `DEBUG`.
fn python_level(level: Level) -> i32 {
    match level {
        Level::ERROR => 40,
        Level::WARN => 30,
        Level::INFO => 20,
        Level::DEBUG => 10,
        Level::TRACE => 5,
    }
}

impl Subscriber for Watch {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::sometimes()
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && python_level(*metadata.level()) >= self.0.level.load(Relaxed)
    }

    fn event(&self, event: &Event<'_>) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let written = match field.name() {
                "message" => write!(text, "{value:?}"),
                name => write!(text, " {name}={value:?}"),
            };
            written.expect("writing to a string cannot fail");
        });
        let level = python_level(*event.metadata().level());
        self.call(|py| self.0.logger.call_method1(py, "log", (level, text)).map(drop));
    }

    // No span is enabled, so the rest has nothing to record.
    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

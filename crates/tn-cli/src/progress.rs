//! Progress bars on a terminal's standard error, and Ctrl-C.

use std::sync::Arc;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{FormattedDuration, ProgressBar, ProgressStyle};
use signal_hook::consts::SIGINT;
use tn::Progress;

/// Work that ends sooner shows no bar.
const QUIET_TIME: Duration = Duration::from_millis(300);
/// The positions of a bar: fine enough for the time left of a run of days.
const POSITIONS: f64 = 1e9;
const SEARCH_STYLE: &str = "searching   {bar:30} {elapsed}  {msg}";
const LOOP_STYLE: &str = "working     {bar:30} {elapsed}  {msg}{prefix}";
const RUN_STYLE: &str = "contracting {bar:30} {msg}{prefix}";

/// One bar at a time, shown once its work has lasted a moment.
#[derive(Clone, Default)]
pub(crate) struct Bar(Arc<Mutex<Option<State>>>);

struct State {
    start: Instant,
    /// The style of the latest report. Another style starts another bar.
    template: &'static str,
    /// The bar, and the time and the fraction at which it appeared.
    shown: Option<(ProgressBar, Instant, f64)>,
}

impl Bar {
    /// Shows the progress that is reported while `work` runs.
    pub(crate) fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        self.replace(Some(State { start: Instant::now(), template: "", shown: None }));
        let outcome = work();
        self.replace(None);
        outcome
    }

    fn replace(&self, state: Option<State>) {
        let old = self.0.lock().ok().and_then(|mut held| std::mem::replace(&mut *held, state));
        old.and_then(|old| old.shown).inspect(|shown| shown.0.finish_and_clear());
    }

    /// Takes a report from the library. A sliced run reports through [`slices`](Self::slices).
    pub(crate) fn report(&self, progress: &Progress) {
        match progress {
            Progress::Search(search) => self.show(SEARCH_STYLE, search.fraction, || {
                format!("best 2^{:.2} multiply-adds (Ctrl-C keeps it)", search.log2_cost)
            }),
            Progress::Run(run) if run.num_slices == 1 => {
                self.show(RUN_STYLE, run.fraction, || format!("{:.0}%", run.fraction * 100.0));
            }
            _ => {}
        }
    }

    /// Takes a report from a job that runs many networks or none. Ctrl-C ends such a job, also during a search.
    pub(crate) fn report_loop(&self, progress: &Progress) {
        match progress {
            Progress::Search(search) => self.show(SEARCH_STYLE, search.fraction, || {
                format!("best 2^{:.2} multiply-adds", search.log2_cost)
            }),
            Progress::Run(run) => {
                self.show(LOOP_STYLE, run.fraction, || format!("{:.0}%", run.fraction * 100.0))
            }
            _ => {}
        }
    }

    pub(crate) fn slices(&self, done: u64, total: u64) {
        self.show(RUN_STYLE, done as f64 / total as f64, || format!("{done} of {total} slices"));
    }

    fn show(&self, template: &'static str, fraction: f64, message: impl FnOnce() -> String) {
        let Ok(mut held) = self.0.lock() else { return };
        let Some(state) = held.as_mut().filter(|state| state.start.elapsed() >= QUIET_TIME) else { return };
        let position = (fraction * POSITIONS) as u64;
        if std::mem::replace(&mut state.template, template) != template {
            state.shown.take().inspect(|shown| shown.0.finish_and_clear());
        }
        let (bar, since, from) = state.shown.get_or_insert_with(|| {
            let style = ProgressStyle::with_template(template).expect("the templates are well formed");
            let bar = ProgressBar::new(POSITIONS as u64).with_style(style).with_position(position);
            (bar.with_elapsed(state.start.elapsed()), Instant::now(), fraction)
        });
        // Slices that a checkpoint supplied say nothing about the speed, so only those since count.
        let left = since.elapsed().as_secs_f64() * (1.0 - fraction) / (fraction - *from);
        if let Ok(left) = Duration::try_from_secs_f64(left) {
            bar.set_prefix(format!(", {} left", FormattedDuration(left)));
        }
        bar.set_message(message());
        bar.set_position(position);
    }
}

/// Ctrl-C: it ends a search, which keeps its best plan, and at any other time the program.
pub(crate) struct Interrupt {
    cancel: Arc<AtomicBool>,
    fatal: Arc<AtomicBool>,
}

impl Interrupt {
    pub(crate) fn install() -> Result<Self> {
        let (cancel, fatal) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(true)));
        signal_hook::flag::register_conditional_default(SIGINT, fatal.clone())?;
        signal_hook::flag::register(SIGINT, cancel.clone())?;
        Ok(Self { cancel, fatal })
    }

    /// The flag that Ctrl-C sets during a search.
    pub(crate) fn flag(&self) -> Arc<AtomicBool> {
        self.cancel.clone()
    }

    pub(crate) fn during_search<T>(&self, search: impl FnOnce() -> T) -> T {
        self.fatal.store(false, Ordering::SeqCst);
        let outcome = search();
        self.fatal.store(true, Ordering::SeqCst);
        if self.cancel.swap(false, Ordering::SeqCst) {
            crate::output::note("search interrupted; keeping the best plan so far");
        }
        outcome
    }
}

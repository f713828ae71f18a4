//! What the caller knows about the data and the device, as plain numbers and callbacks.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use crate::cost::Count;
use crate::{Error, Plan, Result, Structure};

/// How fast a device runs. A step takes `max(flops / flops_per_second, bytes / bytes_per_second) +
/// seconds_per_step`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Rates {
    /// Real floating-point operations per second in a large product, in the data's precision.
    pub flops_per_second: f64,
    /// Bytes read plus bytes written per second.
    pub bytes_per_second: f64,
    /// The fixed time of one step.
    pub seconds_per_step: f64,
}

impl Rates {
    /// Rates from their three figures.
    pub fn new(flops_per_second: f64, bytes_per_second: f64, seconds_per_step: f64) -> Self {
        Self { flops_per_second, bytes_per_second, seconds_per_step }
    }
}

/// Two cores of a recent processor in double precision.
impl Default for Rates {
    fn default() -> Self {
        Self::new(90e9, 25e9, 100e-9)
    }
}

/// The state of a running search.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The time since the search began.
    pub elapsed: Duration,
    /// The part of the budget that is spent, from 0 to 1; an estimate where the budget is `smart`.
    pub fraction: f64,
    /// Samples finished.
    pub samples: usize,
    /// log2 of the multiply-adds of the best plan so far.
    pub log2_cost: f64,
}

/// The surroundings of a search. Its callbacks run only on the thread that called
/// [`optimize`](crate::optimize).
///
/// The default is for planning alone: real double precision, no device and no memory limit.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub(crate) element_size: usize,
    pub(crate) complex: bool,
    pub(crate) rates: Option<Rates>,
    pub(crate) memory_limit: Option<u64>,
    peak_bytes: Option<&'a PeakBytes<'a>>,
    pub(crate) progress: Option<&'a dyn Fn(&Progress)>,
    pub(crate) cancel: Option<&'a AtomicBool>,
}

type PeakBytes<'a> = dyn Fn(&Plan) -> Option<u64> + 'a;

/// A plan past this many bytes is not shown to the caller, whose integers it might overflow.
const MAX_SCHEDULED_BYTES: f64 = (1_u64 << 56) as f64;

/// A schedule may need less than the live intermediates, by fusing steps, but not this many times less.
const HOPELESS: f64 = 4.0;
/// What it takes `tn` to schedule and prepare one step, as measured on Zen 3 for gates on a state.
const SCHEDULING_TIME: Duration = Duration::from_micros(20);

impl Default for Context<'_> {
    fn default() -> Self {
        Self {
            element_size: size_of::<f64>(),
            complex: false,
            rates: None,
            memory_limit: None,
            peak_bytes: None,
            progress: None,
            cancel: None,
        }
    }
}

impl<'a> Context<'a> {
    /// The default context.
    pub fn new() -> Self {
        Self::default()
    }

    /// The bytes of one element (both parts, if complex), and whether it is complex.
    #[must_use]
    pub fn element(self, size: usize, complex: bool) -> Self {
        Self { element_size: size, complex, ..self }
    }

    /// The rates of the device that will run the plan. They make time the default cost function.
    #[must_use]
    pub fn rates(self, rates: Rates) -> Self {
        Self { rates: Some(rates), ..self }
    }

    /// A bound on the plan's peak bytes.
    #[must_use]
    pub fn memory_limit(self, bytes: u64) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// The exact peak bytes of running a candidate plan. It is asked once if the first candidate fits, and a
    /// few times otherwise. Without it, or where it answers `None`, the peak is that of the live
    /// intermediates and the result.
    #[must_use]
    pub fn peak_bytes(self, peak_bytes: &'a (dyn Fn(&Plan) -> Option<u64> + 'a)) -> Self {
        Self { peak_bytes: Some(peak_bytes), ..self }
    }

    /// Called about ten times a second while a long search runs.
    #[must_use]
    pub fn progress(self, progress: &'a dyn Fn(&Progress)) -> Self {
        Self { progress: Some(progress), ..self }
    }

    /// Once this flag is set, the search returns its best plan so far.
    #[must_use]
    pub fn cancel(self, flag: &'a AtomicBool) -> Self {
        Self { cancel: Some(flag), ..self }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let Rates { flops_per_second, bytes_per_second, seconds_per_step } = self.rates.unwrap_or_default();
        let positive = |rate: f64| rate > 0.0 && rate.is_finite();
        if !(positive(flops_per_second) && positive(bytes_per_second) && positive(seconds_per_step + 1e-30)) {
            return Err(Error::option("rates", "they must be finite and positive"));
        }
        if self.element_size == 0 {
            return Err(Error::option("element size", "it must be at least 1 byte"));
        }
        Ok(())
    }

    /// Real operations in one multiply-add.
    pub(crate) fn flops_per_multiply_add(&self) -> f64 {
        if self.complex { 8.0 } else { 2.0 }
    }

    pub(crate) fn result_bytes(&self, structure: &Structure) -> f64 {
        Count::of(structure.output(), structure.extents()).value * self.element_size as f64
    }

    /// The bytes of the live intermediates and the result.
    pub(crate) fn counted_bytes(&self, plan: &Plan) -> f64 {
        plan.peak_elements() * self.element_size as f64
    }

    /// Whether the caller has a count of its own, which a plan with this many slices is beyond.
    pub(crate) fn is_beyond_caller(&self, plan: &Plan) -> bool {
        self.peak_bytes.is_some() && plan.num_slices().is_none()
    }

    /// About how long the caller takes to give the peak of one plan of this network.
    pub(crate) fn time_to_ask(&self, structure: &Structure) -> Duration {
        let steps = if self.peak_bytes.is_some() { structure.num_operands() } else { 0 };
        SCHEDULING_TIME.mul_f64(steps as f64)
    }

    pub(crate) fn peak_of(&self, plan: &Plan) -> f64 {
        self.peak_within(plan, f64::INFINITY).unwrap_or(f64::INFINITY)
    }

    /// The plan's peak bytes if they are at most `limit`. The caller is not asked about a hopeless plan.
    pub(crate) fn peak_within(&self, plan: &Plan, limit: f64) -> Option<f64> {
        let counted = self.counted_bytes(plan);
        let result = self.result_bytes(plan.structure()).min(limit);
        let worth_asking = counted < MAX_SCHEDULED_BYTES && counted - result <= HOPELESS * (limit - result);
        let exact = self.peak_bytes.filter(|_| worth_asking).and_then(|peak| peak(plan));
        Some(exact.map_or(counted, |bytes| bytes as f64)).filter(|&bytes| bytes <= limit)
    }

    /// The running time of all slices at the device's rates.
    pub(crate) fn seconds_of(&self, plan: &Plan) -> f64 {
        let (rates, counts) = (self.rates.unwrap_or_default(), plan.counts());
        let mut seconds = 0.0;
        let results = plan.structure().num_operands()..;
        for ((&[a, b], work), result) in plan.pairs().iter().zip(&counts.works).zip(results) {
            let flops = work.value * self.flops_per_multiply_add();
            let bytes = (counts.read(a) + counts.read(b) + counts.written(result)) * self.element_size as f64;
            seconds +=
                (flops / rates.flops_per_second).max(bytes / rates.bytes_per_second) + rates.seconds_per_step;
        }
        if seconds == 0.0 { 0.0 } else { seconds * Count::product(plan.pieces()).value }
    }
}

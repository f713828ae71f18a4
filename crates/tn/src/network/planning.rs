//! The search for a plan, with the executor's own figure for peak memory.

use std::cell::RefCell;

use tn_backend::DType;
use tn_plan::{Context, OptimizerInfo, OptimizerOptions, Plan, Slicing, Structure};

use super::planned::Planned;
use crate::exec::{Call, CallSpec, Setting, may_share_rows};
use crate::{Device, Executable, NetworkOptions, Progress, Result};

/// A plan with more slices, which leaves room for a thread each, must bring the modelled time below this share.
const WORTH_MORE_SLICES: f64 = 0.85;

/// Plans a network that has no data yet, for packed operands of type `dtype`.
///
/// A [`Network`](crate::Network) with the same `network` options can run the plan within their memory
/// limit. With slicing off and no limit given, the plan comes back whatever its size.
///
/// ```
/// use tn::plan::Expression;
/// use tn::{DType, NetworkOptions, OptimizerOptions};
///
/// let structure = Expression::parse("ij,jk,kl->il")?.bind(&[[100, 2], [2, 100], [100, 2]])?;
/// let info = tn::contract_path(&structure, DType::F64, &NetworkOptions::new(), &OptimizerOptions::new())?;
/// assert_eq!(info.path(), [[1, 2], [0, 1]]);
/// # Ok::<(), tn::Error>(())
/// ```
pub fn contract_path(
    structure: &Structure,
    dtype: DType,
    network: &NetworkOptions,
    options: &OptimizerOptions,
) -> Result<OptimizerInfo> {
    let settings = Setting::all(dtype, &Device::default(), network)?;
    let search = Search { structure, settings: &settings, watch: network };
    let mut options = options.clone();
    options.cost_function.get_or_insert(tn_plan::CostFunction::Flops);
    let is_unsliced = matches!(&options.slicing, Slicing::Search(slicer) if slicer.disable_slicing);
    if is_unsliced && network.memory_limit.is_none() {
        return Ok(search.within(None, &[], &options)?.info);
    }
    Ok(search.for_specs(&[CallSpec::without_data(structure, &settings[0])?], &options)?.info)
}

/// What a search needs beside its own options.
pub(crate) struct Search<'s> {
    pub structure: &'s Structure,
    /// One for each device. Plans are compiled for the first.
    pub settings: &'s [Setting],
    /// The logger, the progress callback and the cancel flag.
    pub watch: &'s NetworkOptions,
}

impl Search<'_> {
    /// Plans for a call. With `and_gradients`, a call for the result also leaves room for the
    /// gradients of any marked operands.
    pub(super) fn for_call(
        &self,
        call: &Call<'_>,
        and_gradients: bool,
        options: &OptimizerOptions,
    ) -> Result<Planned> {
        let setting = &self.settings[0];
        setting.check_call(self.structure, call)?;
        let mut specs = vec![CallSpec::new(self.structure, setting, call, None)?];
        if and_gradients
            && call.cotangent.is_none()
            && call.operands.iter().any(|operand| operand.requires_gradient)
        {
            specs.push(CallSpec::of_gradients_after(self.structure, setting, call)?);
        }
        self.for_specs(&specs, options)
    }

    /// The plan of [`for_specs`](Self::for_specs), for a caller who compiles it in its own way.
    pub(crate) fn info_for(&self, specs: &[CallSpec], options: &OptimizerOptions) -> Result<OptimizerInfo> {
        Ok(self.for_specs(specs, options)?.info)
    }

    /// Finds a plan along which each of these calls keeps the memory limit.
    fn for_specs(&self, specs: &[CallSpec], options: &OptimizerOptions) -> Result<Planned> {
        let limit = self.settings.iter().map(|setting| setting.limit).min().expect("there is a device");
        let planned = self.within(Some(limit), specs, options)?;
        let may_slice = matches!(&options.slicing, Slicing::Search(slicer) if !slicer.disable_slicing);
        let finer = planned.first().filter(|first| may_slice && first.lacks_workers());
        let finer = finer.and_then(|first| self.with_room_for_threads(first, limit, specs, options));
        Ok(match finer {
            Some(mut finer) => {
                finer.info.samples = planned.info.samples;
                finer
            }
            None => planned,
        })
    }

    /// The same path, sliced until every thread has room for a slice of its own, if that is faster.
    fn with_room_for_threads(
        &self,
        coarse: &Executable,
        limit: u64,
        specs: &[CallSpec],
        options: &OptimizerOptions,
    ) -> Option<Planned> {
        let options = options.clone().path(coarse.plan().path());
        let finer = self.within(Some(limit / coarse.device().threads() as u64), specs, &options).ok()?;
        (finer.first()?.slice_seconds() < WORTH_MORE_SLICES * coarse.slice_seconds()).then_some(finer)
    }

    /// Finds a plan along which each call needs at most `limit` bytes if its slices run one at a time.
    fn within(&self, limit: Option<u64>, specs: &[CallSpec], options: &OptimizerOptions) -> Result<Planned> {
        let _logging = self.watch.logging();
        let setting = &self.settings[0];
        let compile = |plan: &Plan| -> Option<Vec<Executable>> {
            specs.iter().map(|spec| Executable::compile(plan, setting, spec.clone()).ok()).collect()
        };
        // The last candidate is most often the winner, and is then not compiled again.
        let last = RefCell::new(Vec::new());
        let least_bytes = |plan: &Plan| {
            last.take();
            *last.borrow_mut() = compile(plan)?;
            last.borrow().iter().map(Executable::least_bytes).max()
        };
        let report = |search: &tn_plan::Progress| {
            self.watch.progress.iter().for_each(|progress| progress(&Progress::Search(*search)))
        };
        let element = setting.compute;
        let mut context = Context::new().element(element.size(), element.is_complex());
        context = context.rates(setting.rates()).progress(&report);
        if let Some(limit) = limit {
            context = context.memory_limit(limit).peak_bytes(&least_bytes);
        }
        if let Some(flag) = &self.watch.cancel {
            context = context.cancel(flag);
        }
        let mut options = options.clone();
        if setting.device.is_host() {
            options.threads.get_or_insert(setting.device.threads());
        }
        let mut structure = self.structure.clone();
        if !specs.iter().all(|spec| may_share_rows(&structure, spec, setting)) {
            structure = structure.without_shared_rows();
        }
        let mut info = tn_plan::optimize(&structure, &options, &context)?;

        let mut executables = last.take();
        if executables.first().is_none_or(|first| *first.plan() != info.plan) {
            // A plan that cannot be compiled is still worth showing. A run of it will give the error.
            executables = compile(&info.plan).unwrap_or_default();
        }
        if let Some(peak) = executables.iter().map(Executable::peak_bytes).max() {
            info.peak_bytes = peak as f64;
        }
        tracing::info!(target: "tn", log2_cost = info.log2_cost, slices = info.num_slices, peak_bytes = info.peak_bytes, "planned");
        Ok(Planned::new(info, executables))
    }
}

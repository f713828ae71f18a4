//! A plan, and the executables that have been compiled from it.

use std::sync::Arc;

use tn_backend::Layout;
use tn_plan::OptimizerInfo;

use crate::exec::{Call, CallSpec, Setting};
use crate::{Executable, Result, TensorViewMut};

/// So many executables are kept for each device, such as a result's and its gradients'. More of them
/// take more memory, but spare compiling again when the strides or the task change back.
const KEPT_EXECUTABLES: usize = 4;

#[derive(Clone)]
pub(super) struct Planned {
    pub info: OptimizerInfo,
    /// The most recently used comes first.
    executables: Vec<Arc<Executable>>,
}

impl Planned {
    pub(super) fn new(info: OptimizerInfo, executables: Vec<Executable>) -> Self {
        Self { info, executables: executables.into_iter().map(Arc::new).collect() }
    }

    pub(super) fn first(&self) -> Option<&Executable> {
        self.executables.first().map(|first| &**first)
    }

    /// The executable for a call, if it has been compiled.
    pub(super) fn find(
        &self,
        setting: &Setting,
        call: &Call<'_>,
        destination: Option<&Layout>,
    ) -> Option<&Arc<Executable>> {
        self.executables.iter().find(|known| known.fits(setting, call, destination))
    }

    /// The executable for a call, which is compiled if it has not been.
    pub(super) fn executable(
        &mut self,
        setting: &Setting,
        call: &Call<'_>,
        destination: Option<&Layout>,
    ) -> Result<Arc<Executable>> {
        match self.executables.iter().position(|known| known.fits(setting, call, destination)) {
            Some(position) => self.executables[..=position].rotate_right(1),
            None => {
                let spec = CallSpec::new(self.info.plan.structure(), setting, call, destination)?;
                self.executables.insert(0, Arc::new(Executable::compile(&self.info.plan, setting, spec)?));
                let mut on_this_device = 0;
                self.executables.retain(|known| {
                    on_this_device += usize::from(*known.device() == setting.device);
                    *known.device() != setting.device || on_this_device <= KEPT_EXECUTABLES
                });
            }
        }
        Ok(Arc::clone(&self.executables[0]))
    }

    /// The executable whose steps write the result straight into `out`, if steps can.
    pub(super) fn writer_of(
        &mut self,
        out: &TensorViewMut<'_>,
        setting: &Setting,
        call: &Call<'_>,
    ) -> Result<Option<Arc<Executable>>> {
        let is_direct = setting.writes_directly(&self.info.plan, out)?;
        is_direct.then(|| self.executable(setting, call, Some(out.layout()))).transpose()
    }

    /// Has `new` serve the calls that `old` did.
    pub(super) fn replace(&mut self, old: &Arc<Executable>, new: Executable) {
        self.executables.retain(|known| !Arc::ptr_eq(known, old));
        self.executables.insert(0, Arc::new(new));
    }
}

//! What the options give to a job that is a loop of its own, rather than one contraction.

use std::mem;
use std::sync::{Mutex, PoisonError};

use super::{Monitor, NetworkOptions};
use crate::{Device, Error, Result};

/// The device, the memory limit and the watchers that some [`NetworkOptions`] stand for.
///
/// A job such as a sweep over a matrix product state does much of its work between contractions. With this, that
/// work runs on the same threads, keeps to the same limit, and can be watched and cancelled in the same way.
///
/// ```
/// use tn::{NetworkOptions, Resources};
///
/// let mut resources = Resources::new(&NetworkOptions::new())?;
/// let mut squares = [0; 4];
/// resources.for_each(&mut squares, |index, square| {
///     *square = index * index;
///     Ok::<(), tn::Error>(())
/// })?;
/// resources.report(1.0)?;
/// assert_eq!(squares, [0, 1, 4, 9]);
/// # Ok::<(), tn::Error>(())
/// ```
pub struct Resources {
    device: Device,
    memory_limit: u64,
    options: NetworkOptions,
    monitor: Monitor,
}

impl Resources {
    /// Opens the first device of `options`, or else takes the default one.
    pub fn new(options: &NetworkOptions) -> Result<Self> {
        let device = options.devices(&Device::default())?.swap_remove(0);
        let memory_limit = options.limit_on(&device);
        Ok(Self { device, memory_limit, options: options.clone(), monitor: Monitor::new(options, 0..1, 1) })
    }

    /// The device that does the work.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The bytes that the job may hold at once.
    pub fn memory_limit(&self) -> u64 {
        self.memory_limit
    }

    /// The options for one of the job's contractions: they have its device and its cancel flag, but report no
    /// progress of their own. They may be used on any thread.
    pub fn quiet_options(&self) -> NetworkOptions {
        self.options.for_other_threads().handle(&self.device)
    }

    /// The error of a contraction that had only a part of the job's memory, in terms of the job's own limit. The
    /// rest counts as needed too. Any other error stays as it is.
    pub fn restate(&self, mut error: Error) -> Error {
        let rest = |part: &mut u64| self.memory_limit.saturating_sub(mem::replace(part, self.memory_limit));
        match &mut error {
            Error::Plan(tn_plan::Error::MemoryLimit { limit, least, .. }) => *least += rest(limit) as f64,
            Error::PlanTooLarge { needed, limit } | Error::ExactTooLarge { needed, limit } => {
                *needed = needed.saturating_add(rest(limit));
            }
            _ => {}
        }
        error
    }

    /// Reports that this part of the job is done, from 0 to 1, and fails if the job was cancelled.
    ///
    /// It is cheap, so call it often, from the thread that started the job. The callback may cancel in its turn.
    pub fn report(&mut self, fraction: f64) -> Result<()> {
        if !self.device.is_host() && self.monitor.is_due() {
            // What the job has only queued is not yet done.
            self.device.sync()?;
        }
        self.monitor.check(Some(0), fraction)
    }

    /// Calls `work` with each item and its index, on the device's host threads if it has any, and returns the error
    /// of the first item that failed. Work that `work` gives to the device stays on the thread of its item.
    pub fn for_each<T: Send, E: Send + From<Error>>(
        &self,
        items: &mut [T],
        work: impl Fn(usize, &mut T) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let backend = self.device.backend();
        if items.len() < 2 || backend.run_tasks(0, &|_| {}).is_err() {
            return items.iter_mut().enumerate().try_for_each(|(index, item)| work(index, item));
        }
        let slots: Vec<_> = items.iter_mut().map(|item| Mutex::new((item, Ok(())))).collect();
        let task = |index: usize| {
            let (item, outcome) = &mut *slots[index].lock().unwrap_or_else(PoisonError::into_inner);
            *outcome = work(index, item);
        };
        backend.run_tasks(slots.len(), &task).map_err(Error::from)?;
        slots.into_iter().try_for_each(|slot| slot.into_inner().unwrap_or_else(PoisonError::into_inner).1)
    }
}

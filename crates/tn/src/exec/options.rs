//! Where a network runs, in what precision and within what memory.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tn_backend::{Allocator, DType, Semiring};
use tn_plan::MemoryLimit;

use super::monitor::{Callback, Progress};
use crate::{Device, Error, ErrorKind, Result};

/// The precision of a network's arithmetic. It is real or complex as the data is, and the result
/// keeps the data's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ComputeType {
    /// Single precision, with the factors of products rounded to TF32. Only some GPUs have it.
    Tf32,
    /// Single precision.
    Float32,
    /// Double precision.
    Float64,
}

/// When a call that contracts returns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Blocking {
    /// Once the result is there.
    #[default]
    Always,
    /// As soon as the work is queued, if the operands are on a GPU. An error in it then surfaces at
    /// the next read or [`Device::sync`].
    Auto,
}

/// A device by its GPU ordinal, or by a name such as `simd`, `cpu` or `cuda:1`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceId(String);

impl From<usize> for DeviceId {
    fn from(ordinal: usize) -> Self {
        Self(format!("cuda:{ordinal}"))
    }
}

impl From<&str> for DeviceId {
    fn from(name: &str) -> Self {
        Self(name.to_owned())
    }
}

/// The options of a [`Network`](crate::Network).
#[derive(Clone, Default)]
#[must_use]
pub struct NetworkOptions {
    pub(crate) compute_type: Option<ComputeType>,
    pub(crate) semiring: Semiring,
    device_id: Option<DeviceId>,
    handles: Vec<Device>,
    logger: Option<tracing::Dispatch>,
    pub(crate) memory_limit: Option<MemoryLimit>,
    pub(crate) blocking: Blocking,
    pub(crate) allocator: Option<Arc<dyn Allocator>>,
    pub(crate) progress: Option<Arc<Callback>>,
    pub(crate) cancel: Option<Arc<AtomicBool>>,
}

impl NetworkOptions {
    /// The defaults: the operands' device and precision, 80% of the device's memory, blocking calls.
    pub fn new() -> Self {
        Self::default()
    }

    /// Computes in this precision, not the data's.
    pub fn compute_type(self, compute_type: ComputeType) -> Self {
        Self { compute_type: Some(compute_type), ..self }
    }

    /// Contracts with the sum and the product of this semiring. Slices are joined with its sum too.
    ///
    /// ```
    /// use tn::{Network, NetworkOptions, Semiring, Tensor};
    ///
    /// let (x, y) = (Tensor::from(vec![1.0, 5.0]), Tensor::from(vec![4.0, 2.0]));
    /// let options = NetworkOptions::new().semiring(Semiring::MaxPlus);
    /// assert_eq!(Network::with_options("i,i->", [&x, &y], options)?.contract()?.item::<f64>()?, 7.0);
    /// # Ok::<(), tn::Error>(())
    /// ```
    pub fn semiring(self, semiring: Semiring) -> Self {
        Self { semiring, ..self }
    }

    /// Opens this device and runs there. Operands are copied to it, and the result comes back to theirs.
    pub fn device_id(self, device: impl Into<DeviceId>) -> Self {
        Self { device_id: Some(device.into()), handles: Vec::new(), ..self }
    }

    /// As [`device_id`](Self::device_id), on a device that is open already, whose threads and library
    /// handles are shared.
    pub fn handle(self, device: &Device) -> Self {
        self.handles([device.clone()])
    }

    /// Deals the slices out to all these devices. The memory limit holds on each.
    pub fn handles(self, devices: impl IntoIterator<Item = Device>) -> Self {
        Self { device_id: None, handles: devices.into_iter().collect(), ..self }
    }

    /// Sends the events of the search, the slices and the steps to this subscriber, in place of
    /// `tracing`'s default one.
    pub fn logger(self, logger: impl Into<tracing::Dispatch>) -> Self {
        Self { logger: Some(logger.into()), ..self }
    }

    /// Bounds the bytes of the intermediates, the packing buffers, the result and any copies of the
    /// operands, but not the operands themselves.
    pub fn memory_limit(self, limit: impl Into<MemoryLimit>) -> Self {
        Self { memory_limit: Some(limit.into()), ..self }
    }

    /// Says when calls return.
    pub fn blocking(self, blocking: Blocking) -> Self {
        Self { blocking, ..self }
    }

    /// Draws all workspace from this allocator. Results come from the device's own.
    pub fn allocator(self, allocator: Arc<dyn Allocator>) -> Self {
        Self { allocator: Some(allocator), ..self }
    }

    /// Is called on the calling thread, about ten times a second, during a long search or run.
    pub fn progress(self, progress: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(progress)), ..self }
    }

    /// While this flag is set, a search returns its best plan so far, and a run ends with
    /// [`Error::Cancelled`] within about 4e9 multiply-adds, or at the end of a step that has more.
    pub fn cancel(self, flag: Arc<AtomicBool>) -> Self {
        Self { cancel: Some(flag), ..self }
    }

    /// Takes the logger, the progress callback and the cancel flag of `other`.
    pub(crate) fn watch_as(&mut self, other: &Self) {
        self.logger.clone_from(&other.logger);
        self.progress.clone_from(&other.progress);
        self.cancel.clone_from(&other.cancel);
    }

    /// The same without the callback, which may be called on the calling thread only.
    pub(crate) fn for_other_threads(&self) -> Self {
        Self { progress: None, ..self.clone() }
    }

    /// The devices that run, when the operands are on `home`.
    pub(crate) fn devices(&self, home: &Device) -> Result<Vec<Device>> {
        let devices = match (&self.device_id, &self.handles[..]) {
            (Some(id), _) => vec![Device::named(&id.0)?],
            (None, []) => vec![home.clone()],
            (None, handles) => handles.to_vec(),
        };
        if self.compute_type != Some(ComputeType::Tf32) {
            return Ok(devices);
        }
        let reduced = |device: &Device| match device.backend().with_tf32() {
            Err(tn_backend::Error::Declined { .. }) => {
                Err(tn_backend::Error::unsupported(&device.info().name, "TF32").into())
            }
            backend => Ok(Device::from_shared(device.name().into(), backend?)),
        };
        devices.iter().map(reduced).collect()
    }

    /// The memory limit on this device, in bytes.
    pub(crate) fn limit_on(&self, device: &Device) -> u64 {
        self.memory_limit.unwrap_or_default().bytes(device.total_memory().unwrap_or(u64::MAX))
    }

    /// The type of the arithmetic on data of this type.
    pub fn compute_dtype(&self, data: DType) -> Result<DType> {
        let real = match self.compute_type {
            None => return Ok(data),
            Some(_) if data.is_integer() => {
                return Err(Error::network(
                    ErrorKind::Type,
                    format!("compute_type is for floating operands; {data} is computed exactly"),
                ));
            }
            Some(ComputeType::Float64) => DType::F64,
            Some(ComputeType::Float32 | ComputeType::Tf32) => DType::F32,
        };
        Ok(if data.is_complex() { real.complex() } else { real })
    }

    /// Sends this thread's events to the logger until the guard is dropped.
    pub(crate) fn logging(&self) -> Option<tracing::dispatcher::DefaultGuard> {
        self.logger.as_ref().map(tracing::dispatcher::set_default)
    }
}

impl fmt::Debug for NetworkOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NetworkOptions")
            .field("compute_type", &self.compute_type)
            .field("semiring", &self.semiring)
            .field("device_id", &self.device_id)
            .field("handles", &self.handles)
            .field("memory_limit", &self.memory_limit)
            .field("blocking", &self.blocking)
            .finish_non_exhaustive()
    }
}

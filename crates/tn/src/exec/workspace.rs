//! What a run writes, and what it leaves for the next one.

use std::fmt;

use tn_backend::{Buffer, Error as BackendError, View};
use tn_plan::schedule::Phase;

use super::lower::Segment;
use super::rows::RowMemory;
use super::scale::Magnitudes;
use super::{NetworkOptions, Operand};
use crate::{Device, Result, Tensor};

/// The bytes that an executable needs in each buffer of a [`Workspace`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Needs {
    pub staging: usize,
    /// The number of workers, each of which has the buffers below.
    pub workers: usize,
    pub arena: usize,
    pub scratch: usize,
    pub pieces: usize,
    pub sums: usize,
}

impl Needs {
    pub(super) fn per_worker(&self) -> u64 {
        let buffers = [self.arena, self.scratch, self.pieces, self.sums];
        buffers.iter().fold(0, |total, &bytes| total.saturating_add(bytes as u64))
    }

    pub(super) fn total(&self) -> u64 {
        self.per_worker().saturating_mul(self.workers as u64).saturating_add(self.staging as u64)
    }

    /// Raises them to what these segments need.
    pub(super) fn cover(&mut self, segments: &[Segment]) {
        for [arena, scratch] in segments.iter().map(Segment::bytes) {
            self.arena = self.arena.max(arena);
            self.scratch = self.scratch.max(scratch);
        }
    }

    /// The least that meets both.
    fn or(&self, other: &Self) -> Self {
        Self {
            staging: self.staging.max(other.staging),
            workers: self.workers.max(other.workers),
            arena: self.arena.max(other.arena),
            scratch: self.scratch.max(other.scratch),
            pieces: self.pieces.max(other.pieces),
            sums: self.sums.max(other.sums),
        }
    }
}

/// The memory in which one slice runs.
pub(super) struct Worker {
    /// The intermediates, and the backend's own workspace.
    pub arena: Buffer,
    /// The copies that a step needs when it is handed over by itself.
    pub scratch: Buffer,
    /// One slice's outputs, where they differ from the sums in exponent or type.
    pub pieces: Buffer,
    /// In a scaled run, what is known of each value.
    pub magnitudes: Magnitudes,
}

/// The buffers of a workspace, all on one device.
pub(super) struct Memory {
    device: Device,
    held: Needs,
    /// Inputs that had to be cast, moved or scaled.
    pub staging: Buffer,
    pub workers: Vec<Worker>,
    /// For each worker, the sums of its slices.
    pub sums: Vec<Buffer>,
}

/// The memory that runs of an [`Executable`](crate::Executable) write.
///
/// It starts empty, grows to what its runs need, and serves any executable, one run at a time. To run
/// on several threads at once, give each a workspace of its own.
#[derive(Default)]
pub struct Workspace {
    pub(crate) options: NetworkOptions,
    pub(super) memory: Option<Memory>,
    /// What takes the place of `memory` in a run on shared rows.
    pub(super) rows: Option<Box<RowMemory>>,
    /// The executable whose values are in the memory, and the last phase that they are of.
    pub(super) loaded: Option<(u64, Phase)>,
    /// The constant operands of the last run. Holding them keeps their storage from being written.
    constants: Vec<Tensor>,
    /// Those of other threads, when whole runs get a thread each.
    pub(super) helpers: Vec<Workspace>,
    /// Always empty; kept for its capacity.
    pub(super) views: Vec<View<'static>>,
}

impl Workspace {
    /// An empty workspace.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty workspace whose runs use the allocator, the progress callback, the cancel flag and
    /// the logger of these options.
    pub fn with_options(options: &NetworkOptions) -> Self {
        Self { options: options.clone(), ..Self::default() }
    }

    /// The bytes that it holds.
    pub fn bytes(&self) -> u64 {
        let own = self.memory.as_ref().map_or(0, |memory| memory.held.total());
        let for_rows = self.rows.as_ref().map_or(0, |rows| rows.bytes);
        own + for_rows + self.helpers.iter().map(Self::bytes).sum::<u64>()
    }

    /// Frees its memory, and with it the work on constants. The next run allocates it again.
    pub fn release(&mut self) {
        self.memory = None;
        self.loaded = None;
        self.rows = None;
        self.constants.clear();
        self.helpers.clear();
    }

    /// Frees the memory that a run on shared rows does not use.
    pub(super) fn keep_only_rows(&mut self) {
        self.memory = None;
        self.helpers.clear();
    }

    /// Whether a run has allocated its buffers, however small.
    pub(crate) fn has_memory(&self) -> bool {
        self.memory.is_some()
    }

    /// Whether its memory is this device's.
    pub(crate) fn is_on(&self, device: &Device) -> bool {
        self.memory.as_ref().is_some_and(|memory| memory.device == *device)
    }

    /// Has the next run compute this phase, and the later ones, again.
    pub(crate) fn forget(&mut self, phase: Phase) {
        self.loaded = match self.loaded {
            Some((executable, _)) if phase > Phase::Constant => Some((executable, Phase::Constant)),
            _ => None,
        };
    }

    /// Forgets the work on constants unless they are the very tensors of the last run.
    pub(super) fn compare_constants(&mut self, operands: &[Operand<'_>]) {
        let constants = || operands.iter().filter(|operand| operand.constant);
        let is_same = |(new, old): (&Operand<'_>, &Tensor)| {
            new.tensor().is_some_and(|new| new.shares_storage(old) && new.layout() == old.layout())
        };
        if constants().count() != self.constants.len() || !constants().zip(&self.constants).all(is_same) {
            self.forget(Phase::Constant);
            self.constants = constants().filter_map(Operand::tensor).cloned().collect();
        }
    }

    /// Sees that it meets `needs` on this device, and holds no more than `budget` bytes.
    pub(super) fn reserve(&mut self, device: &Device, needs: &Needs, budget: u64) -> Result<()> {
        self.rows = None;
        let held = self.memory.as_ref().filter(|memory| memory.device == *device).map(|memory| memory.held);
        // What is larger than needed is kept, so that executables which take turns allocate only once.
        let wanted = held.map(|held| held.or(needs)).filter(|both| both.total() <= budget).unwrap_or(*needs);
        if !self.helpers.is_empty() && self.bytes().saturating_add(wanted.total()) > budget {
            self.helpers.clear();
        }
        if held != Some(wanted) {
            self.memory = None;
            self.loaded = None;
            tracing::debug!(target: "tn", bytes = wanted.total(), "allocating the workspace");
            self.memory = Some(self.allocate(device, wanted)?);
        }
        Ok(())
    }

    fn allocate(&self, device: &Device, needs: Needs) -> Result<Memory> {
        let buffer = |bytes| self.buffer(device, bytes);
        let worker = |_| {
            Ok(Worker {
                arena: buffer(needs.arena)?,
                scratch: buffer(needs.scratch)?,
                pieces: buffer(needs.pieces)?,
                magnitudes: Magnitudes::default(),
            })
        };
        Ok(Memory {
            device: device.clone(),
            held: needs,
            staging: buffer(needs.staging)?,
            workers: (0..needs.workers).map(worker).collect::<Result<_>>()?,
            sums: (0..needs.workers).map(|_| buffer(needs.sums)).collect::<Result<_>>()?,
        })
    }

    pub(super) fn buffer(&self, device: &Device, bytes: usize) -> Result<Buffer> {
        let Some(allocator) = self.options.allocator.as_ref().filter(|_| bytes > 0) else {
            return Ok(device.backend().alloc(bytes)?);
        };
        let buffer = allocator.allocate(bytes)?;
        if buffer.bytes() < bytes || buffer.is_host() != device.is_host() {
            let name = &device.info().name;
            let reason = format!("asked for {bytes} bytes of {name}'s memory, it gave {buffer:?}");
            return Err(BackendError::invalid("allocator", reason).into());
        }
        Ok(buffer)
    }
}

impl fmt::Debug for Workspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workspace").field("bytes", &self.bytes()).finish_non_exhaustive()
    }
}

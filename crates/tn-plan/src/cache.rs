//! Plans that are remembered, so that a network is searched only once.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::structure::fnv1a;
use crate::{Context, Error, OptimizerInfo, OptimizerOptions, Plan, Result, Slice, Structure};

/// The plans in memory take at most about this many bytes. That holds 30,000 plans of 50 tensors, or 60 of
/// 30,000 tensors.
const MAX_BYTES: usize = 32 << 20;
/// The bytes that a plan takes in the table, apart from its steps and slices.
const ENTRY_BYTES: usize = 160;
/// The lock is held for moments. One that stays held this long belongs to a thread that a `fork` left behind,
/// and the search goes on without the plans in memory.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

/// Remembers the plans that searches find. Give it to [`OptimizerOptions::cache`].
///
/// A plan is used again for a network with the same modes and extents, whatever its labels, if the options
/// (apart from `threads`), the element type, the memory limit and the device's rates are the same too. It
/// is first checked against the limits, as any ready plan is. A search that was cancelled is not remembered.
///
/// Clones share their plans, and any thread may use them. Past 32 MiB of plans, those that have gone unused
/// longest are forgotten.
///
/// ```
/// use std::time::Duration;
/// use tn_plan::{Context, Expression, OptimizerOptions, PlanCache, optimize};
///
/// let cache = PlanCache::new();
/// let options = OptimizerOptions::new().time(Duration::from_millis(10)).cache(cache.clone());
/// for expression in ["ij,jk,kl->il", "ab,bc,cd->ad"] {
///     let structure = Expression::parse(expression)?.bind(&[[100, 2], [2, 100], [100, 2]])?;
///     optimize(&structure, &options, &Context::new())?;
/// }
/// assert_eq!(cache.len(), 1);
/// # Ok::<(), tn_plan::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct PlanCache {
    memory: Arc<Mutex<Memory>>,
    folder: Option<PathBuf>,
}

impl PlanCache {
    /// An empty cache in memory.
    pub fn new() -> Self {
        Self::default()
    }

    /// A cache that also keeps each plan as a file in this folder, which is made if need be.
    ///
    /// Any number of processes may share the folder, and its files may be deleted at any time; tn deletes none.
    /// A file that is damaged is searched again and replaced. One that cannot be written is logged as a warning.
    pub fn in_folder(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let made = fs::create_dir_all(folder).and_then(|()| std::path::absolute(folder));
        let folder =
            made.map_err(|error| Error::option("cache", format!("{}: {error}", folder.display())))?;
        Ok(Self { folder: Some(folder), ..Self::new() })
    }

    /// The folder of its files, if it has one.
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// The number of plans in memory.
    pub fn len(&self) -> usize {
        self.memory().map_or(0, |memory| memory.recent.len() + memory.older.len())
    }

    /// Whether there is no plan in memory.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The plan that was found for this key, and the samples that its search drew.
    pub(crate) fn get(&self, key: Key, structure: &Structure) -> Option<(Plan, usize)> {
        let in_memory = self.memory().and_then(|mut memory| memory.get(key));
        let is_in_memory = in_memory.is_some();
        let entry = in_memory.or_else(|| self.read(key).map(Arc::new))?;
        let slices = entry.slices.iter().map(|&(mode, extent)| Slice { mode, extent });
        let plan = Plan::from_pairs(structure, entry.pairs.clone()).ok()?.with_slices(slices).ok()?;
        let samples = entry.samples;
        if !is_in_memory && let Some(mut memory) = self.memory() {
            memory.insert(key, entry);
        }
        Some((plan, samples))
    }

    pub(crate) fn insert(&self, key: Key, found: &OptimizerInfo) {
        let entry = Entry {
            pairs: found.plan.pairs().to_vec(),
            slices: found.plan.slices().iter().map(|slice| (slice.mode, slice.extent)).collect(),
            samples: found.samples,
        };
        if let Some(folder) = &self.folder
            && let Err(error) = write(folder, key, &entry)
        {
            tracing::warn!("cannot save a plan in {}: {error}", folder.display());
        }
        if let Some(mut memory) = self.memory() {
            memory.insert(key, Arc::new(entry));
        }
    }

    fn read(&self, key: Key) -> Option<Entry> {
        let bytes = fs::read(self.folder.as_ref()?.join(key.file_name())).ok()?;
        let file: EntryFile<Entry> = serde_json::from_slice(&bytes).ok()?;
        (file.checksum == file.plan.checksum(key)).then_some(file.plan)
    }

    fn memory(&self) -> Option<MutexGuard<'_, Memory>> {
        let start = Instant::now();
        loop {
            match self.memory.try_lock() {
                Err(TryLockError::WouldBlock) if start.elapsed() < LOCK_PATIENCE => std::thread::yield_now(),
                locked => return locked.ok(),
            }
        }
    }
}

/// Caches are equal if they have the same folder or none, whatever they hold. Options that are equal ask for
/// the same search, and a new cache must not make them differ.
impl PartialEq for PlanCache {
    fn eq(&self, other: &Self) -> bool {
        self.folder == other.folder
    }
}

impl std::fmt::Debug for PlanCache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("PlanCache").field("folder", &self.folder).finish_non_exhaustive()
    }
}

/// Hashes of all that a search depends on. Should two searches share them, the plan that one gets is still
/// checked against its network and its limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    network: u64,
    request: u64,
}

impl Key {
    /// `given` are the modes of the options' ready slices. The same labels may be other modes in another network.
    pub(crate) fn new(
        structure: &Structure,
        options: &OptimizerOptions,
        given: Option<&[Slice]>,
        context: &Context<'_>,
    ) -> Self {
        let options = OptimizerOptions { threads: None, cache: None, ..options.clone() };
        let device = (context.element_size, context.complex, context.rates, context.memory_limit);
        // The debug text takes in any option that is added later. Another release may search better.
        let mut request = format!("{} {options:?} {given:?} {device:?}", env!("CARGO_PKG_VERSION"));
        if let Some(rows) = structure.shared_rows() {
            request += &format!(" {:?}", rows.outline());
        }
        Self { network: structure.fingerprint(), request: fnv1a(request.bytes()) }
    }

    fn file_name(self) -> String {
        format!("{:016x}-{:016x}.json", self.network, self.request)
    }
}

/// A plan without its network. Modes go by number, so that it serves under any labels.
#[derive(Serialize, Deserialize)]
struct Entry {
    pairs: Vec<[usize; 2]>,
    /// (mode, sliced extent) pairs.
    slices: Vec<(usize, usize)>,
    samples: usize,
}

impl Entry {
    fn bytes(&self) -> usize {
        ENTRY_BYTES + size_of_val(&self.pairs[..]) + size_of_val(&self.slices[..])
    }

    /// Damage can leave a plan that is valid but far dearer, which only this reveals.
    fn checksum(&self, key: Key) -> String {
        let text = serde_json::to_string(&(key.file_name(), self)).expect("numbers always serialise");
        format!("{:016x}", fnv1a(text.bytes()))
    }
}

#[derive(Serialize, Deserialize)]
struct EntryFile<E> {
    checksum: String,
    plan: E,
}

/// Writes under a temporary name and renames, so that no reader sees half a file.
fn write(folder: &Path, key: Key, entry: &Entry) -> io::Result<()> {
    let mut builder = tempfile::Builder::new();
    // Temporary files are private by default, and the folder may be a whole group's. The umask decides.
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let mut file = builder.tempfile_in(folder)?;
    file.write_all(&serde_json::to_vec(&EntryFile { checksum: entry.checksum(key), plan: entry })?)?;
    file.persist(folder.join(key.file_name()))?;
    Ok(())
}

/// Plans in two generations. When the recent one is full, it becomes the older one, whose plans are dropped.
#[derive(Default)]
struct Memory {
    recent: FxHashMap<Key, Arc<Entry>>,
    recent_bytes: usize,
    older: FxHashMap<Key, Arc<Entry>>,
}

impl Memory {
    fn get(&mut self, key: Key) -> Option<Arc<Entry>> {
        if let Some(entry) = self.older.remove(&key) {
            self.insert(key, entry);
        }
        self.recent.get(&key).cloned()
    }

    fn insert(&mut self, key: Key, entry: Arc<Entry>) {
        if self.recent_bytes + entry.bytes() > MAX_BYTES / 2 {
            self.older = std::mem::take(&mut self.recent);
            self.recent_bytes = 0;
        }
        self.older.remove(&key);
        self.recent_bytes += entry.bytes();
        if let Some(replaced) = self.recent.insert(key, entry) {
            self.recent_bytes -= replaced.bytes();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_bounded_and_keeps_what_is_in_use() {
        let entry = Arc::new(Entry { pairs: vec![[0, 1]; 1 << 16], slices: Vec::new(), samples: 1 });
        let key = |network| Key { network, request: 0 };
        let mut memory = Memory::default();
        for network in 0..200 {
            memory.insert(key(network), entry.clone());
            assert!(memory.get(key(0)).is_some());
            assert!((memory.recent.len() + memory.older.len()) * entry.bytes() <= MAX_BYTES);
        }
        assert!(memory.get(key(1)).is_none() && memory.get(key(190)).is_some());
    }
}

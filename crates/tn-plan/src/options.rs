//! What a user may ask of the search. This is the one definition of the options: each field has a builder
//! method of the same name, and can be set by that name.

use std::str::FromStr;
use std::time::Duration;

use crate::setting::{Field, FromValue};
use crate::{CustomSearch, Error, Label, OptionValue, Plan, PlanCache, Result};

/// The most threads that a search may be given.
const MAX_THREADS: usize = 4096;
/// The most leaves of a subtree that is solved exactly: the work grows as 3^leaves.
pub(crate) const MAX_LEAVES: usize = 16;
/// The most parts of one split.
const MAX_PARTITIONS: usize = 64;

/// Defines an options struct with public fields, and for each a default, a builder method and a way to set it by name.
macro_rules! options {
    ($(#[$doc:meta])* $name:ident {
        $($(#[$field_doc:meta])* $field:ident: $stored:ty = $default:expr, from $given:ty;)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $stored,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        impl $name {
            /// The defaults.
            pub fn new() -> Self {
                Self::default()
            }

            $(
                $(#[$field_doc])*
                #[must_use]
                pub fn $field(mut self, $field: $given) -> Self {
                    self.$field = $field.into();
                    self
                }
            )*
        }

        impl Field for $name {
            fn set_within(&mut self, name: &'static str, inner: &str, value: OptionValue) -> Result<()> {
                let (field, rest) = inner.split_once('.').unwrap_or((inner, ""));
                match field {
                    $(stringify!($field) => self.$field.set_within(stringify!($field), rest, value),)*
                    _ => Err(not_among(name, field, &[$(stringify!($field)),*])),
                }
            }
        }
    };
}

/// Defines an enum whose variants parse from and print as fixed words.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident for $option:literal { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* #[doc = concat!("\n\nWritten `", $word, "`.")] $variant,)*
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                match text.trim().to_ascii_lowercase().replace('_', "-").as_str() {
                    $($word => Ok(Self::$variant),)*
                    _ => Err(not_among($option, text, &[$($word),*])),
                }
            }
        }

        impl FromValue for $name {
            fn from_value(name: &'static str, value: OptionValue) -> Result<Self> {
                String::from_value(name, value)?.parse()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self { $(Self::$variant => $word,)* })
            }
        }
    };
}

fn not_among(option: &'static str, given: &str, choices: &[&str]) -> Error {
    Error::option(option, format!("'{given}' is not one of {}", choices.join(", ")))
}

words! {
    /// What the search minimises.
    CostFunction for "cost_function" {
        /// Multiply-adds.
        Flops = "flops",
        /// Running time, from operations and bytes moved at the device's [`Rates`](crate::Rates).
        Time = "time",
    }
}

words! {
    /// How the search makes its trees.
    Method for "method" {
        /// Solves small networks exactly, and races all the other methods on the rest.
        Auto = "auto",
        /// Dynamic programming over all trees, for up to 16 operands.
        Exact = "exact",
        /// Always contracts the pair that shrinks the network most.
        Greedy = "greedy",
        /// The best of many greedy trees, with noise and varied scores.
        RandomGreedy = "random-greedy",
        /// Sums one mode at a time, in a min-fill or min-degree order.
        Elimination = "elimination",
        /// Splits the network again and again with a multilevel hypergraph partitioner.
        Partition = "partition",
        /// Anneals greedy trees by rotations.
        Annealing = "annealing",
    }
}

words! {
    /// How the partitioner makes more than two parts.
    PartitionAlgorithm for "algorithm" {
        /// Refines all parts together.
        KWay = "k-way",
        /// Halves, and halves the halves.
        RecursiveBisection = "recursive-bisection",
    }
}

words! {
    /// What the slicer holds against the memory limit.
    MemoryModel for "memory_model" {
        /// The largest intermediate is sliced to the aim, and further only if the real peak passes the limit.
        LargestTensor = "largest-tensor",
        /// The real peak is sliced to the aim.
        Workspace = "workspace",
    }
}

options! {
    /// Settings of the partitioner. Those left unset are drawn afresh for each sample.
    PathFinderOptions {
        /// Parts per split, from 2 to 64.
        num_partitions: Option<usize> = None, from usize;
        /// A part with at most this many tensors is not split, but ordered by a greedy rule.
        cutoff_size: Option<usize> = None, from usize;
        /// How more than two parts are made.
        algorithm: Option<PartitionAlgorithm> = None, from PartitionAlgorithm;
        /// How far a part may exceed an even share: 0.2 allows 20% more.
        imbalance_factor: Option<f64> = None, from f64;
        /// Passes of refinement on each level of a split.
        num_iterations: Option<usize> = None, from usize;
        /// Cuts tried per split, of which the best is kept.
        num_cuts: Option<usize> = None, from usize;
    }
}

options! {
    /// Settings of the slicer.
    SlicerOptions {
        /// Never slice: a plan that does not fit the memory limit is refused.
        disable_slicing: bool = false, from bool;
        /// What is held against the memory limit.
        memory_model: MemoryModel = MemoryModel::Workspace, from MemoryModel;
        /// The percentage of the memory limit that slicing aims at first.
        memory_factor: f64 = 80.0, from f64;
        /// Make at least this many slices, or as many as the network has; for sharing work among machines.
        min_slices: u64 = 1, from u64;
        /// A round of slicing cuts one mode into about this many pieces, at least 2.
        slice_factor: usize = 2, from usize;
        /// A bound on log2 of the elements of every intermediate in one slice.
        max_width: Option<f64> = None, from f64;
    }
}

options! {
    /// Settings of subtree reconfiguration, which solves costly small subtrees exactly.
    ReconfigOptions {
        /// Subtrees of the best tree that are solved; 0 turns reconfiguration off.
        num_iterations: usize = 500, from usize;
        /// Leaves of each subtree, from 3 to 16.
        num_leaves: usize = 8, from usize;
    }
}

options! {
    /// How to find a plan. The defaults need no tuning.
    OptimizerOptions {
        /// How many starting trees get a fixed amount of refinement. Without a `time`, the same seed and
        /// samples give the same plan on any number of threads.
        samples: Option<usize> = None, from usize;
        /// Threads of the search; all cores if unset.
        threads: Option<usize> = None, from usize;
        /// The seed of all random choices.
        seed: u64 = 0, from u64;
        /// A wall-clock budget, after which the best plan so far is returned.
        time: Option<Duration> = None, from Duration;
        /// With neither `samples` nor `time`: stop once more search would cost more than it could save in
        /// running time. If off, a fixed number of samples is drawn.
        smart: bool = true, from bool;
        /// What to minimise; if unset, time where the [`Context`](crate::Context) has rates, else FLOPs.
        cost_function: Option<CostFunction> = None, from CostFunction;
        /// How trees are made.
        method: Method = Method::Auto, from Method;
        /// [`PathFinderOptions`], a ready path in `numpy.einsum_path`'s format, or another kind of [`Path`].
        path: Path = Path::Search(PathFinderOptions::new()), from impl Into<Path>;
        /// [`SlicerOptions`], or ready labels, or ready (label, sliced extent) pairs.
        slicing: Slicing = Slicing::Search(SlicerOptions::new()), from impl Into<Slicing>;
        /// Settings of subtree reconfiguration.
        reconfiguration: ReconfigOptions = ReconfigOptions::new(), from ReconfigOptions;
        /// Where plans are remembered, so that the same request is searched only once.
        cache: Option<PlanCache> = None, from PlanCache;
    }
}

/// Where the order of contraction comes from.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Path {
    /// It is searched for.
    Search(PathFinderOptions),
    /// It is given, in `numpy.einsum_path`'s format.
    Ready(Vec<Vec<usize>>),
    /// It is in this text of a plan file, which is read once the network is known. If the file has slices, they
    /// take the place of [`OptimizerOptions::slicing`].
    Json(String),
    /// The caller searches for it. Any slices of that plan take the place of [`OptimizerOptions::slicing`].
    Custom(CustomSearch),
}

/// Where the slices come from.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Slicing {
    /// They are searched for, as the limits require.
    Search(SlicerOptions),
    /// They are given as (label, sliced extent) pairs, and no more are added.
    Ready(Vec<(Label, usize)>),
}

impl From<PathFinderOptions> for Path {
    fn from(options: PathFinderOptions) -> Self {
        Self::Search(options)
    }
}

impl<S: AsRef<[usize]>> From<Vec<S>> for Path {
    fn from(steps: Vec<S>) -> Self {
        Self::Ready(steps.iter().map(|step| step.as_ref().to_vec()).collect())
    }
}

impl From<SlicerOptions> for Slicing {
    fn from(options: SlicerOptions) -> Self {
        Self::Search(options)
    }
}

impl From<Vec<(Label, usize)>> for Slicing {
    fn from(slices: Vec<(Label, usize)>) -> Self {
        Self::Ready(slices)
    }
}

/// Slices each of these modes down to extent 1.
impl From<Vec<Label>> for Slicing {
    fn from(labels: Vec<Label>) -> Self {
        Self::Ready(labels.into_iter().map(|label| (label, 1)).collect())
    }
}

impl OptimizerOptions {
    /// Takes both the path and the slices from a ready plan, so that nothing is searched. This replaces
    /// any [`SlicerOptions`].
    #[must_use]
    pub fn plan(self, plan: &Plan) -> Self {
        self.path(plan.path()).slicing(plan.labelled_slices())
    }

    /// Checks every value that can be checked without a network. [`optimize`](crate::optimize) calls this.
    pub fn validate(&self) -> Result<()> {
        within("samples", self.samples, 1, None)?;
        within("threads", self.threads, 1, Some(MAX_THREADS))?;
        within("num_leaves", Some(self.reconfiguration.num_leaves), 3, Some(MAX_LEAVES))?;
        if let Path::Search(finder) = &self.path {
            within("num_partitions", finder.num_partitions, 2, Some(MAX_PARTITIONS))?;
            within("cutoff_size", finder.cutoff_size, 1, None)?;
            within("imbalance_factor", finder.imbalance_factor, 0.0, None)?;
            within("num_cuts", finder.num_cuts, 1, None)?;
        }
        if let Slicing::Search(slicer) = &self.slicing {
            within("memory_factor", Some(slicer.memory_factor), 1.0, Some(100.0))?;
            within("min_slices", Some(slicer.min_slices), 1, None)?;
            within("slice_factor", Some(slicer.slice_factor), 2, None)?;
            within("max_width", slicer.max_width, 0.0, None)?;
            if slicer.disable_slicing && slicer.min_slices > 1 {
                return Err(Error::option("min_slices", "it is above 1, but slicing is disabled"));
            }
        }
        Ok(())
    }
}

fn within<T>(name: &'static str, value: Option<T>, least: T, most: Option<T>) -> Result<()>
where
    T: Copy + PartialOrd + std::fmt::Display,
{
    match (value, most) {
        (Some(value), Some(most)) if !(least..=most).contains(&value) => {
            Err(Error::option(name, format!("it must be from {least} to {most}, not {value}")))
        }
        (Some(value), None) if !(least..).contains(&value) => {
            Err(Error::option(name, format!("it must be at least {least}, not {value}")))
        }
        _ => Ok(()),
    }
}

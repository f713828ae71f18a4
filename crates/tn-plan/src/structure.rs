//! A network without its data: which modes each operand has, and their extents.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use smallvec::SmallVec;

use crate::expression::Names;
use crate::label::ELLIPSIS;
use crate::{Error, Expression, Label, Result, SharedRows};

/// The modes and extents of a network. A clone shares them.
///
/// Modes are numbered from 0 to [`num_modes`](Self::num_modes), and each is on at least one operand.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Structure(Arc<Parts>, Option<Arc<SharedRows>>);

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Parts {
    labels: Vec<Label>,
    extents: Vec<usize>,
    output: Vec<usize>,
    /// Operand `i` owns `starts[i]..starts[i + 1]` of `axis_modes` and `axis_extents`.
    starts: Vec<usize>,
    axis_modes: Vec<usize>,
    axis_extents: Vec<usize>,
}

impl Parts {
    pub(crate) fn new(labels: Vec<Label>, output: Vec<usize>) -> Self {
        let extents = vec![1; labels.len()];
        // Most modes are on two axes, and most operands have several.
        let axes = 2 * labels.len();
        let mut starts = Vec::with_capacity(labels.len() + 1);
        starts.push(0);
        Self {
            labels,
            extents,
            output,
            starts,
            axis_modes: Vec::with_capacity(axes),
            axis_extents: Vec::with_capacity(axes),
        }
    }

    /// Adds an operand with a mode and an extent for each axis.
    pub(crate) fn push_operand(&mut self, axes: impl Iterator<Item = (usize, usize)>) {
        for (mode, extent) in axes {
            self.axis_modes.push(mode);
            self.axis_extents.push(extent);
        }
        self.starts.push(self.axis_modes.len());
    }

    /// Settles each mode's extent from those of its axes.
    pub(crate) fn finish(mut self) -> Result<Structure> {
        // For each mode: the operand that set its extent, and the last operand and extent seen with it.
        let mut seen = vec![(0, usize::MAX, 1); self.labels.len()];
        for (operand, range) in self.starts.windows(2).enumerate() {
            for axis in range[0]..range[1] {
                let (mode, extent) = (self.axis_modes[axis], self.axis_extents[axis]);
                let (setter, last_operand, last_extent) = &mut seen[mode];
                let mismatch = |other, other_extent| Error::ExtentMismatch {
                    label: self.labels[mode].clone(),
                    operands: [other, operand],
                    extents: [other_extent, extent],
                };
                if *last_operand == operand && *last_extent != extent {
                    return Err(mismatch(operand, *last_extent));
                }
                if self.extents[mode] == 1 {
                    (self.extents[mode], *setter) = (extent, operand);
                } else if extent != 1 && extent != self.extents[mode] {
                    return Err(mismatch(*setter, self.extents[mode]));
                }
                (*last_operand, *last_extent) = (operand, extent);
            }
        }
        Ok(Structure(Arc::new(self), None))
    }
}

#[derive(Deserialize)]
struct NetworkFile {
    inputs: Vec<Vec<Label>>,
    output: Vec<Label>,
    #[serde(alias = "size_dict")]
    sizes: FxHashMap<String, usize>,
}

/// Reads a JSON object, after any byte-order mark. `keys` says what it should hold.
pub(crate) fn read_object<T: DeserializeOwned>(text: &str, keys: &str) -> Result<T, String> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    // Serde would take a list too, as the fields in order.
    if !text.trim_start().starts_with('{') {
        return Err(format!("it must be a JSON object with {keys}"));
    }
    serde_json::from_str(text)
        .map_err(|error| error.to_string().replace("expected usize", "expected a whole number from 0"))
}

impl Structure {
    /// A network with integer labels, in which label `i` has extent `extents[i]`.
    ///
    /// Modes are numbered in the order of first use, so a mode's number need not equal its label.
    pub fn new<T: AsRef<[usize]>>(inputs: &[T], output: &[usize], extents: &[usize]) -> Result<Self> {
        let labels = |labels: &[usize]| labels.iter().map(|&label| Label::from(label)).collect::<Vec<_>>();
        let inputs: Vec<_> = inputs.iter().map(|input| labels(input.as_ref())).collect();
        Self::with_extents(inputs, labels(output), |label| match label {
            Label::Int(index) => extents.get(*index as usize).copied(),
            Label::Text(_) => None,
        })
    }

    /// Reads `{"inputs": [[0,1],[1,2]], "output": [0,2], "sizes": {"0":4,"1":5,"2":6}}`.
    ///
    /// Labels are integers or strings, `size_dict` may stand for `sizes`, and other keys are ignored.
    pub fn from_json(text: &str) -> Result<Self> {
        let file: NetworkFile =
            read_object(text, r#""inputs", "output" and "sizes""#).map_err(Error::Network)?;
        let structure = Self::with_extents(file.inputs, file.output, |label| {
            file.sizes.get(&label.to_string()).copied()
        })?;
        // The keys of "sizes" are strings, so 7 and "7" cannot be told apart.
        let mut spellings = Names::default();
        for (mode, label) in structure.labels().iter().enumerate() {
            if spellings.mode(label.to_string().into()) != mode {
                return Err(Error::Network(format!(
                    "label {label} is written both as an integer and as a string"
                )));
            }
        }
        Ok(structure)
    }

    fn with_extents(
        inputs: Vec<Vec<Label>>,
        output: Vec<Label>,
        extent_of: impl Fn(&Label) -> Option<usize>,
    ) -> Result<Self> {
        let mut shapes = Vec::with_capacity(inputs.len());
        for (operand, labels) in inputs.iter().enumerate() {
            if labels.iter().any(|label| label.as_text() == Some(ELLIPSIS)) {
                return Err(Error::Network(format!(
                    "operand {operand} has an ellipsis, whose rank is unknown here"
                )));
            }
            let missing = |label| Error::Network(format!("label '{label}' of operand {operand} has no size"));
            let shape = labels.iter().map(|label| extent_of(label).ok_or_else(|| missing(label)));
            shapes.push(shape.collect::<Result<Vec<_>>>()?);
        }
        Expression::from_labels(inputs, Some(output))?.bind(&shapes)
    }

    /// The same network, with the promise that its operands repeat their rows along the result's first mode.
    ///
    /// Each row has a key, whose bits `key_bit(row, bit)` gives. An operand with that mode has it as its first axis,
    /// and its data must be the same in all rows that agree in its `operand_bits`. Plans are then priced, and their
    /// results computed, on the distinct rows only. The [`fingerprint`](Self::fingerprint) stays as it is, since any
    /// plan serves the network with or without the promise.
    ///
    /// ```
    /// use tn_plan::{Plan, Structure};
    ///
    /// // Of 100 rows, each of the three operands has two distinct ones, and all together have eight.
    /// let plain = Structure::new(&[&[0, 1][..], &[0, 1, 2], &[0, 2]], &[0], &[100, 5, 5])?;
    /// let shared = plain.clone().with_shared_rows(vec![vec![0], vec![1], vec![2]], |row, bit| row >> bit & 1 == 1)?;
    /// let cost = |network| Plan::from_path(network, &[[0, 1], [0, 1]]).map(|plan| plan.cost().multiply_adds);
    /// assert_eq!(cost(&plain)?, 100.0 * 25.0 + 100.0 * 5.0);
    /// assert_eq!(cost(&shared)?, 4.0 * 25.0 + 8.0 * 5.0);
    /// # Ok::<(), tn_plan::Error>(())
    /// ```
    pub fn with_shared_rows(
        self,
        operand_bits: Vec<Vec<usize>>,
        key_bit: impl Fn(usize, usize) -> bool,
    ) -> Result<Self> {
        let rows = SharedRows::new(&self, operand_bits, key_bit)?;
        Ok(Self(self.0, Some(Arc::new(rows))))
    }

    /// The same network without any [shared rows](Self::with_shared_rows).
    #[must_use]
    pub fn without_shared_rows(self) -> Self {
        Self(self.0, None)
    }

    /// The rows that its operands [share](Self::with_shared_rows), if they do.
    pub fn shared_rows(&self) -> Option<&SharedRows> {
        self.1.as_deref()
    }

    /// The number of operands, at least 1.
    pub fn num_operands(&self) -> usize {
        self.0.starts.len() - 1
    }

    /// The number of distinct modes.
    pub fn num_modes(&self) -> usize {
        self.0.labels.len()
    }

    /// The mode of each axis of an operand. A diagonal repeats a mode.
    pub fn modes(&self, operand: usize) -> &[usize] {
        &self.0.axis_modes[self.0.starts[operand]..self.0.starts[operand + 1]]
    }

    /// The shape of an operand, with extent 1 on its broadcast axes.
    pub fn shape(&self, operand: usize) -> &[usize] {
        &self.0.axis_extents[self.0.starts[operand]..self.0.starts[operand + 1]]
    }

    /// Whether an axis has extent 1 while its mode has another. The operand does not vary along such a mode.
    pub fn is_broadcast(&self, operand: usize, axis: usize) -> bool {
        self.shape(operand)[axis] != self.0.extents[self.modes(operand)[axis]]
    }

    /// The distinct modes of an operand, ascending, without those that it broadcasts.
    pub fn held_modes(&self, operand: usize) -> Vec<usize> {
        self.held(operand).into_vec()
    }

    /// [`held_modes`](Self::held_modes), off the heap if they are few.
    pub(crate) fn held(&self, operand: usize) -> SmallVec<[usize; 8]> {
        let axes = self.modes(operand).iter().zip(self.shape(operand));
        let held = axes.filter(|&(&mode, &extent)| extent == self.0.extents[mode]);
        let mut modes: SmallVec<[usize; 8]> = held.map(|(&mode, _)| mode).collect();
        modes.sort_unstable();
        modes.dedup();
        modes
    }

    /// The extent of each mode.
    pub fn extents(&self) -> &[usize] {
        &self.0.extents
    }

    /// The label of each mode.
    pub fn labels(&self) -> &[Label] {
        &self.0.labels
    }

    /// The mode with this label, if any.
    pub fn mode_of(&self, label: &Label) -> Option<usize> {
        self.0.labels.iter().position(|known| known == label)
    }

    /// The mode of each axis of the result. None is repeated.
    pub fn output(&self) -> &[usize] {
        &self.0.output
    }

    /// The shape of the result.
    pub fn output_shape(&self) -> Vec<usize> {
        self.output().iter().map(|&mode| self.0.extents[mode]).collect()
    }

    /// A hash of the modes and extents, but not the labels, that is the same on every machine and release.
    pub fn fingerprint(&self) -> u64 {
        let Parts { starts, axis_modes, axis_extents, output, .. } = &*self.0;
        let operands = vec![self.num_operands()];
        let words = [&operands, starts, axis_modes, axis_extents, output].into_iter().flatten();
        fnv1a(words.flat_map(|&word| (word as u64).to_le_bytes()))
    }
}

/// The 64-bit FNV-1a hash, which is the same on every machine.
pub(crate) fn fnv1a(bytes: impl Iterator<Item = u8>) -> u64 {
    const OFFSET: u64 = 0xcbf2_9ce4_8422_2325;
    const PRIME: u64 = 0x0100_0000_01b3;
    bytes.fold(OFFSET, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(PRIME))
}

//! Exact shots of a circuit's measurements.
//!
//! A circuit becomes a `script`, which falls into independent `parts`. Each part is drawn from a state `vector`, in
//! `branches` of shots, or `gate_by_gate` from amplitudes, whichever is modelled faster. The models use fixed rates
//! and no clock, so the choice is the same on every run and on any number of threads.

pub(crate) mod branches;
mod gate_by_gate;
pub(crate) mod meter;
mod parts;
pub(crate) mod random;
pub(crate) mod script;
pub(crate) mod search;
mod shots;
mod vector;

use tn::{JobOptions, Resources};

use self::gate_by_gate::Program;
use self::meter::Meter;
use self::parts::Part;
use self::script::{Columns, Script};
pub use self::shots::Shots;
use crate::options::{allows_width, check_options};
use crate::{Circuit, Error, ErrorKind, Result};

impl Circuit {
    /// Runs the circuit `shots` times, and reports the outcomes. They follow the exact distribution, and the same
    /// seed gives the same rows on any number of threads.
    ///
    /// A circuit that [`is_unitary`](Self::is_unitary) has one column for each qubit, whether it measures them or
    /// not. Any other has one for each classical bit, as in [`sample_bits`](Self::sample_bits), and must have some.
    ///
    /// ```
    /// use tn_circuit::{CircuitBuilder, GateKind};
    ///
    /// let [h, cx] = ["h", "cx"].map(|name| GateKind::named(name).unwrap());
    /// let mut builder = CircuitBuilder::default();
    /// builder.add_qubits(2)?;
    /// builder.gate(h, &[], &[0])?;
    /// builder.gate(cx, &[], &[0, 1])?;
    /// let counts = builder.finish()?.sample(1000, 1, &tn::JobOptions::new())?.counts();
    /// assert_eq!(counts["00"] + counts["11"], 1000);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn sample(&self, shots: usize, seed: u64, options: &JobOptions) -> Result<Shots> {
        sample(&Script::new(self, Columns::of(self)?)?, shots, seed, options)
    }

    /// As [`sample`](Self::sample), but always with one column for each classical bit.
    ///
    /// A bit holds the outcome of the last measurement into it, or 0 if there was none.
    pub fn sample_bits(&self, shots: usize, seed: u64, options: &JobOptions) -> Result<Shots> {
        sample(&Script::new(self, Columns::Bits)?, shots, seed, options)
    }
}

/// How one part of a circuit is sampled.
enum Method {
    /// From a state vector, in this modelled time.
    Vector(f64),
    GateByGate(Program),
}

impl Method {
    fn choose(script: &Script, shots: usize, options: &JobOptions, meter: &Meter) -> Result<Self> {
        let is_narrow = allows_width(options, script.num_qubits as f64);
        let seconds = vector::seconds(script, shots, options).filter(|_| is_narrow);
        match (Program::plan(script, shots, seconds, options, meter)?, seconds) {
            (Some(program), _) => Ok(Self::GateByGate(program)),
            (None, Some(seconds)) => Ok(Self::Vector(seconds)),
            (None, None) => Err(Error::Query(
                ErrorKind::MemoryLimit,
                format!(
                    "the circuit is too entangled to sample exactly: a state vector of {} qubits does not fit the \
                 memory limit or max_width, and its amplitudes would take centuries; a matrix product state gives \
                 approximate samples",
                    script.num_qubits
                ),
            )),
        }
    }

    fn seconds(&self) -> f64 {
        match self {
            Self::Vector(seconds) => *seconds,
            Self::GateByGate(program) => program.seconds(),
        }
    }
}

fn sample(script: &Script, shots: usize, seed: u64, options: &JobOptions) -> Result<Shots> {
    check_options(options)?;
    let resources = Resources::new(options.network_options())?;
    let table_bytes = Shots::check_size(shots, script.num_columns, resources.memory_limit())?;
    let meter = Meter::new(options.network_options(), resources.memory_limit() - table_bytes)?;
    draw(script, shots, seed, options, &meter).map_err(|error| error.restated(&resources))
}

fn draw(script: &Script, shots: usize, seed: u64, options: &JobOptions, meter: &Meter) -> Result<Shots> {
    let options = options.clone().network(meter.quiet_options());

    let parts = if shots == 0 { Vec::new() } else { parts::split(script) };
    let choose = |part: &Part| Method::choose(&part.script, shots, &options, meter);
    let methods = parts.iter().map(choose).collect::<Result<Vec<_>>>()?;
    let mut meters = meter.shares(methods.iter().map(Method::seconds).sum());

    let mut tables = Vec::new();
    for (index, (part, method)) in (0..).zip(parts.iter().zip(&methods)) {
        let meter = meters.next(method.seconds())?;
        let mut rng = random::stream(seed, index);
        tables.push(match method {
            Method::Vector(_) => vector::sample(&part.script, shots, &mut rng, &options, &meter)?,
            Method::GateByGate(program) => program.sample(shots, &mut rng, &options, &meter)?,
        });
    }
    Ok(parts::join(&parts, tables, shots, script.num_columns))
}

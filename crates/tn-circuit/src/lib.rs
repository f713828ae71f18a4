//! Amplitudes, energies, gradients and shots of quantum circuits.
//!
//! A [`CircuitBuilder`] makes a [`Circuit`] gate by gate; `tn-formats` reads one from a file. A question to a
//! circuit becomes a small network, which is simplified before the search sees it, or else runs on a state vector if
//! that is cheaper.
//!
//! | For | Call | Which gives |
//! |---|---|---|
//! | amplitudes of bit strings | [`Circuit::amplitudes`] | a tensor; [`AmplitudeJob`] shows the plan |
//! | an [`Observable`] as a function of the parameters | [`Circuit::energy`] | an [`Energy`], with values and gradients |
//! | shots, also with measurements midway | [`Circuit::sample`] | [`Shots`] |
//! | the state of a few qubits | [`Circuit::probabilities`], [`Circuit::reduced_density_matrix`] | a tensor |
//! | approximate answers where exact ones cost too much | [`Circuit::mps`] | an [`Mps`] |
//!
//! ```
//! use tn::{Job, JobOptions};
//! use tn_circuit::{CircuitBuilder, GateKind};
//!
//! let [h, cx] = ["h", "cx"].map(|name| GateKind::named(name).unwrap());
//! let mut builder = CircuitBuilder::default();
//! builder.add_qubits(2)?;
//! builder.gate(h, &[], &[0])?;
//! builder.gate(cx, &[], &[0, 1])?;
//! let bell = builder.finish()?;
//! assert!((bell.expectation("YY", &JobOptions::new())? + 1.0).abs() < 1e-15);
//!
//! // A job shows its plan before it runs.
//! let job = bell.amplitude_job(&["**"], &JobOptions::new())?;
//! assert_eq!(job.plan()?.num_slices, 1.0);
//! assert_eq!(job.run()?.shape(), [1, 2, 2]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Reading the source
//!
//! Start with `circuit`, and then follow one question. That of `amplitude` is the shortest.
//!
//! | Modules | Job |
//! |---|---|
//! | `builder`, `library`, `angle` | a circuit made step by step, the named gates, and formulas in parameters |
//! | `circuit`, `operation`, `gate`, `matrix` | the circuit, its steps, and their matrices |
//! | `strings`, `observable` | the bit strings, Pauli strings and Pauli sums that questions take |
//! | `options` | what the options of a job allow |
//! | `wires`, `node`, `simplify`, `contraction` | from gates to a small network with its data |
//! | `amplitude`, `rows` | the amplitudes of a few bit strings, and of many |
//! | `expectation`, `energy` | the value of one Pauli string, and that of a sum with its gradient |
//! | `sample`, `marginal` | shots, and the state of a few qubits |
//! | `state` | the state vector, which each exact question weighs against its networks |
//! | `mps` | matrix product states |
#![forbid(unsafe_code)]

mod amplitude;
mod angle;
mod build_error;
mod builder;
mod circuit;
mod contraction;
mod energy;
mod error;
mod expectation;
mod gate;
mod library;
mod marginal;
mod matrix;
mod mps;
mod node;
mod observable;
mod operation;
mod options;
mod rows;
mod sample;
mod simplify;
mod state;
mod strings;
mod wires;

pub use amplitude::AmplitudeJob;
pub use angle::{Angle, Function};
pub use build_error::BuildError;
pub use builder::CircuitBuilder;
pub use circuit::Circuit;
pub use contraction::Contraction;
pub use energy::{Energy, EnergyMethod};
pub use error::{Error, Result};
pub use expectation::ExpectationJob;
pub use library::GateKind;
pub use mps::{Mps, MpsOptions};
pub use observable::Observable;
pub use rows::StateVectorPlan;
pub use sample::Shots;
pub use tn::ErrorKind;

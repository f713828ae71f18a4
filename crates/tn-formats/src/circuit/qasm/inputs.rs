//! The order in which a program's `input` parameters take their values. It is that of Qiskit's `qc.parameters`.

use super::Version;
use super::builtin::Builtin;
use super::statement::is_keyword;

/// Puts names that are in the order of their declarations into the order of their values.
///
/// Qiskit sorts parameters by name, and declares them in that order. It also rewrites the names that OpenQASM does
/// not allow, after which they would sort otherwise: `_θ_10_` comes before `_θ_2_`. So a program with such a name
/// keeps its order. Braket declares its parameters in no fixed order, so any other program's are sorted.
pub(super) fn sort(names: &mut [String]) {
    if !names.iter().any(|name| is_rewritten(name)) {
        names.sort_unstable();
    }
}

/// Qiskit writes `θ[2]` as `_θ_2_` and `a b` as `_a_b`. It numbers a name that is taken, so `t` becomes `t_0`.
fn is_rewritten(name: &str) -> bool {
    let numbered = name.rsplit_once('_').filter(|(_, number)| number.parse::<u64>().is_ok());
    let is_taken = |stem| is_keyword(stem) || Builtin::named(stem, Version::Three).is_some();
    name.starts_with('_') || numbered.is_some_and(|(stem, _)| is_taken(stem))
}

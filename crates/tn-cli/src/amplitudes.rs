//! Amplitudes as lines of text or as JSON.

use std::io::{self, Write};

use tn::Tensor;

use crate::elements;

/// One bit string, and its amplitude for each value of its open qubits.
pub(crate) struct Entry<'a> {
    pub bits: &'a str,
    /// Packed, with the last open qubit fastest.
    pub values: Tensor,
}

impl Entry<'_> {
    /// Writes one line for each amplitude, with the open qubits filled in.
    pub(crate) fn write_lines(&self, out: &mut impl Write) -> io::Result<()> {
        let open_qubits: Vec<usize> = self.bits.rmatch_indices('*').map(|(qubit, _)| qubit).collect();
        let mut bits = self.bits.as_bytes().to_vec();
        elements::for_each(&self.values.view(), |position, value| {
            for (digit, &qubit) in open_qubits.iter().enumerate() {
                bits[qubit] = if position >> digit & 1 == 0 { b'0' } else { b'1' };
            }
            out.write_all(&bits)?;
            let value = value.to_complex();
            // Adding 0 turns -0 into 0.
            writeln!(
                out,
                "  {:+.9e} {:+.9e}i  probability {:.6e}",
                value.re + 0.0,
                value.im + 0.0,
                value.norm_sqr()
            )
        })
    }

    /// Writes the one amplitude, or a flat list of them if any qubit is open.
    fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let shape: &[usize] = if self.values.len() == 1 { &[] } else { &[self.values.len()] };
        let values = self.values.view().reshape(shape).map_err(io::Error::other)?;
        elements::write_json(out, &values, elements::write_number)
    }
}

/// Writes the JSON object `report`, with the entries under the key `amplitudes`.
pub(crate) fn write_json<'a>(
    out: &mut impl Write,
    entries: impl Iterator<Item = &'a Entry<'a>>,
    report: &serde_json::Value,
) -> io::Result<()> {
    elements::write_report(out, report, "amplitudes", |out| {
        out.write_all(b"[")?;
        for (position, entry) in entries.enumerate() {
            if position > 0 {
                out.write_all(b",")?;
            }
            entry.write_json(out)?;
        }
        out.write_all(b"]")
    })
}

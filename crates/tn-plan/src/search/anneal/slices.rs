//! Adding, dropping and swapping a sliced mode, as moves of the annealer.

use fastrand::Rng;

use super::bits::for_each_bit;
use super::energy::Energy;
use super::state::State;
use crate::search::budget::Stop;

/// Steps and edges below this part of the total are left out when slices are priced: faster, less exact.
const NEGLIGIBLE: f64 = 1.0 / 2048.0;

/// Chooses slices for the annealer.
#[derive(Default)]
pub(super) struct Slicer {
    /// For each bit, the energy of one slice that slicing it would save.
    savings: Vec<f64>,
}

impl Slicer {
    /// Frees a random sliced mode or none, then slices the best mode or none, under noise of `temperature` bits.
    /// Returns about how many moves take as long.
    pub(super) fn step(
        &mut self,
        state: &mut State<'_>,
        energy: &mut Energy,
        temperature: f32,
        rng: &mut Rng,
    ) -> usize {
        if let Some(&bit) = state.sliced.get(rng.usize(..=state.sliced.len() * 5 / 4)) {
            state.toggle_slice(bit);
        }
        if let Some((bit, _)) = self.best(state, energy, temperature, rng).filter(|&(_, factor)| factor < 1.0)
        {
            state.toggle_slice(bit);
        }
        if state.sliced.is_empty() { 0 } else { 3 * state.shape.leaves }
    }

    /// Slices until no intermediate is wider than the limit, then frees the modes that are not needed.
    pub(super) fn enforce(
        &mut self,
        state: &mut State<'_>,
        energy: &mut Energy,
        stop: Stop<'_>,
        rng: &mut Rng,
    ) {
        while energy.total(&state.shape).width > energy.limit && !stop.is_due() {
            let Some((bit, _)) = self.best(state, energy, 0.0, rng) else { return };
            state.toggle_slice(bit);
        }
        for bit in state.sliced.clone() {
            let widest = energy.limit - state.layout.weight(bit);
            let mut inner = energy.bounded_edges(&state.shape);
            if !inner.any(|edge| energy.sizer.held(state.size(edge)) > widest && state.has(edge, bit)) {
                state.toggle_slice(bit);
            }
        }
    }

    /// Among the modes of too wide intermediates, the best to slice, and the factor on the energy of all slices.
    fn best(
        &mut self,
        state: &State<'_>,
        energy: &mut Energy,
        temperature: f32,
        rng: &mut Rng,
    ) -> Option<(usize, f64)> {
        let total = energy.total(&state.shape);
        if total.width <= energy.limit {
            return None;
        }
        let total = total.cost + total.penalty;
        let (layout, tables) = (state.layout, energy.tables);
        let whole =
            |edge| state.set(edge, state.blocks()).iter().zip(&state.whole).map(|(&set, &whole)| set & whole);
        self.savings.clear();
        self.savings.resize(layout.bits(), 0.0);
        for node in
            state.shape.nodes.iter().filter(|node| energy.node(&state.shape, node) > total * NEGLIGIBLE)
        {
            let ([a, b, _], cost) = (node.edges(), energy.node(&state.shape, node));
            for_each_bit(whole(a).zip(whole(b)).map(|(a, b)| a | b), |bit| self.savings[bit] += cost);
        }
        let mut candidates = Vec::new();
        let mut edge_savings = vec![0.0; self.savings.len()];
        for edge in energy.bounded_edges(&state.shape) {
            let (size, cost) = (state.size(edge), energy.edge(state.size(edge)));
            if energy.sizer.held(size) > energy.limit || cost > total * NEGLIGIBLE {
                for_each_bit(whole(edge), |bit| {
                    if edge_savings[bit] == 0.0 {
                        candidates.push(bit);
                    }
                    edge_savings[bit] += cost - energy.edge(size - layout.weight(bit));
                });
            }
        }
        candidates.retain(|&bit| !layout.is_key(bit));
        let factors = candidates.into_iter().map(|bit| {
            let extent = tables.exp2(layout.weight(bit));
            let left = (total - self.savings[bit] * (1.0 - 1.0 / extent) - edge_savings[bit]).max(0.0);
            let factor = extent * left / total;
            (bit, factor, factor * f64::from(1.0 - temperature * tables.exponential(rng.u64(..))))
        });
        factors.min_by(|a, b| a.2.total_cmp(&b.2)).map(|(bit, factor, _)| (bit, factor))
    }
}

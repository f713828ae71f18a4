//! The partitioner's weighted hypergraph, and its coarsening.

use fastrand::Rng;

use crate::search::graph::WeightedGraph;

/// Nets with more pins than this guide neither matching nor updates: they say little, in quadratic time.
pub(super) const MAX_GUIDING_PINS: usize = 64;

/// Lists of numbers, stored end to end.
pub(super) struct Lists {
    starts: Vec<usize>,
    items: Vec<usize>,
}

impl Lists {
    fn new() -> Self {
        Self { starts: vec![0], items: Vec::new() }
    }

    fn push(&mut self, items: impl Iterator<Item = usize>) {
        self.items.extend(items);
        self.starts.push(self.items.len());
    }

    pub(super) fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub(super) fn of(&self, index: usize) -> &[usize] {
        &self.items[self.starts[index]..self.starts[index + 1]]
    }

    /// For each number below `len`, the lists that hold it.
    fn inverted(&self, len: usize) -> Self {
        let mut starts = vec![0; len + 2];
        self.items.iter().for_each(|&item| starts[item + 2] += 1);
        (2..starts.len()).for_each(|i| starts[i] += starts[i - 1]);
        let mut items = vec![0; self.items.len()];
        for index in 0..self.len() {
            for &item in self.of(index) {
                items[starts[item + 1]] = index;
                starts[item + 1] += 1;
            }
        }
        starts.pop();
        Self { starts, items }
    }
}

/// Tensors as vertices, and modes as nets that cost their weight for each further part that they reach.
pub(super) struct Hypergraph {
    /// How many tensors each vertex stands for.
    pub(super) masses: Vec<usize>,
    pub(super) weights: Vec<f64>,
    pub(super) pins: Lists,
    pub(super) nets: Lists,
}

impl Hypergraph {
    pub(super) fn new(graph: &WeightedGraph) -> Self {
        let mut nets = Lists::new();
        graph.tensors.iter().for_each(|modes| nets.push(modes.iter().map(|&mode| mode as usize)));
        let pins = nets.inverted(graph.weights.len());
        Self { masses: vec![1; graph.len()], weights: graph.weights.clone(), pins, nets }
    }

    pub(super) fn len(&self) -> usize {
        self.masses.len()
    }

    /// Merges pairs of closely tied vertices, up to `max_mass`. Also returns each vertex's image.
    pub(super) fn coarsened(&self, max_mass: usize, rng: &mut Rng) -> (Self, Vec<usize>) {
        let (images, masses) = self.matching(max_mass, rng);
        let (mut pins, mut weights, mut merged) = (Lists::new(), Vec::new(), Vec::new());
        for (net, &weight) in self.weights.iter().enumerate() {
            merged.clear();
            merged.extend(self.pins.of(net).iter().map(|&vertex| images[vertex]));
            merged.sort_unstable();
            merged.dedup();
            if merged.len() > 1 {
                pins.push(merged.iter().copied());
                weights.push(weight);
            }
        }
        // Nets with the same pins become one, or coarse levels would be as slow as the finest.
        let mut order: Vec<_> = (0..pins.len()).collect();
        order.sort_unstable_by_key(|&net| pins.of(net));
        let (mut distinct, mut sums) = (Lists::new(), Vec::new());
        for same in order.chunk_by(|&a, &b| pins.of(a) == pins.of(b)) {
            distinct.push(pins.of(same[0]).iter().copied());
            sums.push(same.iter().map(|&net| weights[net]).sum());
        }
        (Self { nets: distinct.inverted(masses.len()), masses, weights: sums, pins: distinct }, images)
    }

    fn matching(&self, max_mass: usize, rng: &mut Rng) -> (Vec<usize>, Vec<usize>) {
        const UNMATCHED: usize = usize::MAX;
        let (mut images, mut masses) = (vec![UNMATCHED; self.len()], Vec::new());
        let (mut ties, mut tied) = (vec![0.0; self.len()], Vec::new());
        let mut order: Vec<_> = (0..self.len()).collect();
        rng.shuffle(&mut order);
        for vertex in order {
            if images[vertex] != UNMATCHED {
                continue;
            }
            images[vertex] = masses.len();
            let mut mass = self.masses[vertex];
            for &net in self.nets.of(vertex) {
                let pins = self.pins.of(net);
                let free =
                    |&&other: &&usize| images[other] == UNMATCHED && mass + self.masses[other] <= max_mass;
                for &other in pins.iter().take(MAX_GUIDING_PINS).filter(free) {
                    tied.push(other);
                    ties[other] += self.weights[net] / ((pins.len() - 1) * self.masses[other]) as f64;
                }
            }
            rng.shuffle(&mut tied);
            if let Some(&partner) = tied.iter().max_by(|&&a, &&b| ties[a].total_cmp(&ties[b])) {
                images[partner] = masses.len();
                mass += self.masses[partner];
            }
            tied.drain(..).for_each(|other| ties[other] = 0.0);
            masses.push(mass);
        }
        (images, masses)
    }
}

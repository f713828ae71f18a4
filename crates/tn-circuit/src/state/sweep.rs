//! A pass with its kernels, run forward on one state or backward on two.

use std::sync::Arc;

use tn::{Complex64, Resources};

use super::bits;
use super::engine::{self, Engine, Kernel, Task};
use super::fusion::{self, Block, Pass};
use super::scalar::{Amplitude, Site};
use super::table::Table;
use super::tiles::{ScratchPool, Tiles, Walk};
use crate::gate::Gate;
use crate::matrix::{Matrix, ZERO};

const KET: usize = 0;
const BRA: usize = 1;

/// A block, as the tiles of its pass see it.
pub(super) struct Step {
    pub table: Table,
    /// Its targets and selectors in an index into the tile.
    targets: usize,
    selectors: usize,
    /// Its selectors outside the tile. They are the highest bits of the table's index.
    outer_selectors: usize,
    /// For a block with controls: those outside the tile, and where it acts within the tile.
    controlled: Option<(usize, Site)>,
}

impl Step {
    fn new(block: &Block, pass: &Pass, num_qubits: usize, gates: &[Gate]) -> Self {
        let in_tile = |mask: usize| -> usize {
            let bits = bits::each(bits::gather(mask, bits::each(pass.tile)));
            bits.map(|bit| engine::exchanged(bit, pass.lanes)).sum()
        };
        let outer_selectors = block.selectors & !pass.tile;
        let mut order: Vec<usize> = bits::each(block.targets | block.selectors & pass.tile).collect();
        order.sort_by_cached_key(|&bit| (bit & block.targets == 0, in_tile(bit)));
        order.extend(bits::each(outer_selectors));
        let targets = in_tile(block.targets);
        let site = || Site::new(in_tile(block.controls), bits::each(targets));
        Self {
            table: Table::new(block, &order, num_qubits, gates),
            targets,
            selectors: in_tile(block.selectors),
            outer_selectors,
            controlled: (block.controls != 0).then(|| (block.controls & !pass.tile, site())),
        }
    }

    /// The entries of the table that serve the tile at `origin`.
    fn part(&self, origin: usize) -> std::ops::Range<usize> {
        let len = self.table.len() >> bits::count(self.outer_selectors);
        let start = len * bits::gather(origin, bits::each(self.outer_selectors));
        start..start + len
    }
}

/// A way to multiply a tile by a block, or by its inverse.
enum Product<'a, T> {
    Kernel(Arc<Kernel>, Vec<T>),
    Loop { outer_controls: usize, site: &'a Site, matrix: Vec<Complex64> },
}

impl<T: Amplitude> Product<'_, T> {
    fn run<const N: usize>(&self, step: &Step, tiles: &mut Tiles<'_, T, N>, state: usize) -> tn::Result<()> {
        match self {
            Self::Kernel(kernel, table) => tiles.update(state, kernel, &table[step.part(tiles.origin)])?,
            Self::Loop { outer_controls, site, matrix } if outer_controls & !tiles.origin == 0 => {
                site.apply(matrix, tiles.states[state]);
            }
            Self::Loop { .. } => {}
        }
        Ok(())
    }
}

/// What a sweep runs with.
pub(super) struct Context<'a> {
    pub engine: &'a Engine,
    pub pool: &'a ScratchPool,
    pub resources: &'a mut Resources,
    /// The parts of the job that are done before and after the sweep.
    pub progress: [f64; 2],
}

/// A pass whose blocks have been laid into its tile.
pub(super) struct Sweep {
    tile: usize,
    lanes: usize,
    /// The qubits that it may flip.
    pub flipped: usize,
    pub steps: Vec<Step>,
}

impl Sweep {
    pub(super) fn new(pass: &Pass, num_qubits: usize, gates: &[Gate]) -> Self {
        Self {
            tile: pass.tile,
            lanes: pass.lanes,
            flipped: pass.blocks.iter().fold(0, |flipped, block| flipped | block.targets),
            steps: pass.blocks.iter().map(|block| Step::new(block, pass, num_qubits, gates)).collect(),
        }
    }

    /// The entries of each step's table, where the circuit has these gates.
    pub(super) fn tables(&self, gates: &[Gate]) -> Vec<Vec<Complex64>> {
        self.steps.iter().map(|step| step.table.entries(gates)).collect()
    }

    /// Applies the tables to a state that is zero wherever an index has a bit outside of `support`.
    pub(super) fn forward<T: Amplitude>(
        &self,
        tables: &[Vec<Complex64>],
        state: &mut [T],
        support: usize,
        context: Context<'_>,
    ) -> tn::Result<()> {
        let products = self.products(tables, false, context.engine)?;
        let work = |tiles: &mut Tiles<'_, T, 1>, _: &mut [T]| {
            self.steps.iter().zip(&products).try_for_each(|(step, product)| product.run(step, tiles, KET))
        };
        self.walk([state], support, 0, context, work).map(drop)
    }

    /// Undoes the tables on a ket and a bra. Returns each step's environment, which is empty unless it is `wanted`.
    pub(super) fn backward<T: Amplitude>(
        &self,
        tables: &[Vec<Complex64>],
        states: [&mut [T]; 2],
        wanted: impl Fn(&Step) -> bool,
        context: Context<'_>,
    ) -> tn::Result<Vec<Vec<Complex64>>> {
        let products = self.products(tables, true, context.engine)?;
        let mut num_sums = 0;
        let mut ranges = Vec::new();
        let mut kernels = Vec::new();
        for step in &self.steps {
            let len = if wanted(step) { step.table.len() } else { 0 };
            let task = Task::AddEnvironment { targets: step.targets, selectors: step.selectors };
            let has_kernel = len > 0 && step.controlled.is_none();
            kernels.push(has_kernel.then(|| self.kernel(task, context.engine)).transpose()?);
            ranges.push(num_sums..num_sums + len);
            num_sums += len;
        }
        let work = |tiles: &mut Tiles<'_, T, 2>, sums: &mut [T]| {
            for (number, step) in self.steps.iter().enumerate().rev() {
                products[number].run(step, tiles, KET)?;
                let environment = &mut sums[ranges[number].clone()];
                let [ket, bra] = [KET, BRA].map(|state| &*tiles.states[state]);
                if let Some(kernel) = &kernels[number] {
                    kernel.run([bra, ket], &mut environment[step.part(tiles.origin)], tiles.workspace)?;
                } else if let Some((outer_controls, site)) = &step.controlled
                    && outer_controls & !tiles.origin == 0
                {
                    site.add_environment(bra, ket, environment);
                }
                products[number].run(step, tiles, BRA)?;
            }
            Ok(())
        };
        let mut total = vec![ZERO; num_sums];
        for sums in self.walk(states, usize::MAX, num_sums, context, work)? {
            total.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum.widen());
        }
        Ok(ranges.into_iter().map(|range| total[range].to_vec()).collect())
    }

    fn kernel(&self, task: Task, engine: &Engine) -> tn::Result<Arc<Kernel>> {
        engine.kernel(task, bits::count(self.tile))
    }

    fn products<T: Amplitude>(
        &self,
        tables: &[Vec<Complex64>],
        is_inverse: bool,
        engine: &Engine,
    ) -> tn::Result<Vec<Product<'_, T>>> {
        let mut products = Vec::new();
        for (step, table) in self.steps.iter().zip(tables) {
            let Step { targets, selectors, .. } = *step;
            products.push(if let Some((outer_controls, site)) = &step.controlled {
                let order = 1 << bits::count(targets);
                let matrix = Matrix::from_fn(order, |row, column| table[row * order + column]);
                let matrix = if is_inverse { matrix.adjoint() } else { matrix };
                Product::Loop { outer_controls: *outer_controls, site, matrix: matrix.entries().to_vec() }
            } else {
                let task = if is_inverse {
                    Task::Undo { targets, selectors }
                } else {
                    Task::Apply { targets, selectors }
                };
                Product::Kernel(self.kernel(task, engine)?, table.iter().copied().map(T::narrow).collect())
            });
        }
        Ok(products)
    }

    /// Calls `work` on every tile, with the lanes moved to its lowest bits meanwhile.
    fn walk<T: Amplitude, const N: usize>(
        &self,
        states: [&mut [T]; N],
        support: usize,
        num_sums: usize,
        context: Context<'_>,
        work: impl Fn(&mut Tiles<'_, T, N>, &mut [T]) -> tn::Result<()> + Sync,
    ) -> tn::Result<Vec<Vec<T>>> {
        let Context { engine, pool, resources, progress } = context;
        let must_exchange = fusion::must_move(self.lanes);
        let kernel =
            must_exchange.then(|| self.kernel(Task::Exchange { lanes: self.lanes }, engine)).transpose()?;
        let exchange = |tiles: &mut Tiles<'_, T, N>| match &kernel {
            Some(kernel) => (0..N).try_for_each(|state| tiles.update(state, kernel, &[])),
            None => Ok(()),
        };
        let walk = Walk { engine, pool, tile: self.tile, support, num_sums };
        walk.run(states, resources, progress, |tiles, sums| {
            exchange(tiles)?;
            work(tiles, sums)?;
            exchange(tiles)
        })
    }
}

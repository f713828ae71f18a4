//! Models that are large enough for kernels, slices, pruning and underflow to matter.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use fastrand::Rng;
use tn::plan::Path;
use tn::{Device, Job, JobOptions, NetworkOptions, OptimizerOptions};
use tn_infer::{Error, Evidence, Factor, Model};

use crate::questions::fits;
use crate::{Table, brute_force, model, quick};

/// A Bayesian network in which each cell has the cells above and to the left as parents. Its sums miss 1 by up to
/// `error`. A cell's table is the same in a grid of any size.
fn grid(side: usize, error: f64) -> Vec<Table> {
    let table = |cell: usize| {
        let (row, column) = (cell / side, cell % side);
        let mut random = Rng::with_seed((1000 * row + column) as u64);
        let parents = [(row > 0).then(|| cell - side), (column > 0).then(|| cell - 1)];
        let scope: Vec<_> = parents.into_iter().flatten().chain([cell]).collect();
        let distribution = |_| {
            let chance = 0.1 + 0.8 * random.f64();
            [chance, 1.0 - chance + error * random.f64()]
        };
        let weights = (0..1 << (scope.len() - 1)).flat_map(distribution).collect();
        (scope, weights)
    };
    (0..side * side).map(table).collect()
}

/// Five variables of eight values, with a table on each pair whose logarithms span `range`.
fn clique(range: f64) -> (Model, impl Fn(&[usize]) -> f64) {
    let mut random = Rng::with_seed(1);
    let pairs = (0..5).flat_map(|b| (0..b).map(move |a| vec![a, b]));
    let tables: Vec<(_, Vec<_>)> =
        pairs.map(|scope| (scope, (0..64).map(|_| random.f64() * range).collect())).collect();
    let factors = tables.iter().map(|(scope, logs)| Factor::from_log10(scope.clone(), logs.clone()).unwrap());
    let model = Model::new(vec![8; 5], factors.collect()).unwrap();
    (model, move |values| {
        tables.iter().map(|(scope, logs)| logs[8 * values[scope[0]] + values[scope[1]]]).sum()
    })
}

fn within(bytes: u64) -> JobOptions {
    quick().network(NetworkOptions::new().memory_limit(bytes))
}

#[test]
fn a_question_to_a_grid_needs_only_its_ancestors() {
    let (z, _) = brute_force(&[2; 9], &grid(3, 0.0), &[(8, 1)]);
    for (error, tolerance) in [(0.0, 1e-12), (1e-7, 1e-4)] {
        let model = model(&[2; 900], &grid(30, error));
        let job = model.log10_z_job(&[(62, 1)], &quick()).unwrap();
        assert!(job.plan().unwrap().log2_cost < 10.0);
        assert!((job.run().unwrap() - z.log10()).abs() < tolerance);
        let draws = model.sample(200, &Evidence::new(), 1, &quick()).unwrap();
        let ones = draws.chunks(900).filter(|values| values[62] == 1).count();
        assert!(fits(&[200 - ones, ones], &[1.0 - z, z]));
    }
}

#[test]
fn rounded_tables_are_kept_where_that_is_cheap() {
    let tables = grid(3, 1e-7);
    let (z, _) = brute_force(&[2; 9], &tables, &[(1, 1)]);
    assert!((model(&[2; 9], &tables).log10_z(&[(1, 1)], &quick()).unwrap() - z.log10()).abs() < 1e-13);
}

#[test]
fn a_ready_plan_may_be_for_the_whole_network_or_the_pruned_one() {
    let model = model(&[2; 16], &grid(4, 0.0));
    let evidence = [(10, 1)];
    let job = model.log10_z_job(&evidence, &quick()).unwrap();
    let whole = model.marginals_job(&evidence, &quick()).unwrap().plan().unwrap().plan;
    let pruned = job.plan().unwrap().plan;
    assert!(pruned.pairs().len() < whole.pairs().len());
    assert_eq!(job.network(NetworkOptions::new()).unwrap().structure(), whole.structure());
    assert_eq!(job.clone().pruned().network(NetworkOptions::new()).unwrap().structure(), pruned.structure());
    for plan in [whole, pruned] {
        for ready in
            [OptimizerOptions::new().plan(&plan), OptimizerOptions::new().path(Path::Json(plan.to_json()))]
        {
            let found = model.log10_z(&evidence, &JobOptions::new().optimizer(ready)).unwrap();
            assert!((found - job.run().unwrap()).abs() < 1e-12);
        }
    }
}

#[test]
fn walks_are_right_with_kernels_and_with_slices() {
    for range in [0.5, 900.0] {
        let (model, log) = clique(range);
        let all = || (0..1 << 15).map(|bits: usize| [0, 3, 6, 9, 12].map(|shift| bits >> shift & 7));
        let logs: Vec<_> = all().map(|values| log(&values)).collect();
        let largest = logs.iter().copied().fold(0.0, f64::max);
        let mut weights = [0.0; 64];
        all()
            .zip(&logs)
            .for_each(|(values, log)| weights[8 * values[0] + values[4]] += 10_f64.powf(log - largest));
        let total: f64 = weights.iter().sum();

        // A draw takes 40 bytes, so each limit leaves 8,000 for a tree that needs more than 32,000.
        for (best_options, draw_options) in [(quick(), quick()), (within(8_000), within(48_000))] {
            let best = model.most_probable(&Evidence::new(), &best_options).unwrap();
            assert!((log(&best.values) - largest).abs() < 1e-9 && (best.log10_weight - largest).abs() < 1e-9);
            let draws = model.sample(1000, &Evidence::new(), 1, &draw_options).unwrap();
            // Any part of the draws is a fair sample too.
            for part in [&draws[..], &draws[..1500]] {
                let mut counts = [0; 64];
                part.chunks(5).for_each(|values| counts[8 * values[0] + values[4]] += 1);
                assert!(fits(&counts, &weights.map(|weight| weight / total)));
            }
        }
    }
}

#[test]
fn draws_depend_on_the_seed_and_not_on_the_threads() {
    let draws = |threads, seed| {
        let options = JobOptions::new()
            .network(NetworkOptions::new().handle(&Device::with_threads("simd", threads).unwrap()));
        clique(0.5).0.sample(3000, &Evidence::new(), seed, &options).unwrap()
    };
    assert_eq!(draws(1, 7), draws(3, 7));
    assert_ne!(draws(1, 7), draws(1, 8));
}

#[test]
fn rows_keep_a_memory_limit() {
    let (model, _) = clique(0.5);
    let rows: Vec<_> = (0..3).flat_map(|row| [row, -1, -1, row - 1, -1]).collect();
    let tight = model.marginals_of_rows(&rows, None, &within(60_000)).unwrap();
    let single = model.marginals(&[(0, 2), (3, 1)], &quick()).unwrap();
    assert!((tight.log10_z[2] - single.log10_z).abs() < 1e-12);
    assert!(tight.marginals[4][16..].iter().zip(&single.marginals[4]).all(|(a, b)| (a - b).abs() < 1e-12));
    assert!(
        model.marginals_of_rows(&rows, None, &within(100)).unwrap_err().to_string().contains("memory limit")
    );
}

#[test]
fn rows_may_differ_by_more_than_the_floating_range() {
    // Half the children speak for each value of their parent, and the first child is in no row.
    let tables: Vec<_> = (1..=101).map(|child| (vec![0, child], vec![1.0, 1e-20, 1e-20, 1.0])).collect();
    let row = |seen: i64| {
        [-1, -1].into_iter().chain((0..100).map(move |child| if child < seen { child % 2 } else { -1 }))
    };
    let rows: Vec<_> = (0..=100).step_by(2).flat_map(row).collect();
    let answer = model(&[2; 102], &tables).marginals_of_rows(&rows, Some(&[0, 1]), &quick()).unwrap();
    for (pairs, log10_z) in answer.log10_z.iter().enumerate() {
        assert!((log10_z - 2_f64.log10() + 20.0 * pairs as f64).abs() < 1e-9);
    }
    assert!(answer.marginals.iter().flatten().all(|probability| (probability - 0.5).abs() < 1e-9));
}

#[test]
fn every_question_can_be_cancelled() {
    let (model, _) = clique(0.5);
    let options = quick().network(NetworkOptions::new().cancel(Arc::new(AtomicBool::new(true))));
    let none = Evidence::new();
    for error in [
        model.most_probable(&none, &options).err(),
        model.most_probable_over(&[0], &none, &options).err(),
        model.sample(1, &none, 0, &options).err(),
        model.joint(&[0], &none, &options).err(),
        model.marginals_of_rows(&[-1; 5], None, &options).err(),
    ] {
        assert!(matches!(error, Some(Error::Tn(tn::Error::Cancelled))));
    }
}

//! The memory limit.

use fastrand::Rng;
use tn_plan::{Context, Error, Method, OptimizerOptions, Plan, SlicerOptions, optimize};

use crate::common::{assert_scored_right, bare, bind, irregular, lattice, plan};

#[test]
fn a_batch_mode_is_sliced_to_meet_a_cap() {
    let structure = bind("bp,bq,br,pqr->b", &[&[64, 8], &[64, 8], &[64, 8], &[8, 8, 8]]);
    let info = optimize(&structure, &OptimizerOptions::new(), &Context::new().memory_limit(512 * 8)).unwrap();
    assert!(info.peak_bytes <= 512.0 * 8.0 && info.peak_bytes >= 8.0 * (info.largest_intermediate + 64.0));
    assert!(info.slices().iter().any(|(label, _)| *label == 'b'.into()));
    assert!(info.path().len() == 3 && info.slicing_overhead < 1.2);
}

#[test]
fn a_limit_is_kept_or_refused_with_a_least_that_does() {
    let mut rng = Rng::with_seed(10);
    let (mut kept, mut refused) = (0, 0);
    for case in 0..150 {
        let structure = irregular(rng.usize(1..11), &[2, 3, 5, 16], &mut rng);
        let whole = plan(&structure, &bare(Method::Greedy));
        let options = match case % 3 {
            0 => OptimizerOptions::new().path(whole.path()),
            1 => bare(Method::Greedy),
            _ => OptimizerOptions::new().threads(1),
        };
        let options = options.slicing(SlicerOptions::new().disable_slicing(case % 4 == 0));
        let within = |limit: u64| optimize(&structure, &options, &Context::new().memory_limit(limit));
        let limit = whole.peak_bytes.powf(0.6 + rng.f64() / 2.0) as u64;
        match within(limit) {
            Ok(info) => {
                assert!(info.peak_bytes <= limit as f64 && (case % 4 != 0 || info.num_slices == 1.0));
                assert_scored_right(&info.plan);
                kept += 1;
            }
            Err(Error::MemoryLimit { least, .. }) => {
                assert!(least > limit as f64 && within(least as u64).unwrap().peak_bytes <= least);
                refused += 1;
            }
            Err(error) => panic!("{error}"),
        }
    }
    assert!(kept > 20 && refused > 20);
}

#[test]
fn the_callers_peak_is_the_one_held_to_the_limit() {
    const BUFFERS: u64 = 3000;
    let real =
        |plan: &Plan| plan.num_slices().map(|_| BUFFERS + 40 * plan.cost().largest_intermediate as u64);
    let within = |limit| {
        optimize(
            &lattice(6, 3),
            &bare(Method::Auto).samples(2),
            &Context::new().peak_bytes(&real).memory_limit(limit),
        )
    };
    let info = within(8000).unwrap();
    assert!(info.peak_bytes <= 8000.0 && real(&info.plan) == Some(info.peak_bytes as u64));
    // Slicing everything makes more slices than the caller can count, which must not pass for a fit.
    let Err(Error::MemoryLimit { least, .. }) = within(BUFFERS) else {
        panic!("the buffers alone are too much")
    };
    assert!(least > BUFFERS as f64 && within(least as u64).is_ok());
}

#[test]
fn a_plan_that_just_fits_is_not_sliced() {
    let (structure, options) = (lattice(5, 4), bare(Method::Greedy));
    let whole = plan(&structure, &options);
    let info = optimize(&structure, &options, &Context::new().memory_limit(whole.peak_bytes as u64)).unwrap();
    assert_eq!(info, whole);
}

#[test]
fn without_slicing_a_costlier_but_narrower_order_is_found() {
    // The cheapest order makes the 9 x 40 product of the first two; the other makes one of 30 x 10.
    let structure = bind("ab,bc,cd->ad", &[&[9, 30], &[30, 40], &[40, 10]]);
    let narrow = |width: f64| {
        OptimizerOptions::new().slicing(SlicerOptions::new().disable_slicing(true).max_width(width))
    };
    assert_eq!(plan(&structure, &OptimizerOptions::new()).largest_intermediate, 360.0);
    assert_eq!(plan(&structure, &narrow(8.3)).largest_intermediate, 300.0);
    let refusal = optimize(&structure, &narrow(8.0), &Context::new()).unwrap_err().to_string();
    assert!(refusal.contains("the least that would do is 8.23"), "{refusal}");
}

#[test]
fn a_result_too_large_is_refused_before_any_search() {
    let structure = bind("a,b->ab", &[&[1 << 20], &[1 << 20]]);
    let refusal =
        optimize(&structure, &OptimizerOptions::new(), &Context::new().memory_limit(1 << 30)).unwrap_err();
    assert_eq!(
        refusal.to_string(),
        "the memory limit of 1 GiB is too low: the result alone takes 8 TiB, and the least that would do is 8 TiB (8796093022208 bytes)"
    );
}

#[test]
fn the_least_that_a_search_without_slicing_names_is_found_again() {
    let mut rng = Rng::with_seed(11);
    for _ in 0..8 {
        let structure = irregular(40, &[2, 3, 5], &mut rng);
        let options = OptimizerOptions::new().samples(1).slicing(SlicerOptions::new().disable_slicing(true));
        let within = |limit: u64| optimize(&structure, &options, &Context::new().memory_limit(limit));
        let Err(Error::MemoryLimit { least, .. }) = within(1) else { panic!("one byte was enough") };
        assert!(within(least as u64).unwrap().peak_bytes <= least);
    }
}

#[test]
fn a_result_that_takes_most_of_the_limit_is_not_sliced_for_its_own_size() {
    // Two rows of tensors with ten open modes each, which are joined at three places.
    let open = |row: usize, column: usize| 10 * row + column;
    let bond = |row: usize, column: usize| 20 + 11 * row + column;
    let tensor = |row, column| {
        let rung = (column % 4 == 0).then_some(42 + column);
        [open(row, column), bond(row, column), bond(row, column + 1)].into_iter().chain(rung).collect()
    };
    let inputs: Vec<Vec<usize>> = (0..20).map(|place| tensor(place / 10, place % 10)).collect();
    let structure = tn_plan::Structure::new(&inputs, &(0..20).collect::<Vec<_>>(), &[2; 52]).unwrap();
    let options = OptimizerOptions::new().samples(2).threads(1);
    let limit = (8 << 20) + (32 << 10);
    let info = optimize(&structure, &options, &Context::new().memory_limit(limit)).unwrap();
    assert!(info.peak_bytes <= limit as f64 && info.num_slices <= 16.0, "{info}");
    assert!(info.log2_cost < plan(&structure, &options).log2_cost + 1.0, "{info}");
}

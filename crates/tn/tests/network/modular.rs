//! Counts modulo a number.

use tn::plan::Structure;
use tn::{Network, NetworkOptions, OptimizerOptions, Tensor};

use crate::{assert_refused, seq};

#[test]
fn the_colourings_of_a_long_cycle_are_counted_exactly() {
    let (vertices, colours) = (101, 7_usize);
    let differ = (0..colours * colours).map(|at| i8::from(at / colours != at % colours)).collect();
    let edge = Tensor::from_vec(differ, &[colours; 2]).unwrap();
    let inputs: Vec<[usize; 2]> = (0..vertices).map(|at| [at, (at + 1) % vertices]).collect();
    let structure = Structure::new(&inputs, &[], &vec![colours; vertices]).unwrap();
    let mut network =
        Network::from_structure(structure, vec![&edge; vertices], NetworkOptions::new()).unwrap();
    for optimizer in [OptimizerOptions::new(), OptimizerOptions::new().slicing(vec![(3_usize.into(), 2)])] {
        network.contract_path(&optimizer).unwrap();
        for modulus in [1, 1_000_000_007, u64::MAX] {
            // An odd cycle of n vertices has (k - 1)^n - (k - 1) colourings with k colours.
            let wide = u128::from(modulus);
            let power = (0..vertices).fold(1, |power, _| power * 6 % wide);
            let expected = (power + wide - 6 % wide) % wide;
            assert_eq!(network.contract_modulo(modulus).unwrap().item::<u64>().unwrap(), expected as u64);
        }
    }
}

#[test]
fn negative_elements_diagonals_and_empty_modes_have_residues() {
    let matrix = Tensor::from_vec(vec![-1_i64, 9, 9, i64::MIN], &[2, 2]).unwrap();
    let residues = Network::new("ii->i", [&matrix]).unwrap().contract_modulo(10).unwrap();
    assert_eq!(residues.to_vec::<u64>().unwrap(), [9, 2]);
    let empty = Tensor::from_vec(Vec::<i32>::new(), &[2, 0]).unwrap();
    assert_eq!(
        Network::new("ij->i", [&empty]).unwrap().contract_modulo(5).unwrap().to_vec::<u64>().unwrap(),
        [0, 0]
    );

    assert_refused(Network::new("ii->", [&matrix]).unwrap().contract_modulo(0), &["modulus"]);
    assert_refused(Network::new("i->", [seq(&[2])]).unwrap().contract_modulo(3), &["operand 0", "float64"]);
}

#[test]
fn a_limit_that_would_take_too_many_parts_is_refused() {
    // Every column of a long strip is as wide as the others, so no few cuts make it narrower.
    let (width, length) = (10, 24);
    let across = (0..width * length).filter(|site| site % width > 0).map(|site| [site - 1, site]);
    let inputs: Vec<[usize; 2]> =
        across.chain((width..width * length).map(|site| [site - width, site])).collect();
    let structure = Structure::new(&inputs, &[], &vec![2; width * length]).unwrap();
    let ones = Tensor::from_vec(vec![1_i8; 4], &[2, 2]).unwrap();
    let network =
        |options| Network::from_structure(structure.clone(), vec![&ones; inputs.len()], options).unwrap();
    let plan = network(NetworkOptions::new()).contract_path(&OptimizerOptions::new().samples(1)).unwrap();
    let residue = |limit: u64| {
        let mut network = network(NetworkOptions::new().memory_limit(limit));
        network.contract_path(&OptimizerOptions::new().plan(&plan.plan))?;
        network.contract_modulo(7)?.item::<u64>()
    };
    let Err(tn::Error::ExactTooLarge { needed, .. }) = residue(plan.peak_bytes as u64) else {
        panic!("it ran")
    };
    assert!(needed > plan.peak_bytes as u64);
    // 2^240 is a power of 8, which is 1 modulo 7.
    assert_eq!(residue(4 * needed).unwrap(), 1);
}

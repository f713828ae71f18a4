//! Inference against sums over all assignments, and against closed forms.

use fastrand::Rng;
use tn::{DType, Network, NetworkOptions, Scaled, Tensor};
use tn_formats::{Error, Model};

use crate::quick;

type Factor = (Vec<usize>, Vec<f64>);

fn model(extents: &[usize], factors: &[Factor]) -> Model {
    fn list<T: std::fmt::Debug>(items: &[T]) -> String {
        items.iter().fold(items.len().to_string(), |text, item| format!("{text} {item:?}")) + "\n"
    }
    let scopes: String = factors.iter().map(|(scope, _)| list(scope)).collect();
    let tables: String = factors.iter().map(|(_, table)| list(table)).collect();
    Model::parse(&format!("MARKOV\n{}{}\n{scopes}{tables}", list(extents), factors.len())).unwrap()
}

/// Z, and for each variable the weight of each value.
fn brute_force(extents: &[usize], factors: &[Factor], evidence: &[(usize, usize)]) -> (f64, Vec<Vec<f64>>) {
    let mut sums: Vec<_> = extents.iter().map(|&extent| vec![0.0; extent]).collect();
    let mut z = 0.0;
    for number in 0..extents.iter().product() {
        let digit =
            |variable: usize| number / extents[..variable].iter().product::<usize>() % extents[variable];
        if evidence.iter().all(|&(variable, value)| digit(variable) == value) {
            let entry =
                |(scope, table): &Factor| table[scope.iter().fold(0, |at, &v| at * extents[v] + digit(v))];
            let weight: f64 = factors.iter().map(entry).product();
            z += weight;
            sums.iter_mut().enumerate().for_each(|(variable, sums)| sums[digit(variable)] += weight);
        }
    }
    (z, sums)
}

#[test]
fn inference_matches_the_sum_over_all_assignments() {
    let mut impossible = 0;
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let extents: Vec<_> = (0..random.usize(..7)).map(|_| random.usize(1..=4)).collect();
        let (mut variables, zeros) = ((0..extents.len()).collect::<Vec<_>>(), random.f64() * 0.4);
        let mut factors = Vec::new();
        for _ in 0..random.usize(..9) {
            random.shuffle(&mut variables);
            let scope = variables[..random.usize(..=extents.len().min(3))].to_vec();
            let entries = 0..scope.iter().map(|&variable| extents[variable]).product();
            factors.push((scope, entries.map(|_: usize| (random.f64() - zeros).max(0.0) * 9.0).collect()));
        }
        let observed = &variables[..random.usize(..=extents.len().min(2))];
        let evidence: Vec<_> =
            observed.iter().map(|&variable| (variable, random.usize(..extents[variable]))).collect();

        let (model, (z, sums)) = (model(&extents, &factors), brute_force(&extents, &factors, &evidence));
        let (log10_z, inference) =
            (model.log10_z(&evidence, &quick()).unwrap(), model.marginals(&evidence, &quick()));
        if z == 0.0 {
            assert!(
                log10_z == f64::NEG_INFINITY && matches!(inference, Err(Error::ZeroProbability)),
                "seed {seed}"
            );
            impossible += 1;
            continue;
        }
        let inference = inference.unwrap();
        assert!(
            [log10_z, inference.log10_z].iter().all(|found| (found - z.log10()).abs() < 1e-12),
            "seed {seed}"
        );
        for (found, wanted) in inference.marginals.iter().zip(&sums) {
            assert_eq!(found.len(), wanted.len());
            assert!(
                found.iter().zip(wanted).all(|(found, sum)| (found - sum / z).abs() < 1e-12),
                "seed {seed}"
            );
        }
    }
    assert!((20..200).contains(&impossible), "{impossible} of the models had Z = 0");
}

#[test]
fn z_may_be_far_outside_the_floating_range() {
    // On a ring, Z is the trace of a power of the links' matrix, whose eigenvalues are 16 and 2.
    let length = 400;
    for (scale, dtype, tolerance) in
        [(1e200, DType::F64, 1e-8), (1e-200, DType::F64, 1e-8), (1.0, DType::F32, 1e-4)]
    {
        let table = [9.0, 7.0, 7.0, 9.0].map(|weight| weight * scale);
        let links = (0..length).map(|start| (vec![start, (start + 1) % length], table.to_vec()));
        let model = model(&vec![2; length], &links.chain([(vec![0], vec![0.75, 0.25])]).collect::<Vec<_>>());
        let inference = model.marginals(&[], &quick().dtype(dtype)).unwrap();
        let wanted = length as f64 * (16.0 * scale).log10() - 2_f64.log10();
        assert!((inference.log10_z - wanted).abs() < tolerance);
        for (site, marginal) in inference.marginals.iter().enumerate() {
            let distance = site.min(length - site) as i32;
            assert!((marginal[0] - 0.5 - 0.125_f64.powi(distance) / 4.0).abs() < tolerance);
        }
    }
}

#[test]
fn a_ring_of_weights_below_the_largest_does_not_underflow() {
    // Each of the two assignments that count has one large and one small weight on alternate links.
    let link = |start: usize| {
        let (a, b) = if start.is_multiple_of(2) { (1.0, 1e-10) } else { (1e-10, 1.0) };
        (vec![start, (start + 1) % 200], vec![a, 1e-40, 1e-40, b])
    };
    let inference =
        model(&[2; 200], &(0..200).map(link).collect::<Vec<_>>()).marginals(&[], &quick()).unwrap();
    assert!((inference.log10_z - (2_f64.log10() - 1000.0)).abs() < 1e-9);
    assert!(inference.marginals.iter().all(|marginal| (marginal[0] - 0.5).abs() < 1e-9));
}

#[test]
fn opposed_branches_on_one_variable_do_not_underflow() {
    let table = |leaf| if leaf <= 1000 { vec![1.0, 2.0, 3.0, 4.0] } else { vec![4.0, 3.0, 2.0, 1.0] };
    let factors: Vec<_> = (1..=2000).map(|leaf| (vec![0, leaf], table(leaf))).collect();
    let inference = model(&[2; 2001], &factors).marginals(&[], &quick()).unwrap();
    assert!((inference.log10_z - (2_f64.log10() + 1000.0 * 21_f64.log10())).abs() < 1e-9);
    assert!((inference.marginals[1][0] - (1.0 / 3.0 + 3.0 / 7.0) / 2.0).abs() < 1e-9);
}

#[test]
fn many_observed_children_do_not_underflow() {
    let children = 1..=1000;
    let factors: Vec<_> =
        children.clone().map(|child| (vec![0, child], vec![0.999, 0.001, 0.001, 0.999])).collect();
    let evidence: Vec<_> = children.map(|child| (child, usize::from(child > 500))).collect();
    let inference = model(&[2; 1001], &factors).marginals(&evidence, &quick()).unwrap();
    assert!((inference.log10_z - (2_f64.log10() + 500.0 * 0.000999_f64.log10())).abs() < 1e-9);
    assert!((inference.marginals[0][0] - 0.5).abs() < 1e-9);
}

#[test]
fn a_contradiction_that_only_the_contraction_finds_is_probability_zero() {
    // Three variables with two values cannot all differ.
    let model =
        model(&[2; 3], &[0, 1, 2].map(|start| (vec![start, (start + 1) % 3], vec![0.0, 1.0, 1.0, 0.0])));
    assert_eq!(model.log10_z(&[], &quick()).unwrap(), f64::NEG_INFINITY);
    assert!(matches!(model.marginals(&[], &quick()), Err(Error::ZeroProbability)));
}

#[test]
fn weights_that_single_precision_loses_are_not_probability_zero() {
    // Five assignments have two small weights each, one has three, and two have a zero.
    let small = 1e-50;
    let factors = [
        (vec![0, 1], vec![1.0, small, small, small]),
        (vec![1, 2], vec![small, small, 1.0, 0.0]),
        (vec![0, 2], vec![small, small, small, 1.0]),
    ];
    let model = model(&[2; 3], &factors);
    let wanted = 5e-100_f64.log10();
    assert!((model.log10_z(&[], &quick()).unwrap() - wanted).abs() < 1e-9);
    match model.log10_z(&[], &quick().dtype(DType::F32)) {
        Ok(found) => assert!((found - wanted).abs() < 1e-5, "{found}"),
        Err(refusal) => assert!(refusal.to_string().contains("range of float32"), "{refusal}"),
    }
}

#[test]
fn weights_are_read_outside_the_floating_range() {
    let tiny = format!("0.{}25", "0".repeat(400));
    let huge = format!("25{}", "0".repeat(400));
    for (word, exponent) in
        [("2.5e-400", -400.0), ("+0.025E-320", -322.0), ("250e998", 1000.0), (&tiny, -401.0), (&huge, 401.0)]
    {
        let model = Model::parse(&format!("MARKOV 1 2 1 1 0 2 {word} 0e-400")).unwrap();
        let found = model.log10_z(&[], &quick()).unwrap();
        assert!((found - exponent - 2.5_f64.log10()).abs() < 1e-12, "{found} for {word}");
    }
}

/// A triangle whose tables are 10 to the given powers.
fn triangle(unary: [i32; 2], links: [[i32; 4]; 3]) -> Model {
    let table = |powers: &[i32]| powers.iter().map(|power| format!(" 1e{power}")).collect::<String>();
    let links: String = links.iter().map(|link| format!(" 4{}", table(link))).collect();
    Model::parse(&format!("MARKOV 3 2 2 2 4 1 0 2 0 1 2 1 2 2 0 2 2{}{links}", table(&unary))).unwrap()
}

/// The value of a network of three modes of extent 2, and the gradients of its marked operands, from logarithms.
fn exact_results(network: &Network<'_>) -> Vec<Scaled> {
    let operands = network.operands();
    let entry = |operand: usize, bits: usize| {
        network.structure().modes(operand).iter().fold(0, |entry, mode| 2 * entry + (bits >> mode & 1))
    };
    let log2_weight = |operand: usize, bits: usize| {
        let weights = operands[operand].view().cast(DType::F64).unwrap().to_vec::<f64>().unwrap();
        weights[entry(operand, bits)].log2()
    };
    let sum_without = |left_out: Option<usize>| {
        let factors = || (0..operands.len()).filter(|&operand| Some(operand) != left_out);
        let logs: Vec<f64> =
            (0..8).map(|bits| factors().map(|operand| log2_weight(operand, bits)).sum()).collect();
        let exponent = logs.iter().copied().fold(f64::MIN, f64::max).round();
        let shape = left_out.map_or(&[][..], |operand| network.structure().shape(operand));
        let mut sums = vec![0.0; shape.iter().product()];
        for (bits, log) in logs.iter().enumerate() {
            sums[left_out.map_or(0, |operand| entry(operand, bits))] += (log - exponent).exp2();
        }
        let mantissa = Tensor::from_vec(sums, shape).unwrap().cast(network.dtype()).unwrap();
        Scaled { mantissa, exponent: exponent as i64 }
    };
    let marked = (0..operands.len()).filter(|&operand| operands[operand].requires_gradient());
    [None].into_iter().chain(marked.map(Some)).map(sum_without).collect()
}

#[test]
fn tables_on_a_loop_may_span_more_than_the_floating_range() {
    for seed in 0..40 {
        let mut random = Rng::with_seed(seed);
        let (dtype, tolerance) = if random.bool() { (DType::F64, 1e-9) } else { (DType::F32, 1e-4) };
        // Powers on a coarse grid make ties, and so marginals that are neither 0 nor 1.
        let mut power = || random.i32(-1..=1) * 500;
        let unary = [power(), power()];
        let links = [(); 3].map(|()| [(); 4].map(|()| power()));
        let total = |bits: usize| {
            let [a, b, c] = [0, 1, 2].map(|variable| bits >> variable & 1);
            unary[a] + links[0][2 * a + b] + links[1][2 * b + c] + links[2][2 * a + c]
        };
        let largest = (0..8).map(total).max().unwrap();
        let best: Vec<_> = (0..8).filter(|&bits| total(bits) == largest).collect();

        let model = triangle(unary, links).conditioned(&[], Some(dtype)).unwrap();
        let found = model.marginals(&exact_results(&model.network(NetworkOptions::new()).unwrap())).unwrap();
        let wanted = f64::from(largest) + (best.len() as f64).log10();
        assert!((found.log10_z - wanted).abs() < tolerance, "seed {seed}");
        for (variable, marginal) in found.marginals.iter().enumerate() {
            let ones = best.iter().filter(|&&bits| bits >> variable & 1 == 1).count();
            assert!((marginal[1] - ones as f64 / best.len() as f64).abs() < tolerance, "seed {seed}");
        }
    }
}

#[test]
fn a_gradient_that_lost_weight_gives_an_error() {
    let model = triangle([0, 1], [[0, 1, 2, 0]; 3]).conditioned(&[], None).unwrap();
    let mut network = model.network(NetworkOptions::new()).unwrap();
    let mut results = network.run(&model.task(true)).unwrap();
    assert!(model.marginals(&results).is_ok());
    let kept = results[2].mantissa.to_vec::<f64>().unwrap()[0];
    results[2].mantissa = Tensor::from_vec(vec![kept, 0.0], &[2]).unwrap();
    assert!(model.marginals(&results).unwrap_err().to_string().contains("below the range of float64"));
}

#[test]
fn a_table_that_is_too_wide_is_refused() {
    let model = triangle([100_000, -100_000], [[0; 4]; 3]);
    let refusal = model.log10_z(&[], &quick().dtype(DType::F32)).unwrap_err().to_string();
    assert!(refusal.contains("a factor of 1e200000, and the limit in float32 is 1e151552"), "{refusal}");
}

#[test]
fn evidence_is_read_in_both_layouts() {
    let model = model(&[2, 2, 3], &[]);
    for (text, pairs) in [
        ("", &[][..]),
        ("0", &[]),
        ("1\n0\n", &[]),
        ("1 2 1", &[(2, 1)]),
        ("1\n1 2 1", &[(2, 1)]),
        ("2 1 0 2 2", &[(1, 0), (2, 2)]),
        ("1\n2\n1 0\n2 2\n", &[(1, 0), (2, 2)]),
    ] {
        assert_eq!(model.parse_evidence(text).unwrap(), pairs, "{text:?}");
    }
}

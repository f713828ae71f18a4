//! Given paths and slices, their cost, their files and their reports.

use fastrand::Rng;
use tn_plan::{Context, Label, OptimizerOptions, Plan, Slice, Structure, optimize};

use crate::common::{assert_scored_right, bind, irregular, plan, random_path};

fn chain() -> Structure {
    bind("ab,bc,cd->ad", &[&[2, 30], &[30, 5], &[5, 7]])
}

#[test]
fn random_plans_cost_what_the_definition_says_and_survive_their_files() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..300 {
        let structure = irregular(rng.usize(1..14), &[0, 1, 2, 2, 3, 3, 5, 7, 7], &mut rng);
        let path = random_path(structure.num_operands(), &mut rng);
        let modes = structure.extents().iter().enumerate();
        let modes: Vec<_> = modes.filter(|(_, extent)| **extent > 0 && rng.bool()).collect();
        let slices = modes.into_iter().map(|(mode, &whole)| Slice { mode, extent: rng.usize(1..=whole) });
        let plan = Plan::from_path(&structure, &path).unwrap().with_slices(slices).unwrap();
        assert_eq!(plan.path(), path);
        assert_scored_right(&plan);
        assert_eq!(Plan::from_json(&structure, &plan.to_json()).unwrap(), plan);
    }
}

#[test]
fn bad_paths_and_slices_name_their_fault() {
    let paths: [(&[&[usize]], &str); 5] = [
        (&[&[0, 0], &[0, 1]], "step 0 takes operand 0 twice"),
        (&[&[0, 1], &[0, 2]], "step 1 takes operand 2, but only 2 are left"),
        (&[&[0, 1]], "leaves 2 tensors"),
        (&[&[], &[0, 1, 2]], "step 0 is empty"),
        (&[&[0, 1], &[0, 1], &[0, 1]], "step 2"),
    ];
    for (path, fault) in paths {
        assert!(Plan::from_path(&chain(), path).unwrap_err().to_string().contains(fault), "{fault}");
    }
    for pairs in [vec![[0, 1], [1, 2]], vec![[0, 3], [1, 2]], vec![[0, 1]], vec![[0, 1], [2, 3], [4, 4]]] {
        assert!(Plan::from_pairs(&chain(), pairs).is_err());
    }
    let slices: [(&[(char, usize)], &str); 4] = [
        (&[('z', 1)], "no label 'z'"),
        (&[('b', 0)], "cannot be 0"),
        (&[('b', 31)], "cannot be 31"),
        (&[('b', 1), ('b', 2)], "twice"),
    ];
    for (slices, fault) in slices {
        let slices: Vec<(Label, _)> = slices.iter().map(|&(label, extent)| (label.into(), extent)).collect();
        let refusal = optimize(&chain(), &OptimizerOptions::new().slicing(slices), &Context::new());
        assert!(refusal.unwrap_err().to_string().contains(fault), "{fault}");
    }
}

#[test]
fn steps_of_one_or_many_operands_are_split() {
    let three = bind("p,pq,q->", &[&[2], &[2, 3], &[3]]);
    assert_eq!(Plan::from_path(&three, &[[0, 1, 2]]).unwrap().cost().multiply_adds, 8.0);
    let moved = Plan::from_path(&three, &[&[0][..], &[0, 2], &[1], &[0, 1]]).unwrap();
    assert_eq!(moved.pairs(), [[1, 0], [2, 3]]);
    // Left to right, this one step would start with an outer product.
    let apart = bind("ab,cd,bc->ad", &[&[9, 9], &[9, 9], &[9, 9]]);
    assert_eq!(Plan::from_path(&apart, &[[0, 1, 2]]).unwrap().cost().multiply_adds, 2.0 * 729.0);
}

#[test]
fn one_scalar_takes_an_empty_path() {
    for path in [vec![], vec![vec![0]]] {
        let info = plan(&bind("->", &[&[]]), &OptimizerOptions::new().path(path));
        assert_eq!((info.path().len(), info.opt_cost, info.peak_bytes), (0, 0.0, 8.0));
    }
}

#[test]
fn the_first_plan_format_still_opens() {
    let text = include_str!("data/plan_v1.json");
    let plan = Plan::from_json(&chain(), text).unwrap();
    assert_eq!((plan.path(), plan.labelled_slices()), (vec![[0, 1], [0, 1]], vec![('b'.into(), 8)]));
    assert_eq!((plan.num_slices(), plan.to_json().as_str()), (Some(4), text));
    let other = bind("ab,bc,cd->ad", &[&[2, 30], &[30, 5], &[5, 8]]);
    assert!(Plan::from_json(&other, text).unwrap_err().to_string().contains("another network"));
    let newer = r#"{"version": 2, "path": {"changed": true}}"#;
    assert!(Plan::from_json(&chain(), newer).unwrap_err().to_string().contains("version is 2"));
    assert!(
        Plan::from_json(&chain(), "[[0,1],[0,1]]")
            .unwrap_err()
            .to_string()
            .contains("object with a \"path\"")
    );
    let foreign = "\u{feff}{\"network\": \"mine\",\r\n\"path\": [\"einsum_path\", [1, 2], [0, 1]]}";
    assert_eq!(Plan::from_json(&other, foreign).unwrap().path(), [[1, 2], [0, 1]]);
}

#[test]
fn reports_say_what_they_count() {
    let complex = Context::new().element(16, true);
    let info = optimize(&chain(), &OptimizerOptions::new(), &complex).unwrap();
    assert_eq!((info.opt_cost, info.largest_intermediate, info.peak_bytes), (8.0 * 370.0, 14.0, 16.0 * 24.0));
    assert_eq!(info.intermediate_modes(), [['a', 'c'].map(Label::from), ['a', 'd'].map(Label::from)]);
    let summary = info.to_string();
    assert!(
        summary.contains("2960 FLOPs (8 per complex multiply-add)") && summary.contains("slicing not needed")
    );
    assert!(
        info.step_table()
            .lines()
            .nth(1)
            .is_some_and(|row| row.contains("GEMM") && row.ends_with("ab,bc->ac"))
    );
    let sliced = plan(&chain(), &OptimizerOptions::new().path(info.path()).slicing(vec![Label::from('d')]));
    assert_eq!((sliced.num_slices, sliced.slices()), (7.0, vec![('d'.into(), 1)]));
    assert!((sliced.slicing_overhead - 7.0 * 310.0 / 370.0).abs() < 1e-9);
}

#[test]
fn a_zero_extent_prints_no_nan() {
    let info = plan(&bind("pq,qr,rs->ps", &[&[2, 0], &[0, 0], &[0, 2]]), &OptimizerOptions::new());
    assert_eq!((info.opt_cost, info.slicing_overhead, info.peak_bytes), (0.0, 1.0, 32.0));
    assert!(!format!("{info}{}{}", info.step_table(), info.to_svg()).contains("NaN"));
}

#[test]
fn a_plot_draws_every_step_and_keeps_labels_as_text() {
    let text = r#"{"inputs": [["<b>&\u0001"], ["<b>&\u0001", "x"], ["x"]], "output": [], "sizes": {"<b>&\u0001": 4, "x": 5}}"#;
    let options = OptimizerOptions::new().slicing(vec![Label::from("<b>&\u{1}")]);
    let svg = plan(&Structure::from_json(text).unwrap(), &options).to_svg();
    assert!(svg.contains("&lt;b&gt;&amp;") && !svg.contains("<b>") && !svg.contains('\u{1}'));
    assert_eq!(svg.matches("<circle").count(), 2);
    assert!(plan(&bind("i->", &[&[3]]), &OptimizerOptions::new()).to_svg().ends_with("</svg>\n"));
}

#[test]
fn rows_are_shared_only_as_the_first_axis_of_operands_with_bits() {
    let structure = crate::common::bind("ra,ab,br->r", &[&[4, 2], &[2, 2], &[2, 4]]);
    for (bits, cause) in [
        (vec![vec![0]], "3 operands have 1 lists"),
        (vec![vec![], vec![], vec![]], "operand 0 must have the rows as its first axis"),
        (vec![vec![0], vec![], vec![1]], "operand 2 must have the rows as its first axis"),
        (vec![vec![1, 0], vec![], vec![]], "operand 0 must have ascending bits"),
        (vec![vec![usize::MAX], vec![], vec![]], "operand 0 must have ascending bits"),
    ] {
        let message = structure.clone().with_shared_rows(bits, |_, _| false).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

use super::*;
use crate::search::greedy::Greedy;
use crate::{Context, Method, Structure};

const NO_STOP: Stop<'static> = Stop { deadline: None, cancel: None };

/// A graph with modes on any number of tensors and a few in the output, and a poor tree of it.
fn sample(tensors: usize, rng: &mut Rng) -> (WeightedGraph, Tree) {
    let mut near = |i: usize| [(); 3].map(|()| 2 * i + rng.usize(..12));
    let inputs: Vec<_> = (0..tensors).map(&mut near).collect();
    let extents: Vec<_> = (0..2 * tensors + 12).map(|_| 1 << rng.u32(1..4)).collect();
    let structure = Structure::new(&inputs, &inputs[0][..1], &extents).unwrap();
    let graph = WeightedGraph::new(&structure, structure.extents());
    let tree = Greedy::SMALLEST.tree(&graph, rng);
    (graph, tree)
}

#[test]
fn moves_and_slices_keep_the_incremental_cost_exact() {
    let mut rng = Rng::with_seed(1);
    let goal = Goal::new(None, &Context::new(), true);
    for tensors in [3, 10, 60, 900] {
        let (graph, tree) = sample(tensors, &mut rng);
        let layout = Layout::new(&graph);
        let mut energy = Energy::new(&goal, layout.sizer);
        let mut state = State::new(&graph, &layout, &tree);
        let sliced: Vec<_> = (0..graph.weights.len() as u32).step_by(9).take(5).collect();
        let heat = Heat { temperature: 1.0, min_rotated: 0, max_carried: Log::MAX };
        for &mode in &sliced {
            state.toggle_slice(layout.bit_of[mode as usize]);
            moves::sweep(&mut state, &energy, heat, 3, &mut Scratch::default(), &mut rng);
        }
        let total = energy.total(&state.shape);
        let fresh = goal.score(&graph, state.shape.tree(), sliced, Method::Annealing);
        assert!((energy.log2(total.cost) + state.log2_slices() - fresh.log2_cost).abs() < 1e-9);
        assert_eq!(total.width, to_log(fresh.width));
    }
}

#[test]
fn the_annealer_and_the_plan_agree_on_the_price_of_shared_rows() {
    let mut rng = Rng::with_seed(3);
    // Label 0 is the rows. Every other tensor has them, with a bit of its own and one of its neighbour's.
    let mut near = |i: usize| [(); 3].map(|()| 1 + i + rng.usize(..8));
    let inputs: Vec<Vec<_>> =
        (0..40).map(|i| (i % 2 == 0).then_some(0).into_iter().chain(near(i)).collect()).collect();
    let bits = (0..40).map(|i| if i % 2 == 0 { vec![i / 2, i / 2 + 1] } else { Vec::new() }).collect();
    let extents: Vec<_> = std::iter::once(64).chain([2; 48]).collect();
    let structure = Structure::new(&inputs, &[0], &extents).unwrap();
    let structure = structure.with_shared_rows(bits, |row, bit| row >> (bit % 6) & 1 == 1).unwrap();

    let graph = WeightedGraph::with_keys(&structure, structure.extents()).unwrap();
    let goal = Goal::new(None, &Context::new(), true);
    let layout = Layout::new(&graph);
    let mut energy = Energy::new(&goal, layout.sizer);
    let mut state = State::new(&graph, &layout, &Greedy::SMALLEST.tree(&graph, &mut rng));
    for _ in 0..5 {
        let heat = Heat { temperature: 1.0, min_rotated: 0, max_carried: Log::MAX };
        moves::sweep(&mut state, &energy, heat, 3, &mut Scratch::default(), &mut rng);
        let total = energy.total(&state.shape);
        let scored = goal.score(&graph, state.shape.tree(), Vec::new(), Method::Annealing);
        let plan = crate::Plan::from_pairs(&structure, state.shape.tree().pairs).unwrap();
        let cost = plan.cost();
        assert!((energy.log2(total.cost) - cost.log2_cost).abs() < 1e-9);
        assert!((scored.log2_cost - cost.log2_cost).abs() < 1e-9);
        assert_eq!([total.width, to_log(scored.width)], [to_log(cost.width); 2]);
        let seconds = Context::new().seconds_of(&plan);
        assert!((scored.seconds / seconds - 1.0).abs() < 1e-9);
    }
}

#[test]
fn annealing_by_windows_improves_a_tree_of_several_windows() {
    let mut rng = Rng::with_seed(2);
    let ((graph, tree), goal) = (sample(2500, &mut rng), Goal::new(None, &Context::new(), true));
    let schedule = Schedule { temperature: 0.3, effort: Effort::Moves(5e5), stop: NO_STOP };
    let annealed = large::run(&graph, &tree, &goal, schedule, &mut rng);
    crate::path::check_pairs(graph.len(), &annealed.pairs).unwrap();
    let [before, after] =
        [tree, annealed].map(|tree| goal.score(&graph, tree, Vec::new(), Method::Annealing));
    assert!(after.log2_cost < before.log2_cost - 0.1, "{} from {}", after.log2_cost, before.log2_cost);
}

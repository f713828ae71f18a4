//! Every option changes what the search does.

use std::time::Duration;

use tn_plan::{
    Context, CostFunction, Label, MemoryModel, Method, OptimizerOptions, PartitionAlgorithm,
    PathFinderOptions, Rates, ReconfigOptions, SlicerOptions, optimize,
};

use crate::common::{bare, bind, plan, three_regular};

#[test]
fn samples_seed_time_and_smart() {
    let (structure, one) = (three_regular(60, 1), bare(Method::Partition).samples(4));
    let (first, many) = (plan(&structure, &one), plan(&structure, &one.clone().samples(64)));
    assert!(many.log2_cost < first.log2_cost && (first.samples, many.samples) == (4, 64));
    assert_ne!(plan(&structure, &one.clone().samples(64).seed(1)).plan, many.plan);
    assert!(plan(&structure, &one.samples(usize::MAX).time(Duration::from_millis(20))).samples < 1 << 20);
    let (quick, default) = (three_regular(20, 1), OptimizerOptions::new());
    assert_eq!(plan(&quick, &default).samples, 1);
    assert_eq!(plan(&quick, &default.clone().smart(false)).samples, 16);
    // On a slower device, the same network is worth a search.
    let slow = Context::new().rates(Rates::new(1e6, 1e6, 0.0));
    assert!(optimize(&quick, &default, &slow).unwrap().samples > 1);
}

#[test]
fn each_method_makes_its_own_tree() {
    let structure = three_regular(80, 2);
    let methods = ["greedy", "random_greedy", "elimination", "Partition", "annealing"];
    let plans = methods.map(|name| plan(&structure, &bare(name.parse().unwrap()).samples(3)));
    for (i, info) in plans.iter().enumerate() {
        assert!(plans[..i].iter().all(|other| other.plan != info.plan), "{}", methods[i]);
    }
    assert!(plans[4].log2_cost < plans[1].log2_cost);
    let refusal = optimize(&structure, &bare(Method::Exact), &Context::new()).unwrap_err();
    assert!(refusal.to_string().contains("up to 16 operands"));
}

#[test]
fn time_gives_up_operations_to_move_fewer_bytes() {
    // Applying the two small matrices one by one takes 4 multiply-adds for each element; their product, 4 too,
    // and a few more to make it, but only one pass over the large tensor.
    let structure = bind("xab,ac,bd->xcd", &[&[100_000, 2, 2], &[2, 2], &[2, 2]]);
    let device = Context::new().rates(Rates::default());
    let by = |options: OptimizerOptions| optimize(&structure, &options, &device).unwrap();
    let (flops, time) =
        (by(OptimizerOptions::new().cost_function(CostFunction::Flops)), by(OptimizerOptions::new()));
    assert!(flops.opt_cost < time.opt_cost && time.estimated_seconds < 0.6 * flops.estimated_seconds);
    assert_eq!(plan(&structure, &OptimizerOptions::new()).plan, flops.plan);
    assert_eq!(plan(&structure, &OptimizerOptions::new().cost_function(CostFunction::Time)).plan, time.plan);
}

#[test]
fn each_partitioner_option() {
    let structure = three_regular(120, 3);
    let base = PathFinderOptions::new().num_partitions(4).cutoff_size(10).algorithm(PartitionAlgorithm::KWay);
    let base = base.imbalance_factor(0.3).num_iterations(5).num_cuts(1);
    let with = |finder: PathFinderOptions| plan(&structure, &bare(Method::Partition).path(finder)).plan;
    let changed = [
        base.clone().num_partitions(2),
        base.clone().cutoff_size(60),
        base.clone().algorithm(PartitionAlgorithm::RecursiveBisection),
        base.clone().imbalance_factor(0.0),
        base.clone().num_iterations(0),
        base.clone().num_cuts(4),
    ];
    let unchanged = with(base);
    for finder in changed {
        assert_ne!(with(finder.clone()), unchanged, "{finder:?}");
    }
}

#[test]
fn each_slicer_option() {
    let structure = bind("bp,bq,br,pqr->b", &[&[600, 8], &[600, 8], &[600, 8], &[8, 8, 8]]);
    let ready = OptimizerOptions::new().path(vec![[0, 3], [0, 2], [0, 1]]);
    let within = |limit, slicer: SlicerOptions| {
        optimize(&structure, &ready.clone().slicing(slicer), &Context::new().memory_limit(limit))
    };
    let slices = |limit, slicer| within(limit, slicer).unwrap().num_slices;
    let slicer = SlicerOptions::new;
    assert_eq!(slices(100_000, slicer()), 8.0);
    assert_eq!(slices(100_000, slicer().memory_factor(100.0)), 4.0);
    assert_eq!(slices(100_000, slicer().memory_model(MemoryModel::LargestTensor)), 4.0);
    assert_eq!(slices(100_000, slicer().slice_factor(5)), 5.0);
    assert!(within(100_000, slicer().disable_slicing(true)).is_err());
    assert_eq!(slices(u64::MAX, slicer()), 1.0);
    assert_eq!(slices(u64::MAX, slicer().min_slices(3)), 4.0);
    assert_eq!(slices(u64::MAX, slicer().min_slices(u64::MAX)), 600.0 * 512.0);
    assert!(within(u64::MAX, slicer().max_width(10.0)).unwrap().width <= 10.0);
}

#[test]
fn given_slices_are_kept_and_steer_the_search() {
    let structure = bind("ab,bc,cd->ad", &[&[50, 40], &[40, 40], &[40, 10]]);
    let sliced = plan(&structure, &OptimizerOptions::new().slicing(vec![(Label::from('a'), 3)]));
    assert_eq!((sliced.slices(), sliced.num_slices), (vec![('a'.into(), 3)], 17.0));
    assert_ne!(sliced.path(), plan(&structure, &OptimizerOptions::new()).path());
    assert_eq!(plan(&structure, &OptimizerOptions::new().plan(&sliced.plan)).plan, sliced.plan);
}

#[test]
fn each_reconfiguration_option() {
    let structure = three_regular(100, 4);
    let cost = |iterations, leaves| {
        let reconfiguration = ReconfigOptions::new().num_iterations(iterations).num_leaves(leaves);
        plan(&structure, &bare(Method::Greedy).reconfiguration(reconfiguration)).log2_cost
    };
    assert!(cost(0, 7) > cost(5, 7) && cost(5, 7) > cost(100, 7) && cost(100, 3) > cost(100, 7));
}

#[test]
fn bad_values_are_refused_by_name() {
    let (new, finder, slicer) = (OptimizerOptions::new, PathFinderOptions::new, SlicerOptions::new);
    let cases = [
        ("samples", new().samples(0)),
        ("threads", new().threads(0)),
        ("threads", new().threads(usize::MAX)),
        ("num_partitions", new().path(finder().num_partitions(1))),
        ("cutoff_size", new().path(finder().cutoff_size(0))),
        ("imbalance_factor", new().path(finder().imbalance_factor(f64::NAN))),
        ("num_cuts", new().path(finder().num_cuts(0))),
        ("memory_factor", new().slicing(slicer().memory_factor(101.0))),
        ("min_slices", new().slicing(slicer().min_slices(2).disable_slicing(true))),
        ("slice_factor", new().slicing(slicer().slice_factor(1))),
        ("max_width", new().slicing(slicer().max_width(-1.0))),
        ("num_leaves", new().reconfiguration(ReconfigOptions::new().num_leaves(17))),
    ];
    for (name, options) in cases {
        assert!(
            options.validate().unwrap_err().to_string().starts_with(&format!("invalid {name}:")),
            "{name}"
        );
    }
    assert!("speed".parse::<CostFunction>().unwrap_err().to_string().contains("flops, time"));
}

#[test]
fn options_are_set_by_name() {
    use tn_plan::OptionValue::{Integer, Real, Text};

    let mut options = OptimizerOptions::new().path(vec![[0, 1]]);
    for (name, value) in [
        ("time", Integer(2)),
        ("smart", Integer(0)),
        ("method", Text("random_greedy".into())),
        ("path.imbalance_factor", Real(0.5)),
        ("path.num_cuts", Integer(3)),
        ("reconfiguration.num_leaves", Integer(5)),
    ] {
        options.set(name, value).unwrap();
    }
    let expected = OptimizerOptions::new()
        .time(Duration::from_secs(2))
        .smart(false)
        .method(Method::RandomGreedy)
        .path(PathFinderOptions::new().imbalance_factor(0.5).num_cuts(3))
        .reconfiguration(ReconfigOptions::new().num_leaves(5));
    for (name, value, cause) in [
        ("sample", Integer(1), "not one of samples, threads"),
        ("slicing", Integer(1), "not one of disable_slicing"),
        ("seed.low", Integer(1), "no field 'low'"),
        ("samples", Integer(-1), "negative"),
        ("slicing.min_slices", Real(1.5), "min_slices: it must be an integer"),
    ] {
        assert!(options.set(name, value).unwrap_err().to_string().contains(cause), "{name}");
    }
    assert_eq!(options, expected);
}

#[test]
fn a_plan_file_stands_for_the_path_and_any_slices() {
    let structure = bind("ab,bc,ca->", &[&[8, 8][..]; 3]);
    let from = |text: String| {
        OptimizerOptions::new().path(tn_plan::Path::Json(text)).slicing(SlicerOptions::new().min_slices(2))
    };
    let saved = plan(&structure, &OptimizerOptions::new().slicing(vec![Label::from("b")])).plan;
    assert_eq!(plan(&structure, &from(saved.to_json())).plan, saved);
    let bare_path = plan(&structure, &from(r#"{"path": [[1, 2], [0, 1]]}"#.into()));
    assert_eq!((bare_path.path(), bare_path.num_slices), (vec![[1, 2], [0, 1]], 2.0));
    let refusal = optimize(&three_regular(4, 0), &from(saved.to_json()), &Context::new()).unwrap_err();
    assert!(refusal.to_string().contains("another network"));
}

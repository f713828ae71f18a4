//! Remembered plans. A search shows itself by reporting progress.

use std::cell::Cell;
use std::fs;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use tn_plan::{Context, Label, Method, OptimizerOptions, Plan, PlanCache, Rates, SlicerOptions, optimize};

use crate::common::{bare, bind, plan, three_regular};

/// Whether these options search a network that takes all of their time, in place of remembering its plan.
fn searches(options: &OptimizerOptions) -> bool {
    let reported = Cell::new(false);
    let report = |_: &_| reported.set(true);
    let options = options.clone().time(Duration::from_millis(250)).threads(1);
    optimize(&three_regular(60, 1), &options, &Context::new().progress(&report)).unwrap();
    reported.get()
}

#[test]
fn a_folder_serves_other_caches_and_mends_its_damage() {
    let folder = tempfile::tempdir().unwrap();
    let plans = folder.path().join("new/plans");
    let fresh = || OptimizerOptions::new().cache(PlanCache::in_folder(&plans).unwrap());
    let first = fresh();
    assert!(searches(&first));
    assert!(!searches(&fresh()));

    let file = plans.read_dir().unwrap().next().unwrap().unwrap().path();
    let whole = fs::read_to_string(&file).unwrap();
    let still_valid = whole.replace(r#""slices":[]"#, r#""slices":[[0,1]]"#);
    for damaged in [&whole[..whole.len() / 2], &still_valid] {
        fs::write(&file, damaged).unwrap();
        assert!(searches(&fresh()));
        assert!(!searches(&fresh()));
    }
    assert_eq!(plans.read_dir().unwrap().count(), 1);
    assert!(PlanCache::in_folder(&file).unwrap_err().to_string().contains("invalid cache"));

    // A folder that has gone costs no plan.
    let homeless = fresh();
    fs::remove_dir_all(&plans).unwrap();
    assert!(!searches(&first));
    assert!(searches(&homeless) && !searches(&homeless));
}

#[test]
fn each_request_gets_what_a_search_would_give() {
    let cache = PlanCache::new();
    let base = bare(Method::RandomGreedy);
    let sliced = |label: &str| base.clone().slicing(vec![Label::from(label)]);
    let chain = |expression, extent| bind(expression, &[&[40, extent], &[extent, 50], &[50, 60], &[60, 40]]);
    let requests = [
        (chain("ab,bc,cd,da->", 30), base.clone(), Context::new()),
        (chain("ab,bc,cd,da->", 2), base.clone(), Context::new()),
        (chain("ab,bc,cd,da->b", 30), base.clone(), Context::new()),
        (chain("ab,bc,cd,da->", 30), base.clone().seed(1), Context::new()),
        (
            chain("ab,bc,cd,da->", 30),
            base.clone().slicing(SlicerOptions::new().min_slices(4)),
            Context::new(),
        ),
        (chain("ab,bc,cd,da->", 30), sliced("a"), Context::new()),
        (chain("ba,ac,cd,db->", 30), sliced("a"), Context::new()),
        (chain("ab,bc,cd,da->", 30), base.clone(), Context::new().memory_limit(4000)),
        (chain("ab,bc,cd,da->", 30), base.clone(), Context::new().memory_limit(4000).element(16, true)),
        (chain("ab,bc,cd,da->", 30), base.clone(), Context::new().rates(Rates::default())),
    ];
    for (structure, options, context) in requests.iter().chain(&requests) {
        let remembered = optimize(structure, &options.clone().cache(cache.clone()), context);
        assert_eq!(remembered, optimize(structure, options, context));
    }
    assert_eq!(cache.len(), requests.len());
    plan(&chain("wx,xy,yz,zw->", 30), &base.threads(2).cache(cache.clone()));
    assert_eq!(cache.len(), requests.len(), "labels and threads do not count");
}

#[test]
fn a_plan_that_no_longer_fits_is_searched_again() {
    const LIMIT: u64 = 1 << 20;
    let structure = bind("ab,bc,ca->", &[&[8, 8][..]; 3]);
    let options = OptimizerOptions::new().cache(PlanCache::new());
    let slices = |whole_bytes: u64| {
        let peak = |plan: &Plan| Some(whole_bytes / plan.num_slices()?);
        let info =
            optimize(&structure, &options, &Context::new().memory_limit(LIMIT).peak_bytes(&peak)).unwrap();
        assert!(info.peak_bytes <= LIMIT as f64);
        info.num_slices
    };
    assert_eq!(slices(1000), 1.0);
    assert!(slices(2 * LIMIT) >= 2.0);
}

#[test]
fn a_cancelled_search_is_not_remembered() {
    let cache = PlanCache::new();
    let options = OptimizerOptions::new().cache(cache.clone());
    optimize(&three_regular(60, 1), &options, &Context::new().cancel(&AtomicBool::new(true))).unwrap();
    assert!(cache.is_empty());
}

#[test]
fn threads_share_a_cache_and_its_folder() {
    let folder = tempfile::tempdir().unwrap();
    let cache = PlanCache::in_folder(&folder).unwrap();
    let options = bare(Method::Greedy).cache(cache.clone());
    let plan_all = || {
        for structure in (0..20).map(|seed| three_regular(12, seed)) {
            assert_eq!(plan(&structure, &options), plan(&structure, &bare(Method::Greedy)));
        }
    };
    std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(plan_all))));
    assert_eq!((cache.len(), folder.path().read_dir().unwrap().count()), (20, 20));
}

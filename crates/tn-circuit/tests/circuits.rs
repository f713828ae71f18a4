//! Circuits that are built gate by gate, against closed forms. `tn-formats` checks every gate against a simulator.

use std::f64::consts::FRAC_1_SQRT_2;

use tn::plan::{Method, Path, Plan, Slice, SlicerOptions};
use tn::{
    Complex64, DType, Job, JobOptions, NetworkOptions, OptimizerOptions, PartialSum, PlanCache, Tensor,
};
use tn_circuit::{AmplitudeJob, BuildError, Circuit, CircuitBuilder, GateKind};

fn kind(name: &str) -> GateKind {
    GateKind::named(name).unwrap()
}

fn quick() -> JobOptions {
    JobOptions::new().optimizer(OptimizerOptions::new().samples(1).threads(1))
}

/// A short search that is named, so that no state vector takes its place.
fn annealing() -> OptimizerOptions {
    OptimizerOptions::new().method(Method::Annealing).samples(1).threads(1)
}

/// The uniform state with a sign for each pair of qubits that are both 1.
fn complete_graph_state(num_qubits: usize) -> Circuit {
    let mut builder = CircuitBuilder::default();
    builder.add_qubits(num_qubits).unwrap();
    for qubit in 0..num_qubits {
        builder.gate(kind("h"), &[], &[qubit]).unwrap();
        for other in 0..qubit {
            builder.gate(kind("z").controlled(1), &[], &[other, qubit]).unwrap();
        }
    }
    builder.finish().unwrap()
}

/// The amplitudes of that state for a bit string, with the first open qubit slowest.
fn graph_amplitudes(bits: &str) -> Vec<f64> {
    if bits.contains('*') {
        return ["0", "1"].iter().flat_map(|bit| graph_amplitudes(&bits.replacen('*', bit, 1))).collect();
    }
    let ones = bits.matches('1').count() as i32;
    vec![(-1_f64).powi(ones * (ones - 1) / 2) * FRAC_1_SQRT_2.powi(bits.len() as i32)]
}

#[test]
fn strings_with_different_open_qubits_come_back_in_order() {
    let circuit = complete_graph_state(4);
    let strings = ["1100", "1*0*", "0001", "*111", "0*1*"];
    let jobs = circuit.amplitude_jobs(&strings, &quick()).unwrap();
    let groups: Vec<_> = jobs.into_iter().map(|(positions, _)| positions).collect();
    assert_eq!(groups, [vec![0, 2], vec![3], vec![1, 4]]);

    let found = circuit.amplitudes_of_each(&strings, &quick()).unwrap();
    assert_eq!(found.len(), strings.len());
    for (bits, found) in strings.iter().zip(found) {
        assert_eq!(found.shape(), vec![2; bits.matches('*').count()]);
        for (found, wanted) in found.to_vec::<Complex64>().unwrap().iter().zip(graph_amplitudes(bits)) {
            assert!((found - wanted).norm() < 1e-15, "{bits}");
        }
    }
}

#[test]
fn a_circuit_searches_once_for_each_structure_and_request() {
    let circuit = complete_graph_state(6);
    for bits in ["000000", "101101", "111111"] {
        let found = circuit.clone().amplitudes(&[bits], &quick()).unwrap().to_vec::<Complex64>().unwrap();
        assert!((found[0] - graph_amplitudes(bits)[0]).norm() < 1e-15);
        assert_eq!(circuit.plan_cache().len(), 1);
    }
    circuit.amplitudes(&["00000*"], &quick()).unwrap();
    circuit.amplitudes(&["00000*"], &quick().dtype(DType::C64)).unwrap();
    assert!((circuit.expectation("XZZZZZ", &quick()).unwrap() - 1.0).abs() < 1e-14);
    assert_eq!(circuit.plan_cache().len(), 4);

    let own = PlanCache::new();
    let options = JobOptions::new().optimizer(OptimizerOptions::new().samples(1).cache(own.clone()));
    circuit.amplitudes(&["0000**"], &options).unwrap();
    assert_eq!((own.len(), circuit.plan_cache().len()), (1, 4));
    assert_eq!(circuit, complete_graph_state(6));
}

#[test]
fn a_job_gives_its_plan_and_its_profile() {
    let circuit = complete_graph_state(6);
    let job = circuit.amplitude_job(&["******"], &quick()).unwrap();
    let info = job.plan().unwrap();
    assert_eq!(info.width, 6.0);
    assert!(job.profile().unwrap().len() >= info.path().len());

    let ready = JobOptions::new().optimizer(OptimizerOptions::new().plan(&info.plan));
    let again = circuit.amplitudes(&["******"], &ready).unwrap();
    assert_eq!(again.to_vec::<Complex64>().unwrap(), job.run().unwrap().to_vec::<Complex64>().unwrap());
    assert!(job.answer(Vec::new()).unwrap_err().to_string().contains("not those of the job's task"));
}

#[test]
fn the_builder_refuses_what_does_not_fit_and_stays_as_it_was() {
    let mut builder = CircuitBuilder::default();
    assert_eq!(builder.clone().finish(), Err(BuildError::NoQubits));
    builder.add_qubits(2).unwrap();
    let before = builder.clone().finish();
    for (result, wanted) in [
        (builder.gate(kind("h"), &[], &[2]), "the circuit has no qubit 2"),
        (builder.gate(kind("cx"), &[], &[0]), "a gate takes 2 qubits, not 1"),
        (builder.gate(kind("cx"), &[], &[1, 1]), "a gate acts on qubit 1 twice"),
        (builder.gate(kind("rx"), &[], &[0]), "a gate takes 1 parameter, not 0"),
        (builder.gate(kind("rx"), &[f64::NAN], &[0]), "not finite"),
        (builder.gate(kind("rzz"), &[f64::INFINITY], &[0, 1]), "not finite"),
        (builder.gate(kind("pxz"), &[f64::MAX; 3], &[0]), "too large"),
        (builder.global_phase(f64::INFINITY), "not finite"),
        (builder.measure(7, None), "the circuit has no qubit 7"),
        (builder.reset(7), "the circuit has no qubit 7"),
        (builder.add_qubits(usize::MAX), "more than the limit"),
    ] {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(wanted), "{message}");
    }
    assert_eq!(builder.finish(), before);
}

/// A gate of the random circuits: `ry` and `rz` by two angles on a qubit, or `cz` on two.
#[derive(Clone, Copy)]
enum Step {
    Turn(usize, [f64; 2]),
    Couple(usize, usize),
}

/// Layers of turns on every qubit, each followed by `cz` on random pairs. The circuit thus ends in diagonal gates,
/// which put a qubit's last mode on several tensors.
fn random_steps(num_qubits: usize, num_layers: usize, rng: &mut fastrand::Rng) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut qubits: Vec<usize> = (0..num_qubits).collect();
    for _ in 0..num_layers {
        steps.extend((0..num_qubits).map(|qubit| Step::Turn(qubit, [(); 2].map(|()| 6.0 * rng.f64()))));
        for _ in 0..2 {
            rng.shuffle(&mut qubits);
            steps.extend(qubits.chunks_exact(2).map(|pair| Step::Couple(pair[0], pair[1])));
        }
    }
    steps
}

/// The global phase of the random circuits.
const PHASE: f64 = 0.7;

fn circuit_of(num_qubits: usize, steps: &[Step]) -> Circuit {
    let mut builder = CircuitBuilder::default();
    builder.add_qubits(num_qubits).unwrap();
    builder.global_phase(PHASE).unwrap();
    for &step in steps {
        match step {
            Step::Turn(qubit, [y, z]) => {
                builder.gate(kind("ry"), &[y], &[qubit]).unwrap();
                builder.gate(kind("rz"), &[z], &[qubit]).unwrap();
            }
            Step::Couple(a, b) => builder.gate(kind("cz"), &[], &[a, b]).unwrap(),
        }
    }
    builder.finish().unwrap()
}

/// The final state by plain loops. Qubit 0 is the high bit.
fn simulate(num_qubits: usize, steps: &[Step]) -> Vec<Complex64> {
    let mut state = vec![Complex64::ZERO; 1 << num_qubits];
    state[0] = Complex64::cis(PHASE);
    let bit = |qubit: usize| 1 << (num_qubits - 1 - qubit);
    for &step in steps {
        match step {
            Step::Turn(qubit, [y, z]) => {
                let (sin, cos) = (y / 2.0).sin_cos();
                let turn = Complex64::cis(z / 2.0);
                for low in (0..state.len()).filter(|index| index & bit(qubit) == 0) {
                    let [zero, one] = [state[low], state[low | bit(qubit)]];
                    state[low] = (zero * cos - one * sin) * turn.conj();
                    state[low | bit(qubit)] = (zero * sin + one * cos) * turn;
                }
            }
            Step::Couple(a, b) => {
                let both = bit(a) | bit(b);
                (0..state.len()).filter(|index| index & both == both).for_each(|index| state[index] *= -1.0);
            }
        }
    }
    state
}

/// Strings in which each `?` of the pattern is a random bit.
fn random_strings(pattern: &str, count: usize, rng: &mut fastrand::Rng) -> Vec<String> {
    let mut letter = |letter| if letter == '?' { rng.digit(2) } else { letter };
    (0..count).map(|_| pattern.chars().map(&mut letter).collect()).collect()
}

fn read_off(state: &[Complex64], bits: &str) -> Vec<Complex64> {
    match bits.contains('*') {
        true => ["0", "1"].iter().flat_map(|bit| read_off(state, &bits.replacen('*', bit, 1))).collect(),
        false => vec![state[usize::from_str_radix(bits, 2).unwrap()]],
    }
}

#[track_caller]
fn assert_amplitudes(found: &Tensor, state: &[Complex64], strings: &[String]) {
    let tolerance = if found.dtype() == DType::C64 { 1e-6 } else { 1e-14 };
    let found = found.cast(DType::C128).unwrap().to_vec::<Complex64>().unwrap();
    let wanted: Vec<_> = strings.iter().flat_map(|bits| read_off(state, bits)).collect();
    assert_eq!(found.len(), wanted.len());
    let worst = found.iter().zip(&wanted).map(|(found, wanted)| (found - wanted).norm()).fold(0.0, f64::max);
    assert!(worst < tolerance, "an amplitude is off by {worst}");
}

fn shares_rows(job: &AmplitudeJob) -> bool {
    job.profile().unwrap().iter().any(|step| step.kernel == "pick rows from tables")
}

#[test]
fn shared_rows_give_the_amplitudes_of_a_plain_simulation() {
    let mut rng = fastrand::Rng::with_seed(1);
    let steps = random_steps(12, 4, &mut rng);
    let (circuit, state) = (circuit_of(12, &steps), simulate(12, &steps));
    let whole = JobOptions::new().optimizer(annealing());
    let sliced = |slicer: SlicerOptions| JobOptions::new().optimizer(annealing().slicing(slicer));
    let within = |bytes: u64| whole.clone().network(NetworkOptions::new().memory_limit(bytes));
    // With few varying qubits most strings are repeats, and the whole network is one table.
    for (pattern, count, options) in [
        ("????????????", 700, whole.clone()),
        ("????????????", 700, sliced(SlicerOptions::new().min_slices(4)).dtype(DType::C64)),
        ("????????????", 700, within(100_000)),
        ("?*??1???*???", 300, sliced(SlicerOptions::new().max_width(8.0))),
        ("0?1??0?1?00?", 900, whole.clone()),
    ] {
        let strings = random_strings(pattern, count, &mut rng);
        let job = circuit.amplitude_job(&strings, &options).unwrap();
        assert!(shares_rows(&job), "{pattern}");
        assert_amplitudes(&job.run().unwrap(), &state, &strings);
    }
}

#[test]
fn a_plan_for_all_rows_serves_shared_ones_slice_by_slice() {
    let mut rng = fastrand::Rng::with_seed(2);
    let steps = random_steps(12, 4, &mut rng);
    let (circuit, state) = (circuit_of(12, &steps), simulate(12, &steps));
    let strings = random_strings("?????*??????", 1000, &mut rng);
    let options = JobOptions::new().optimizer(annealing());
    let path = circuit.amplitude_job(&strings, &options).unwrap().plan().unwrap().path();

    // The strings are cut unevenly, and so are the open qubit and a summed mode.
    let all_rows = circuit.amplitude_network(&strings, None).unwrap();
    let structure = all_rows.structure();
    let summed = (0..).find(|mode| !structure.output().contains(mode)).unwrap();
    let cuts = [(structure.output()[0], 600), (structure.output()[1], 1), (summed, 1)];
    let cuts = cuts.map(|(mode, extent)| Slice { mode, extent });
    let plan = Plan::from_path(structure, &path).unwrap().with_slices(cuts).unwrap();
    let ready = OptimizerOptions::new().path(Path::Json(plan.to_json()));
    let job = circuit.amplitude_job(&strings, &JobOptions::new().optimizer(ready.clone())).unwrap();
    assert!(shares_rows(&job));
    assert!(job.plan().unwrap().log2_cost < plan.cost().log2_cost - 1.0);
    assert_amplitudes(&job.run().unwrap(), &state, &strings);

    // A checkpoint may have some slices from either network.
    let mut sum = PartialSum::default();
    let mut plain = all_rows.network(NetworkOptions::new()).unwrap();
    plain.contract_path(&ready).unwrap();
    plain.accumulator(&job.task()).unwrap().add(2..3, &mut sum).unwrap();
    let mut shared = job.network(NetworkOptions::new()).unwrap();
    shared.contract_path(&ready).unwrap();
    let mut accumulator = shared.accumulator(&job.task()).unwrap();
    accumulator.add(5..7, &mut sum).unwrap();
    accumulator.add(.., &mut sum).unwrap();
    assert_amplitudes(&job.answer(accumulator.finish(sum).unwrap()).unwrap(), &state, &strings);
}

#[test]
fn a_deep_narrow_circuit_runs_on_a_state_vector_unless_a_search_is_asked_for() {
    let mut rng = fastrand::Rng::with_seed(3);
    let steps = random_steps(5, 120, &mut rng);
    let (circuit, state) = (circuit_of(5, &steps), simulate(5, &steps));
    for (pattern, count) in [("?????", 3), ("?*0*?", 2), ("*****", 1)] {
        let strings = random_strings(pattern, count, &mut rng);
        assert_amplitudes(&circuit.amplitudes(&strings, &JobOptions::new()).unwrap(), &state, &strings);
    }
    assert!(circuit.plan_cache().is_empty());
    let job = circuit.amplitude_job(&["00000"], &JobOptions::new()).unwrap();
    assert_eq!(job.state_vector_plan(&JobOptions::new()).unwrap().unwrap().width, 5.0);
    assert_eq!(job.state_vector_plan(&JobOptions::new().optimizer(annealing())).unwrap(), None);

    // Its plan is the order of time, and is followed when it comes back.
    let strings = random_strings("1??*0", 3, &mut rng);
    let info = circuit.amplitude_job(&strings, &JobOptions::new()).unwrap().plan().unwrap();
    assert_eq!(info.samples, 0);
    let ready = JobOptions::new().optimizer(OptimizerOptions::new().path(Path::Json(info.plan.to_json())));
    assert_amplitudes(&circuit.amplitudes(&strings, &ready).unwrap(), &state, &strings);

    let shallow = complete_graph_state(4).amplitude_job(&["0000"], &JobOptions::new()).unwrap();
    assert_eq!(shallow.state_vector_plan(&JobOptions::new()).unwrap(), None);
}

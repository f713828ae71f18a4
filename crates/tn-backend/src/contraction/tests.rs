use super::*;
use crate::{Buffer, DType, Layout, View, ViewMut};

const F64: DType = DType::F64;

fn axes(list: &[(usize, [isize; 3])]) -> Vec<Axis> {
    list.iter().map(|&(extent, strides)| Axis { extent, strides }).collect()
}

/// A product of 4 x 4 matrices.
fn product(a: Place, b: Place, result: Place) -> Stage {
    let axes = axes(&[(4, [4, 0, 4]), (4, [1, 4, 0]), (4, [0, 1, 1])]);
    Stage::Step(Step::new(F64, &axes, &[], (a, Some(b), result), [false; 2]).unwrap())
}

#[test]
fn axes_arrive_grouped_and_fused() {
    let given = axes(&[(5, [1, 7, 0]), (3, [5, 0, 7]), (1, [9, 9, 9]), (7, [0, 1, 1]), (2, [15, 0, 21])]);
    let pair = Pair::new(F64, &given, [false; 2]).unwrap();
    assert_eq!((pair.batch(), pair.left()), (&[][..], &axes(&[(6, [5, 0, 7])])[..]));
    assert_eq!((pair.right(), pair.summed()), (&given[3..4], &given[..1]));
    assert_eq!(pair.reach(), &[0..30, 0..35, 0..42]);
}

#[test]
fn a_pair_that_writes_twice_or_overflows_is_refused() {
    assert!(Pair::new(F64, &axes(&[(3, [1, 0, 1]), (3, [0, 1, 2])]), [false; 2]).is_err());
    assert!(Pair::new(F64, &axes(&[(1 << 40, [1 << 40, 0, 1])]), [false; 2]).is_err());
}

#[test]
fn a_program_stays_in_its_arena_and_off_its_operands() {
    let program = |a, result| {
        Program::new(F64, vec![product(Place::Arena(a), Place::Input(0), Place::Arena(result))], 32)
    };
    assert!(program(0, 16).is_ok() && program(16, 0).is_ok());
    for (a, result) in [(0, 15), (15, 0), (0, 17), (17, 0), (usize::MAX, 0)] {
        assert!(program(a, result).is_err(), "{a} {result}");
    }
    assert!(
        Program::new(F64, vec![product(Place::Scratch(0), Place::Input(0), Place::Output(0))], 32).is_err()
    );
}

#[test]
fn blocks_that_run_together_share_no_written_element() {
    let program = |second: usize| {
        let block = |result| {
            Block::new(
                product(Place::Input(0), Place::Input(0), Place::Arena(result)).steps().cloned().collect(),
            )
        };
        let blocks = vec![block(8).unwrap(), block(second).unwrap()];
        Program::new(F64, vec![Stage::Blocks { blocks, scratch_offset: 0, scratch_len: 4, threads: 2 }], 64)
    };
    assert!(program(24).is_ok() && program(23).is_err() && program(0).is_err());
}

#[test]
fn a_run_checks_its_operands_and_its_arena() {
    let program =
        Program::new(F64, vec![product(Place::Input(0), Place::Input(0), Place::Output(0))], 0).unwrap();
    let signature = Signature::new(&program, 64).unwrap();
    let accepted = |input: usize, output: usize, bytes: usize| {
        let (read, mut written) = (vec![0.0; input], vec![0.0; output]);
        let inputs = [View::from_slice(&read, Layout::new(&[input]).unwrap()).unwrap()];
        let mut outputs = [ViewMut::from_slice(&mut written, Layout::new(&[output]).unwrap()).unwrap()];
        Run::new(&signature, &inputs, &mut Buffer::host(bytes).unwrap(), &mut outputs).is_ok()
    };
    assert!(accepted(16, 16, 64) && !accepted(15, 16, 64) && !accepted(16, 15, 64) && !accepted(16, 16, 63));
}

/// Whether a copy by `axes` may run from or to `shape` at `strides`, in memory whose gaps are not borrowed.
fn may_copy(list: &[(usize, isize)], chunks: &[usize], shape: &[usize], strides: &[isize]) -> [bool; 2] {
    let (mut foreign, mut own) = ([0.0f64; 64], [0.0f64; 64]);
    let whole = Layout::new(&[64]).unwrap();
    [0, 2].map(|side| {
        let mut packed = 1;
        let axis = |&(extent, stride): &(usize, isize)| {
            let mut strides = [packed, 0, packed];
            strides[side] = stride;
            packed *= extent as isize;
            Axis { extent, strides }
        };
        let axes: Vec<_> = list.iter().map(axis).collect();
        let step = Step::new(F64, &axes, chunks, (Place::Input(0), None, Place::Output(0)), [false; 2]);
        let blocks = vec![Block::new(vec![step.unwrap()]).unwrap()];
        let stage = Stage::Blocks { blocks, scratch_offset: 0, scratch_len: 0, threads: 1 };
        let signature = Signature::new(&Program::new(F64, vec![stage], 0).unwrap(), 0).unwrap();

        // SAFETY: the layouts of the callers lie within `foreign`, which nothing else uses meanwhile.
        let strided = unsafe { ViewMut::from_raw_parts(foreign.as_mut_ptr().cast(), F64, shape, strides) };
        let (strided, plain) = (strided.unwrap(), ViewMut::from_slice(&mut own, &whole).unwrap());
        let (input, output) = if side == 0 { (strided, plain) } else { (plain, strided) };
        Run::new(&signature, &[input.into_view()], &mut Buffer::host(0).unwrap(), &mut [output]).is_ok()
    })
}

#[test]
fn a_run_stays_off_the_gaps_of_foreign_memory() {
    // Every second element, as one half of an interleaved array is.
    assert_eq!(may_copy(&[(4, 2)], &[], &[4], &[2]), [true; 2]);
    assert_eq!(may_copy(&[(2, 6)], &[], &[4], &[2]), [true; 2]);
    assert_eq!(may_copy(&[(4, 1)], &[], &[4], &[2]), [false; 2]);
    assert_eq!(may_copy(&[(3, 3)], &[], &[4], &[2]), [false; 2]);
    // A block whose first iteration is within the view, and whose later ones may not be.
    assert_eq!(may_copy(&[(5, 8), (3, 1)], &[2], &[5, 3], &[8, 1]), [true; 2]);
    assert_eq!(may_copy(&[(5, 7), (3, 1)], &[1], &[5, 3], &[8, 1]), [false; 2]);
    // A diagonal that happens to fuse with the axis above it.
    assert_eq!(may_copy(&[(2, 4), (3, 8)], &[], &[2, 2, 3], &[1, 3, 8]), [true; 2]);
}

#[test]
fn programs_with_one_span_and_different_elements_have_different_signatures() {
    let signature = |extent, stride| {
        let pair = Pair::unary(F64, &axes(&[(extent, [stride, 0, 0])]), false).unwrap();
        Signature::new(&Program::of_pair(pair), 0).unwrap()
    };
    assert_eq!(signature(4, 2), signature(4, 2));
    assert_ne!(signature(4, 2), signature(7, 1));
}

#[test]
fn overlapping_windows_give_no_way_into_the_gaps() {
    let foreign = [0.0f64; 9];
    // SAFETY: the five elements lie within `foreign`, which nothing writes.
    let every_second = unsafe { View::from_raw_parts(foreign.as_ptr().cast(), F64, &[5], &[2]) }.unwrap();
    let windows = every_second.with_layout(Layout::strided(&[3, 3], &[2, 2], 0).unwrap()).unwrap();
    let windows = windows.with_layout(windows.layout().transpose(&[1, 0]).unwrap()).unwrap();
    assert!(windows.with_layout(Layout::strided(&[3], &[4], 0).unwrap()).is_ok());
    assert!(windows.with_layout(Layout::new(&[9]).unwrap()).is_err());
}

//! Layouts against a plain index model: a shape and the list of offsets in logical order.

use fastrand::Rng;
use tn_dims::{BlasMatrix, Error, Layout, Order, Select, permutation_from_index, permutation_index};

fn indices(shape: &[usize]) -> Vec<Vec<usize>> {
    shape.iter().fold(vec![vec![]], |all, &extent| {
        all.iter().flat_map(|index| (0..extent).map(move |i| [&index[..], &[i]].concat())).collect()
    })
}

fn offset(layout: &Layout, index: &[usize]) -> usize {
    let steps = index.iter().zip(layout.strides()).map(|(&i, &stride)| i as isize * stride);
    (layout.offset() as isize + steps.sum::<isize>()) as usize
}

fn offsets(layout: &Layout) -> Vec<usize> {
    indices(layout.shape()).iter().map(|index| offset(layout, index)).collect()
}

/// Permuted, padded and reversed at random.
fn layouts() -> impl Iterator<Item = (Layout, Rng)> {
    (0..1500).map(|seed| {
        let mut rng = Rng::with_seed(seed);
        let shape: Vec<_> =
            (0..rng.usize(..5)).map(|_| [0, 1, 1, 2, 2, 2, 3, 3, 4, 4][rng.usize(..10)]).collect();
        let mut order: Vec<_> = (0..shape.len()).rev().collect();
        if rng.bool() {
            rng.shuffle(&mut order);
        }
        let (mut strides, mut next) = (vec![0; shape.len()], 1);
        for axis in order {
            next += isize::from(rng.u8(..5) == 0);
            strides[axis] = if rng.u8(..5) == 0 { -next } else { next };
            next *= shape[axis].max(1) as isize;
        }
        (Layout::with_trailing_strides(&shape, &strides).unwrap(), rng)
    })
}

#[test]
fn queries_match_the_model() {
    for (layout, _) in layouts() {
        let model = offsets(&layout);
        assert_eq!(layout.offsets().collect::<Vec<_>>(), model);
        assert!((0..=model.len()).all(|n| layout.nth_offset(n) == model.get(n).copied()));
        assert_eq!(offsets(&layout.minimise()), model);
        assert_eq!(layout.span(), 0..model.iter().max().map_or(0, |last| last + 1));
        assert_eq!(layout.is_dense(), layout.span().len() == model.len());
        assert_eq!(layout.is_increasing(), model.is_sorted());
        assert_eq!(layout.is_packed(), model.is_sorted() && layout.is_dense());
        assert!(layout.check_writable().is_ok() && layout.check_bounds(layout.span().end).is_ok());
        assert!(model.is_empty() || layout.check_bounds(layout.span().end - 1).is_err());
    }
}

#[test]
fn reshape_keeps_logical_order_and_is_refused_only_without_strides() {
    for (layout, mut rng) in layouts().filter(|(layout, _)| !layout.is_empty()) {
        let (mut shape, mut left, model) = (Vec::new(), layout.len(), offsets(&layout));
        while left > 1 {
            shape.extend(Some(rng.usize(1..=left)).filter(|extent| left % extent == 0));
            left = layout.len() / shape.iter().product::<usize>();
        }
        let packed = Layout::new(&shape).unwrap();
        let step = |&at: &isize| model.get(at as usize).map_or(0, |&next| next as isize - model[0] as isize);
        let only_candidate =
            Layout::strided(&shape, &packed.strides().iter().map(step).collect::<Vec<_>>(), model[0]);
        match layout.reshape(&shape) {
            Ok(reshaped) => assert!(offsets(&reshaped) == model && layout.contains(&reshaped)),
            Err(_) => assert!(!only_candidate.is_ok_and(|candidate| offsets(&candidate) == model)),
        }
    }
}

fn random_select(rng: &mut Rng, taken: &mut Vec<usize>) -> Select {
    let extent = taken.len();
    let (select, places): (_, Vec<_>) = match rng.u8(..4) {
        0 => (Select::Reversed, (0..extent).rev().collect()),
        1 => {
            let (start, end, step) = (rng.usize(..3), rng.usize(..6), rng.usize(1..4));
            (
                Select::range(start as isize, end as isize, step as isize),
                (start..end.min(extent)).step_by(step).collect(),
            )
        }
        2 if extent > 0 => {
            let list: Vec<_> = (0..rng.usize(..5)).map(|_| rng.usize(..extent)).collect();
            (
                Select::List(list.iter().map(|&i| i as isize - extent as isize * rng.isize(0..2)).collect()),
                list,
            )
        }
        _ => (Select::All, (0..extent).collect()),
    };
    *taken = places.iter().map(|&place| taken[place]).collect();
    select
}

#[test]
fn selections_compose() {
    for (layout, mut rng) in layouts() {
        let mut taken: Vec<Vec<_>> = layout.shape().iter().map(|&extent| (0..extent).collect()).collect();
        let mut selection = layout.select(&[]).unwrap();
        for _ in 0..2 {
            let selects: Vec<_> = taken.iter_mut().map(|taken| random_select(&mut rng, taken)).collect();
            selection = selection.select(&selects).unwrap();
            let original =
                |index: &Vec<usize>| index.iter().zip(&taken).map(|(&i, taken)| taken[i]).collect::<Vec<_>>();
            let shape: Vec<_> = taken.iter().map(Vec::len).collect();
            let model: Vec<_> =
                indices(&shape).iter().map(|index| offset(&layout, &original(index))).collect();
            assert_eq!((selection.shape(), selection.offsets().collect::<Vec<_>>()), (&shape[..], model));
            assert!(layout.contains(selection.source()) && selection.source().check_writable().is_ok());
        }
    }
}

#[test]
fn containment_and_writability_are_never_claimed_wrongly() {
    for (layout, mut rng) in layouts() {
        let strides = [rng.isize(-4..5), rng.isize(-4..5)];
        let Ok(other) = Layout::strided(&[rng.usize(1..4), 2], &strides, rng.usize(..12)) else { continue };
        let (model, mut reached) = (offsets(&layout), offsets(&other));
        assert!(!layout.contains(&other) || reached.iter().all(|offset| model.contains(offset)));
        reached.sort_unstable();
        assert!(other.check_writable().is_err() || reached.windows(2).all(|pair| pair[0] != pair[1]));
    }
}

#[test]
fn exact_containment_agrees_with_the_offsets_even_where_axes_overlap() {
    let mut rng = Rng::with_seed(1);
    let mut any = |rank: usize| {
        let shape: Vec<_> = (0..rank).map(|_| rng.usize(1..5)).collect();
        let strides: Vec<_> = (0..rank).map(|_| rng.isize(-6..7)).collect();
        let layout = Layout::with_trailing_strides(&shape, &strides).unwrap();
        layout.with_offset(layout.offset() + rng.usize(..4)).unwrap()
    };
    let mut contained = 0;
    for round in 0..20_000 {
        let (outer, inner) = (any(1 + round % 3), any(round / 3 % 3));
        let model = offsets(&outer);
        let expected = offsets(&inner).iter().all(|offset| model.contains(offset));
        assert_eq!(outer.contains_exactly(&inner), expected, "{outer:?} and {inner:?}");
        contained += usize::from(expected);
    }
    assert!(contained > 2000, "{contained}");
}

#[test]
fn broadcasts_tiles_and_diagonals_reach_the_right_elements_and_keep_names() {
    let layout = Layout::new(&[2, 1, 2]).unwrap().with_names(&["a", "", "c"]).unwrap();
    assert_eq!(offsets(&layout.broadcast(&[2, 2, 2]).unwrap()), [0, 1, 0, 1, 2, 3, 2, 3]);
    assert_eq!(offsets(&layout.tile(&[2, 1, 4]).unwrap()), [0, 1, 0, 1, 2, 3, 2, 3]);
    assert_eq!(offsets(&layout.diagonal(&[0, 2]).unwrap()), [0, 3]);
    assert!(layout.broadcast(&[4, 1, 2]).is_err() && layout.tile(&[3, 1, 2]).is_err());
    assert_eq!(layout.transpose(&[2, 0, 1]).unwrap().axis_named("a"), Some(1));
    assert_eq!(layout.slice(&[Select::Index(-1)]).unwrap().axis_named("c"), Some(1));
    assert_eq!(layout.reshape(&[1, 2, 2]).unwrap().axis_named("a"), Some(1));
    assert_eq!(Layout::with_trailing_strides(&[2, 3, 4], &[5, 1]).unwrap().strides(), [15, 5, 1]);
}

#[test]
fn blas_takes_single_rows_and_columns_but_no_broadcast() {
    let describe = |shape, strides| BlasMatrix::new(shape, strides).map(|m| (m.order, m.leading_dimension));
    assert_eq!(describe([1, 4], [1, 1]), Some((Order::RowMajor, 4)));
    assert_eq!(describe([1, 4], [0, 3]), Some((Order::ColumnMajor, 3)));
    assert_eq!(describe([3, 4], [1, 5]), Some((Order::ColumnMajor, 5)));
    assert_eq!(describe([2, 3], [0, 1]), None);
}

#[test]
fn bad_input_is_an_error() {
    let layout = Layout::new(&[2, 3, 4]).unwrap();
    assert_eq!(layout.transpose(&[0, 0, 1]), Err(Error::RepeatedAxis { axis: 0 }));
    assert!(matches!(
        layout.transpose(&[1, 0, 2]).unwrap().reshape(&[24]),
        Err(Error::ReshapeNeedsCopy { axes: (1, 2), .. })
    ));
    assert!(Layout::new(&[usize::MAX, 0]).is_err() && Layout::new(&[1 << 16; 4]).is_err());
    assert!(Layout::strided(&[3], &[isize::MIN], 0).is_err() && Layout::strided(&[3], &[-1], 1).is_err());
    assert!(
        layout.slice(&[Select::Index(isize::MIN)]).is_err()
            && layout.slice(&[Select::range(0, 1, 0)]).is_err()
    );
    assert_eq!(layout.slice(&[Select::range(isize::MAX, isize::MIN, isize::MIN)]).unwrap().offset(), 12);
}

#[test]
fn permutations_and_indices_convert_both_ways() {
    let valid: Vec<_> =
        (0..300).filter_map(|index| Some((index, permutation_from_index(index, 4).ok()?))).collect();
    assert_eq!(valid.len(), 24);
    assert!(valid.iter().all(|(index, axes)| permutation_index(axes) == Ok(*index)));
    assert_eq!(permutation_index(&(0..40).collect::<Vec<_>>()), Err(Error::PermutationOverflow { rank: 40 }));
}

//! Splitting tensors whose singular values are known.

use tn::backend::linalg::{Factorise, Routine};
use tn::backend::{self, Backend, Buffer, Download, Gemm, Info, Map, Reduce, Upload};
use tn::linalg::{self, SvdDriver};
use tn::{DType, DecomposeMethod, Device, Normalization, Partition, Result, SvdAlgorithm, SvdMethod, Tensor};
use tn::{contract_decompose, decompose, einsum};

use crate::{distance, seq};

/// Of shape 2 x 2 x 4, with the singular values 8, 4, 2 and 1 between the first two axes and the last.
fn known() -> Tensor {
    let q = (&Tensor::eye(4, DType::F64, &Device::default()).unwrap() - 0.5).unwrap();
    (&q * &Tensor::from(vec![2., 8., 1., 4.])).unwrap().matmul(&q).unwrap().reshape(&[2, 2, 4]).unwrap()
}

#[test]
fn the_halves_contract_back_wherever_the_bond_stands() -> Result<()> {
    let tensor = seq(&[2, 3, 4]);
    for outputs in ["ix,xjk", "xki,jx", "jxk,xi", "x,kjix", " i j k β , β "] {
        for method in [DecomposeMethod::Qr, SvdMethod::new().partition(Partition::UV).into()] {
            let halves = decompose(&format!("ijk->{outputs}"), &tensor, method)?;
            assert!(halves.s.is_none() && halves.left.layout().is_packed());
            assert!(
                distance(&einsum(&format!("{outputs}->ijk"), [&halves.left, &halves.right])?, &tensor)
                    < 1e-13
            );
        }
    }
    let halves = contract_decompose("ij,jkl->ix,xl", [&seq(&[5, 2]), &tensor], DecomposeMethod::Qr)?;
    assert!(
        distance(&halves.left.matmul(&halves.right)?, &einsum("ij,jkl->il", [&seq(&[5, 2]), &tensor])?)
            < 1e-11
    );
    Ok(())
}

#[test]
fn the_strictest_limit_wins_and_one_value_stays() -> Result<()> {
    let method = SvdMethod::new;
    let cases: [(SvdMethod, &[f64], f64); 11] = [
        (method(), &[8., 4., 2., 1.], 0.),
        (method().max_extent(9), &[8., 4., 2., 1.], 0.),
        (method().max_extent(3), &[8., 4., 2.], 1.),
        (method().abs_cutoff(3.), &[8., 4.], 5.),
        (method().rel_cutoff(0.2), &[8., 4., 2.], 1.),
        (method().discarded_weight_cutoff(6. / 85.), &[8., 4.], 5.),
        (method().max_extent(3).rel_cutoff(0.2).abs_cutoff(3.), &[8., 4.], 5.),
        (method().abs_cutoff(100.), &[8.], 21.),
        (method().max_extent(2).normalization(Normalization::L1), &[2. / 3., 1. / 3.], 5.),
        (method().max_extent(2).normalization(Normalization::L2), &[0.8f64.sqrt(), 0.2f64.sqrt()], 5.),
        (method().max_extent(2).normalization(Normalization::LInf), &[1., 0.5], 5.),
    ];
    for (method, values, dropped) in cases {
        let halves = decompose("ijk->ijx,xk", &known(), &method)?;
        let info = halves.info.unwrap();
        assert!(distance(&halves.s.unwrap(), &values.to_vec().into()) < 1e-14, "{method:?}");
        assert_eq!(
            (info.full_extent, info.reduced_extent, halves.right.shape()[0]),
            (4, values.len(), values.len())
        );
        assert!((info.discarded_weight - dropped / 85.).abs() < 1e-15, "{method:?}");
    }
    Ok(())
}

#[test]
fn a_partition_says_which_half_carries_the_weight() -> Result<()> {
    for (partition, squares) in
        [(Partition::U, [85., 4.]), (Partition::V, [4., 85.]), (Partition::UV, [15., 15.])]
    {
        let halves =
            decompose("ijk->ijx,xk", &known().cast(DType::C64)?, SvdMethod::new().partition(partition))?;
        for (half, square) in [halves.left, halves.right].iter().zip(squares) {
            assert_eq!(half.dtype(), DType::C64);
            let found = half.norm()?.item::<f32>()?.powi(2);
            assert!((found / square - 1.).abs() < 30. * f32::EPSILON, "{found} for {square}");
        }
    }
    Ok(())
}

#[test]
fn zeros_and_empty_tensors_give_no_nan() -> Result<()> {
    let method = SvdMethod::new().normalization(Normalization::L2).discarded_weight_cutoff(0.1);
    for (shape, values) in [([2, 3], &[0.][..]), ([0, 3], &[])] {
        let halves =
            decompose("ij->ix,xj", &Tensor::zeros(&shape, DType::F64, &Device::default())?, &method)?;
        assert_eq!((halves.s.unwrap().as_slice()?, halves.info.unwrap().discarded_weight), (values, 0.0));
    }
    Ok(())
}

#[test]
fn bad_requests_name_their_cause() {
    let method = SvdMethod::new;
    for (expression, method, cause) in [
        ("ijk", method(), "two outputs"),
        ("ijk->ix,xj,k", method(), "two outputs"),
        ("ijk->i,jk", method(), "exactly one label"),
        ("ijk->ixy,xyjk", method(), "exactly one label"),
        ("ijk->ix,xxjk", method(), "exactly one label"),
        ("ijk->ij,jk", method(), "'j' is already"),
        ("ijk->ix,xj", method(), "'k' is in neither"),
        ("ijk->ix,xjkl", method(), "'l', which no operand has"),
        ("ijk->i?,?jk", method(), "'?'"),
        ("i...->ix,x...", method(), "'...'"),
        ("ij->ix,xj", method(), "rank 3"),
        ("ijk->ix,xjk", method().max_extent(0), "max_extent"),
        ("ijk->ix,xjk", method().abs_cutoff(f64::NAN), "abs_cutoff"),
        ("ijk->ix,xjk", method().rel_cutoff(2.), "rel_cutoff"),
        ("ijk->ix,xjk", method().algorithm(SvdAlgorithm::Randomized), "needs max_extent"),
        ("ijk->ix,xjk", method().oversampling(3), "for the randomized"),
        ("ijk->ix,xjk", method().algorithm(SvdAlgorithm::Gram).driver(SvdDriver::Gesvd), "no driver"),
        (
            "ijk->ix,xjk",
            method().algorithm(SvdAlgorithm::Randomized).max_extent(1).power_iterations(usize::MAX),
            "at most",
        ),
        ("ijk->iix,xjk", method(), "'i'"),
    ] {
        let message = decompose(expression, &known(), method).unwrap_err().to_string();
        assert!(message.contains(cause), "{expression}: {message}");
    }
}

/// The default device, but for a `gesdd` that wrecks its matrix and does not converge.
struct Unconverging(Device);

impl Backend for Unconverging {
    fn info(&self) -> &Info {
        self.0.info()
    }

    fn alloc(&self, bytes: usize) -> backend::Result<Buffer> {
        self.0.backend().alloc(bytes)
    }

    fn write(&self, upload: Upload<'_>) -> backend::Result<()> {
        self.0.backend().write(upload)
    }

    fn read(&self, download: Download<'_>) -> backend::Result<()> {
        self.0.backend().read(download)
    }

    fn map(&self, map: Map<'_>) -> backend::Result<()> {
        self.0.backend().map(map)
    }

    fn reduce(&self, reduce: Reduce<'_>) -> backend::Result<()> {
        self.0.backend().reduce(reduce)
    }

    fn gemm(&self, gemm: Gemm<'_>) -> backend::Result<()> {
        self.0.backend().gemm(gemm)
    }

    fn factorise(&self, factorise: Factorise<'_>) -> backend::Result<()> {
        if !matches!(factorise.routine(), Routine::Svd { driver: SvdDriver::Gesdd, .. }) {
            return self.0.backend().factorise(factorise);
        }
        let status = factorise.status();
        if let Routine::Svd { mut a, .. } = factorise.into_routine() {
            a.view.update(|_| 7.into())?;
        }
        status.check(1)
    }
}

#[test]
fn an_svd_that_does_not_converge_is_done_again_by_the_surer_driver() -> Result<()> {
    let tensor = known().to_device(&Device::new(Unconverging(Device::default())))?;
    let expected = Tensor::from(vec![8., 4., 2., 1.]);
    assert!(distance(&decompose("ijk->ijx,xk", &tensor, SvdMethod::new())?.s.unwrap(), &expected) < 1e-14);
    let mut matrix = tensor.reshape(&[4, 4])?;
    let in_place = linalg::svd_in_place(matrix.view_mut()?, Default::default(), linalg::Overwrite::Scratch)?;
    assert!(distance(&in_place.s, &expected) < 1e-14);
    let forced = decompose("ijk->ijx,xk", &tensor, SvdMethod::new().driver(SvdDriver::Gesdd));
    assert_eq!(forced.unwrap_err().to_string(), "svd did not converge");
    Ok(())
}

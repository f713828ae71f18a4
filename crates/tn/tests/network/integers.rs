//! Integer networks, whose sums wrap around, in every kind of kernel.

use tn::{DType, Device, Network, NetworkOptions, Tensor};

#[test]
fn integers_of_full_width_agree_with_the_naive_backend() {
    let cases: [(&str, &[&[usize]]); 8] = [
        ("ij,jk,kl->li", &[&[37, 70], &[70, 29], &[29, 45]]),
        ("ij,jk->ik", &[&[5, 1500], &[1500, 23]]),
        ("ijz,jkz->ikz", &[&[3, 4, 101], &[4, 5, 101]]),
        ("ij,ij->ji", &[&[19, 33], &[19, 33]]),
        ("ij,ij->", &[&[301, 203], &[301, 203]]),
        ("ijk->kj", &[&[9, 21, 13]]),
        ("ijk->kij", &[&[9, 21, 13]]),
        ("ij,j,->i", &[&[2, 3], &[3], &[]]),
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    for dtype in [DType::I64, DType::U32, DType::U64, DType::I32, DType::I16] {
        let mut random = |shape: &[usize]| {
            let values = (0..shape.iter().product()).map(|_: usize| rng.i64(..)).collect();
            Tensor::from_vec(values, shape).unwrap().cast(dtype).unwrap()
        };
        for (expression, shapes) in cases {
            let operands: Vec<Tensor> = shapes.iter().map(|shape| random(shape)).collect();
            let before = random(tn::einsum(expression, &operands).unwrap().shape());
            // No float holds all the digits of the first factor.
            let alpha = if dtype.size() == 8 { (1_i64 << 60) + 1 } else { 3 };
            let [found, expected] =
                [Device::with_threads("simd", 3).unwrap(), Device::naive()].map(|device| {
                    let mut network =
                        Network::with_options(expression, &operands, NetworkOptions::new().handle(&device))
                            .unwrap();
                    let mut updated = before.clone();
                    network.contract_into(updated.view_mut().unwrap(), alpha, 5).unwrap();
                    [network.contract().unwrap(), updated]
                        .map(|result| result.cast(DType::I64).unwrap().to_vec::<i64>().unwrap())
                });
            assert!(found == expected, "{expression} in {dtype}");
        }
    }
}

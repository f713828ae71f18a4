//! `tn contract --semiring`.

use serde_json::json;
use tn::Tensor;

use crate::Desk;

/// A triangle of matrices whose heaviest cycle weighs 3 * 63, and whose lightest weighs 0.
pub(crate) const TRIANGLE: &str = "contract ij,jk,ki-> w.npy w.npy w.npy";

pub(crate) fn desk() -> Desk {
    let desk = Desk::new();
    desk.save("w.npy", &Tensor::from_vec((0..64).map(f64::from).collect(), &[8, 8]).unwrap());
    desk
}

#[test]
fn a_checkpoint_serves_its_own_semiring_only() {
    let desk = desk();
    let run = |semiring: &str| format!("{TRIANGLE} --checkpoint run.ckpt --semiring {semiring}");
    for _ in 0..2 {
        assert_eq!(desk.json(&run("max-plus"))["value"], json!(189.0));
    }
    desk.refuses(&run("min-plus"), &["max-plus", "min-plus"]);
    desk.refuses(&run("sum-product"), &["max-plus", "sum-product"]);
    assert_eq!(desk.json(&format!("{TRIANGLE} --semiring min-plus"))["value"], json!(0.0));
}

#[test]
fn booleans_are_true_or_false_unless_a_scalar_counts_them() {
    let desk = desk();
    let mask = Tensor::from_vec(vec![1.0, 1.0, 0.0, 0.0], &[2, 2]).unwrap();
    tn_formats::write_npy_mask(desk.path("m.npy"), &mask).unwrap();
    assert_eq!(desk.json("contract ij,kj->i m.npy m.npy")["value"], json!([true, false]));
    assert_eq!(desk.json("contract ij,kj-> m.npy m.npy")["value"], json!(2.0));
    assert_eq!(desk.json("contract ij,kj-> m.npy m.npy --semiring boolean")["value"], json!(true));
    assert_eq!(desk.json("contract ii->i w.npy --semiring boolean")["value"][0], json!(false));
    desk.refuses("contract ij-> m.npy --semiring max-plus", &["max-plus", "--dtype"]);
}

#[test]
fn what_does_not_apply_is_refused() {
    let desk = desk();
    desk.refuses(&format!("{TRIANGLE} --semiring tropical"), &["tropical", "max-plus"]);
    desk.refuses(&format!("{TRIANGLE} --semiring max-plus --scaled"), &["max-plus", "scaled"]);
    desk.refuses(
        &format!("{TRIANGLE} --semiring log-sum-exp --dtype complex64"),
        &["log-sum-exp", "complex64"],
    );
}

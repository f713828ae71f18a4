//! OpenBLAS starts no threads of its own under tn's. The test counts the threads of its process, so
//! it has a binary to itself. `CONTRIBUTING.md` says how to run it on an OpenMP build.
#![cfg(target_os = "linux")]

use tn_backend::{Backend, Gemm, Layout, Result, View, ViewMut};
use tn_cpu::Cpu;

fn threads_in_process() -> usize {
    std::fs::read_dir("/proc/self/task").expect("Linux lists the threads").count()
}

#[test]
fn each_part_of_a_product_stays_on_its_thread() -> Result<()> {
    const N: usize = 512;
    const THREADS: usize = 4;
    let (square, ones) = (Layout::new(&[N, N])?, vec![1.0; N * N]);
    let (a, mut c) = (View::from_slice(&ones, &square)?, vec![0.0; N * N]);
    let before = threads_in_process();
    let cpu = Cpu::new(THREADS);
    for _ in 0..10 {
        cpu.gemm(Gemm::new(ViewMut::from_slice(&mut c, &square)?, a.clone(), a.clone())?)?;
    }
    assert!(c.iter().all(|&sum| sum == N as f64));
    assert_eq!(threads_in_process() - before, THREADS - 1);
    Ok(())
}

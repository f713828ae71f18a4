//! The loops over packed elements: one for each operation and type, compiled for each instruction set.

use tn_backend::{Complex, Complex32, Complex64, DType, Element, Op, Scalar};

use super::math::{self, double, single};
use crate::isa::{ForRegister, Isa, Register, VectorKernel};

/// `len` packed elements at each pointer that the loop uses. The output overlaps no input that it uses.
pub(super) struct Run {
    pub output: *mut u8,
    pub inputs: [*const u8; 3],
    pub len: usize,
}

/// # Safety
/// The run's pointers must be valid and aligned for the loop's types.
pub(super) type Loop = unsafe fn(&mut Run);

pub(super) struct Lookup<K>(pub K);

impl<K: for<'a> VectorKernel<Arguments<'a> = Run>> ForRegister for Lookup<K> {
    type Output = Loop;

    fn call<R: Register>(self) -> Loop {
        |run| {
            // SAFETY: `Isa` chose the register, and the type `Loop` requires a run that is valid for `K`.
            unsafe { R::enter::<K>(run) }
        }
    }
}

/// A loop that writes `body` for each index. An input marked `[0]` is one value and not a run. The
/// body may name `FMA`, a constant that says whether multiply-adds are fused, and the index.
macro_rules! each {
    ($isa:expr, $fma:ident, $index:ident, |$($input:ident $([$fixed:literal])?: $type:ty),*| -> $output:ty { $body:expr }) => {{
        use $crate::elementwise::loops::{Lookup, Run};
        struct Each;

        #[inline(always)]
        #[allow(clippy::float_cmp, clippy::unnecessary_cast, reason = "one body serves many types")]
        unsafe fn all<const $fma: bool>(output: *mut $output, len: usize, [$($input,)* ..]: [*const u8; 3]) {
            let mut $index = 0;
            while $index < len {
                // SAFETY: a `Loop` requires `len` elements at each input, or one at an input marked `[0]`.
                $(let $input = unsafe { *$input.cast::<$type>().add($index $(* $fixed)?) };)*
                let value = $body;
                // SAFETY: a `Loop` requires room for `len` elements at the output, and the index is below
                // that.
                unsafe { *output.add($index) = value };
                $index += 1;
            }
        }

        impl $crate::isa::VectorKernel for Each {
            type Arguments<'a> = Run;

            #[inline(always)]
            unsafe fn run<R: $crate::isa::Register>(run: &mut Run) {
                // SAFETY: `all` needs the run's pointers to be valid for its length, which a `Loop` requires.
                unsafe {
                    if const { cfg!(target_arch = "aarch64") || R::WORDS > 4 } {
                        all::<true>(run.output.cast(), run.len, run.inputs)
                    } else {
                        all::<false>(run.output.cast(), run.len, run.inputs)
                    }
                }
            }
        }
        $isa.with(Lookup(Each))
    }};
    ($isa:expr, $fma:ident, |$($rest:tt)*) => { each!($isa, $fma, index, |$($rest)*) };
    ($isa:expr, |$($rest:tt)*) => { each!($isa, FMA, index, |$($rest)*) };
}
pub(super) use each;

/// Evaluates `body` with `T` standing for the Rust type of `dtype`, which must be among those listed.
macro_rules! for_type {
    ($dtype:expr, [$($($variant:ident)|+ => $type:ty),*], $T:ident => $body:expr) => {
        match $dtype {
            $($(DType::$variant)|+ => {
                type $T = $type;
                $body
            })*
            #[allow(unreachable_patterns)]
            other => unreachable!("descriptors admit no {other} here"),
        }
    };
    // Wrapping arithmetic is the same with and without a sign.
    (bits $dtype:expr, $($rest:tt)*) => {
        for_type!($dtype, [I8 | U8 => u8, I16 | U16 => u16, I32 | U32 => u32, I64 | U64 => u64], $($rest)*)
    };
    (integer $dtype:expr, $($rest:tt)*) => {
        for_type!($dtype, [I8 => i8, I16 => i16, I32 => i32, I64 => i64, U8 => u8, U16 => u16, U32 => u32, U64 => u64], $($rest)*)
    };
}

/// The loop of an operation. `Gt` and `Ge` are not among them: they are `Lt` and `Le` of the
/// exchanged operands. For complex types, what [`Op::gives_real`] writes real numbers.
pub(super) fn operation(op: Op, dtype: DType, isa: Isa) -> Loop {
    match dtype {
        DType::F32 => real_single(op, isa),
        DType::F64 => real_double(op, isa),
        DType::C64 => complex_single(op, isa),
        DType::C128 => complex_double(op, isa),
        _ => integer(op, dtype, isa),
    }
}

/// `output = op(output, second input)`, for the operations that are commonly done in place. Reading and
/// writing a line in one pass takes little more than half the time of going by way of a copy.
pub(super) fn update(op: Op, dtype: DType, isa: Isa) -> Option<Loop> {
    macro_rules! in_place {
        ($assign:tt) => {
            for_type!(dtype, [F32 => f32, F64 => f64], T => {
                struct Update;

                impl VectorKernel for Update {
                    type Arguments<'a> = Run;

                    #[inline(always)]
                    unsafe fn run<R: Register>(run: &mut Run) {
                        let (output, input, len) = (run.output.cast::<T>(), run.inputs[1].cast::<T>(), run.len);
                        for index in 0..len {
                            // SAFETY: a `Loop` requires `len` elements at both pointers. `MapJob` uses an
                            // update only where the output is the destination itself, which is initialised.
                            unsafe { *output.add(index) $assign *input.add(index) };
                        }
                    }
                }
                Some(isa.with(Lookup(Update)))
            })
        };
    }
    match op {
        _ if !matches!(dtype, DType::F32 | DType::F64) => None,
        Op::Add => in_place!(+=),
        Op::Sub => in_place!(-=),
        Op::Mul => in_place!(*=),
        _ => None,
    }
}

#[allow(unused_comparisons, clippy::absurd_extreme_comparisons, reason = "one body serves both signs")]
fn integer(op: Op, dtype: DType, isa: Isa) -> Loop {
    macro_rules! signed {
        ($($rest:tt)*) => { for_type!(dtype, [I8 => i8, I16 => i16, I32 => i32, I64 => i64], $($rest)*) };
    }
    match op {
        Op::Negate => for_type!(bits dtype, T => each!(isa, |x: T| -> T { x.wrapping_neg() })),
        Op::Add => for_type!(bits dtype, T => each!(isa, |x: T, y: T| -> T { x.wrapping_add(y) })),
        Op::Sub => for_type!(bits dtype, T => each!(isa, |x: T, y: T| -> T { x.wrapping_sub(y) })),
        Op::Mul => for_type!(bits dtype, T => each!(isa, |x: T, y: T| -> T { x.wrapping_mul(y) })),
        Op::BitAnd => for_type!(bits dtype, T => each!(isa, |x: T, y: T| -> T { x & y })),
        Op::BitXor => for_type!(bits dtype, T => each!(isa, |x: T, y: T| -> T { x ^ y })),
        Op::Eq => for_type!(bits dtype, T => each!(isa, |x: T, y: T| -> T { T::from(x == y) })),
        Op::Lt => for_type!(integer dtype, T => each!(isa, |x: T, y: T| -> T { T::from(x < y) })),
        Op::Le => for_type!(integer dtype, T => each!(isa, |x: T, y: T| -> T { T::from(x <= y) })),
        Op::Max => for_type!(integer dtype, T => each!(isa, |x: T, y: T| -> T { if x > y { x } else { y } })),
        Op::Min => for_type!(integer dtype, T => each!(isa, |x: T, y: T| -> T { if x < y { x } else { y } })),
        Op::Abs => signed!(T => each!(isa, |x: T| -> T { x.wrapping_abs() })),
        Op::Select => signed!(T => each!(isa, |x: T, y: T, z: T| -> T { if x >= 0 { z } else { y } })),
        Op::Div => for_type!(integer dtype, T => each!(Scalars, |x: T, y: T| -> T {
            if y == 0 { 0 } else { x.wrapping_div(y) - T::from(x.wrapping_rem(y) != 0 && (x < 0) != (y < 0)) }
        })),
        _ => unreachable!("{op} needs no loop for {dtype}"),
    }
}

/// Stands in for the instruction set where no vector instruction helps, so that one copy is compiled.
struct Scalars;

impl Scalars {
    fn with<F: ForRegister>(self, f: F) -> F::Output {
        f.call::<crate::isa::Portable>()
    }
}

macro_rules! floating {
    ($real:ident, $complex:ident, $T:ty, $math:ident) => {
        fn $real(op: Op, isa: Isa) -> Loop {
            type T = $T;
            match op {
                Op::Floor => each!(isa, |x: T| -> T { x.floor() }),
                Op::Ceil => each!(isa, |x: T| -> T { x.ceil() }),
                Op::Round => each!(isa, |x: T| -> T { x.round_ties_even() }),
                Op::Negate => each!(isa, |x: T| -> T { -x }),
                Op::Tanh => each!(isa, FMA, |x: T| -> T { $math::tanh::<FMA>(x) }),
                Op::Logistic => each!(isa, FMA, |x: T| -> T { $math::logistic::<FMA>(x) }),
                Op::Exp => each!(isa, FMA, |x: T| -> T { $math::exp::<FMA>(x) }),
                Op::Ln => each!(isa, FMA, |x: T| -> T { $math::ln::<FMA>(x) }),
                Op::Sqrt => each!(isa, |x: T| -> T { x.sqrt() }),
                Op::Abs => each!(isa, |x: T| -> T { x.abs() }),
                Op::Add => each!(isa, |x: T, y: T| -> T { x + y }),
                Op::Sub => each!(isa, |x: T, y: T| -> T { x - y }),
                Op::Mul => each!(isa, |x: T, y: T| -> T { x * y }),
                Op::Div => each!(isa, |x: T, y: T| -> T { x / y }),
                Op::Max => each!(isa, |x: T, y: T| -> T { if (x > y) | x.is_nan() { x } else { y } }),
                Op::Min => each!(isa, |x: T, y: T| -> T { if (x < y) | x.is_nan() { x } else { y } }),
                Op::Eq => each!(isa, |x: T, y: T| -> T { if x == y { 1.0 } else { 0.0 } }),
                Op::Lt => each!(isa, |x: T, y: T| -> T { if x < y { 1.0 } else { 0.0 } }),
                Op::Le => each!(isa, |x: T, y: T| -> T { if x <= y { 1.0 } else { 0.0 } }),
                Op::Select => each!(isa, |x: T, y: T, z: T| -> T { if x >= 0.0 { z } else { y } }),
                _ => unreachable!("{op} needs no loop for real types"),
            }
        }

        fn $complex(op: Op, isa: Isa) -> Loop {
            type T = $T;
            type C = Complex<T>;
            match op {
                Op::Conj => each!(isa, |x: C| -> C { x.conjugate() }),
                Op::Real => each!(isa, |x: C| -> T { x.re }),
                Op::Imag => each!(isa, |x: C| -> T { x.im }),
                Op::Abs => each!(isa, |x: C| -> T { $math::modulus(x) }),
                Op::Mul => each!(isa, |x: C, y: C| -> C { x.times(y) }),
                Op::Div => each!(isa, |x: C, y: C| -> C { $math::quotient(x, y) }),
                Op::Eq => {
                    each!(isa, |x: C, y: C| -> T { if (x.re == y.re) & (x.im == y.im) { 1.0 } else { 0.0 } })
                }
                Op::Exp => each!(Scalars, |x: C| -> C { by_definition(Op::Exp, x) }),
                Op::Tanh => each!(Scalars, |x: C| -> C { by_definition(Op::Tanh, x) }),
                Op::Logistic => each!(Scalars, |x: C| -> C { by_definition(Op::Logistic, x) }),
                Op::Sqrt => each!(Scalars, |x: C| -> C { by_definition(Op::Sqrt, x) }),
                Op::Ln => each!(Scalars, |x: C| -> C { by_definition(Op::Ln, x) }),
                _ => unreachable!("{op} needs no loop for complex types"),
            }
        }
    };
}

floating!(real_single, complex_single, f32, single);
floating!(real_double, complex_double, f64, double);

fn by_definition<T: Element>(op: Op, x: T) -> T {
    op.apply(T::DTYPE, [x.into(), Scalar::ZERO, Scalar::ZERO]).to()
}

/// The complex exponential, which is NaN wherever the vector formula does not hold, for
/// [`mend_exp`] to replace. Phases are common in quantum work, which earns it a loop of its own.
pub(super) fn complex_exp(dtype: DType, isa: Isa) -> Loop {
    for_type!(dtype, [C64 => f32, C128 => f64], T => each!(isa, FMA, |x: Complex<T>| -> Complex<T> {{
        let (radius, (cos, sin)) = (double::exp::<FMA>(x.re as f64), math::cos_sin::<FMA>(x.im as f64));
        let holds = (radius < f64::INFINITY) & ((x.im as f64).abs() < math::ANGLE_LIMIT);
        Complex::new(if holds { (radius * cos) as T } else { T::NAN }, (radius * sin) as T)
    }}))
}

/// Takes the result of [`complex_exp`] and its input.
pub(super) fn mend_exp(dtype: DType) -> Loop {
    for_type!(dtype, [C64 => Complex32, C128 => Complex64], C => each!(Scalars, |guess: C, x: C| -> C {
        if guess.re.is_nan() { by_definition(Op::Exp, x) } else { guess }
    }))
}

/// Multiplies by the one value at the second input.
pub(super) fn scale(dtype: DType, isa: Isa) -> Loop {
    for_type!(dtype, [I8 | U8 => u8, I16 | U16 => u16, I32 | U32 => u32, I64 | U64 => u64, F32 => f32, F64 => f64,
        C64 => Complex32, C128 => Complex64], T => each!(isa, |x: T, factor[0]: T| -> T { x.times(factor) }))
}

/// Divides by the one value at the second input.
pub(super) fn divide(dtype: DType, isa: Isa) -> Loop {
    for_type!(dtype, [F32 => f32, F64 => f64], T => each!(isa, |x: T, divisor[0]: T| -> T { x / divisor }))
}

/// The squared absolute value, which is real.
pub(super) fn square(dtype: DType, isa: Isa) -> Loop {
    match dtype {
        DType::C64 => each!(isa, |x: Complex32| -> f32 { x.re * x.re + x.im * x.im }),
        DType::C128 => each!(isa, |x: Complex64| -> f64 { x.re * x.re + x.im * x.im }),
        _ => {
            for_type!(dtype, [I8 | U8 => u8, I16 | U16 => u16, I32 | U32 => u32, I64 | U64 => u64, F32 => f32,
            F64 => f64], T => each!(isa, |x: T| -> T { x.times(x) }))
        }
    }
}

/// The next step of a cast between two real or integer types that differ in more than their sign,
/// and the type that it gives. Most casts go by way of a 64-bit type, which holds the value exactly.
pub(super) fn cast_step(from: DType, to: DType, isa: Isa) -> (Loop, DType) {
    use DType::*;
    macro_rules! cast {
        ($from:ty, $to:ty) => {
            each!(isa, |x: $from| -> $to { x as $to })
        };
    }
    /// Equal to `as`, but in a form that vectorises.
    macro_rules! saturate {
        ($from:ty, $to:ty) => {
            each!(isa, |x: $from| -> $to {
                {
                    let within =
                        if x.is_nan() { 0.0 } else { x.clamp(<$to>::MIN as $from, <$to>::MAX as $from) };
                    // SAFETY: the bounds are exact in the floating type, so the value fits.
                    unsafe { within.to_int_unchecked() }
                }
            })
        };
    }
    match (from, to) {
        (F32, U8) => (saturate!(f32, u8), to),
        (F32, _) => (cast!(f32, f64), F64),
        (F64, F32) => (cast!(f64, f32), to),
        (F64, I64 | U64) => (for_type!(to, [I64 => i64, U64 => u64], T => cast!(f64, T)), to),
        (F64, _) => (
            for_type!(to, [I8 => i8, I16 => i16, I32 => i32, U8 => u8, U16 => u16, U32 => u32], T => saturate!(f64, T)),
            to,
        ),
        (I64, F32 | F64) => (for_type!(to, [F32 => f32, F64 => f64], T => cast!(i64, T)), to),
        (U64, F32 | F64) => (for_type!(to, [F32 => f32, F64 => f64], T => cast!(u64, T)), to),
        (I64 | U64, _) => {
            (for_type!(to, [I8 | U8 => u8, I16 | U16 => u16, I32 | U32 => u32], T => cast!(u64, T)), to)
        }
        (I32, F32) => (cast!(i32, f32), to),
        (I32, F64) => (cast!(i32, f64), to),
        (U32, F32 | F64) => (cast!(u32, f64), F64),
        (I32 | U32, I8 | U8) => (cast!(u32, u8), to),
        (I32 | U32, I16 | U16) => (cast!(u32, u16), to),
        (I32, _) => (cast!(i32, i64), I64),
        (U32, _) => (cast!(u32, i64), I64),
        (I8 | I16 | U8 | U16, _) => {
            (for_type!(from, [I8 => i8, I16 => i16, U8 => u8, U16 => u16], T => cast!(T, i32)), I32)
        }
        _ => unreachable!("complex types are cast by their parts"),
    }
}

/// Makes complex numbers of the parts' type.
pub(super) fn to_complex(dtype: DType, isa: Isa) -> Loop {
    for_type!(dtype, [C64 => f32, C128 => f64], T => each!(isa, |x: T| -> Complex<T> { Complex::new(x, 0.0) }))
}

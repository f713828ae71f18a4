//! The descriptor of all element-wise work.

use smallvec::SmallVec;

use crate::{DType, Error, Op, Result, Scalar, View, ViewMut};

/// One input of a [`Map`].
#[derive(Clone, Debug)]
pub enum Operand<'a> {
    /// A view's elements, times a factor.
    View(View<'a>, Scalar),
    /// The same number everywhere.
    Constant(Scalar),
    /// What the destination held before, times a factor.
    Destination(Scalar),
}

impl<'a> Operand<'a> {
    /// A view's elements, times a factor.
    pub fn scaled(view: View<'a>, scale: impl Into<Scalar>) -> Self {
        Self::View(view, scale.into())
    }

    /// The same number everywhere.
    pub fn constant(value: impl Into<Scalar>) -> Self {
        Self::Constant(value.into())
    }

    /// What the destination held before, times a factor. With a factor of 0 it is not read.
    pub fn destination(scale: impl Into<Scalar>) -> Self {
        Self::Destination(scale.into())
    }

    /// The factor, or the constant.
    pub fn scalar(&self) -> Scalar {
        let (Self::View(_, scalar) | Self::Constant(scalar) | Self::Destination(scalar)) = *self;
        scalar
    }

    fn dtype(&self, dst: DType) -> Option<DType> {
        match self {
            Self::View(view, _) => Some(view.dtype()),
            Self::Constant(_) => None,
            Self::Destination(_) => Some(dst),
        }
    }

    fn may_be_negative(&self, dst: DType) -> bool {
        self.dtype(dst).map_or(self.scalar().to_complex().re < 0.0, |dtype| !dtype.is_unsigned())
    }

    /// Broadcasts a view, and casts the number to the compute type.
    fn normalise(self, shape: &[usize], compute: DType) -> Result<Self> {
        let scalar =
            if compute.is_integer() { self.scalar().simplest() } else { self.scalar() }.cast(compute);
        Ok(match self {
            Self::View(view, _) => Self::View(view.broadcast(shape)?, scalar),
            Self::Destination(_) if !scalar.is_zero() => Self::Destination(scalar),
            Self::Constant(_) | Self::Destination(_) => Self::Constant(scalar),
        })
    }
}

impl<'a> From<View<'a>> for Operand<'a> {
    fn from(view: View<'a>) -> Self {
        Self::View(view, Scalar::ONE)
    }
}

/// `dst = op(operands)`, element by element.
///
/// Each operand is cast to the [compute type](Self::compute_type) and [scaled](Scalar::scaled), the
/// operation is [applied](Op::apply) in that type, and the result is cast to the destination's. Every view has
/// the destination's shape, with stride 0 where it was broadcast.
#[derive(Debug)]
pub struct Map<'a> {
    op: Op,
    compute: DType,
    dst: ViewMut<'a>,
    operands: SmallVec<[Operand<'a>; 3]>,
}

impl<'a> Map<'a> {
    /// Checks the number of operands, their shapes, and that the operation is defined for their types.
    ///
    /// A complex product with a real constant becomes a scaled copy, which turns no infinity into NaN.
    pub fn new(op: Op, dst: ViewMut<'a>, operands: impl IntoIterator<Item = Operand<'a>>) -> Result<Self> {
        let mut operands: SmallVec<[_; 3]> = operands.into_iter().collect();
        if operands.len() != op.arity() {
            return Err(Error::invalid(
                op.name(),
                format!("takes {} operands, not {}", op.arity(), operands.len()),
            ));
        }
        let compute = compute_type(op, dst.dtype(), &operands)?;
        for operand in &mut operands {
            *operand = std::mem::replace(operand, Operand::Constant(Scalar::ZERO))
                .normalise(dst.shape(), compute)?;
        }
        if let Some(scaled) = as_scaling(op, compute, &operands) {
            return Ok(Self { op: Op::Identity, compute, dst, operands: SmallVec::from_iter([scaled]) });
        }
        Ok(Self { op, compute, dst, operands })
    }

    /// `dst = src`: a copy, a cast or a fill.
    pub fn assign(dst: ViewMut<'a>, src: impl Into<Operand<'a>>) -> Result<Self> {
        Self::new(Op::Identity, dst, [src.into()])
    }

    /// The operation.
    pub fn op(&self) -> Op {
        self.op
    }

    /// The type of the arithmetic: NumPy's promotion of the operands' types, widened if a factor, a
    /// constant, the operation or the destination needs more.
    pub fn compute_type(&self) -> DType {
        self.compute
    }

    /// The destination, to look at.
    pub fn dst(&self) -> View<'_> {
        self.dst.view()
    }

    /// As many operands as the operation takes. Their numbers are values of the compute type.
    pub fn operands(&self) -> &[Operand<'a>] {
        &self.operands
    }

    /// The destination, to write, and the operands.
    pub fn parts(&mut self) -> (ViewMut<'_>, &[Operand<'a>]) {
        (self.dst.reborrow(), &self.operands)
    }
}

/// The one scaled operand that equals a complex product with a real constant.
fn as_scaling<'a>(op: Op, compute: DType, operands: &[Operand<'a>]) -> Option<Operand<'a>> {
    let (Op::Mul, [other, Operand::Constant(constant)] | [Operand::Constant(constant), other]) =
        (op, operands)
    else {
        return None;
    };
    if !compute.is_complex() || constant.to_complex().im != 0.0 {
        return None;
    }
    // Two factors whose product leaves the type's range must be applied one after the other.
    let factor = other.scalar().scaled(*constant, compute);
    if factor.is_zero() || !factor.to_complex().is_finite() {
        return None;
    }
    Some(match other {
        Operand::View(view, _) => Operand::View(view.clone(), factor),
        Operand::Constant(_) => Operand::Constant(factor),
        Operand::Destination(_) => Operand::Destination(factor),
    })
}

fn compute_type(op: Op, dst: DType, operands: &[Operand<'_>]) -> Result<DType> {
    let given =
        operands.iter().filter_map(|operand| operand.dtype(dst)).reduce(DType::promote).unwrap_or(dst);
    let is_bitwise = matches!(op, Op::BitAnd | Op::BitXor);
    let mut compute = match dst {
        _ if is_bitwise && !dst.is_integer() => given,
        // Comparing or taking parts gains nothing from a wider result, and must not become complex for it.
        _ if !op.is_defined_for(dst.kind()) && dst.is_complex() => given.promote(dst.real()),
        _ if op == Op::Identity && given.is_integer() && !dst.is_integer() => dst,
        _ if given.promote(dst) == dst || dst.kind() > given.kind() => given.promote(dst),
        _ => given,
    };
    compute = operands.iter().fold(compute, |dtype, operand| operand.scalar().widen(dtype));
    if compute == DType::U64 && operands.iter().any(|operand| operand.may_be_negative(dst)) {
        // Wrapping is right for sums, products and bits, but would make -1 the greatest number.
        match op {
            Op::Eq | Op::Gt | Op::Ge | Op::Lt | Op::Le => compute = DType::F64,
            Op::Max | Op::Min | Op::Div => {
                return Err(Error::invalid(
                    op.name(),
                    "no integer type holds both uint64 and negative numbers",
                ));
            }
            _ => {}
        }
    }
    if !op.is_defined_for(compute.kind()) {
        compute = compute.floating();
    }
    if !op.is_defined_for(compute.kind()) {
        return Err(Error::Undefined { operation: op.name(), dtype: compute });
    }
    if compute.is_complex() && !dst.is_complex() && !op.gives_real() {
        return Err(Error::ComplexToReal { dtype: dst });
    }
    Ok(compute)
}

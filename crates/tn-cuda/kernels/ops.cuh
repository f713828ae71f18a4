// The element-wise operations, as `tn_backend::Op::apply` defines them.

// The operations that can join the terms of a reduction.
template <class X> INLINE X combine(I64 op, X x, X y) {
    if constexpr (is_integer<X>) {
        if (op == OP_BitAnd) return x & y;
        if (op == OP_BitXor) return x ^ y;
    }
    if constexpr (!is_complex<X>) {
        if (op == OP_Max) return x > y || x != x ? x : y;
        if (op == OP_Min) return x < y || x != x ? x : y;
    }
    return op == OP_Mul ? mul(x, y) : add(x, y);
}

// Smith's division, which squares nothing and so keeps the whole floating range.
INLINE C128 divide(C128 x, C128 y) {
    if (y.re == 0 && y.im == 0) return C128{x.re / fabs(y.re), x.im / fabs(y.re)};
    // A real divisor divides each part, so that it turns no infinity into NaN.
    if (y.im == 0) return C128{x.re / y.re, x.im / y.re};
    if (fabs(y.re) < fabs(y.im)) {
        x = C128{x.im, -x.re};
        y = C128{y.im, -y.re};
    }
    F64 ratio = y.im / y.re, scale = y.re + y.im * ratio;
    return C128{(x.re + x.im * ratio) / scale, (x.im - x.re * ratio) / scale};
}

INLINE C128 complex_exp(C128 x) {
    F64 radius = exp(x.re);
    if (x.im == 0) return C128{radius, x.im};
    return radius == 0 ? C128{} : C128{radius * cos(x.im), radius * sin(x.im)};
}

// Kahan's form, which neither overflows for a large real part nor cancels near the poles.
INLINE C128 complex_tanh(C128 x) {
    constexpr F64 SATURATED = 22;
    if (fabs(x.re) > SATURATED) return C128{copysign(1.0, x.re), 2 * sin(2 * x.im) * exp(-2 * fabs(x.re))};
    F64 t = tan(x.im), s = sinh(x.re), secant_squared = 1 + t * t, scale = 1 + secant_squared * s * s;
    return C128{secant_squared * cosh(x.re) * s / scale, t / scale};
}

INLINE C128 complex_sqrt(C128 x) {
    if ((x.re == 0 && x.im == 0) || isinf(x.im)) return C128{fabs(x.im), x.im};
    F64 larger = sqrt(0.5 * fabs(x.re) + 0.5 * hypot(x.re, x.im)), smaller = 0.5 * fabs(x.im) / larger;
    return x.re >= 0 ? C128{larger, copysign(smaller, x.im)} : C128{smaller, copysign(larger, x.im)};
}

// In double precision and out of line, so that the cheap operations keep few registers.
__device__ __noinline__ inline C128 complex_function(I64 op, C128 x) {
    switch (op) {
    case OP_Tanh: return complex_tanh(x);
    case OP_Exp: return complex_exp(x);
    case OP_Sqrt: return complex_sqrt(x);
    case OP_Ln: return C128{log(hypot(x.re, x.im)), atan2(x.im, x.re)};
    case OP_Abs: return C128{hypot(x.re, x.im), 0};
    }
    C128 one = {1, 0}, small = complex_exp(x.re < 0 ? x : negate(x));
    return divide(x.re < 0 ? small : one, add(one, small));
}

// Integers round down, and give 0 when `y` is 0.
template <class X> INLINE X quotient(X x, X y) {
    if constexpr (is_complex<X>) return cast<X>(divide(cast<C128>(x), cast<C128>(y)));
    else if constexpr (is_real<X>) return x / y;
    else if (y == 0) return 0;
    else if constexpr (X(-1) > X(1)) return x / y;
    else return y == -1 ? negate(x) : X(x / y - (x % y != 0 && (x < 0) != (y < 0)));
}

template <class X> INLINE X unary(I64 op, X x) {
    if (op == OP_Identity) return x;
    if (op == OP_Negate) return negate(x);
    if (op == OP_Conj) return conjugate_if(true, x);
    if constexpr (is_complex<X>) {
        if (op == OP_Real || op == OP_Imag) return X{op == OP_Real ? x.re : x.im, 0};
        return cast<X>(complex_function(op, cast<C128>(x)));
    } else if constexpr (is_real<X>) {
        switch (op) {
        case OP_Floor: return floor(x);
        case OP_Ceil: return ceil(x);
        case OP_Round: return rint(x);
        case OP_Tanh: return tanh(x);
        case OP_Logistic: { X small = exp(-fabs(x)); return (x < 0 ? small : 1) / (1 + small); }
        case OP_Exp: return exp(x);
        case OP_Sqrt: return sqrt(x);
        case OP_Ln: return log(x);
        case OP_Abs: return fabs(x);
        }
        return op == OP_Imag ? 0 : x;
    } else {
        return op == OP_Imag ? X(0) : op == OP_Abs && x <= 0 ? negate(x) : x;
    }
}

template <class X> INLINE X binary(I64 op, X x, X y) {
    if constexpr (!is_complex<X>) {
        switch (op) {
        case OP_Gt: return x > y;
        case OP_Ge: return x >= y;
        case OP_Lt: return x < y;
        case OP_Le: return x <= y;
        }
    }
    switch (op) {
    case OP_Sub: return add(x, negate(y));
    case OP_Div: return quotient(x, y);
    case OP_Eq: return cast<X>(I32(equal(x, y)));
    }
    return combine(op, x, y);
}

template <class X> INLINE X choose(X x, X y, X z) {
    if constexpr (is_complex<X>) return y;
    else return x > 0 || x == 0 ? z : y;
}

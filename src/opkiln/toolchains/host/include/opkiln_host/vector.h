// Vector instructions, in the forms that take an element count. 16-bit floats are worked in float and rounded once.
#pragma once

#include "tensor.h"

namespace opkiln_host {

template <typename T>
inline T Widen(T value) { return value; }
template <int FractionBits>
inline float Widen(Float16<FractionBits> value) { return value; }

template <typename T>
constexpr bool IS_FLOAT16 = __is_same(T, half) || __is_same(T, bfloat16_t);
template <typename T>
constexpr bool IS_FLOATING = IS_FLOAT16<T> || __is_same(T, float) || __is_same(T, double);

// Casts to an integer saturate, and NaN becomes 0.
template <typename To, typename From>
inline To Convert(From value, RoundMode mode)
{
    if constexpr (IS_FLOAT16<To>) {
        return To(Widen(value), mode);
    } else if constexpr (IS_FLOATING<To> && __is_same(To, From)) {
        return mode == RoundMode::CAST_NONE ? value : RoundToWhole(value, mode);
    } else if constexpr (IS_FLOATING<To>) {
        return Widen(value);
    } else {
        constexpr bool isSigned = To(-1) < 0;
        constexpr To most = ~0UL >> (64 - 8 * sizeof(To) + isSigned);
        constexpr To least = isSigned ? -most - 1 : 0;
        if constexpr (IS_FLOATING<From>) {
            double whole = RoundToWhole(Widen(value), mode);
            return whole != whole ? 0 : whole >= double(most) ? most : whole <= double(least) ? least : To(whole);
        } else {
            __int128 whole = value;
            return whole > most ? most : whole < least ? least : To(whole);
        }
    }
}

template <bool Greatest, typename T>
inline void ReduceToExtreme(const AscendC::LocalTensor<T>& dst, const T* from, int32_t count, bool withIndex)
{
    uint32_t best = 0;
    for (int32_t index = 1; index < count; ++index) {
        if (Greatest ? from[index] > from[best] : from[index] < from[best]) {
            best = index;
        }
    }
    dst(0) = from[best];
    if (withIndex) {  // as an integer of the element's width
        __builtin_memcpy(static_cast<void*>(&dst(1)), &best, sizeof(T) < sizeof(best) ? sizeof(T) : sizeof(best));
    }
}

}  // namespace opkiln_host

namespace AscendC {

using opkiln_host::RoundMode;

enum class CMPMODE : uint8_t { LT, GT, EQ, LE, GE, NE };
enum class SELMODE : uint8_t { VSEL_TENSOR_SCALAR_MODE = 1, VSEL_TENSOR_TENSOR_MODE };

// In a formula, `a` is the first source, `b` the second source or the scalar, and `to[i]` the destination's old value.
#define OPKILN_UNARY(Name, formula)                                                  \
    template <typename T>                                                            \
    inline void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t count) \
    {                                                                                \
        T *to = dst.Span(count), *from = src.Span(count);                            \
        for (int32_t i = 0; i < count; ++i) {                                        \
            auto a = opkiln_host::Widen(from[i]);                                    \
            to[i] = formula;                                                         \
        }                                                                            \
    }

#define OPKILN_BINARY(Name, formula)                                                 \
    template <typename T>                                                            \
    inline void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, int32_t count) \
    {                                                                                \
        T *to = dst.Span(count), *left = src0.Span(count), *right = src1.Span(count); \
        for (int32_t i = 0; i < count; ++i) {                                        \
            auto a = opkiln_host::Widen(left[i]), b = opkiln_host::Widen(right[i]);  \
            to[i] = formula;                                                         \
        }                                                                            \
    }

#define OPKILN_WITH_SCALAR(Name, formula)                                            \
    template <typename T>                                                            \
    inline void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, typename LocalTensor<T>::PrimType scalar, \
                     int32_t count)                                                  \
    {                                                                                \
        T *to = dst.Span(count), *from = src.Span(count);                            \
        for (int32_t i = 0; i < count; ++i) {                                        \
            auto a = opkiln_host::Widen(from[i]), b = opkiln_host::Widen(scalar);    \
            to[i] = formula;                                                         \
        }                                                                            \
    }

OPKILN_UNARY(Abs, a <= 0 ? 0 - a : a)
OPKILN_UNARY(Relu, a < 0 ? 0 : a)
OPKILN_UNARY(Not, ~a)
OPKILN_UNARY(Exp, __builtin_expf(a))
OPKILN_UNARY(Ln, __builtin_logf(a))
OPKILN_UNARY(Sqrt, __builtin_sqrtf(a))
OPKILN_UNARY(Rsqrt, 1 / __builtin_sqrtf(a))
OPKILN_UNARY(Reciprocal, 1 / a)
OPKILN_UNARY(Tanh, __builtin_tanhf(a))
OPKILN_UNARY(Erf, __builtin_erff(a))
OPKILN_UNARY(Sigmoid, 1 / (1 + __builtin_expf(-a)))
OPKILN_UNARY(Sin, __builtin_sinf(a))
OPKILN_UNARY(Cos, __builtin_cosf(a))

OPKILN_BINARY(Add, a + b)
OPKILN_BINARY(Sub, a - b)
OPKILN_BINARY(Mul, a * b)
OPKILN_BINARY(Div, a / b)
OPKILN_BINARY(Max, a > b || a != a ? a : b)
OPKILN_BINARY(Min, a < b || a != a ? a : b)
OPKILN_BINARY(And, a & b)
OPKILN_BINARY(Or, a | b)
OPKILN_BINARY(MulAddDst, a * b + to[i])
OPKILN_BINARY(FusedMulAdd, a * to[i] + b)

OPKILN_WITH_SCALAR(Adds, a + b)
OPKILN_WITH_SCALAR(Muls, a * b)
OPKILN_WITH_SCALAR(Maxs, a > b || a != a ? a : b)
OPKILN_WITH_SCALAR(Mins, a < b || a != a ? a : b)
OPKILN_WITH_SCALAR(LeakyRelu, a < 0 ? a * b : a)
OPKILN_WITH_SCALAR(Axpy, a * b + to[i])
OPKILN_WITH_SCALAR(ShiftLeft, static_cast<uint64_t>(a) << b)
OPKILN_WITH_SCALAR(ShiftRight, a >> b)

#undef OPKILN_UNARY
#undef OPKILN_BINARY
#undef OPKILN_WITH_SCALAR

template <typename T>
inline void Duplicate(const LocalTensor<T>& dst, typename LocalTensor<T>::PrimType scalar, int32_t count)
{
    T* to = dst.Span(count);
    for (int32_t i = 0; i < count; ++i) {
        to[i] = scalar;
    }
}

template <typename To, typename From>
inline void Cast(const LocalTensor<To>& dst, const LocalTensor<From>& src, RoundMode mode, uint32_t count)
{
    To* to = dst.Span(count);
    From* from = src.Span(count);
    for (uint32_t i = 0; i < count; ++i) {
        to[i] = opkiln_host::Convert<To>(from[i], mode);
    }
}

// Reductions leave their result in dst(0). The device's work tensor is not needed.
template <typename T>
inline void ReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>&, int32_t count)
{
    T* from = src.Span(count);
    decltype(opkiln_host::Widen(*from)) sum = 0;
    for (int32_t i = 0; i < count; ++i) {
        sum += from[i];
    }
    dst(0) = sum;
}

template <typename T>
inline void ReduceMax(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>&, int32_t count,
                      bool withIndex = false)
{
    opkiln_host::ReduceToExtreme<true>(dst, src.Span(count), count, withIndex);
}

template <typename T>
inline void ReduceMin(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>&, int32_t count,
                      bool withIndex = false)
{
    opkiln_host::ReduceToExtreme<false>(dst, src.Span(count), count, withIndex);
}

}  // namespace AscendC

namespace opkiln_host {

// An operand that is a tensor, or one scalar for every element.
template <typename T>
inline T At(const AscendC::LocalTensor<T>& tensor, uint32_t index) { return tensor(index); }
template <typename T>
inline T At(T scalar, uint32_t) { return scalar; }

template <typename Mask, typename T, typename Operand>
inline void CompareInto(const AscendC::LocalTensor<Mask>& mask, const AscendC::LocalTensor<T>& left, Operand right,
                        AscendC::CMPMODE mode, uint32_t count)
{
    uint8_t* bits = mask.template ReinterpretCast<uint8_t>().Span(AscendC::Ceil(count, 8));
    for (uint32_t i = 0; i < count; ++i) {
        auto a = Widen(left(i)), b = Widen(At(right, i));
        const bool byMode[] = {a < b, a > b, a == b, a <= b, a >= b, a != b};
        bits[i / 8] = (i % 8 ? bits[i / 8] : 0) | byMode[static_cast<int>(mode)] << i % 8;
    }
}

}  // namespace opkiln_host

namespace AscendC {

// A mask holds one bit for each element, lowest first.
template <typename T, typename Mask>
inline void Compare(const LocalTensor<Mask>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, CMPMODE mode,
                    uint32_t count)
{
    opkiln_host::CompareInto(dst, src0, src1, mode, count);
}

template <typename T, typename Mask>
inline void CompareScalar(const LocalTensor<Mask>& dst, const LocalTensor<T>& src,
                          typename LocalTensor<T>::PrimType scalar, CMPMODE mode, uint32_t count)
{
    opkiln_host::CompareInto(dst, src, scalar, mode, count);
}

template <typename T, typename Mask, typename Operand>
inline void Select(const LocalTensor<T>& dst, const LocalTensor<Mask>& mask, const LocalTensor<T>& ifSet,
                   Operand ifClear, SELMODE, uint32_t count)
{
    uint8_t* bits = mask.template ReinterpretCast<uint8_t>().Span(Ceil(count, 8));
    for (uint32_t i = 0; i < count; ++i) {
        dst(i) = bits[i / 8] >> i % 8 & 1 ? ifSet(i) : T(opkiln_host::At(ifClear, i));
    }
}

}  // namespace AscendC

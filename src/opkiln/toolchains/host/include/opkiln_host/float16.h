// half and bfloat16_t in software, so that every compiler and processor gives the same bits.
#pragma once

#include <stdint.h>

namespace opkiln_host {

enum class RoundMode : uint8_t { CAST_NONE, CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC, CAST_ODD };

inline double RoundToWhole(double value, RoundMode mode)
{
    switch (mode) {
        case RoundMode::CAST_FLOOR:
            return __builtin_floor(value);
        case RoundMode::CAST_CEIL:
            return __builtin_ceil(value);
        case RoundMode::CAST_ROUND:
            return __builtin_round(value);
        case RoundMode::CAST_TRUNC:
            return __builtin_trunc(value);
        case RoundMode::CAST_ODD:
            return __builtin_floor(value / 2) * 2 == value ? value : __builtin_floor(value / 2) * 2 + 1;
        default:
            return __builtin_rint(value);
    }
}

template <int FractionBits>
class Float16 {
public:
    Float16() = default;
    Float16(double value, RoundMode mode = RoundMode::CAST_RINT) : bits_(Encode(value, mode)) {}

    __attribute__((noinline)) operator float() const
    {
        int exponent = (bits_ & ~SIGN) >> FractionBits;
        int fraction = bits_ & (ONE - 1);
        constexpr int leastStep = LEAST_EXPONENT - FractionBits;
        float magnitude = (bits_ & INFINITE) == INFINITE ? (fraction ? __builtin_nanf("") : __builtin_inff())
                          : exponent == 0                ? __builtin_ldexpf(fraction, leastStep)
                                                         : __builtin_ldexpf(ONE + fraction, exponent - 1 + leastStep);
        return bits_ & SIGN ? -magnitude : magnitude;
    }

    Float16& operator+=(float other) { return *this = *this + other; }
    Float16& operator-=(float other) { return *this = *this - other; }
    Float16& operator*=(float other) { return *this = *this * other; }
    Float16& operator/=(float other) { return *this = *this / other; }

private:
    static constexpr int SIGN = 0x8000;
    static constexpr int ONE = 1 << FractionBits;
    static constexpr int INFINITE = SIGN - ONE;
    static constexpr int LEAST_EXPONENT = 2 - (1 << (14 - FractionBits));

    __attribute__((noinline)) static uint16_t Encode(double value, RoundMode mode)
    {
        int sign = __builtin_signbit(value) ? SIGN : 0;
        if (!__builtin_isfinite(value)) {
            return sign | INFINITE | (__builtin_isnan(value) ? ONE / 2 : 0);
        }
        int exponent = value == 0 ? LEAST_EXPONENT : __builtin_ilogb(value);
        exponent = exponent < LEAST_EXPONENT ? LEAST_EXPONENT : exponent;
        int digits = __builtin_fabs(RoundToWhole(__builtin_ldexp(value, FractionBits - exponent), mode));
        // The leading digit, and any carry out of it, add to the exponent field.
        int magnitude = (exponent - LEAST_EXPONENT) * ONE + digits;
        if (magnitude < INFINITE) {
            return sign | magnitude;
        }
        bool inward = mode == RoundMode::CAST_TRUNC || mode == RoundMode::CAST_ODD ||
                      mode == (sign ? RoundMode::CAST_CEIL : RoundMode::CAST_FLOOR);
        return sign | (INFINITE - inward);
    }

    uint16_t bits_;
};

}  // namespace opkiln_host

using half = opkiln_host::Float16<10>;
using bfloat16_t = opkiln_host::Float16<7>;

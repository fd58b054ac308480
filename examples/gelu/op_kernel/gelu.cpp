// y = x * Phi(x). The high-precision mode uses erf; the high-performance mode uses the tanh approximation.
#include "unary.h"

namespace examples {

struct GeluFormula {
    __aicore__ inline void operator()(const Floats& y, const Floats& x, uint32_t count) const
    {
#if defined(HIGH_PRECISION) && HIGH_PRECISION == 1
        constexpr float SQRT_HALF = 0.70710678f;
        // Erf may not work in place, so x is scaled where it lies.
        AscendC::Muls(x, x, SQRT_HALF, count);
        AscendC::Erf(y, x, count);
        AscendC::Adds(y, y, 1.0f, count);
        AscendC::Mul(y, y, x, count);
        AscendC::Muls(y, y, SQRT_HALF, count);
#else
        constexpr float CUBIC_WEIGHT = 0.044715f;
        constexpr float SQRT_8_OVER_PI = 1.59576912f;
        AscendC::Mul(y, x, x, count);
        AscendC::Muls(y, y, CUBIC_WEIGHT, count);
        AscendC::Adds(y, y, 1.0f, count);
        AscendC::Mul(y, y, x, count);
        AscendC::Muls(y, y, -SQRT_8_OVER_PI, count);
        GateByNegated(y, x, count);
#endif
    }
};

}  // namespace examples

extern "C" __global__ __aicore__ void gelu(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    REGISTER_TILING_DEFAULT(examples::ElementwiseTiling);
    GET_TILING_DATA(tilingData, tiling);
    examples::MapElements<DTYPE_X>(x, y, tilingData, examples::GeluFormula{});
}

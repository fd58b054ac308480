// y = x where x >= 0, and x * negative_slope elsewhere.
#include "leaky_relu_tiling.h"
#include "unary.h"

namespace examples {

struct LeakyReluFormula {
    float slope;

    __aicore__ inline void operator()(const Floats& y, const Floats& x, uint32_t count) const
    {
        AscendC::LeakyRelu(y, x, slope, count);
    }
};

}  // namespace examples

template <typename T, bool DOUBLE_BUFFER>
__global__ __aicore__ void leaky_relu(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    REGISTER_TILING_DEFAULT(LeakyReluTiling);
    GET_TILING_DATA_WITH_STRUCT(LeakyReluTiling, tilingData, tiling);
    examples::LeakyReluFormula formula{tilingData.negativeSlope};
    examples::MapElements<T>(x, y, tilingData.elements, formula, DOUBLE_BUFFER ? 2 : 1);
}

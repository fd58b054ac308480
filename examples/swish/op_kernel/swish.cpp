// y = x * sigmoid(x), from basic instructions.
#include "unary.h"

namespace examples {

struct SwishFormula {
    __aicore__ inline void operator()(const Floats& y, const Floats& x, uint32_t count) const
    {
        AscendC::Muls(y, x, -1.0f, count);
        GateByNegated(y, x, count);
    }
};

}  // namespace examples

extern "C" __global__ __aicore__ void swish(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    REGISTER_TILING_DEFAULT(examples::ElementwiseTiling);
    GET_TILING_DATA(tilingData, tiling);
    examples::MapElements<DTYPE_X>(x, y, tilingData, examples::SwishFormula{});
}

// The entry of Swish on ascend950, which the definition chooses with opFile.value.
#include "arch35/swish_formula.h"

extern "C" __global__ __aicore__ void swish(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    REGISTER_TILING_DEFAULT(examples::ElementwiseTiling);
    GET_TILING_DATA(tilingData, tiling);
    examples::MapElements<DTYPE_X>(x, y, tilingData, examples::SwishFormula{});
}

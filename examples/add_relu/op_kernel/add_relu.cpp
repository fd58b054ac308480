// y = max(x1 + x2, 0). Kernels are staged side by side, so a sibling's header is one folder up.
#include "../add/add.h"

extern "C" __global__ __aicore__ void add_relu(GM_ADDR x1, GM_ADDR x2, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    REGISTER_TILING_DEFAULT(examples::ElementwiseTiling);
    GET_TILING_DATA(tilingData, tiling);
    examples::AddElements<DTYPE_X1, true>(x1, x2, y, tilingData, 2);
}

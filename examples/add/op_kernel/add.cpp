// y = x1 + x2. Key 1 has one buffer for each tensor, so tiles can be larger; key 2 has two, so copies overlap sums.
#include "add.h"

extern "C" __global__ __aicore__ void add(GM_ADDR x1, GM_ADDR x2, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    REGISTER_TILING_DEFAULT(examples::ElementwiseTiling);
    GET_TILING_DATA(tilingData, tiling);
    if (TILING_KEY_IS(1)) {
        examples::AddElements<DTYPE_X1, false>(x1, x2, y, tilingData, 1);
    } else if (TILING_KEY_IS(2)) {
        examples::AddElements<DTYPE_X1, false>(x1, x2, y, tilingData, 2);
    }
}

// The sum of two tensors of one shape. AddRelu includes this file too.
#ifndef EXAMPLES_ADD_H
#define EXAMPLES_ADD_H

#include "tiles.h"

namespace examples {

template <typename T, bool Rectify>
__aicore__ inline void AddElements(GM_ADDR x1, GM_ADDR x2, GM_ADDR y, const ElementwiseTiling& tiling, uint8_t buffers)
{
    AscendC::TPipe pipe;
    TileReader<T> first, second;
    TileWriter<T> writer;
    first.Init(pipe, x1, tiling.tileLength, buffers);
    second.Init(pipe, x2, tiling.tileLength, buffers);
    writer.Init(pipe, y, tiling.tileLength, buffers);

    Range range = BlockRange(tiling.totalLength, AscendC::ONE_BLK_SIZE / sizeof(T));
    for (uint64_t offset = range.begin; offset < range.end; offset += tiling.tileLength) {
        uint32_t count = Smaller(tiling.tileLength, range.end - offset);
        AscendC::LocalTensor<T> a = first.Read(offset, count);
        AscendC::LocalTensor<T> b = second.Read(offset, count);
        AscendC::LocalTensor<T> sum = writer.Acquire();
        AscendC::Add(sum, a, b, count);
        if constexpr (Rectify) {
            AscendC::Relu(sum, sum, count);
        }
        first.Release(a);
        second.Release(b);
        writer.Write(sum, offset, count);
    }
}

}  // namespace examples

#endif

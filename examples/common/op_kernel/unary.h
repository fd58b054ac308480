// Applies a formula to every element of a tensor. Narrower types are worked in float.
#ifndef EXAMPLES_UNARY_H
#define EXAMPLES_UNARY_H

#include "tiles.h"

namespace examples {

using Floats = AscendC::LocalTensor<float>;

// `formula(y, x, count)` may overwrite x.
template <typename T, typename Formula>
__aicore__ inline void MapElements(GM_ADDR x, GM_ADDR y, const ElementwiseTiling& tiling, const Formula& formula,
                                   uint8_t buffers = 2)
{
    constexpr bool isFloat = AscendC::IsSameType<T, float>::value;
    AscendC::TPipe pipe;
    TileReader<T> reader;
    TileWriter<T> writer;
    AscendC::TBuf<AscendC::TPosition::VECCALC> wideX, wideY;
    reader.Init(pipe, x, tiling.tileLength, buffers);
    writer.Init(pipe, y, tiling.tileLength, buffers);
    if constexpr (!isFloat) {
        pipe.InitBuffer(wideX, tiling.tileLength * sizeof(float));
        pipe.InitBuffer(wideY, tiling.tileLength * sizeof(float));
    }

    Range range = BlockRange(tiling.totalLength, AscendC::ONE_BLK_SIZE / sizeof(T));
    for (uint64_t offset = range.begin; offset < range.end; offset += tiling.tileLength) {
        uint32_t count = Smaller(tiling.tileLength, range.end - offset);
        AscendC::LocalTensor<T> in = reader.Read(offset, count);
        AscendC::LocalTensor<T> out = writer.Acquire();
        if constexpr (isFloat) {
            formula(out, in, count);
        } else {
            AscendC::Cast(wideX.Get<float>(), in, AscendC::RoundMode::CAST_NONE, count);
            formula(wideY.Get<float>(), wideX.Get<float>(), count);
            AscendC::Cast(out, wideY.Get<float>(), AscendC::RoundMode::CAST_RINT, count);
        }
        reader.Release(in);
        writer.Write(out, offset, count);
    }
}

// y = x * sigmoid(-y): the last steps of both Swish and the fast Gelu.
__aicore__ inline void GateByNegated(const Floats& y, const Floats& x, uint32_t count)
{
    AscendC::Exp(y, y, count);
    AscendC::Adds(y, y, 1.0f, count);
    AscendC::Div(y, x, y, count);
}

}  // namespace examples

#endif

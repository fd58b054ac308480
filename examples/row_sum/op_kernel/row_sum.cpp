// y[row] = the sum of x[row, :]. Key 1 is for rows that fit in one tile; key 2 adds up longer ones tile by tile.
#include "tiles.h"

struct RowSumTiling {
    uint64_t rows;
    uint64_t columns;
    uint64_t tileLength;
};

namespace examples {

class RowSum {
public:
    __aicore__ inline RowSum(AscendC::TPipe& pipe, GM_ADDR x, GM_ADDR y, const RowSumTiling& tiling) : tiling_(tiling)
    {
        reader_.Init(pipe, x, tiling.tileLength, 2);
        writer_.Init(pipe, y, 1, 2);
        pipe.InitBuffer(partial_, tiling.tileLength * sizeof(float));
        pipe.InitBuffer(work_, tiling.tileLength * sizeof(float));
    }

    template <bool LongRows>
    __aicore__ inline void Process()
    {
        Range range = BlockRange(tiling_.rows, 1);
        for (uint64_t row = range.begin; row < range.end; ++row) {
            AscendC::LocalTensor<float> sum = writer_.Acquire();
            if constexpr (LongRows) {
                SumLongRow(sum, row * tiling_.columns);
            } else {
                AscendC::LocalTensor<float> tile = reader_.Read(row * tiling_.columns, tiling_.columns);
                AscendC::ReduceSum(sum, tile, work_.Get<float>(), tiling_.columns);
                reader_.Release(tile);
            }
            writer_.Write(sum, row, 1);
        }
    }

private:
    __aicore__ inline void SumLongRow(const AscendC::LocalTensor<float>& sum, uint64_t start)
    {
        AscendC::LocalTensor<float> partial = partial_.Get<float>();
        AscendC::Duplicate(partial, 0.0f, tiling_.tileLength);
        for (uint64_t column = 0; column < tiling_.columns; column += tiling_.tileLength) {
            uint32_t count = Smaller(tiling_.tileLength, tiling_.columns - column);
            AscendC::LocalTensor<float> tile = reader_.Read(start + column, count);
            AscendC::Add(partial, partial, tile, count);
            reader_.Release(tile);
        }
        AscendC::ReduceSum(sum, partial, work_.Get<float>(), tiling_.tileLength);
    }

    RowSumTiling tiling_;
    TileReader<float> reader_;
    TileWriter<float> writer_;
    AscendC::TBuf<AscendC::TPosition::VECCALC> partial_, work_;
};

}  // namespace examples

extern "C" __global__ __aicore__ void row_sum(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    REGISTER_TILING_DEFAULT(RowSumTiling);
    GET_TILING_DATA(tilingData, tiling);
    AscendC::TPipe pipe;
    examples::RowSum op(pipe, x, y, tilingData);
    if (TILING_KEY_IS(1)) {
        op.Process<false>();
    } else if (TILING_KEY_IS(2)) {
        op.Process<true>();
    }
}

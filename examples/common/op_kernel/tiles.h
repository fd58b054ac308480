// Shares work between blocks, and moves tiles between global memory and queues.
#ifndef EXAMPLES_TILES_H
#define EXAMPLES_TILES_H

#include "kernel_operator.h"

namespace examples {

struct ElementwiseTiling {
    uint64_t totalLength;
    uint64_t tileLength;  // elements that one buffer holds
};

struct Range {
    uint64_t begin;
    uint64_t end;
};

__aicore__ inline uint64_t Smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

// This block's part of `total` items. Parts start at multiples of `grain`, and the last ones may be empty.
__aicore__ inline Range BlockRange(uint64_t total, uint64_t grain)
{
    uint64_t round = AscendC::GetBlockNum() * grain;
    uint64_t share = (total + round - 1) / round * grain;
    uint64_t begin = Smaller(share * AscendC::GetBlockIdx(), total);
    return {begin, Smaller(begin + share, total)};
}

template <typename T>
class TileReader {
public:
    __aicore__ inline void Init(AscendC::TPipe& pipe, GM_ADDR address, uint32_t tileLength, uint8_t buffers)
    {
        global_.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(address));
        pipe.InitBuffer(queue_, buffers, tileLength * sizeof(T));
    }

    __aicore__ inline AscendC::LocalTensor<T> Read(uint64_t offset, uint32_t count)
    {
        AscendC::LocalTensor<T> tile = queue_.template AllocTensor<T>();
        AscendC::DataCopyExtParams copy{1, static_cast<uint32_t>(count * sizeof(T)), 0, 0, 0};
        AscendC::DataCopyPadExtParams<T> noPadding{false, 0, 0, 0};
        AscendC::DataCopyPad(tile, global_[offset], copy, noPadding);
        queue_.EnQue(tile);
        return queue_.template DeQue<T>();
    }

    __aicore__ inline void Release(AscendC::LocalTensor<T>& tile)
    {
        queue_.FreeTensor(tile);
    }

private:
    AscendC::GlobalTensor<T> global_;
    AscendC::TQue<AscendC::TPosition::VECIN, 1> queue_;
};

template <typename T>
class TileWriter {
public:
    __aicore__ inline void Init(AscendC::TPipe& pipe, GM_ADDR address, uint32_t tileLength, uint8_t buffers)
    {
        global_.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(address));
        pipe.InitBuffer(queue_, buffers, tileLength * sizeof(T));
    }

    __aicore__ inline AscendC::LocalTensor<T> Acquire()
    {
        return queue_.template AllocTensor<T>();
    }

    __aicore__ inline void Write(const AscendC::LocalTensor<T>& tile, uint64_t offset, uint32_t count)
    {
        queue_.EnQue(tile);
        AscendC::LocalTensor<T> ready = queue_.template DeQue<T>();
        AscendC::DataCopyExtParams copy{1, static_cast<uint32_t>(count * sizeof(T)), 0, 0, 0};
        AscendC::DataCopyPad(global_[offset], ready, copy);
        queue_.FreeTensor(ready);
    }

private:
    AscendC::GlobalTensor<T> global_;
    AscendC::TQue<AscendC::TPosition::VECOUT, 1> queue_;
};

}  // namespace examples

#endif

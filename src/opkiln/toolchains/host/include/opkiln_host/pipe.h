// TPipe, which hands out the unified buffer, and the queues and scratch buffers that hold parts of it.
#pragma once

#include "tensor.h"

#ifndef OPKILN_UB_BYTES
#define OPKILN_UB_BYTES (256 * 1024)
#endif

namespace AscendC {

enum class TPosition : uint8_t { GM, VECIN, VECOUT, VECCALC };
using QuePosition = TPosition;

class TPipe;

}  // namespace AscendC

namespace opkiln_host {

inline thread_local AscendC::TPipe* currentPipe = nullptr;

// Equal buffers that lie side by side, and the order in which they were queued.
class Buffers {
public:
    static constexpr uint32_t MOST = 64;

    Buffers() = default;
    Buffers(uint8_t* first, uint32_t count, uint32_t bytes) : first_(first), count_(count), bytes_(bytes) {}

    uint32_t Bytes() const { return bytes_; }
    uint32_t Queued() const { return tail_ - head_; }

    uint8_t* Allocate()
    {
        for (uint32_t index = 0; index < count_; ++index) {
            if (!(taken_ >> index & 1)) {
                taken_ |= 1UL << index;
                return first_ + index * bytes_;
            }
        }
        Fail("AllocTensor on a queue with no free buffer");
    }

    void Free(const void* address) { taken_ &= ~(1UL << IndexOf(address)); }

    void Push(const void* address)
    {
        Require(Queued() < count_, "EnQue on a full queue");
        order_[tail_++ % MOST] = IndexOf(address);
    }

    uint8_t* Pop()
    {
        Require(Queued() > 0, "DeQue on an empty queue");
        return first_ + order_[head_++ % MOST] * bytes_;
    }

private:
    uint32_t IndexOf(const void* address) const
    {
        uintptr_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(first_);
        Require(offset < count_ * bytes_, "the tensor belongs to another queue");
        return offset / bytes_;
    }

    uint8_t* first_ = nullptr;
    uint32_t count_ = 0, bytes_ = 0, head_ = 0, tail_ = 0;
    uint64_t taken_ = 0;
    uint8_t order_[MOST] = {};
};

}  // namespace opkiln_host

namespace AscendC {

template <TPosition Source, TPosition Destination, int32_t Depth>
class TQueBind {
public:
    template <typename T>
    LocalTensor<T> AllocTensor()
    {
        return LocalTensor<T>(buffers_.Allocate(), buffers_.Bytes());
    }

    template <typename T>
    void FreeTensor(const LocalTensor<T>& tensor)
    {
        buffers_.Free(tensor.GetPhyAddr());
    }

    template <typename T>
    bool EnQue(const LocalTensor<T>& tensor)
    {
        buffers_.Push(tensor.GetPhyAddr());
        return true;
    }

    template <typename T>
    LocalTensor<T> DeQue()
    {
        return LocalTensor<T>(buffers_.Pop(), buffers_.Bytes());
    }

    bool HasTensorInQue() const { return buffers_.Queued() > 0; }
    int32_t GetTensorCountInQue() const { return buffers_.Queued(); }

private:
    friend class TPipe;
    opkiln_host::Buffers buffers_;
};

template <TPosition Position, int32_t Depth>
class TQue : public TQueBind<Position, Position, Depth> {};

template <TPosition Position = TPosition::VECCALC>
class TBuf {
public:
    template <typename T>
    LocalTensor<T> Get() const
    {
        return whole_.ReinterpretCast<T>();
    }

    template <typename T>
    LocalTensor<T> Get(uint32_t count) const
    {
        return GetWithOffset<T>(count, 0);
    }

    template <typename T>
    LocalTensor<T> GetWithOffset(uint32_t count, uint32_t byteOffset) const
    {
        return LocalTensor<T>(whole_[byteOffset].Span(count * sizeof(T)), count * sizeof(T));
    }

private:
    friend class TPipe;
    LocalTensor<uint8_t> whole_;
};

class TPipe {
public:
    TPipe() : memory_(static_cast<uint8_t*>(__builtin_malloc(OPKILN_UB_BYTES))) { opkiln_host::currentPipe = this; }
    TPipe(const TPipe&) = delete;
    TPipe& operator=(const TPipe&) = delete;
    ~TPipe() { __builtin_free(memory_); }

    template <TPosition Source, TPosition Destination, int32_t Depth>
    bool InitBuffer(TQueBind<Source, Destination, Depth>& queue, uint8_t count, uint32_t bytes)
    {
        opkiln_host::Require(count <= opkiln_host::Buffers::MOST, "a queue has at most 64 buffers");
        uint64_t each = AlignUp(bytes, ONE_BLK_SIZE);
        queue.buffers_ = opkiln_host::Buffers(Reserve(count * each), count, each);
        return true;
    }

    template <TPosition Position>
    bool InitBuffer(TBuf<Position>& buffer, uint32_t bytes)
    {
        uint64_t padded = AlignUp(bytes, ONE_BLK_SIZE);
        buffer.whole_ = LocalTensor<uint8_t>(Reserve(padded), padded);
        return true;
    }

    void Reset() { used_ = 0; }
    void Destroy() { Reset(); }

    TEventID FetchEventID(HardEvent) { return 0; }
    template <HardEvent Event>
    TEventID FetchEventID() { return 0; }
    template <HardEvent Event>
    TEventID AllocEventID() { return 0; }
    template <HardEvent Event>
    void ReleaseEventID(TEventID) {}

private:
    uint8_t* Reserve(uint64_t bytes)
    {
        opkiln_host::Require(bytes <= OPKILN_UB_BYTES - used_, "InitBuffer wants more than the unified buffer holds");
        uint8_t* start = memory_ + used_;
        used_ += bytes;
        // All ones is NaN in each floating type, so a read of unwritten memory shows in the result.
        __builtin_memset(start, 0xFF, bytes);
        return start;
    }

    uint8_t* memory_;
    uint64_t used_ = 0;
};

}  // namespace AscendC

inline AscendC::TPipe* GetTPipePtr() { return opkiln_host::currentPipe; }

// Views of global memory and of the unified buffer.
#pragma once

#include "system.h"

namespace AscendC {

template <typename T>
class GlobalTensor {
public:
    using PrimType = T;

    void SetGlobalBuffer(T* address, uint64_t size = 0)
    {
        data_ = address;
        size_ = size;
    }
    T* GetPhyAddr(uint64_t offset = 0) const { return data_ + offset; }
    uint64_t GetSize() const { return size_; }
    T GetValue(uint64_t index) const { return data_[index]; }
    void SetValue(uint64_t index, T value) const { data_[index] = value; }
    T& operator()(uint64_t index) const { return data_[index]; }

    GlobalTensor operator[](uint64_t offset) const
    {
        GlobalTensor rest;
        rest.SetGlobalBuffer(data_ + offset, size_ > offset ? size_ - offset : 0);
        return rest;
    }

private:
    T* data_ = nullptr;
    uint64_t size_ = 0;
};

template <typename T>
class LocalTensor {
public:
    using PrimType = T;

    LocalTensor() = default;
    LocalTensor(void* address, uint32_t bytes) : data_(static_cast<T*>(address)), bytes_(bytes) {}

    T* GetPhyAddr(uint32_t offset = 0) const { return data_ + offset; }
    uint32_t GetSize() const { return bytes_ / WIDTH; }
    T GetValue(uint32_t index) const { return (*this)(index); }
    T& operator()(uint32_t index) const { return Span(index + 1UL)[index]; }
    LocalTensor operator[](uint32_t offset) const { return {Span(offset) + offset, bytes_ - offset * WIDTH}; }

    template <typename Value>
    void SetValue(uint32_t index, Value value) const
    {
        (*this)(index) = static_cast<T>(value);
    }

    template <typename Other>
    LocalTensor<Other> ReinterpretCast() const
    {
        return LocalTensor<Other>(data_, bytes_);
    }

    // Host only: the first `count` elements, which must exist.
    T* Span(uint64_t count) const
    {
        opkiln_host::Require(count <= GetSize(), "access past the end of a LocalTensor");
        return data_;
    }

private:
    static constexpr uint32_t WIDTH = sizeof(T);

    T* data_ = nullptr;
    uint32_t bytes_ = 0;
};

}  // namespace AscendC

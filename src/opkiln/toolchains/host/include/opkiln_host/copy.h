// Copies between global memory and the unified buffer, which is laid out in 32-byte blocks.
#pragma once

#include "tensor.h"

namespace AscendC {

// Strides are the gaps between rows. DataCopy counts everything in blocks.
struct DataCopyParams {
    uint16_t blockCount = 1, blockLen = 0, srcStride = 0, dstStride = 0;

    DataCopyParams() = default;
    DataCopyParams(uint16_t count, uint16_t length, uint16_t srcGap, uint16_t dstGap)
        : blockCount(count), blockLen(length), srcStride(srcGap), dstStride(dstGap) {}
};

// DataCopyPad counts the length and the global gap in bytes, and the local gap in blocks.
struct DataCopyExtParams {
    uint16_t blockCount = 1;
    uint32_t blockLen = 0, srcStride = 0, dstStride = 0, rsv = 0;

    DataCopyExtParams() = default;
    DataCopyExtParams(uint16_t count, uint32_t length, uint32_t srcGap, uint32_t dstGap, uint32_t reserved)
        : blockCount(count), blockLen(length), srcStride(srcGap), dstStride(dstGap), rsv(reserved) {}
};

struct DataCopyPadParams {
    bool isPad = false;
    uint8_t leftPadding = 0, rightPadding = 0;
    uint64_t paddingValue = 0;  // the element's bits

    DataCopyPadParams() = default;
    DataCopyPadParams(bool pad, uint8_t left, uint8_t right, uint64_t value)
        : isPad(pad), leftPadding(left), rightPadding(right), paddingValue(value) {}
};

template <typename T>
struct DataCopyPadExtParams {
    bool isPad = false;
    uint8_t leftPadding = 0, rightPadding = 0;
    T paddingValue = 0;

    DataCopyPadExtParams() = default;
    DataCopyPadExtParams(bool pad, uint8_t left, uint8_t right, T value)
        : isPad(pad), leftPadding(left), rightPadding(right), paddingValue(value) {}
};

}  // namespace AscendC

namespace opkiln_host {

struct Rows {
    uint64_t count, bytes, sourcePitch, destinationPitch;

    uint64_t Extent(uint64_t pitch) const { return count ? (count - 1) * pitch + bytes : 0; }
};

template <typename T>
inline uint8_t* BytesOf(const AscendC::GlobalTensor<T>& tensor, uint64_t)
{
    return reinterpret_cast<uint8_t*>(tensor.GetPhyAddr());
}

template <typename T>
inline uint8_t* BytesOf(const AscendC::LocalTensor<T>& tensor, uint64_t extent)
{
    return tensor.template ReinterpretCast<uint8_t>().Span(extent);
}

template <typename Destination, typename Source>
inline void CopyRows(const Destination& destination, const Source& source, Rows rows)
{
    uint8_t* to = BytesOf(destination, rows.Extent(rows.destinationPitch));
    const uint8_t* from = BytesOf(source, rows.Extent(rows.sourcePitch));
    for (uint64_t row = 0; row < rows.count; ++row) {
        __builtin_memmove(to + row * rows.destinationPitch, from + row * rows.sourcePitch, rows.bytes);
    }
}

}  // namespace opkiln_host

namespace AscendC {

// As on the device, a part of a block at the end is not copied.
template <typename T, template <typename> class Destination, template <typename> class Source>
inline void DataCopy(const Destination<T>& dst, const Source<T>& src, uint32_t count)
{
    opkiln_host::CopyRows(dst, src, {1, count * sizeof(T) / ONE_BLK_SIZE * ONE_BLK_SIZE, 0, 0});
}

template <typename T, template <typename> class Destination, template <typename> class Source>
inline void DataCopy(const Destination<T>& dst, const Source<T>& src, const DataCopyParams& copy)
{
    uint64_t bytes = copy.blockLen * ONE_BLK_SIZE;
    uint64_t srcGap = copy.srcStride * ONE_BLK_SIZE, dstGap = copy.dstStride * ONE_BLK_SIZE;
    opkiln_host::CopyRows(dst, src, {copy.blockCount, bytes, bytes + srcGap, bytes + dstGap});
}

template <typename T>
inline void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyExtParams& copy,
                        const DataCopyPadExtParams<T>& pad)
{
    uint64_t bytes = copy.blockLen;
    uint64_t padded = AlignUp(bytes + (pad.leftPadding + pad.rightPadding) * sizeof(T), ONE_BLK_SIZE);
    uint64_t pitch = padded + uint64_t{copy.dstStride} * ONE_BLK_SIZE;
    if (pad.isPad && pad.leftPadding + pad.rightPadding > 0) {
        for (uint64_t row = 0; row < copy.blockCount; ++row) {
            for (uint64_t index = 0; index < padded / sizeof(T); ++index) {
                dst(row * pitch / sizeof(T) + index) = pad.paddingValue;
            }
        }
    }
    opkiln_host::CopyRows(dst[pad.leftPadding], src, {copy.blockCount, bytes, bytes + copy.srcStride, pitch});
}

template <typename T>
inline void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyExtParams& copy)
{
    uint64_t bytes = copy.blockLen;
    uint64_t pitch = AlignUp(bytes, ONE_BLK_SIZE) + uint64_t{copy.srcStride} * ONE_BLK_SIZE;
    opkiln_host::CopyRows(dst, src, {copy.blockCount, bytes, pitch, bytes + copy.dstStride});
}

template <typename T>
inline void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyParams& copy,
                        const DataCopyPadParams& pad)
{
    DataCopyPadExtParams<T> typed(pad.isPad, pad.leftPadding, pad.rightPadding, 0);
    __builtin_memcpy(static_cast<void*>(&typed.paddingValue), &pad.paddingValue, sizeof(T));
    DataCopyPad(dst, src, {copy.blockCount, copy.blockLen, copy.srcStride, copy.dstStride, 0}, typed);
}

template <typename T>
inline void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyParams& copy)
{
    DataCopyPad(dst, src, {copy.blockCount, copy.blockLen, copy.srcStride, copy.dstStride, 0});
}

}  // namespace AscendC

// What support callbacks look at. They compile and link, and are never called.
#pragma once
#include <vector>

#include "../opkiln/uncalled.h"
#include "ascend_string.h"
#include "types.h"

namespace ge {
inline int GetSizeByDataType(DataType) OPKILN_UNCALLED
inline int32_t GetPrimaryFormat(int32_t format) { return format & 0xff; }

struct Shape {
    size_t GetDimNum() const OPKILN_UNCALLED
    int64_t GetDim(size_t) const OPKILN_UNCALLED
    const std::vector<int64_t>& GetDims() const OPKILN_UNCALLED
    int64_t GetShapeSize() const OPKILN_UNCALLED
};

struct TensorDesc {
    DataType GetDataType() const OPKILN_UNCALLED
    Format GetFormat() const OPKILN_UNCALLED
    Format GetOriginFormat() const OPKILN_UNCALLED
    Shape GetShape() const OPKILN_UNCALLED
    Shape GetOriginShape() const OPKILN_UNCALLED
};

struct Operator {
    template <class Name, class Value> graphStatus GetAttr(const Name&, Value&) const OPKILN_UNCALLED
    template <class Key> TensorDesc GetInputDesc(const Key&) const OPKILN_UNCALLED
    template <class Key> TensorDesc GetOutputDesc(const Key&) const OPKILN_UNCALLED
    TensorDesc GetInputDescByName(const char*) const OPKILN_UNCALLED
    TensorDesc GetOutputDescByName(const char*) const OPKILN_UNCALLED
    TensorDesc GetDynamicInputDesc(const char*, uint32_t) const OPKILN_UNCALLED
    size_t GetInputsSize() const OPKILN_UNCALLED
    size_t GetOutputsSize() const OPKILN_UNCALLED
    graphStatus GetName(AscendString&) const OPKILN_UNCALLED
    graphStatus GetOpType(AscendString&) const OPKILN_UNCALLED
};
}  // namespace ge

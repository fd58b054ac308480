// What tiling and shape-inference functions look at. They compile and link, and are never called.
// Host files reach these through register/op_def_registry.h alone, so they cannot be left out of it.
#pragma once
#include <initializer_list>

#include "../graph/operator.h"

namespace fe {
class PlatFormInfos;
}

namespace gert {
struct Shape {
    static constexpr size_t kMaxDimNum = 25;
    Shape() = default;
    Shape(std::initializer_list<int64_t>) {}
    size_t GetDimNum() const OPKILN_UNCALLED
    int64_t GetDim(size_t) const OPKILN_UNCALLED
    int64_t GetShapeSize() const OPKILN_UNCALLED
    bool IsScalar() const OPKILN_UNCALLED
    void SetScalar() OPKILN_UNCALLED
    void SetDimNum(size_t) OPKILN_UNCALLED
    void SetDim(size_t, int64_t) OPKILN_UNCALLED
    Shape& AppendDim(int64_t) OPKILN_UNCALLED
    int64_t& operator[](size_t) const OPKILN_UNCALLED
    bool operator==(const Shape&) const OPKILN_UNCALLED
    bool operator!=(const Shape&) const OPKILN_UNCALLED
};

struct StorageShape {
    const Shape& GetOriginShape() const OPKILN_UNCALLED
    const Shape& GetStorageShape() const OPKILN_UNCALLED
    const Shape& GetShape() const OPKILN_UNCALLED
    Shape& MutableOriginShape() OPKILN_UNCALLED
    Shape& MutableStorageShape() OPKILN_UNCALLED
};

struct StorageFormat {
    ge::Format GetOriginFormat() const OPKILN_UNCALLED
    ge::Format GetStorageFormat() const OPKILN_UNCALLED
};

struct CompileTimeTensorDesc : StorageFormat {
    ge::DataType GetDataType() const OPKILN_UNCALLED
    const StorageFormat& GetFormat() const OPKILN_UNCALLED
};

struct Tensor : CompileTimeTensorDesc, StorageShape {
    const StorageShape& GetShape() const OPKILN_UNCALLED
    int64_t GetShapeSize() const OPKILN_UNCALLED
    size_t GetSize() const OPKILN_UNCALLED
    void* GetAddr() const OPKILN_UNCALLED
    template <class T> T* GetData() const OPKILN_UNCALLED
};

struct ContinuousVector {
    size_t GetSize() const OPKILN_UNCALLED
    const void* GetData() const OPKILN_UNCALLED
};
template <class T> struct TypedContinuousVector : ContinuousVector {
    const T* GetData() const OPKILN_UNCALLED
};

struct RuntimeAttrs {
    template <class T> const T* GetAttrPointer(size_t) const OPKILN_UNCALLED
    size_t GetAttrNum() const OPKILN_UNCALLED
    const bool* GetBool(size_t) const OPKILN_UNCALLED
    const int64_t* GetInt(size_t) const OPKILN_UNCALLED
    const float* GetFloat(size_t) const OPKILN_UNCALLED
    const char* GetStr(size_t) const OPKILN_UNCALLED
    const TypedContinuousVector<int64_t>* GetListInt(size_t) const OPKILN_UNCALLED
    const TypedContinuousVector<float>* GetListFloat(size_t) const OPKILN_UNCALLED
};

struct TilingData {
    void* GetData() const OPKILN_UNCALLED
    size_t GetCapacity() const OPKILN_UNCALLED
    size_t GetDataSize() const OPKILN_UNCALLED
    void SetDataSize(size_t) OPKILN_UNCALLED
    template <class T> ge::graphStatus Append(const T&) OPKILN_UNCALLED
};

template <class T> struct Range {
    T* GetMin() const OPKILN_UNCALLED
    T* GetMax() const OPKILN_UNCALLED
    void SetMin(T*) OPKILN_UNCALLED
    void SetMax(T*) OPKILN_UNCALLED
};

// Each kind of input has a getter of its own, and all return the same type.
#define OPKILN_INPUT_GETTERS(Result, What) \
    Result GetInput##What(size_t) const OPKILN_UNCALLED \
    Result GetRequiredInput##What(size_t) const OPKILN_UNCALLED \
    Result GetOptionalInput##What(size_t) const OPKILN_UNCALLED \
    Result GetDynamicInput##What(size_t, size_t) const OPKILN_UNCALLED

struct ExtendedKernelContext {
    OPKILN_INPUT_GETTERS(const CompileTimeTensorDesc*, Desc)
    OPKILN_INPUT_GETTERS(const Tensor*, Tensor)
    const CompileTimeTensorDesc* GetOutputDesc(size_t) const OPKILN_UNCALLED
    const RuntimeAttrs* GetAttrs() const OPKILN_UNCALLED
    const char* GetNodeName() const OPKILN_UNCALLED
    const char* GetNodeType() const OPKILN_UNCALLED
    size_t GetComputeNodeInputNum() const OPKILN_UNCALLED
    size_t GetComputeNodeOutputNum() const OPKILN_UNCALLED
};

struct TilingParseContext : ExtendedKernelContext {
    fe::PlatFormInfos* GetPlatformInfo() const OPKILN_UNCALLED
    template <class T> T* GetCompiledInfo() OPKILN_UNCALLED
};

struct TilingContext : ExtendedKernelContext {
    OPKILN_INPUT_GETTERS(const StorageShape*, Shape)
    const StorageShape* GetOutputShape(size_t) const OPKILN_UNCALLED
    fe::PlatFormInfos* GetPlatformInfo() const OPKILN_UNCALLED
    template <class T = void> const T* GetCompileInfo() const OPKILN_UNCALLED
    template <class T> T* GetTilingData() OPKILN_UNCALLED
    TilingData* GetRawTilingData() OPKILN_UNCALLED
    size_t* GetWorkspaceSizes(size_t) OPKILN_UNCALLED
    uint64_t GetTilingKey() const OPKILN_UNCALLED
    uint32_t GetBlockDim() const OPKILN_UNCALLED
    int32_t GetDeterministic() const OPKILN_UNCALLED
    ge::graphStatus SetTilingKey(uint64_t) OPKILN_UNCALLED
    ge::graphStatus SetBlockDim(uint32_t) OPKILN_UNCALLED
    ge::graphStatus SetSimdNumBlocks(uint32_t) OPKILN_UNCALLED
    ge::graphStatus SetNeedAtomic(bool) OPKILN_UNCALLED
    ge::graphStatus SetScheduleMode(uint32_t) OPKILN_UNCALLED
    ge::graphStatus SetLocalMemorySize(uint32_t) OPKILN_UNCALLED
    ge::graphStatus SetDynUBufSize(uint32_t) OPKILN_UNCALLED
};

struct InferShapeContext : ExtendedKernelContext {
    OPKILN_INPUT_GETTERS(const Shape*, Shape)
    Shape* GetOutputShape(size_t) OPKILN_UNCALLED
};

struct InferShapeRangeContext : ExtendedKernelContext {
    OPKILN_INPUT_GETTERS(const Range<Shape>*, ShapeRange)
    Range<Shape>* GetOutputShapeRange(size_t) OPKILN_UNCALLED
};

struct InferDataTypeContext : ExtendedKernelContext {
    OPKILN_INPUT_GETTERS(ge::DataType, DataType)
    ge::DataType GetOutputDataType(size_t) const OPKILN_UNCALLED
    ge::graphStatus SetOutputDataType(size_t, ge::DataType) OPKILN_UNCALLED
};
#undef OPKILN_INPUT_GETTERS
}  // namespace gert

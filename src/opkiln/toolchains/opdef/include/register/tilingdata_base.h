// The macros that declare a tiling structure. The structure compiles; saving it needs the toolkit.
#pragma once
#include "../opkiln/contexts.h"
#include "../opkiln/standard.h"

namespace optiling {
class TilingDef {
public:
    TilingDef() = default;
    explicit TilingDef(void*) {}
    void SaveToBuffer(void*, size_t) OPKILN_UNCALLED
    void SetDataPtr(void*) OPKILN_UNCALLED
    size_t GetDataSize() const OPKILN_UNCALLED
};
}  // namespace optiling

#define BEGIN_TILING_DATA_DEF(Name) \
    class Name : public ::optiling::TilingDef { \
    public: \
        using TilingDef::TilingDef;
#define TILING_DATA_FIELD_DEF(Type, name) \
    void set_##name(Type) OPKILN_UNCALLED \
    Type get_##name() const OPKILN_UNCALLED
#define TILING_DATA_FIELD_DEF_ARR(Type, size, name) \
    void set_##name(const Type*) OPKILN_UNCALLED \
    Type* get_##name() const OPKILN_UNCALLED
#define TILING_DATA_FIELD_DEF_STRUCT(Type, name) Type name;
#define END_TILING_DATA_DEF };
#define REGISTER_TILING_DATA_CLASS(Op, Name)

// Registration of tiling and shape-inference functions, none of which reaches the op info.
#pragma once
#include "../opkiln/contexts.h"
#include "../opkiln/record.h"

namespace opkiln {
struct OpImpl {
#define OPKILN_IGNORE(Method) template <class Function> OpImpl& Method(Function, size_t = 0) { return *this; }
    OPKILN_IGNORE(Tiling)
    OPKILN_IGNORE(InferShape)
    OPKILN_IGNORE(InferShapeRange)
    OPKILN_IGNORE(InferDataType)
#undef OPKILN_IGNORE
    template <class CompileInfo, class Function> OpImpl& TilingParse(Function) { return *this; }
    OpImpl& InputsDataDependency(std::initializer_list<int32_t>) { return *this; }
    OpImpl& TilingInputsDataDependency(std::initializer_list<int32_t>) { return *this; }
};
}  // namespace opkiln

#define IMPL_OP(Op) [[maybe_unused]] static ::opkiln::OpImpl OPKILN_UNIQUE(opkiln_impl_, __COUNTER__) = ::opkiln::OpImpl()
#define IMPL_OP_OPTILING(Op) IMPL_OP(Op)
#define IMPL_OP_INFERSHAPE(Op) IMPL_OP(Op)

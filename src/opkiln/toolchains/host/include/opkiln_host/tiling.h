// Tiling keys and tiling data. With OPKILN_PROBE the macros leave marks, which the driver reads after preprocessing.
#pragma once

#include "cce.h"

enum KernelMetaType : uint8_t {
    KERNEL_TYPE_AIV_ONLY = 0,
    KERNEL_TYPE_AIC_ONLY = 1,
    KERNEL_TYPE_MIX_AIV_1_0 = 4,
    KERNEL_TYPE_MIX_AIC_1_0,
    KERNEL_TYPE_MIX_AIC_1_1,
    KERNEL_TYPE_MIX_AIC_1_2,
    KERNEL_TYPE_AICORE,
    KERNEL_TYPE_VECTORCORE,
    KERNEL_TYPE_MIX_AICORE,
    KERNEL_TYPE_MIX_VECTOR_CORE,
};

namespace opkiln_host {

template <typename Tiling>
inline Tiling ReadTiling(const void* address)
{
    // The driver learns the struct's size from this symbol's.
    __attribute__((used)) static char opkiln_tiling_size[sizeof(Tiling)];
    Tiling tiling;
    __builtin_memcpy(static_cast<void*>(&tiling), address, sizeof(Tiling));
    return tiling;
}

}  // namespace opkiln_host

#define GET_TILING_DATA_WITH_STRUCT(type, name, address) type name = opkiln_host::ReadTiling<type>(address)
#define GET_TILING_DATA_MEMBER(type, member, name, address) auto name = opkiln_host::ReadTiling<type>(address).member
#define REGISTER_NONE_TILING
#define ENABLE_DETERMINISTIC()

#ifdef OPKILN_PROBE

#define TILING_KEY_IS(key) (opkiln_mark_key == (key))
#define KERNEL_TASK_TYPE_DEFAULT(type) opkiln_mark_default_type(type)
#define KERNEL_TASK_TYPE(key, type) opkiln_mark_key_type(key, type)
#define REGISTER_TILING_DEFAULT(...) opkiln_mark_default_struct(__VA_ARGS__)
#define REGISTER_TILING_FOR_TILINGKEY(condition, ...) opkiln_mark_key_struct(condition, __VA_ARGS__)
#define GET_TILING_DATA(name, address) opkiln_mark_needs_struct()

#else

#ifndef TILING_KEY_VAR  // an editor, not the driver, is reading
#define TILING_KEY_VAR 0UL
#endif
#ifndef OPKILN_TILING_STRUCT
#define OPKILN_TILING_STRUCT OpkilnDefaultTiling
#endif

#define TILING_KEY_IS(key) (TILING_KEY_VAR == (key))
#define KERNEL_TASK_TYPE_DEFAULT(type) static_cast<void>(type)
#define KERNEL_TASK_TYPE(key, type) static_cast<void>(type)
#define REGISTER_TILING_DEFAULT(...) using OpkilnDefaultTiling [[maybe_unused]] = __VA_ARGS__
#define REGISTER_TILING_FOR_TILINGKEY(...)
#define GET_TILING_DATA(name, address) auto name = opkiln_host::ReadTiling<OPKILN_TILING_STRUCT>(address)

#endif

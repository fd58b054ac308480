// For editors only: stands in for what the vendor's driver generates before it compiles a kernel.
#pragma once

#include "kernel_operator.h"

#ifndef TILING_KEY_VAR
#define TILING_KEY_VAR 0UL
#endif

#undef REGISTER_TILING_DEFAULT
#undef REGISTER_TILING_FOR_TILINGKEY
#define REGISTER_TILING_DEFAULT(...) using OpkilnDefaultTiling [[maybe_unused]] = __VA_ARGS__
#define REGISTER_TILING_FOR_TILINGKEY(...)
#define GET_TILING_DATA_WITH_STRUCT(type, name, address) type name = *reinterpret_cast<const type*>(address)
#define GET_TILING_DATA_MEMBER(type, member, name, address) auto name = reinterpret_cast<const type*>(address)->member
#define GET_TILING_DATA(name, address) GET_TILING_DATA_WITH_STRUCT(OpkilnDefaultTiling, name, address)

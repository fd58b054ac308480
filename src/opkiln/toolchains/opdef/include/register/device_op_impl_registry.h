// Registration of a tiling function that runs on the device.
#pragma once
#include "op_impl_registry.h"

#define DEVICE_IMPL_OP_OPTILING(Op) IMPL_OP(Op)

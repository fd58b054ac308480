// The part of the tiling library that most host files use. Matmul and the other high-level APIs need the toolkit.
#pragma once
#include <cmath>

#include "../graph/utils/type_utils.h"
#include "../register/tilingdata_base.h"
#include "platform/platform_ascendc.h"

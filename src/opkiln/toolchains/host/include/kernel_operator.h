// opkiln's subset of Ascend C for the CPU: enough to compile and run ordinary vector kernels.
#pragma once

#include "opkiln_host/cce.h"
#include "opkiln_host/copy.h"
#include "opkiln_host/pipe.h"
#include "opkiln_host/system.h"
#include "opkiln_host/tensor.h"
#include "opkiln_host/tiling.h"
#include "opkiln_host/type_ids.h"
#include "opkiln_host/vector.h"

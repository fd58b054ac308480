// LeakyRelu's tiling data, and its template tiling key: the input's dtype, then whether buffers are doubled.
#ifndef EXAMPLES_LEAKY_RELU_TILING_H
#define EXAMPLES_LEAKY_RELU_TILING_H

#include "ascendc/host_api/tiling/template_argument.h"
#include "tiles.h"

struct LeakyReluTiling {
    examples::ElementwiseTiling elements;
    float negativeSlope;  // attributes reach a kernel through its tiling data
};

ASCENDC_TPL_ARGS_DECL(LeakyRelu,
    ASCENDC_TPL_DATATYPE_DECL(T, C_DT_FLOAT, C_DT_FLOAT16, ASCENDC_TPL_INPUT(0)),
    ASCENDC_TPL_BOOL_DECL(DOUBLE_BUFFER, 0, 1));

ASCENDC_TPL_SEL(ASCENDC_TPL_ARGS_SEL(
    ASCENDC_TPL_DATATYPE_SEL(T, C_DT_FLOAT, C_DT_FLOAT16),
    ASCENDC_TPL_BOOL_SEL(DOUBLE_BUFFER, 0, 1)));

#endif

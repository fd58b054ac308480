// y = x * sigmoid(x), with the library's Sigmoid.
#ifndef EXAMPLES_ARCH35_SWISH_FORMULA_H
#define EXAMPLES_ARCH35_SWISH_FORMULA_H

#include "unary.h"

namespace examples {

struct SwishFormula {
    __aicore__ inline void operator()(const Floats& y, const Floats& x, uint32_t count) const
    {
        AscendC::Sigmoid(y, x, count);
        AscendC::Mul(y, y, x, count);
    }
};

}  // namespace examples

#endif

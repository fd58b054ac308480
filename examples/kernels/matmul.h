// The product of row-major square matrices, with the rows shared between blocks.
#ifndef EXAMPLES_MATMUL_H
#define EXAMPLES_MATMUL_H

#include "blocks.h"

[aicore] inline void MultiplyRows(__gm__ float* a, __gm__ float* b, __gm__ float* c, int64_t size)
{
    FOR_MY_SHARE(row, size) {
        for (int64_t column = 0; column < size; ++column) {
            float sum = 0;
            for (int64_t k = 0; k < size; ++k) {
                sum += a[row * size + k] * b[k * size + column];
            }
            c[row * size + column] = sum;
        }
    }
}

#endif

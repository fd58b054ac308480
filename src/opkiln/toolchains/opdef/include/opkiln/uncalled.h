// The body of a function that exists only so that tiling and shape inference compile and link beside a definition.
#pragma once
#include <cstdio>
#include <cstdlib>

namespace opkiln {
[[noreturn]] inline void NeedsToolkit(const char* function) {
    std::fprintf(stderr, "%s needs the CANN toolkit: it cannot be called while an operator is being defined\n", function);
    std::exit(1);
}
}  // namespace opkiln

#define OPKILN_UNCALLED { ::opkiln::NeedsToolkit(__func__); }

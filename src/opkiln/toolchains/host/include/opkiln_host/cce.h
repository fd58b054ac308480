// What the vendor's compiler builds in, so that a kernel compiles as C++. Force-include it: -include opkiln_host/cce.h
#pragma once

// Every tiling key pays for these headers, so they use compiler built-ins and no C++ library.
#include <stddef.h>
#include <stdint.h>

#include "float16.h"

#define __global__
#define __aicore__
#define __gm__
#define __ubuf__
#define __cbuf__
#define __ca__
#define __cb__
#define __cc__
#define __fbuf__
#define __local_mem__

#define aicore []  // turns [aicore] into an empty attribute list
#ifdef __clang__
#pragma clang diagnostic ignored "-Wcompound-token-split-by-macro"
#endif

#define GM_ADDR __gm__ uint8_t*

enum pipe_t { PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_ALL, PIPE_FIX };
enum event_t { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };

namespace opkiln_host {

inline thread_local uint32_t blockIndex = 0;
inline thread_local uint32_t blockCount = 1;

int PrintTo(int fd, const char* format, ...) __asm__("dprintf");

[[noreturn]] inline void Fail(const char* cause)
{
    PrintTo(2, "kernel fault in block %u: %s\n", blockIndex, cause);
    __builtin_abort();
}

inline void Require(bool holds, const char* cause)
{
    if (!holds) {
        Fail(cause);
    }
}

// Calls a kernel with as many of `addresses` as it has parameters.
template <typename... Parameters, typename... Taken>
inline void Launch(void (*kernel)(Parameters...), void* const* addresses, Taken... taken)
{
    if constexpr (sizeof...(Taken) == sizeof...(Parameters)) {
        kernel(static_cast<Parameters>(taken)...);
    } else {
        Launch(kernel, addresses + 1, taken..., *addresses);
    }
}

}  // namespace opkiln_host

// Chooses the block that this thread's next kernel call runs as.
extern "C" __attribute__((used, visibility("default"))) inline void opkiln_set_block(uint32_t index, uint32_t count)
{
    opkiln_host::blockIndex = index;
    opkiln_host::blockCount = count;
}

inline int64_t get_block_idx() { return opkiln_host::blockIndex; }
inline int64_t get_block_num() { return opkiln_host::blockCount; }

// Statements run in program order, so there is nothing to wait for.
inline void pipe_barrier(pipe_t) {}
inline void set_flag(pipe_t, pipe_t, event_t) {}
inline void wait_flag(pipe_t, pipe_t, event_t) {}

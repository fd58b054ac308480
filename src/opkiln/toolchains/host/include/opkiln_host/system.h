// Block numbers, synchronisation, workspaces and small helpers.
#pragma once

#include "cce.h"

#define ASCEND_IS_AIV constexpr(true)
#define ASCEND_IS_AIC constexpr(false)
#define ASCENDC_ASSERT(condition, ...) opkiln_host::Require(condition, #condition)

namespace AscendC {

constexpr uint32_t ONE_BLK_SIZE = 32;
constexpr uint32_t ONE_REPEAT_BYTE_SIZE = 256;

enum class HardEvent : uint8_t {
    MTE2_V, V_MTE2, MTE3_V, V_MTE3, MTE2_S, S_MTE2, MTE3_S, S_MTE3, V_S, S_V, V_V, MTE2_MTE3, MTE3_MTE2,
};
using TEventID = int8_t;

inline int64_t GetBlockIdx() { return get_block_idx(); }
inline int64_t GetBlockNum() { return get_block_num(); }

template <pipe_t Pipe>
inline void PipeBarrier() {}
template <HardEvent Event>
inline void SetFlag(int32_t) {}
template <HardEvent Event>
inline void WaitFlag(int32_t) {}

// The host reserves no part of the workspace.
inline void SetSysWorkspace(GM_ADDR) {}
inline GM_ADDR GetUserWorkspace(GM_ADDR workspace) { return workspace; }

inline constexpr uint64_t Ceil(uint64_t count, uint64_t step) { return (count + step - 1) / step; }
inline constexpr uint64_t AlignUp(uint64_t count, uint64_t step) { return Ceil(count, step) * step; }

inline float ToFloat(bfloat16_t value) { return value; }
inline bfloat16_t ToBfloat16(float value) { return value; }

template <typename A, typename B>
struct IsSameType {
    static constexpr bool value = __is_same(A, B);
};

}  // namespace AscendC

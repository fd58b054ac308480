// Facts about the chip, for tiling functions. They compile and link, and are never called.
#pragma once
#include "../../opkiln/contexts.h"

namespace platform_ascendc {
enum class CoreMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM, FB, BT, RESERVED };
enum class SocVersion {
    ASCEND910, ASCEND910B, ASCEND310P, ASCEND310B, ASCEND950, ASCEND910_55, ASCEND910_93, ASCEND310, ASCEND350, MC62,
    KIRINX90, KIRIN9030, RESERVED_VERSION, ASCEND910_95 = ASCEND950
};

struct PlatformAscendC {
    explicit PlatformAscendC(fe::PlatFormInfos*) {}
    uint32_t GetCoreNum() const OPKILN_UNCALLED
    uint32_t GetCoreNumAic() const OPKILN_UNCALLED
    uint32_t GetCoreNumAiv() const OPKILN_UNCALLED
    uint32_t GetCoreNumVector() const OPKILN_UNCALLED
    uint32_t GetLibApiWorkSpaceSize() const OPKILN_UNCALLED
    uint32_t GetVecRegLen() const OPKILN_UNCALLED
    uint32_t CalcTschBlockDim(uint32_t, uint32_t, uint32_t) const OPKILN_UNCALLED
    uint32_t CalcTschNumBlocks(uint32_t, uint32_t, uint32_t) const OPKILN_UNCALLED
    void GetCoreMemSize(CoreMemType, uint64_t&) const OPKILN_UNCALLED
    void GetCoreMemBw(CoreMemType, uint64_t&) const OPKILN_UNCALLED
    SocVersion GetSocVersion() const OPKILN_UNCALLED
};

struct PlatformAscendCManager {
    static PlatformAscendC* GetInstance(const char* = nullptr) OPKILN_UNCALLED
};
}  // namespace platform_ascendc

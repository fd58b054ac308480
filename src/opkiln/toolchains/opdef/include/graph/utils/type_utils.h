// Facts about data types, for tiling functions. They compile and link, and are never called.
#pragma once
#include "../operator.h"

namespace ge {
struct TypeUtils {
    static bool GetDataTypeLength(DataType, uint32_t&) OPKILN_UNCALLED
    static std::string DataTypeToSerialString(DataType) OPKILN_UNCALLED
    static std::string FormatToSerialString(Format) OPKILN_UNCALLED
};
}  // namespace ge

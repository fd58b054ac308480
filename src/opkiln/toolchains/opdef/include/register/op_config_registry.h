// Adds a compute unit's configuration to an operator from outside its constructor.
#pragma once
#include "op_def.h"

namespace opkiln {
inline void WriteConfig(std::FILE* out, const char* op, const char* unit, const ops::OpAICoreConfig& config) {
    std::string fields;
    Quote(fields.append("\"op\":"), op);
    Quote(fields.append(",\"unit\":"), unit);
    std::fprintf(out, "{\"kind\":\"config\",%s,\"config\":", fields.c_str());
    config.Write(out);
    std::fputc('}', out);
}
}  // namespace opkiln

#define REGISTER_OP_AICORE_CONFIG(Op, unit, ...) \
    OPKILN_REGISTER(::opkiln::WriteConfig(opkiln_out, #Op, #unit, (__VA_ARGS__)()))

// A kernel's template arguments, as its host file sees them. They reach no op info, so their declarations vanish.
#pragma once
#include "../../../opkiln/contexts.h"

namespace opkiln {
template <class... Args> uint64_t TilingKey(const Args&...) OPKILN_UNCALLED
}

// Tiling functions pass these as arguments: C_DT_FLOAT, C_FORMAT_ND and so on.
#define OPKILN_ENUMERATOR(name, number) C_##name = number,
enum C_DataType { OPKILN_DATA_TYPES(OPKILN_ENUMERATOR) };
enum C_Format { OPKILN_FORMATS(OPKILN_ENUMERATOR) };
#undef OPKILN_ENUMERATOR

#define ASCENDC_TPL_ARGS_DECL(...)
#define ASCENDC_TPL_SEL(...)
#define GET_TPL_TILING_KEY(...) ::opkiln::TilingKey(__VA_ARGS__)
#define ASCENDC_TPL_SEL_PARAM(...) ::opkiln::TilingKey(__VA_ARGS__)

// Template tiling keys. The declarations matter only to the driver, which reads them as nested calls.
#pragma once

#include "../../../opkiln_host/cce.h"
#include "../../../opkiln_host/type_ids.h"

#define ASCENDC_TPL_1_BW 1
#define ASCENDC_TPL_2_BW 2
#define ASCENDC_TPL_4_BW 4
#define ASCENDC_TPL_8_BW 8

#define ASCENDC_TPL_UI_RANGE 0
#define ASCENDC_TPL_UI_LIST 1
#define ASCENDC_TPL_UI_MIX 2

#define ASCENDC_TPL_AIV_ONLY 0
#define ASCENDC_TPL_AIC_ONLY 1
#define ASCENDC_TPL_MIX_AIV_1_0 4
#define ASCENDC_TPL_MIX_AIC_1_0 5
#define ASCENDC_TPL_MIX_AIC_1_1 6
#define ASCENDC_TPL_MIX_AIC_1_2 7
#define ASCENDC_TPL_AICORE 8
#define ASCENDC_TPL_VECTORCORE 9
#define ASCENDC_TPL_MIX_AICORE 10
#define ASCENDC_TPL_MIX_VECTOR_CORE 11

#ifdef OPKILN_PROBE

#define ASCENDC_TPL_ARGS_DECL(op, ...) opkiln_mark_fields(__VA_ARGS__)
#define ASCENDC_TPL_DTYPE_DECL(name, ...) number(#name, __VA_ARGS__)
#define ASCENDC_TPL_DATATYPE_DECL(name, ...) dtype(#name, __VA_ARGS__)
#define ASCENDC_TPL_FORMAT_DECL(name, ...) format(#name, __VA_ARGS__)
#define ASCENDC_TPL_UINT_DECL(name, ...) uint(#name, __VA_ARGS__)
#define ASCENDC_TPL_BOOL_DECL(name, ...) bool(#name, __VA_ARGS__)
#define ASCENDC_TPL_KERNEL_TYPE_DECL(name, ...) kernel_type(#name, __VA_ARGS__)
#define ASCENDC_TPL_INPUT(index) inputs(index)
#define ASCENDC_TPL_OUTPUT(index) outputs(index)

#define ASCENDC_TPL_SEL(...) opkiln_mark_groups(__VA_ARGS__)
#define ASCENDC_TPL_ARGS_SEL(...) group(__VA_ARGS__)
#define ASCENDC_TPL_DTYPE_SEL(name, ...) number(#name, __VA_ARGS__)
#define ASCENDC_TPL_DATATYPE_SEL(name, ...) dtype(#name, __VA_ARGS__)
#define ASCENDC_TPL_FORMAT_SEL(name, ...) format(#name, __VA_ARGS__)
#define ASCENDC_TPL_UINT_SEL(name, ...) uint(#name, __VA_ARGS__)
#define ASCENDC_TPL_BOOL_SEL(name, ...) bool(#name, __VA_ARGS__)
#define ASCENDC_TPL_SHARED_KERNEL_TYPE_SEL(name, ...) kernel_type(#name, __VA_ARGS__)
#define ASCENDC_TPL_KERNEL_TYPE_SEL(...) kernel_type("", __VA_ARGS__)
#define ASCENDC_TPL_TILING_STRUCT_SEL(...) tiling_struct(#__VA_ARGS__)
#define ASCENDC_TPL_DETERMINISTIC_SEL(...) deterministic("")

#else

#define ASCENDC_TPL_ARGS_DECL(...)
#define ASCENDC_TPL_SEL(...)

template <int Id>
struct TypeFromId;

#define OPKILN_TYPE_OF(id, cppType) \
    template <>                     \
    struct TypeFromId<id> {         \
        using type = cppType;       \
    }
OPKILN_TYPE_OF(DT_FLOAT, float);
OPKILN_TYPE_OF(DT_FLOAT16, half);
OPKILN_TYPE_OF(DT_BF16, bfloat16_t);
OPKILN_TYPE_OF(DT_DOUBLE, double);
OPKILN_TYPE_OF(DT_BOOL, bool);
OPKILN_TYPE_OF(DT_INT8, int8_t);
OPKILN_TYPE_OF(DT_INT16, int16_t);
OPKILN_TYPE_OF(DT_INT32, int32_t);
OPKILN_TYPE_OF(DT_INT64, int64_t);
OPKILN_TYPE_OF(DT_UINT8, uint8_t);
OPKILN_TYPE_OF(DT_UINT16, uint16_t);
OPKILN_TYPE_OF(DT_UINT32, uint32_t);
OPKILN_TYPE_OF(DT_UINT64, uint64_t);
#undef OPKILN_TYPE_OF

#endif

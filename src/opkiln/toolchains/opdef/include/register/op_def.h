// The classes that an operator's definition is written with. Each method only records that it was called.
#pragma once
#include "../opkiln/contexts.h"
#include "../opkiln/record.h"

#define FUNC_CHECK_SUPPORTED "check_supported"
#define FUNC_OP_SELECT_FORMAT "op_select_format"
#define FUNC_GET_OP_SUPPORT_INFO "get_op_support_info"
#define FUNC_GET_SPECIFIC_INFO "get_op_specific_info"

namespace optiling {
using OP_CHECK_FUNC = ge::graphStatus (*)(const ge::Operator&, ge::AscendString&);
struct OpCheckFuncHelper {
    template <class... Args> OpCheckFuncHelper(const Args&...) {}
};
}  // namespace optiling

#define OPKILN_RECORD(arguments) { calls_.Add(__func__) arguments; return *this; }
// A braced list would also convert to the vector, but building one at each call slows the compile.
#define OPKILN_LIST(Self, Method, Item) \
    Self& Method(std::initializer_list<Item> values) OPKILN_RECORD(.Args(values)) \
    template <class Vector = std::vector<Item>> Self& Method(const Vector& values) \
        OPKILN_RECORD(.Args(static_cast<const std::vector<Item>&>(values)))
#define OPKILN_CALLBACK(Self, Method) template <class Function> Self& Method(Function) { return *this; }

namespace ops {
enum Option { IGNORE, OPTIONAL, REQUIRED, DYNAMIC, VIRTUAL };
enum class DependScope : uint32_t { ALL, TILING, INVALID_SCOPE };
enum class FollowType : uint32_t { ALL, DTYPE, FORMAT, SHAPE, INVALID_TYPE };
enum class FormatCheckOption : uint32_t { DEFAULT, STRICT, MAX };
enum class CommentSection : uint32_t { CATEGORY, BRIEF, CONSTRAINTS, RESTRICTIONS, SEE, THIRDPARTYFWKCOMPAT };
enum class HcclServerType : uint32_t { AICPU, AICORE, CCU, MAX };
enum class ScalarType : uint32_t { UINT64, INT64, UINT32, INT32, UINT16, INT16, UINT8, INT8, FLOAT32, FLOAT16 };

struct ScalarVar {
    ScalarVar() = default;
    template <class Number> ScalarVar(ScalarType type, Number number)
        : type(type), integer(static_cast<int64_t>(number)), real(static_cast<float>(number)) {}
    ScalarType type = ScalarType::UINT64;
    int64_t integer = 0;
    float real = 0;
};

class OpParamDef {
public:
    OpParamDef& ParamType(Option option) OPKILN_RECORD(.Arg(int64_t{option}))
    OPKILN_LIST(OpParamDef, DataType, ge::DataType)
    OPKILN_LIST(OpParamDef, DataTypeList, ge::DataType)
    OPKILN_LIST(OpParamDef, DataTypeForBinQuery, ge::DataType)
    OPKILN_LIST(OpParamDef, Format, ge::Format)
    OPKILN_LIST(OpParamDef, FormatList, ge::Format)
    OPKILN_LIST(OpParamDef, FormatForBinQuery, ge::Format)
    OPKILN_LIST(OpParamDef, UnknownShapeFormat, ge::Format)
    OpParamDef& ValueDepend(Option option, DependScope = DependScope::ALL) OPKILN_RECORD(.Arg(int64_t{option}))
    OpParamDef& Follow(const char* input, FollowType type = FollowType::ALL)
        OPKILN_RECORD(.Arg(input).Arg(static_cast<int64_t>(type)))
    OpParamDef& Scalar() OPKILN_RECORD()
    OpParamDef& ScalarList() OPKILN_RECORD()
    OpParamDef& To(ge::DataType type) OPKILN_RECORD(.Arg(type))
    OpParamDef& To(const char* input) { calls_.Add("ToInput").Arg(input); return *this; }
    OpParamDef& OutputShapeDependOnCompute() OPKILN_RECORD()
    OpParamDef& InitValue(uint64_t value) OPKILN_RECORD(.Arg(value))
    OpParamDef& InitValue(const ScalarVar& value) { return InitValues(&value, 1); }
    OpParamDef& InitValue(std::initializer_list<ScalarVar> values) { return InitValues(values.begin(), values.size()); }
    template <class Allocator> OpParamDef& InitValue(const std::vector<ScalarVar, Allocator>& values) {
        return InitValues(values.data(), values.size());
    }
    OpParamDef& AutoContiguous() { return *this; }
    OpParamDef& IgnoreContiguous() { return *this; }
    OpParamDef& Version(uint32_t) { return *this; }
    OpParamDef& Comment(const char*) { return *this; }
    void Write(std::FILE* out) const { calls_.Write(out); }

private:
    OpParamDef& InitValues(const ScalarVar* values, size_t count) {
        calls_.Add(__func__);
        for (size_t i = 0; i < count; ++i) {
            calls_.Arg(static_cast<int64_t>(values[i].type)).Arg(values[i].integer).Arg(values[i].real);
        }
        return *this;
    }
    opkiln::Calls calls_;
};

class OpAttrDef {
public:
    OpAttrDef& AttrType(Option option) OPKILN_RECORD(.Arg(int64_t{option}))
    OpAttrDef& Bool(bool value = false) OPKILN_RECORD(.Arg(value))
    OpAttrDef& Int(int64_t value = 0) OPKILN_RECORD(.Arg(value))
    OpAttrDef& Float(float value = 0) OPKILN_RECORD(.Arg(value))
    OpAttrDef& String(const char* value = "") OPKILN_RECORD(.Arg(value))
    OpAttrDef& ListBool() OPKILN_RECORD()
    OpAttrDef& ListInt() OPKILN_RECORD()
    OpAttrDef& ListFloat() OPKILN_RECORD()
    OpAttrDef& ListListInt() OPKILN_RECORD()
    OPKILN_LIST(OpAttrDef, ListBool, bool)
    OPKILN_LIST(OpAttrDef, ListInt, int64_t)
    OPKILN_LIST(OpAttrDef, ListFloat, float)
    template <class Rows = std::vector<std::vector<int64_t>>> OpAttrDef& ListListInt(const Rows& rows) {
        calls_.Add(__func__);
        for (const auto& row : rows) calls_.Add("Row").Args(row);
        return *this;
    }
    OpAttrDef& Version(uint32_t) { return *this; }
    OpAttrDef& Comment(const char*) { return *this; }
    void Write(std::FILE* out) const { calls_.Write(out); }

private:
    opkiln::Calls calls_;
};
}  // namespace ops

namespace opkiln {
// The ports of an operator, or those that one of its configurations overrides.
class Ports {
public:
    ops::OpParamDef& Input(const char* name) { return inputs_[name]; }
    ops::OpParamDef& Output(const char* name) { return outputs_[name]; }

protected:
    // The fields that end an operator's or a configuration's JSON object.
    void WriteRest(std::FILE* out) const {
        inputs_.Write(out, "inputs");
        outputs_.Write(out, "outputs");
        std::fputs("\"calls\":", out);
        calls_.Write(out);
        std::fputc('}', out);
    }
    Calls calls_;

private:
    Named<ops::OpParamDef> inputs_, outputs_;
};
}  // namespace opkiln

namespace ops {
class OpAICoreConfig : public opkiln::Ports {
public:
    OpAICoreConfig() {}
    OpAICoreConfig(const char* /*unit*/) { calls_.Add("Defaults"); }
    OpAICoreConfig& DynamicCompileStaticFlag(bool on) OPKILN_RECORD(.Arg(on))
    OpAICoreConfig& DynamicFormatFlag(bool on) OPKILN_RECORD(.Arg(on))
    OpAICoreConfig& DynamicRankSupportFlag(bool on) OPKILN_RECORD(.Arg(on))
    OpAICoreConfig& DynamicShapeSupportFlag(bool on) OPKILN_RECORD(.Arg(on))
    OpAICoreConfig& NeedCheckSupportFlag(bool on) OPKILN_RECORD(.Arg(on))
    OpAICoreConfig& PrecisionReduceFlag(bool on) OPKILN_RECORD(.Arg(on))
    OpAICoreConfig& ExtendCfgInfo(const char* key, const char* value) OPKILN_RECORD(.Arg(key).Arg(value))
    void Write(std::FILE* out) const {
        std::fputc('{', out);
        WriteRest(out);
    }
};

class OpAICoreDef {
public:
    OpAICoreDef& AddConfig(const char* unit) { return AddConfig(unit, OpAICoreConfig(unit)); }
    OpAICoreDef& AddConfig(const char* unit, const OpAICoreConfig& config) {
        configs_[unit] = config;
        return *this;
    }
    OpAICoreDef& LaunchWithZeroEleOutputTensors(bool) { return *this; }
    OPKILN_CALLBACK(OpAICoreDef, SetTiling)
    OPKILN_CALLBACK(OpAICoreDef, SetCheckSupport)
    OPKILN_CALLBACK(OpAICoreDef, SetOpSelectFormat)
    OPKILN_CALLBACK(OpAICoreDef, SetOpSupportInfo)
    OPKILN_CALLBACK(OpAICoreDef, SetOpSpecInfo)
    OPKILN_CALLBACK(OpAICoreDef, SetParamGeneralize)
    auto GetTiling() -> ge::graphStatus (*)(gert::TilingContext*) { return nullptr; }
    optiling::OP_CHECK_FUNC GetCheckSupport() { return nullptr; }
    optiling::OP_CHECK_FUNC GetOpSelectFormat() { return nullptr; }
    optiling::OP_CHECK_FUNC GetOpSupportInfo() { return nullptr; }
    optiling::OP_CHECK_FUNC GetOpSpecInfo() { return nullptr; }
    optiling::OP_CHECK_FUNC GetParamGeneralize() { return nullptr; }
    void Write(std::FILE* out) const { configs_.Write(out, "configs"); }

private:
    opkiln::Named<OpAICoreConfig> configs_;
};

class OpMC2Def {
public:
    OpMC2Def& HcclGroup(const char* name) OPKILN_RECORD(.Arg(name))
    OPKILN_LIST(OpMC2Def, HcclGroup, const char*)
    void HcclServerType(ops::HcclServerType, const char* /*unit*/ = nullptr) {}
    void Write(std::FILE* out) const { calls_.Write(out); }

private:
    opkiln::Calls calls_;
};

// AI CPU and host CPU settings reach no compute unit's op info.
struct OpAICPUDef {
    OpAICPUDef& ExtendCfgInfo(const char*, const char*) { return *this; }
};
using OpHostCPUDef = OpAICPUDef;

class OpDef : public opkiln::Ports {
public:
    explicit OpDef(const char* type) { opkiln::Quote(type_, type); }
    OpAttrDef& Attr(const char* name) { return attrs_[name]; }
    OpAICoreDef& AICore() { return aicore_; }
    OpAICPUDef& AICPU() { return cpu_; }
    OpHostCPUDef& HostCPU() { return cpu_; }
    OpMC2Def& MC2() { return mc2_; }
    OpDef& EnableFallBack() OPKILN_RECORD()
    OpDef& FormatMatchMode(FormatCheckOption) { return *this; }
    OpDef& Comment(CommentSection, const char*) { return *this; }
    OPKILN_CALLBACK(OpDef, SetInferShape)
    OPKILN_CALLBACK(OpDef, SetInferShapeRange)
    OPKILN_CALLBACK(OpDef, SetInferDataType)
    void Write(std::FILE* out) const {
        std::fprintf(out, "{\"kind\":\"op\",\"op\":%s,\"mc2\":", type_.c_str());
        mc2_.Write(out);
        std::fputc(',', out);
        attrs_.Write(out, "attrs");
        aicore_.Write(out);
        WriteRest(out);
    }

private:
    std::string type_;
    opkiln::Named<OpAttrDef> attrs_;
    OpAICoreDef aicore_;
    OpAICPUDef cpu_;
    OpMC2Def mc2_;
};
}  // namespace ops

#undef OPKILN_RECORD
#undef OPKILN_LIST
#undef OPKILN_CALLBACK

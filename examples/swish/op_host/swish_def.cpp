// Swish: x * sigmoid(x).
#include "register/op_def_registry.h"

namespace ops {

class Swish : public OpDef {
public:
    explicit Swish(const char* name) : OpDef(name)
    {
        this->Input("x")
            .ParamType(REQUIRED)
            .DataType({ge::DT_BF16, ge::DT_FLOAT})
            .Format({ge::FORMAT_ND, ge::FORMAT_ND});
        this->Output("y")
            .ParamType(REQUIRED)
            .DataType({ge::DT_BF16, ge::DT_FLOAT})
            .Format({ge::FORMAT_ND, ge::FORMAT_ND});
        this->AICore().AddConfig("ascend910b");

        OpAICoreConfig ownEntry("ascend950");
        ownEntry.ExtendCfgInfo("opFile.value", "swish_apt");
        this->AICore().AddConfig("ascend950", ownEntry);
    }
};

OP_ADD(Swish);

}  // namespace ops

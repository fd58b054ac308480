// Registers an operator's definition, so that opkiln can describe it without the toolkit.
#pragma once
#include "op_config_registry.h"
#include "op_def.h"

#define OP_ADD(Op, ...) OPKILN_REGISTER(Op(#Op).::ops::OpDef::Write(opkiln_out))

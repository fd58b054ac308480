// Declared with the other contexts.
#pragma once
#include "../../opkiln/contexts.h"

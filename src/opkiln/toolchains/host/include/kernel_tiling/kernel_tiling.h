// The toolkit keeps the tiling structs of its high-level libraries here. The host subset has none of those libraries.
#pragma once

#include <stdint.h>

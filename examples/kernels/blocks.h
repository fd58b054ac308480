// Shares a loop between the blocks of a launch.
#ifndef EXAMPLES_BLOCKS_H
#define EXAMPLES_BLOCKS_H

#include <stdint.h>

#define FOR_MY_SHARE(index, count) for (int64_t index = get_block_idx(); index < (count); index += get_block_num())

#endif

/* The input is a header's size in two bytes, the header, and the data. */
#include "lib/samples/join.h"
#include "lib/samples/spread.h"
#include "lib/util/alloc.h"
#include "tests/unit/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    size_t header_size = MIN((size_t)(data[0] | data[1] << 8), size - 2);
    struct merge_input inputs[2] = {0};
    bool opened = true;
    for (size_t i = 0; i < 2; i++) {
        inputs[i].header = (struct buf){xmemdup(data + 2, header_size, 1), header_size};
        inputs[i].data = (struct buf){xmemdup(data + 2 + header_size, size - 2 - header_size, 1),
                                      size - 2 - header_size};
        opened &= block_open(&inputs[i].block, inputs[i].header.data, header_size);
    }
    /* Whatever can be joined must give a block that can be read. */
    size_t count = opened ? merge_count(inputs, 2) : 0;
    AUTO_BLOCK_MAKER struct block_maker joined = {0};
    AUTO_BLOCK struct block block = {0};
    if (count && merge_blocks(inputs, count, &joined) == count) {
        static int64_t items[BLOCK_TICK_LIMIT];
        if (!block_open(&block, joined.header.data, joined.header.length))
            abort();
        struct spreader spreader = {0};
        while (spreader_next(&spreader, &block)) {
            if (!spreader_decode(&spreader, &block, joined.data.data, joined.data.length, items))
                abort();
            if (track_is_member(block.series.cpu))
                spreader_start(&spreader, &block);
        }
        spreader_release(&spreader);
    }
    for (size_t i = 0; i < 2; i++) {
        buf_release(&inputs[i].header);
        buf_release(&inputs[i].data);
        block_release(&inputs[i].block);
    }
    return 0;
}

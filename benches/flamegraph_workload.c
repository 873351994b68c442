// Spends the given seconds of CPU time in 2,000 distinct stacks, 8 to 31 calls deep.

#include <stdlib.h>
#include <time.h>

typedef void Stage(unsigned long path, int depth);
static Stage *stages[16];

#define STAGE(name)                                                              \
    static void name(unsigned long path, int depth) {                            \
        if (depth > 0) stages[path >> 60](path * 6364136223846793005UL + 1, depth - 1); \
        else for (volatile int round = 0; round < 100000; round++);              \
    }
#define EACH(apply)                                                              \
    apply(read_batch) apply(parse_record) apply(hash_keys) apply(dedup_keys)     \
    apply(split_by_rank) apply(look_up) apply(evict) apply(swap_in)              \
    apply(swap_out) apply(gather) apply(scatter) apply(pad) apply(restore)       \
    apply(enqueue) apply(send_tensors) apply(receive)
#define LISTED(name) name,

EACH(STAGE)
static Stage *stages[16] = {EACH(LISTED)};

int main(int count, char **arguments) {
    double seconds = count > 1 ? atof(arguments[1]) : 1;
    while (clock() < seconds * CLOCKS_PER_SEC)
        for (unsigned long path = 1; path <= 2000; path++)
            read_batch(path * 0x9e3779b97f4a7c15UL, 7 + path % 24);
    return 0;
}

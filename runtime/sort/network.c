/* Batcher's bitonic sort, in the form whose comparisons all point one way: two sorted runs merge by comparing the first
 * with the mirror image of the second, and then each half with its own halves.
 *
 * A word's place is its lane and then its vector, so all but six stages compare whole vectors, and those are taken
 * three at a time in registers. */
#include "runtime/sort/network.h"

#include "runtime/vectorised.h"

#include <stdalign.h>
#include <stdbool.h>
#include <string.h>

enum { LANES = 8, MOST_HELD = 8 };

typedef int64_t Vector[LANES];

#define UNROLLED _Pragma("GCC unroll 8")

INLINED void order_pair(int64_t *low, int64_t *high)
{
    int64_t a = *low, b = *high;
    *low = a < b ? a : b;
    *high = a < b ? b : a;
}

/* The stages among `count` vectors: half of them `step` apart from `low` on, and the rest from `high` on. */
INLINED void order_group(Vector *low, Vector *high, int64_t step, int count, bool mirrors)
{
#pragma omp simd
    for (int lane = 0; lane < LANES; lane++) {
        int64_t held[MOST_HELD];
        UNROLLED
        for (int k = 0; k < count; k++)
            held[k] = (k < count / 2 ? low : high)[k * step][lane];
        UNROLLED
        for (int stage = 1; stage <= __builtin_ctz(count); stage++) {
            int gap = count >> stage, flipped = mirrors && stage == 1 ? count - 1 : gap;
            UNROLLED
            for (int k = 0; k < count; k++)
                if (!(k & gap))
                    order_pair(&held[k], &held[k ^ flipped]);
        }
        UNROLLED
        for (int k = 0; k < count; k++)
            (k < count / 2 ? low : high)[k * step][lane] = held[k];
    }
}

/* The first stages of a merge in each run of `run` vectors. Gives the length of the runs that are left to merge. */
INLINED int64_t order_groups(Vector *v, int64_t size, int64_t run, int count, bool mirrors)
{
    int64_t step = run / count;
    for (Vector *start = v; start < v + size; start += run)
        for (int64_t k = 0; k < step; k++)
            order_group(start + k, start + (mirrors ? step - 1 - k : k), step, count, mirrors);
    return step;
}

INLINED int64_t order_runs(Vector *v, int64_t size, int64_t run, bool mirrors)
{
    return run >= 8   ? order_groups(v, size, run, 8, mirrors)
           : run == 4 ? order_groups(v, size, run, 4, mirrors)
                      : order_groups(v, size, run, 2, mirrors);
}

/* Each lane of `a` meets the one of `b` whose number differs in the bits `flipped`, of which `gap` is the highest. */
INLINED void order_lanes(Vector a, Vector b, int gap, int flipped)
{
    Vector own, other;
    UNROLLED
    for (int lane = 0; lane < LANES; lane++)
        other[lane] = b[lane ^ flipped];
#pragma omp simd
    for (int64_t lane = 0; lane < LANES; lane++) {
        int64_t low = a[lane], high = other[lane];
        order_pair(&low, &high);
        own[lane] = lane & gap ? high : low;
        other[lane] = lane & gap ? low : high;
    }
    UNROLLED
    for (int lane = 0; a != b && lane < LANES; lane++)
        b[lane] = other[lane ^ flipped];
    memcpy(a, own, sizeof own);
}

INLINED void order_within_vectors(Vector *v, int64_t size, int gap)
{
    for (int64_t k = 0; k < size; k++)
        order_lanes(v[k], v[k], gap, gap);
}

TNS_VECTORISED static void finish_merge(Vector *v, int64_t size, int64_t run)
{
    while (run > 1)
        run = order_runs(v, size, run, false);
}

/* Merges runs that fill `gap` lanes. */
INLINED void merge_lanes(Vector *v, int64_t size, int gap)
{
    for (int64_t k = 0; k < size / 2; k++)
        order_lanes(v[k], v[size - 1 - k], gap, 2 * gap - 1);
    if (gap > 2)
        order_within_vectors(v, size, 2);
    if (gap > 1)
        order_within_vectors(v, size, 1);
    finish_merge(v, size, size);
}

TNS_VECTORISED static void sort_vectors(Vector *v, int64_t size)
{
    for (int64_t run = 2; run <= size; run *= 2)
        finish_merge(v, size, order_runs(v, size, run, true));
    merge_lanes(v, size, 1);
    merge_lanes(v, size, 2);
    merge_lanes(v, size, 4);
}

void tns_network_sort(int64_t *words, int64_t count)
{
    alignas(sizeof(Vector)) Vector v[TNS_LONGEST_NETWORK / LANES];
    int64_t size = 2;
    while (size * LANES < count)
        size *= 2;
    memcpy(v, words, count * sizeof *words);
    for (int64_t *padding = (int64_t *)v + count; padding < (int64_t *)(v + size); padding++)
        *padding = INT64_MAX;
    sort_vectors(v, size);
    for (int64_t lane = 0, next = 0; next < count; lane++)
        for (int64_t k = 0; k < size && next < count; k++)
            words[next++] = v[k][lane];
}

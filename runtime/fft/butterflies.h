/* Transforms of many short rows or columns, one in each lane of a vector of 64 bytes.
 *
 * FFTW runs its vectors along one transform, which for short ones is hardly possible, and columns would have to be
 * transposed for it. Here every butterfly is on whole vectors, and columns are only copied. */
#pragma once

#include "runtime/vectorised.h"

#include <stdbool.h>
#include <stdint.h>

/* What a length needs: its roots of unity, and where each bin ends up. */
typedef struct tns_butterflies tns_butterflies;

/* The transforms in a vector. */
static inline int tns_butterfly_lanes(bool is_single)
{
    return TNS_VECTOR_BYTES / (int)(is_single ? sizeof(float[2]) : sizeof(double[2]));
}

/* Whether this is the faster way for `count` of the length, on this processor. `is_real` if one side of the transform
 * is. */
bool tns_butterflies_suit(int64_t length, bool is_real, int64_t count);
/* The caller frees it. NULL if memory has run out. */
tns_butterflies *tns_butterflies_new(int64_t length, bool is_real, bool is_single);

typedef struct {
    const tns_butterflies *plan;
    bool is_inverse;
    double scale;
    const char *in;
    char *out;
    int64_t count;   /* of transforms */
    int64_t columns; /* of the complex matrix whose columns they are, or 1 for rows that follow each other */
    void *scratch;   /* aligned, with a complex row and one more element for each, in whole vectors */
} tns_transforms;

void tns_run_butterflies(const tns_transforms *t);

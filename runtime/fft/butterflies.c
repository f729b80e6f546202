/* The plans of `butterflies.h`, and its method in both precisions. */
#include "runtime/fft/butterflies.h"

#include "runtime/abi.h"
#include "runtime/scalar.h"
#include "runtime/vectorised.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    WIDE_LEVEL = 4,          /* of a processor with vectors of 64 bytes */
    SHORTEST = 8,            /* complex points, which fill one */
    LONGEST = 4096,          /* at which rows take as long by FFTW, and columns 1.5 times */
    POINTS_A_TRANSFORM = 16, /* long ones gain too little to leave threads without work */
    LARGEST_RADIX = 7,
    MOST_CACHED = 512, /* vectors */
    ROWS_AHEAD = 12,   /* from 4 to 16 all gain a tenth on large matrices */
};

struct tns_butterflies {
    int length; /* a real transform is a complex one of half its length, on pairs of numbers */
    int points;
    bool is_real, is_single;
    int places[LONGEST + 1]; /* of each bin, after the passes */
    void *roots; /* the cosine and the sine of each of `length` angles around the circle, which follow the plan */
};

static int next_radix(int64_t points)
{
    static const int radices[] = {4, 2, 3, 5, LARGEST_RADIX};
    for (const int *radix = radices; radix < radices + sizeof radices / sizeof *radices; radix++)
        if (points % *radix == 0)
            return *radix;
    return 0;
}

bool tns_butterflies_suit(int64_t length, bool is_real, int64_t count)
{
    int64_t points = is_real ? length / 2 : length;
    if (points < SHORTEST || points > LONGEST || points > count * POINTS_A_TRANSFORM || (is_real && length % 2) ||
        tns_cpu_level() < WIDE_LEVEL)
        return false;
    while (next_radix(points))
        points /= next_radix(points);
    return points == 1;
}

static int place_of(int bin, int points)
{
    int radix = next_radix(points);
    return radix ? bin % radix * (points / radix) + place_of(bin / radix, points / radix) : 0;
}

/* Each is the sine of an angle of at most a quarter turn, so those on the axes are exact. */
static void find_root(double root[2], int k, int length)
{
    int quarters = 4 * k / length, rest = 4 * k % length;
    double cosine = sin(M_PI_2 * (length - rest) / length), sine = sin(M_PI_2 * rest / length);
    root[0] = (double[]){cosine, -sine, -cosine, sine}[quarters];
    root[1] = (double[]){sine, cosine, -sine, -cosine}[quarters];
}

tns_butterflies *tns_butterflies_new(int64_t length, bool is_real, bool is_single)
{
    tns_butterflies *plan = malloc(sizeof *plan + length * sizeof(double[2]));
    if (!plan)
        return NULL;
    *plan = (tns_butterflies){(int)length, (int)(is_real ? length / 2 : length), is_real, is_single, {0}, plan + 1};
    for (int k = 0; k <= plan->points; k++)
        plan->places[k] = k < plan->points ? place_of(k, plan->points) : k;
    for (int k = 0; k < length; k++) {
        double root[2];
        find_root(root, k, plan->length);
        for (int part = 0; part < 2; part++)
            tns_scalar_store(is_single ? TNS_F32 : TNS_F64, plan->roots, 2 * k + part, (tns_scalar){.re = root[part]});
    }
    return plan;
}

#define Real float
#define NAMED(name) name##_single
#define SWAPPED_PARTS 1, 0, 3, 2, 5, 4, 7, 6, 9, 8, 11, 10, 13, 12, 15, 14
#define FIRST_HALVES 0, 1, 16, 17, 2, 3, 18, 19, 4, 5, 20, 21, 6, 7, 22, 23
#define SECOND_HALVES 8, 9, 24, 25, 10, 11, 26, 27, 12, 13, 28, 29, 14, 15, 30, 31
#include "runtime/fft/butterfly_method.h"

#define Real double
#define NAMED(name) name##_double
#define SWAPPED_PARTS 1, 0, 3, 2, 5, 4, 7, 6
#define FIRST_HALVES 0, 1, 8, 9, 2, 3, 10, 11
#define SECOND_HALVES 4, 5, 12, 13, 6, 7, 14, 15
#include "runtime/fft/butterfly_method.h"

void tns_run_butterflies(const tns_transforms *t)
{
    if (t->columns > 1)
        (t->plan->is_single ? transform_columns_single : transform_columns_double)(t);
    else
        (t->plan->is_single ? transform_rows_single : transform_rows_double)(t);
}

/* The body of `butterflies.c`, which includes this once for each type `Real`. `NAMED` keeps their names apart.
 *
 * A vector holds one complex point of each transform. The passes decimate in frequency, in place. */

#define Vector NAMED(Vector)
#define Loose NAMED(Loose)
#define Wheel NAMED(Wheel)
#define LANES (TNS_VECTOR_BYTES / (int)sizeof(Real) / 2)
#define UNROLLED _Pragma("GCC unroll 8")

typedef Real Vector __attribute__((vector_size(TNS_VECTOR_BYTES)));
/* As it lies in an operand. */
typedef Vector Loose __attribute__((aligned(sizeof(Real)), may_alias));

typedef struct {
    const tns_butterflies *plan;
    Vector *points, *end;
    Vector conjugator, turner; /* signs; the latter says which way the transform goes round */
} Wheel;

/* `x` times the root of a quarter turn, and times root k. */
#define TURNED(w, x) (__builtin_shufflevector(x, x, SWAPPED_PARTS) * (w)->turner)
#define ROOT(w, k) ((const Real *)(w)->plan->roots + 2 * (int64_t)(k))
#define ROTATED(w, x, root) ((x) * (root)[0] + TURNED(w, x) * (root)[1])

INLINED void NAMED(start_wheel)(Wheel *w, const tns_transforms *t)
{
    w->plan = t->plan;
    for (int k = 0; k < 2 * LANES; k++)
        w->conjugator[k] = k % 2 ? -1 : 1;
    w->turner = t->is_inverse ? -w->conjugator : w->conjugator;
}

/* The transform of `radix` points. */
INLINED void NAMED(butterfly)(const Wheel *w, Vector *y, const Vector *x, int radix)
{
    if (radix == 2) {
        y[0] = x[0] + x[1];
        y[1] = x[0] - x[1];
    } else if (radix == 4) {
        Vector even = x[0] + x[2], odd = x[1] + x[3], across = x[0] - x[2], up = TURNED(w, x[1] - x[3]);
        y[0] = even + odd;
        y[1] = across + up;
        y[2] = even - odd;
        y[3] = across - up;
    } else {
        y[0] = x[0];
        UNROLLED
        for (int k = 1; k <= radix / 2; k++) {
            Vector across = x[0], up = {0};
            UNROLLED
            for (int j = 1; j <= radix / 2; j++) {
                const Real *root = ROOT(w, j * k % radix * (w->plan->length / radix));
                across += (x[j] + x[radix - j]) * root[0];
                up += TURNED(w, x[j] - x[radix - j]) * root[1];
            }
            y[0] += x[k] + x[radix - k];
            y[k] = across + up;
            y[radix - k] = across - up;
        }
    }
}

/* Butterfly `j` of each block of `size` points. This and the next are fast only for a constant radix. */
INLINED void NAMED(across_blocks)(const Wheel *w, int size, int j, int radix, bool rotates)
{
    int64_t gap = size / radix;
    Real roots[LARGEST_RADIX][2];
    UNROLLED
    for (int k = 1; k < radix; k++)
        memcpy(roots[k], ROOT(w, j * k * (w->plan->length / size)), sizeof *roots);
    for (Vector *at = w->points + j; at < w->end; at += size) {
        Vector x[LARGEST_RADIX], y[LARGEST_RADIX];
        UNROLLED
        for (int k = 0; k < radix; k++)
            x[k] = at[k * gap];
        NAMED(butterfly)(w, y, x, radix);
        UNROLLED
        for (int k = 0; k < radix; k++)
            at[k * gap] = rotates && k ? ROTATED(w, y[k], roots[k]) : y[k];
    }
}

INLINED void NAMED(pass)(const Wheel *w, int size, int radix)
{
    NAMED(across_blocks)(w, size, 0, radix, false);
    for (int j = 1; j < size / radix; j++)
        NAMED(across_blocks)(w, size, j, radix, true);
}

/* Once a pass has split more points than the first cache holds, each block is finished by itself. */
TNS_VECTORISED static void NAMED(run_passes)(const tns_transforms *t, Vector *points, int count)
{
    Wheel w = {.points = points, .end = points + count};
    NAMED(start_wheel)(&w, t);
    for (int size = count, radix; size > 1; size /= radix) {
        if (size < count && count > MOST_CACHED) {
            for (; points < w.end; points += size)
                NAMED(run_passes)(t, points, size);
            return;
        }
        switch (radix = next_radix(size)) {
        case 2: NAMED(pass)(&w, size, 2); break;
        case 3: NAMED(pass)(&w, size, 3); break;
        case 4: NAMED(pass)(&w, size, 4); break;
        case 5: NAMED(pass)(&w, size, 5); break;
        default: NAMED(pass)(&w, size, LARGEST_RADIX);
        }
    }
}

/* From the transform of pairs of real numbers to their own, after the passes; or back, before them. */
TNS_VECTORISED static void NAMED(untangle)(const tns_transforms *t, Vector *points)
{
    Wheel w;
    NAMED(start_wheel)(&w, t);
    int count = t->plan->points;
    Real share = t->is_inverse ? 1 : 0.5F;
    if (!t->is_inverse)
        points[count] = points[0];
    for (int k = 1; t->is_inverse && k < 2 * LANES; k += 2)
        points[0][k] = points[count][k] = 0;
    for (int k = 0; k <= count / 2; k++) {
        Vector *low = points + (t->is_inverse ? k : t->plan->places[k]);
        Vector *high = points + (t->is_inverse ? count - k : t->plan->places[count - k]);
        Vector own = *low * share, mirrored = *high * (w.conjugator * share);
        Vector even = own + mirrored, odd = TURNED(&w, own - mirrored);
        odd = ROTATED(&w, odd, ROOT(&w, k));
        *low = even + odd;
        *high = (even - odd) * w.conjugator;
    }
}

/* A square of complex numbers, by perfect shuffles. */
INLINED void NAMED(transpose)(Vector *square)
{
    UNROLLED
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
        Vector old[LANES];
        UNROLLED
        for (int k = 0; k < LANES; k++)
            old[k] = square[k];
        UNROLLED
        for (int k = 0; k < LANES; k += 2) {
            square[k] = __builtin_shufflevector(old[k / 2], old[(k + LANES) / 2], FIRST_HALVES);
            square[k + 1] = __builtin_shufflevector(old[k / 2], old[(k + LANES) / 2], SECOND_HALVES);
        }
    }
}

/* Takes in the rows from `first` on, or gives them out. Spare lanes repeat the last row, and the last square of each
 * starts early. Adding zero clears the sign of a zero. */
INLINED void NAMED(move_rows)(const tns_transforms *t, int64_t first, bool gives)
{
    const tns_butterflies *plan = t->plan;
    int64_t length = plan->points + (plan->is_real && t->is_inverse != gives), starts[LANES];
    Real scale = (Real)t->scale, *out = (Real *)t->out;
    const Real *in = (const Real *)t->in;
    Vector *points = t->scratch, square[LANES];
    UNROLLED
    for (int k = 0; k < LANES; k++)
        starts[k] = 2 * length * (first + k < t->count ? first + k : t->count - 1);
    for (int64_t next = 0; next < length; next += LANES) {
        int64_t j = next + LANES < length ? next : length - LANES;
        UNROLLED
        for (int k = 0; k < LANES; k++)
            if (gives)
                square[k] = points[plan->places[j + k]] * scale + 0;
            else
                square[k] = *(const Loose *)(in + starts[k] + 2 * j);
        NAMED(transpose)(square);
        UNROLLED
        for (int k = 0; k < LANES; k++)
            if (gives)
                *(Loose *)(out + starts[k] + 2 * j) = square[k];
            else
                points[j + k] = square[k];
    }
}

TNS_VECTORISED static void NAMED(transform_rows)(const tns_transforms *t)
{
    for (int64_t first = 0; first < t->count; first += LANES) {
        NAMED(move_rows)(t, first, false);
        if (t->plan->is_real && t->is_inverse)
            NAMED(untangle)(t, t->scratch);
        NAMED(run_passes)(t, t->scratch, t->plan->points);
        if (t->plan->is_real && !t->is_inverse)
            NAMED(untangle)(t, t->scratch);
        NAMED(move_rows)(t, first, true);
    }
}

/* There are at least a vector of them, and the last vector starts early. Rows lie too far apart for the processor to
 * foresee them. */
INLINED void NAMED(move_columns)(const tns_transforms *t, bool gives)
{
    int64_t points = t->plan->points, step = 2 * t->columns, count = t->count;
    Real *row = (Real *)(gives ? t->out : t->in), scale = (Real)t->scale;
    for (int64_t i = 0; i < points; i++, row += step) {
        Vector *point = (Vector *)t->scratch + (gives ? t->plan->places[i] : i);
        for (int64_t j = 0; j < count; j += LANES, point += points | 1) {
            Real *at = row + 2 * (j + LANES < count ? j : count - LANES);
            __builtin_prefetch(at + (i + ROWS_AHEAD < points ? ROWS_AHEAD * step : 0) + 2 * LANES - 1);
            if (gives)
                *(Loose *)at = *point * scale + 0;
            else
                *point = *(const Loose *)at;
        }
    }
}

TNS_VECTORISED static void NAMED(transform_columns)(const tns_transforms *t)
{
    NAMED(move_columns)(t, false);
    for (int64_t j = 0; j < t->count; j += LANES)
        NAMED(run_passes)(t, (Vector *)t->scratch + j / LANES * (t->plan->points | 1), t->plan->points);
    NAMED(move_columns)(t, true);
}

#undef Real
#undef NAMED
#undef SWAPPED_PARTS
#undef FIRST_HALVES
#undef SECOND_HALVES

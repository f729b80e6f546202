/* The body of `tridiagonal.c`, which includes this once for each type `Number`. `NAMED` keeps their names apart. */

#define Step NAMED(Step)

/* Clears a column below its pivot, and leaves one row of the upper factor. */
typedef struct {
    Number pivot, next, last; /* that row, whose last entry is zero unless it came from below */
    Number multiple;          /* of it, which the other row loses */
    bool exchanges;
} Step;

/* False if the matrix is singular. */
static bool NAMED(factor)(const Problem *p, Step *steps)
{
    const Number *below = p->args[1], *on = p->args[2], *above = p->args[3];
    Number first = on[0], second = p->m > 1 ? above[0] : 0; /* what is left of the row in hand */
    for (int i = 0; i < p->m - 1; i++) {
        Number beyond = i + 2 < p->m ? above[i + 1] : 0;
        if (SIZE(first) < SIZE(below[i])) {
            steps[i] = (Step){below[i], on[i + 1], beyond, first / below[i], true};
            first = second - steps[i].multiple * on[i + 1];
            second = -steps[i].multiple * beyond;
        } else {
            if (first == 0)
                return false;
            steps[i] = (Step){first, second, 0, below[i] / first, false};
            first = on[i + 1] - steps[i].multiple * second;
            second = beyond;
        }
    }
    steps[p->m - 1] = (Step){.pivot = first};
    return first != 0;
}

static inline __attribute__((always_inline)) void NAMED(sweep)(const Step *steps, const Number *b, Number *x,
                                                               int64_t rows, int64_t stride, int width)
{
    for (int k = 0; k < width; k++)
        x[k] = b[k];
    for (int64_t i = 0; i < rows - 1; i++, x += stride, b += stride) {
        Step step = steps[i];
        const Number *kept = step.exchanges ? b + stride : x, *other = step.exchanges ? x : b + stride;
#pragma omp simd
        for (int k = 0; k < width; k++) {
            Number top = kept[k];
            x[stride + k] = other[k] - step.multiple * top;
            x[k] = top;
        }
    }
    for (int64_t i = rows - 1; i >= 0; i--) {
        Step step = steps[i];
        /* Past the end there is no row, and its factor is zero. */
        const Number *next = i + 1 < rows ? x + stride : x, *last = i + 2 < rows ? x + 2 * stride : x;
#pragma omp simd
        for (int k = 0; k < width; k++)
            x[k] = (x[k] - step.last * last[k] - step.next * next[k]) / step.pivot;
        x -= i ? stride : 0;
    }
}

TNS_VECTORISED static void NAMED(solve_strip)(const Problem *p, const void *steps, int start, int width)
{
    const Number *b = (const Number *)p->args[0] + start;
    Number *x = (Number *)p->results[0] + start;
    if (p->n == 1) /* so that the compiler sees no inner loops */
        NAMED(sweep)(steps, b, x, p->m, 1, 1);
    else
        NAMED(sweep)(steps, b, x, p->m, p->n, width);
}

static void NAMED(solve)(Problem *p)
{
    Step *steps = tns_borrow_bytes(p, p->m * (int64_t)sizeof *steps);
    if (!p->dry && !(p->info = !NAMED(factor)(p, steps)))
        tns_share_columns(p, NAMED(solve_strip), steps);
}

#undef Step
#undef NAMED
#undef Number

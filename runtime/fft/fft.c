/* Transforms of the last axis, or of the one before it. Many short ones go together (`butterflies.h`), and the rest to
 * FFTW.
 *
 * FFTW's plan is for one aligned row, and is estimated rather than measured. So bits depend on neither the run, the
 * threads nor the address. Columns pass through scratch memory, as does a row that is not aligned. */
#include "runtime/context.h"
#include "runtime/fft/butterflies.h"
#include "runtime/fft/strip.h"
#include "runtime/routines.h"
#include "runtime/tensor.h"
#include "runtime/vectorised.h"

#include <fftw3.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    ALIGNMENT = 64,
    KEPT_PLANS = 64,
    LARGEST_DIRECT_FACTOR = 13,
    THREADED_POINTS = 8192, /* a few microseconds of work, which is what waking the threads costs */
    STRIP_BYTES = 512,      /* of a row, for the columns that are taken at once */
};

typedef enum { FORWARD, BACKWARD, FROM_REAL, TO_REAL } Kind;

typedef struct {
    Kind kind;
    bool single;
    bool in_lanes; /* the handle is a `tns_butterflies` */
    int64_t length;
    void *handle; /* NULL in an unused entry */
} Plan;

typedef struct {
    Plan plans[KEPT_PLANS];
    int oldest;
} Plans;

#define FFTW(plan, name, ...) ((plan)->single ? fftwf_##name(__VA_ARGS__) : fftw_##name(__VA_ARGS__))
#define FFTW_PLAN(plan, name, ...)                                                                                     \
    ((plan)->single ? (void *)fftwf_plan_guru64_##name(__VA_ARGS__) : (void *)fftw_plan_guru64_##name(__VA_ARGS__))

/* Plans */

static bool is_real(Kind kind)
{
    return kind == FROM_REAL || kind == TO_REAL;
}

static void *make_handle(const Plan *plan, void *in, void *out)
{
    if (plan->in_lanes)
        return tns_butterflies_new(plan->length, is_real(plan->kind), plan->single);
    /* FFTW's own lock also covers other modules, and the program around them. */
    fftw_make_planner_thread_safe();
    fftwf_make_planner_thread_safe();
    fftw_iodim64 axis = {.n = plan->length, .is = 1, .os = 1};
    if (plan->kind == FROM_REAL)
        return FFTW_PLAN(plan, dft_r2c, 1, &axis, 0, NULL, in, out, FFTW_ESTIMATE);
    if (plan->kind == TO_REAL)
        return FFTW_PLAN(plan, dft_c2r, 1, &axis, 0, NULL, in, out, FFTW_ESTIMATE);
    int sign = plan->kind == FORWARD ? FFTW_FORWARD : FFTW_BACKWARD;
    return FFTW_PLAN(plan, dft, 1, &axis, 0, NULL, in, out, sign, FFTW_ESTIMATE);
}

static void destroy(const Plan *plan)
{
    if (plan->in_lanes)
        free(plan->handle);
    else if (plan->handle)
        FFTW(plan, destroy_plan, plan->handle);
}

static void release_plans(void *data)
{
    Plans *kept = data;
    for (int k = 0; k < KEPT_PLANS; k++)
        destroy(&kept->plans[k]);
    free(kept);
}

/* FFTW aborts when memory runs out. Its tables take up to a row, and large prime factors become a convolution that
 * takes ten times their product. */
static bool has_room(tns_context *ctx, const Plan *plan, const char *where)
{
    int64_t rest = plan->length;
    for (int factor = 2; factor <= LARGEST_DIRECT_FACTOR; factor++)
        while (rest % factor == 0)
            rest /= factor;
    void *room =
        tns_allocate(ctx, (plan->length + 10 * rest) * tns_dtypes[plan->single ? TNS_C64 : TNS_C128].bytes, where);
    bool found = room != NULL;
    free(room);
    return found;
}

/* The handle of a plan like `wanted`, or NULL if memory has run out. `in` and `out` are aligned rows. */
static void *find_handle(tns_context *ctx, Plan wanted, void *in, void *out, const char *where)
{
    tns_cache *cache = tns_fft_plans(ctx);
    if (!cache->data)
        *cache = (tns_cache){calloc(1, sizeof(Plans)), release_plans};
    Plans *kept = cache->data;
    if (!kept) {
        tns_out_of_memory(ctx, sizeof *kept, where);
        return NULL;
    }
    for (const Plan *plan = kept->plans; plan < kept->plans + KEPT_PLANS; plan++)
        if (plan->handle && plan->kind == wanted.kind && plan->single == wanted.single &&
            plan->in_lanes == wanted.in_lanes && plan->length == wanted.length)
            return plan->handle;
    if (!has_room(ctx, &wanted, where))
        return NULL;
    if (!(wanted.handle = make_handle(&wanted, in, out)))
        tns_out_of_memory(ctx, wanted.length * tns_dtypes[TNS_C128].bytes, where);
    destroy(&kept->plans[kept->oldest]);
    kept->plans[kept->oldest] = wanted;
    kept->oldest = (kept->oldest + 1) % KEPT_PLANS;
    return wanted.handle;
}

/* Rows */

typedef struct {
    Plan plan;
    char *in, *out;
    int64_t in_length, out_length;
    int in_width, out_width;           /* bytes of an element */
    int64_t count;                     /* of transforms */
    int64_t columns, strip;            /* in all and at once, if it is those that are transformed */
    char *spare;                       /* rows of scratch, */
    int64_t spare_bytes, thread_bytes; /* of one, and of a thread's */
    bool divides;                      /* by the length */
} Rows;

TNS_VECTORISED static void divide(const Plan *plan, void *row, int64_t bytes)
{
    double factor = 1 / (double)plan->length;
    if (plan->single) {
#pragma omp simd
        for (int64_t k = 0; k < bytes / (int64_t)sizeof(float); k++)
            ((float *)row)[k] *= (float)factor;
    } else {
#pragma omp simd
        for (int64_t k = 0; k < bytes / (int64_t)sizeof(double); k++)
            ((double *)row)[k] *= factor;
    }
}

static void execute(const Rows *rows, void *in, void *out)
{
    const Plan *plan = &rows->plan;
    if (plan->kind == FROM_REAL)
        FFTW(plan, execute_dft_r2c, plan->handle, in, out);
    else if (plan->kind == TO_REAL)
        FFTW(plan, execute_dft_c2r, plan->handle, in, out);
    else
        FFTW(plan, execute_dft, plan->handle, in, out);
    if (rows->divides)
        divide(plan, out, rows->out_length * rows->out_width);
}

static bool is_aligned(const Plan *plan, void *row)
{
    return FFTW(plan, alignment_of, row) == 0;
}

/* A transform to real numbers overwrites its input, so it always gets a copy. */
static void transform_rows(void *captured, int64_t begin, int64_t end, int64_t thread)
{
    const Rows *rows = captured;
    const Plan *plan = &rows->plan;
    int64_t in_bytes = rows->in_length * rows->in_width, out_bytes = rows->out_length * rows->out_width;
    char *spare_in = rows->spare + thread * rows->thread_bytes, *spare_out = spare_in + rows->spare_bytes;
    for (int64_t row = begin; row < end; row++) {
        char *in = rows->in + row * in_bytes, *out = rows->out + row * out_bytes;
        if (plan->kind == TO_REAL || !is_aligned(plan, in))
            in = memcpy(spare_in, in, in_bytes);
        bool is_direct = is_aligned(plan, out);
        execute(rows, in, is_direct ? out : spare_out);
        if (!is_direct)
            memcpy(out, spare_out, out_bytes);
    }
}

/* Columns */

static int64_t strip_count(const Rows *r)
{
    return (r->columns - (r->plan.in_lanes ? tns_butterfly_lanes(r->plan.single) : 1)) / r->strip + 1;
}

/* Each row of scratch is transformed into the one before it. */
static void transform_strips(void *captured, int64_t begin, int64_t end, int64_t thread)
{
    const Rows *r = captured;
    int64_t step = r->spare_bytes;
    char *spare = r->spare + thread * r->thread_bytes;
    for (int64_t k = begin; k < end; k++) {
        int64_t matrix = k / strip_count(r), first = k % strip_count(r) * r->strip;
        int64_t count = r->columns - first < r->strip ? r->columns - first : r->strip;
        char *in = r->in + (matrix * r->in_length * r->columns + first) * r->in_width;
        char *out = r->out + (matrix * r->out_length * r->columns + first) * r->out_width;
        tns_gather_strip(
            (tns_strip){in, spare + step, r->in_length, count, r->columns * r->in_width, step, r->in_width});
        for (char *row = spare; row < spare + count * step; row += step)
            execute(r, row + step, row);
        tns_scatter_strip((tns_strip){out, spare, r->out_length, count, r->columns * r->out_width, step, r->out_width});
    }
}

/* Many at a time */

static tns_transforms in_lanes(const Rows *r, int64_t in_start, int64_t out_start, int64_t count, int64_t thread)
{
    return (tns_transforms){.plan = r->plan.handle,
                            .is_inverse = r->plan.kind == BACKWARD || r->plan.kind == TO_REAL,
                            .scale = r->divides ? 1 / (double)r->plan.length : 1,
                            .in = r->in + in_start * r->in_width,
                            .out = r->out + out_start * r->out_width,
                            .count = count,
                            .columns = r->columns,
                            .scratch = r->spare + thread * r->thread_bytes};
}

static void transform_row_groups(void *captured, int64_t begin, int64_t end, int64_t thread)
{
    const Rows *r = captured;
    int64_t first = begin * r->strip;
    tns_transforms rows =
        in_lanes(r, first * r->in_length, first * r->out_length, MIN(end * r->strip, r->count) - first, thread);
    tns_run_butterflies(&rows);
}

/* The last strip takes what would not fill a vector. */
static void transform_column_groups(void *captured, int64_t begin, int64_t end, int64_t thread)
{
    const Rows *r = captured;
    int64_t strips = strip_count(r);
    for (int64_t k = begin; k < end; k++) {
        int64_t first = k % strips * r->strip, start = k / strips * r->in_length * r->columns + first;
        tns_transforms columns =
            in_lanes(r, start, start, k % strips + 1 < strips ? r->strip : r->columns - first, thread);
        tns_run_butterflies(&columns);
    }
}

/* The routines */

static bool has_option(const tns_call *call, const char *word)
{
    return call->text && strstr(call->text, word);
}

static Rows rows_of(const tns_call *call, Kind kind, int64_t axis, int64_t threads)
{
    const tns_tensor *in = &call->args[0], *out = &call->results[0];
    Rows r = {
        {kind, in->dtype == TNS_F32 || in->dtype == TNS_C64, false, (kind == TO_REAL ? out : in)->shape[axis], NULL},
        in->data,
        out->data,
        in->shape[axis],
        out->shape[axis],
        tns_dtypes[in->dtype].bytes,
        tns_dtypes[out->dtype].bytes,
        .columns = tns_shape_product(in->shape + axis + 1, in->rank - axis - 1, 1),
        .divides = has_option(call, "divided")};
    r.count = tns_tensor_size(in) / r.in_length;
    int64_t widest = kind == TO_REAL ? r.in_width : r.out_width, lanes = tns_butterfly_lanes(r.plan.single);
    r.plan.in_lanes = (r.columns > 1 ? r.columns >= lanes && !is_real(kind) : 2 * r.count > lanes) &&
                      tns_butterflies_suit(r.plan.length, is_real(kind), r.count);
    r.strip = MIN(r.columns, MIN((r.count - 1) / threads + 1, STRIP_BYTES / widest));
    r.strip = r.plan.in_lanes ? roundup(r.strip, lanes) : r.strip;
    /* An odd number of cache lines spreads the rows over the cache. */
    r.spare_bytes = ((MIN(r.in_length, r.out_length) * widest / ALIGNMENT + 1) | 1) * ALIGNMENT;
    r.thread_bytes = (r.strip + (r.plan.in_lanes ? lanes : 1)) * r.spare_bytes;
    return r;
}

static tns_status transform(tns_context *ctx, const tns_call *call, Kind kind)
{
    const tns_tensor *in = &call->args[0], *out = &call->results[0];
    int64_t size = tns_tensor_size(in), axis = in->rank - (has_option(call, "columns") ? 2 : 1);
    if (size == 0 || tns_tensor_size(out) == 0)
        return TNS_OK;
    int64_t points = MAX(size, tns_tensor_size(out));
    int64_t threads = size == in->shape[axis] || points < THREADED_POINTS ? 1 : tns_thread_count(ctx);
    Rows rows = rows_of(call, kind, axis, threads);
    rows.spare = tns_scratch(ctx, threads * rows.thread_bytes, call->where);
    if (!rows.spare)
        return TNS_ERROR_MEMORY;
    rows.plan.handle = find_handle(ctx, rows.plan, rows.spare, rows.spare + rows.spare_bytes, call->where);
    if (!rows.plan.handle)
        return TNS_ERROR_MEMORY;
    tns_task *task = rows.columns > 1 ? transform_strips : transform_rows;
    if (rows.plan.in_lanes)
        task = rows.columns > 1 ? transform_column_groups : transform_row_groups;
    int64_t count =
        rows.columns > 1 ? rows.count / rows.columns * strip_count(&rows) : (rows.count - 1) / rows.strip + 1;
    if (threads > 1)
        tns_parallel(ctx, task, &rows, count);
    else
        task(&rows, 0, count, 0);
    return TNS_OK;
}

tns_status tns_fft(tns_context *ctx, const tns_call *call)
{
    return transform(ctx, call, FORWARD);
}

tns_status tns_ifft(tns_context *ctx, const tns_call *call)
{
    return transform(ctx, call, BACKWARD);
}

tns_status tns_rfft(tns_context *ctx, const tns_call *call)
{
    return transform(ctx, call, FROM_REAL);
}

tns_status tns_irfft(tns_context *ctx, const tns_call *call)
{
    return transform(ctx, call, TO_REAL);
}

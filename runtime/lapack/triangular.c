/* Triangular solves, the Cholesky factor and its gradient.
 *
 * OpenBLAS's own forms spend most of their time outside its product kernels, and gain little from threads below a few
 * thousand rows. Here nearly all the work is products, and a thread keeps its part of the matrix from step to step. */
#include "runtime/lapack/small.h"

#include <stdalign.h>
#include <string.h>

/* Part of a row-major matrix. */
typedef struct {
    char *data;
    int rows, columns, stride;
} Block;

static Block whole(const void *data, int rows, int columns)
{
    return (Block){(char *)data, rows, columns, columns};
}

static void *element(const Problem *p, Block a, int row, int column)
{
    return a.data + bytes_of(p, (int64_t)row * a.stride + column);
}

static Block part(const Problem *p, Block a, int row, int column, int rows, int columns)
{
    return (Block){element(p, a, row, column), rows, columns, a.stride};
}

/* A triangle as BLAS reads it. */
typedef struct {
    Block a;
    CBLAS_TRANSPOSE form;
    CBLAS_UPLO half;
    CBLAS_DIAG diagonal;
} Triangle;

static Triangle lower(Block a, CBLAS_TRANSPOSE form)
{
    return (Triangle){a, form, CblasLower, CblasNonUnit};
}

/* Multiplies `b` from the left by `t`. */
static void multiply(const Problem *p, Triangle t, Block b)
{
#define TRMM(letter, scalar)                                                                                           \
    CBLAS(letter##trmm)(CblasRowMajor, CblasLeft, t.half, t.form, t.diagonal, b.rows, b.columns, scalar(1),            \
                        (void *)t.a.data, t.a.stride, (void *)b.data, b.stride)
    BLAS_DISPATCH(p->dtype, TRMM);
}

static void subtract_product(const Problem *p, Block from, Block a, CBLAS_TRANSPOSE a_form, Block b,
                             CBLAS_TRANSPOSE b_form)
{
    int depth = a_form == CblasNoTrans ? a.columns : a.rows;
#define GEMM(letter, scalar)                                                                                           \
    CBLAS(letter##gemm)(CblasRowMajor, a_form, b_form, from.rows, from.columns, depth, scalar(-1), (void *)a.data,     \
                        a.stride, (void *)b.data, b.stride, scalar(1), (void *)from.data, from.stride)
    if (depth > 0)
        BLAS_DISPATCH(p->dtype, GEMM);
}

static void copy_adjoint(const Problem *p, Block to, Block from)
{
#define OMATCOPY(letter, scalar)                                                                                       \
    CBLAS(letter##omatcopy)(CblasRowMajor, CblasConjTrans, from.rows, from.columns, scalar(1), (void *)from.data,      \
                            from.stride, (void *)to.data, to.stride)
    BLAS_DISPATCH(p->dtype, OMATCOPY);
}

static void copy_block(const Problem *p, Block to, Block from)
{
    int together = to.stride == from.columns && from.stride == from.columns ? from.rows : 1;
    for (int row = 0; row < from.rows; row += together)
        tns_copy(p, element(p, to, row, 0), element(p, from, row, 0), (int64_t)together * from.columns);
}

/* Solves */

enum { DIRECT_ROWS = 32 }; /* that BLAS solves for at once: 192 rows then take 44 us for its 71 */

static void divide_directly(const Problem *p, Triangle t, Block b)
{
#define TRSV(letter, scalar)                                                                                           \
    CBLAS(letter##trsv)(CblasRowMajor, t.half, t.form, t.diagonal, b.rows, (void *)t.a.data, t.a.stride,               \
                        (void *)b.data, b.stride)
#define TRSM(letter, scalar)                                                                                           \
    CBLAS(letter##trsm)(CblasRowMajor, CblasLeft, t.half, t.form, t.diagonal, b.rows, b.columns, scalar(1),            \
                        (void *)t.a.data, t.a.stride, (void *)b.data, b.stride)
    if (b.columns == 1)
        BLAS_DISPATCH(p->dtype, TRSV);
    else
        BLAS_DISPATCH(p->dtype, TRSM);
}

/* Multiplies `b` from the left by the inverse of `t`, one half of the rows after the other. */
static void divide(const Problem *p, Triangle t, Block b)
{
    if (b.rows <= DIRECT_ROWS || b.columns == 1) {
        divide_directly(p, t, b);
        return;
    }
    int top = (b.rows / DIRECT_ROWS + 1) / 2 * DIRECT_ROWS, rest = b.rows - top;
    Triangle corners[] = {t, t};
    corners[0].a = part(p, t.a, 0, 0, top, top);
    corners[1].a = part(p, t.a, top, top, rest, rest);
    Block between = t.half == CblasLower ? part(p, t.a, top, 0, rest, top) : part(p, t.a, 0, top, top, rest);
    Block halves[] = {part(p, b, 0, 0, top, b.columns), part(p, b, top, 0, rest, b.columns)};
    int first = (t.half == CblasLower) != (t.form == CblasNoTrans);
    divide(p, corners[first], halves[first]);
    subtract_product(p, halves[!first], between, t.form, halves[first], CblasNoTrans);
    divide(p, corners[!first], halves[!first]);
}

static void divide_strip(const Problem *p, const void *triangle, int start, int width)
{
    Block x = part(p, whole(p->results[0], p->m, p->n), 0, start, p->m, width);
    copy_block(p, x, part(p, whole(p->args[0], p->m, p->n), 0, start, p->m, width));
    divide(p, *(const Triangle *)triangle, x);
}

static void substitute(Problem *p, CBLAS_TRANSPOSE form)
{
    Triangle t = {whole(p->args[1], p->m, p->m), form, strcmp(p->text, "upper") == 0 ? CblasUpper : CblasLower,
                  strcmp(p->text, "unit") == 0 ? CblasUnit : CblasNonUnit};
    if (is_small(p))
        tns_small_substitute(p, t.half == CblasLower, t.diagonal == CblasUnit, form != CblasNoTrans);
    else
        tns_share_columns(p, divide_strip, &t);
}

static void substitute_plain(Problem *p)
{
    substitute(p, CblasNoTrans);
}

static void substitute_adjoint(Problem *p)
{
    substitute(p, CblasConjTrans);
}

tns_status tns_solve_triangular(tns_context *ctx, const tns_call *call)
{
    return tns_solve_batch(ctx, call, &(Method){"solve_triangular", substitute_plain, .spoils = true});
}

tns_status tns_solve_triangular_adjoint(tns_context *ctx, const tns_call *call)
{
    return tns_solve_batch(ctx, call, &(Method){"solve_triangular", substitute_adjoint, .spoils = true});
}

/* Cholesky. Both directions go through the tiles of a square a column at a time. The tiles of a column are independent,
 * and the thread that has the next diagonal tile's row goes on to that. */

/* OpenBLAS multiplies 32 real rows by 32 columns where they lie, near its peak, up to a depth of about 1,000. Otherwise
 * it packs them, which pays only for larger tiles. */
enum { LARGE_SQUARE = 1024, SMALL_TILE = 32, LARGE_TILE = 128, CACHE_LINE = 64 };

static int tile_side(const Problem *p)
{
    return p->n < LARGE_SQUARE ? SMALL_TILE : LARGE_TILE;
}

static int tile_count(const Problem *p)
{
    return (p->n - 1) / tile_side(p) + 1;
}

/* Where tile `k` starts, or the side of the square if it is past the last. */
static int tile_start(const Problem *p, int k)
{
    return k < tile_count(p) ? k * tile_side(p) : p->n;
}

/* The tiles of rows [top, bottom) and columns [left, right). */
static Block tiles(const Problem *p, const void *square, int top, int bottom, int left, int right)
{
    int row = tile_start(p, top), column = tile_start(p, left);
    int rows = tile_start(p, bottom) - row, columns = tile_start(p, right) - column;
    return part(p, whole(square, p->n, p->n), rows ? row : 0, column, rows, columns);
}

static Block tile(const Problem *p, const void *square, int i, int j)
{
    return tiles(p, square, i, i + 1, j, j + 1);
}

/* Runs `step` on the tiles below the diagonal, a column at a time. */
static void sweep_rows(Problem *p, void (*step)(Problem *p, int i, int j), bool backwards, Team team)
{
    for (int k = 0, last = tile_count(p) - 2; k <= last; k++) {
        int j = backwards ? last - k : k;
        for (int i = team.member; i < tile_count(p); i += team.size)
            if (i > j)
                step(p, i, j);
        if (team.size > 1) {
#pragma omp barrier
        }
    }
}

static void sweep(Problem *p, void (*step)(Problem *p, int i, int j), bool backwards)
{
    enum { THREADED_TILES = 5 };
    if (tile_count(p) < THREADED_TILES)
        sweep_rows(p, step, backwards, (Team){0, 1});
    else
        ON_THREADS(sweep_rows, p, step, backwards);
}

/* A tile is often in another core's cache, and can arrive during a product. GCC would drop a call that only does this.
 */
static inline __attribute__((always_inline)) void fetch_ahead(const Problem *p, Block a)
{
    for (int row = 0; row < a.rows; row++)
        for (int64_t k = 0; k < bytes_of(p, a.columns); k += CACHE_LINE)
            __builtin_prefetch((char *)element(p, a, row, 0) + k, 0, 2);
}

static void clear(const Problem *p, Block a)
{
    for (int row = 0; row < a.rows; row++)
        memset(element(p, a, row, 0), 0, bytes_of(p, a.columns));
}

static void clear_upper(const Problem *p, Block a)
{
    for (int row = 0; row < a.rows; row++)
        clear(p, part(p, a, row, row + 1, 1, a.columns - row - 1));
}

/* LAPACK factors the transpose, and from a^T = u^H u follows a = u^T conj(u). A NaN reaches the diagonal by itself. */
static void factor_directly(Problem *p, Block a)
{
    clear_upper(p, a);
    if (!p->info)
        LAPACK(p, potrf, "U", &a.rows, (void *)a.data, &a.stride);
}

static void factor_diagonal(Problem *p, int i)
{
    Block l = tile(p, p->results[0], i, i), row = tiles(p, p->results[0], i, i + 1, 0, i);
    copy_block(p, l, tile(p, p->args[0], i, i));
    subtract_product(p, l, row, CblasNoTrans, row, CblasConjTrans);
    factor_directly(p, l);
    clear(p, tiles(p, p->results[0], i, i + 1, i + 1, tile_count(p)));
}

/* BLAS solves twice as fast from the left, so it is the tile's adjoint that is found. */
static void factor_tile(Problem *p, int i, int j)
{
    void *l = p->results[0];
    alignas(CACHE_LINE) double room[SMALL_TILE * SMALL_TILE];
    Block adjoint = whole(room, SMALL_TILE, tile(p, l, i, j).rows);
    copy_adjoint(p, adjoint, tile(p, p->args[0], i, j));
    fetch_ahead(p, tile(p, p->args[0], i, j + 1));
    fetch_ahead(p, tile(p, l, i, j));
    subtract_product(p, adjoint, tiles(p, l, j, j + 1, 0, j), CblasNoTrans, tiles(p, l, i, i + 1, 0, j),
                     CblasConjTrans);
    divide(p, lower(tile(p, l, j, j), CblasNoTrans), adjoint);
    copy_adjoint(p, tile(p, l, i, j), adjoint);
    if (i == j + 1)
        factor_diagonal(p, i);
}

static void factor(Problem *p)
{
    if (is_small(p)) {
        tns_small_cholesky(p);
    } else if (p->n >= LARGE_SQUARE || is_complex(p)) { /* where LAPACK measured 10 to 20% faster */
        factor_directly(p, whole(tns_copy(p, p->results[0], p->args[0], (int64_t)p->n * p->n), p->n, p->n));
    } else {
        factor_diagonal(p, 0);
        sweep(p, factor_tile, false);
    }
}

tns_status tns_cholesky(tns_context *ctx, const tns_call *call)
{
    return tns_solve_batch(ctx, call, &(Method){"cholesky", factor, .spoils = true});
}

/* Makes a square block the Hermitian matrix that its lower triangle stands for. */
static void mirror(const Problem *p, Block a)
{
    for (int k = 0; k < a.rows; k++) {
        int rest = a.rows - k - 1, half = (int)bytes_of(p, 1) / 2;
        if (is_complex(p))
            memset((char *)element(p, a, k, k) + half, 0, half);
        if (rest)
            copy_adjoint(p, part(p, a, k, k + 1, 1, rest), part(p, a, k + 1, k, rest, 1));
    }
}

static void take_adjoint(const Problem *p, Block a)
{
#define IMATCOPY(letter, scalar)                                                                                       \
    CBLAS(letter##imatcopy)(CblasRowMajor, CblasConjTrans, a.rows, a.rows, scalar(1), (void *)a.data, a.stride,        \
                            a.stride)
    BLAS_DISPATCH(p->dtype, IMATCOPY);
}

/* The closed form, l^-H mirror(l^H g) l^-1. Both divisions are from the left, with an adjoint between them. */
static void pull_back_diagonal(Problem *p, int j)
{
    int end = tile_count(p);
    Block g = tile(p, p->results[0], j, j);
    Triangle l = lower(tile(p, p->args[0], j, j), CblasConjTrans);
    copy_block(p, g, tile(p, p->args[1], j, j));
    subtract_product(p, g, tiles(p, p->results[0], j, j + 1, j + 1, end), CblasNoTrans,
                     tiles(p, p->args[0], j + 1, end, j, j + 1), CblasNoTrans);
    clear_upper(p, g);
    multiply(p, l, g);
    mirror(p, g);
    divide(p, l, g);
    take_adjoint(p, g);
    divide(p, l, g);
}

static void pull_back_tile(Problem *p, int i, int j)
{
    if (i == j + 1)
        pull_back_diagonal(p, i);
    int end = tile_count(p);
    Block g = tile(p, p->results[0], i, j), adjoint = tile(p, p->results[0], j, i);
    copy_block(p, g, tile(p, p->args[1], i, j));
    fetch_ahead(p, adjoint);
    if (j) {
        fetch_ahead(p, tile(p, p->args[1], i, j - 1));
        fetch_ahead(p, tile(p, p->results[0], i, j - 1));
    }
    subtract_product(p, g, tiles(p, p->results[0], i, i + 1, j + 1, end), CblasNoTrans,
                     tiles(p, p->args[0], j + 1, end, j, j + 1), CblasNoTrans);
    copy_adjoint(p, adjoint, g);
    divide(p, lower(tile(p, p->args[0], j, j), CblasConjTrans), adjoint);
    copy_adjoint(p, g, adjoint);
}

/* Gives twice the gradient by a = l l^H from the lower triangle of that by `l`.
 *
 * The closed form takes 3 n^3 operations. Undoing the blocked factorisation
 *
 *     l11 = cholesky(a11),   l21 = a21 l11^-H,   l22 = cholesky(a22 - l21 l21^H)
 *
 * from its last step takes 2/3 n^3, and needs the closed form only on the diagonal. */
static void pull_back(Problem *p)
{
    sweep(p, pull_back_tile, true);
    pull_back_diagonal(p, 0);
}

tns_status tns_cholesky_pullback(tns_context *ctx, const tns_call *call)
{
    return tns_solve_batch(ctx, call, &(Method){"cholesky", pull_back, .spoils = true});
}

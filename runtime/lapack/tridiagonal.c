/* Tridiagonal systems, by elimination with exchanges of rows.
 *
 * LAPACK's `gtsv` wants the right side by columns, and then takes one element at a time: 7 ms for 1,000 x 1,024. Here
 * the bands are factored first, and each step then works on whole rows, with a strip of the columns for each thread. */
#include "runtime/lapack/groups.h"

#include "runtime/vectorised.h"

#include <tgmath.h>

/* That of half a million elements. Fewer are in the cache of the thread that made them by rows, and strips of columns
 * then take up to 1.7 times as long as one thread does. */
enum { SHARED_WORK = 1 << 22 };

/* A pivot is chosen as LAPACK does, by the sum of the magnitudes of its parts. */
#define SIZE(z) (fabs(__real__(z)) + fabs(__imag__(z)))

#define Number float
#define NAMED(name) name##_f32
#include "runtime/lapack/tridiagonal_method.h"

#define Number double
#define NAMED(name) name##_f64
#include "runtime/lapack/tridiagonal_method.h"

#define Number tns_c64
#define NAMED(name) name##_c64
#include "runtime/lapack/tridiagonal_method.h"

#define Number tns_c128
#define NAMED(name) name##_c128
#include "runtime/lapack/tridiagonal_method.h"

tns_status tns_solve_tridiagonal(tns_context *ctx, const tns_call *call)
{
    static void (*const solvers[])(Problem *p) = {
        [TNS_F32] = solve_f32, [TNS_F64] = solve_f64, [TNS_C64] = solve_c64, [TNS_C128] = solve_c128};
    const tns_tensor *b = &call->args[0];
    bool is_vector = b->shape[b->rank - 1] == 1;
    return tns_solve_batch(ctx, call,
                           &(Method){"solve_tridiagonal", solvers[b->dtype], is_vector ? tns_group_tridiagonal : NULL,
                                     SHARED_WORK, .needs_memory = true, .is_linear = true, .spoils = true});
}

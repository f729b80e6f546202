/* The methods for small matrices, in both precisions. */
#include "runtime/lapack/small.h"

#include "runtime/vectorised.h"

#include <stdalign.h>
#include <string.h>
#include <tgmath.h>

#define Real float
#define NAMED(name) name##_single
#include "runtime/lapack/small_methods.h"
#undef Real
#undef NAMED

#define Real double
#define NAMED(name) name##_double
#include "runtime/lapack/small_methods.h"

void tns_small_lu(const Problem *p, int *partners)
{
    (is_single(p) ? lu_single : lu_double)(p, partners);
}

void tns_small_cholesky(Problem *p)
{
    p->info = !(is_single(p) ? cholesky_single : cholesky_double)(p);
}

void tns_small_substitute(const Problem *p, bool is_lower, bool is_unit, bool is_transposed)
{
    (is_single(p) ? substitute_single : substitute_double)(p, is_lower, is_unit, is_transposed);
}

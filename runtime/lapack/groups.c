/* The methods for groups, in both precisions. */
#include "runtime/lapack/groups.h"

#include "runtime/lapack/lanes.h"

/* Jacobi's methods converge quadratically, in under ten sweeps. */
enum { MOST_SWEEPS = 30 };

#define Real float
#define LIMIT(name) FLT_##name
#define NAMED(name) name##_single
#include "runtime/lapack/group_methods.h"
#undef Real
#undef LIMIT
#undef NAMED

#define Real double
#define LIMIT(name) DBL_##name
#define NAMED(name) name##_double
#include "runtime/lapack/group_methods.h"

bool tns_group_qr(Problem *p)
{
    return (is_single(p) ? qr_single : qr_double)(p);
}

bool tns_group_eigh(Problem *p)
{
    return (is_single(p) ? eigh_single : eigh_double)(p);
}

bool tns_group_svd(Problem *p)
{
    return (is_single(p) ? svd_single : svd_double)(p);
}

bool tns_group_tridiagonal(Problem *p)
{
    return (is_single(p) ? tridiagonal_single : tridiagonal_double)(p);
}

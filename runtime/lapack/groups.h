/* Methods for a *group* of small real matrices, one in each lane of a vector. LAPACK takes a microsecond for the
 * eigenvectors of even a 3 x 3 matrix, nearly all of it in getting ready and in waiting for divisions.
 *
 * The factorisations scale nothing. A group with a matrix whose squares might overflow or underflow, or that is not
 * finite, is declined, and its matrices go one by one. */
#pragma once

#include "runtime/lapack/batch.h"

/* Each is a `solve_group` of the routine of its name. */
bool tns_group_qr(Problem *p);
bool tns_group_eigh(Problem *p);
bool tns_group_svd(Problem *p);
bool tns_group_tridiagonal(Problem *p); /* with one right side each */

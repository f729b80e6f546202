/* Methods for one real or complex matrix with a side of at most a few hundred. There LAPACK spends its time on many
 * short calls of BLAS, and on scalar loops. These are the classical methods, with every step on whole vectors.
 *
 * They scale nothing. A matrix whose squares might overflow or underflow is declined, as is one that is too large. */
#pragma once

#include "runtime/lapack/batch.h"

/* Each writes the results of the routine of its name, or gives false to leave that to LAPACK. A dry run does
 * so too, which reserves the memory of both. */
bool tns_medium_qr(Problem *p); /* without pivoting */
bool tns_medium_eigh(Problem *p);
bool tns_medium_svd(Problem *p);

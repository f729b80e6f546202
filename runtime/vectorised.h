/* The runtime is built for any processor of its family, so a function that is marked TNS_VECTORISED is compiled once
 * for each width of vectors. The loader chooses among them, which is too early for ThreadSanitizer. */
#pragma once

#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define TNS_VECTORISED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define TNS_VECTORISED
#endif

/* A helper of such a function, which must become part of each form; often also so that its arguments are constants. */
#define INLINED static inline __attribute__((always_inline))

enum { TNS_VECTOR_BYTES = 64 }; /* of the widest */

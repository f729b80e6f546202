/* Errors about names that mean nothing, with a guess at what was meant: a near spelling, or a habit from NumPy. */
#include "frontend/evaluate/evaluate.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum { LONGEST_COMPARED = 40 };

typedef struct {
    const char *words; /* each between spaces */
    const char *advice;
} Habit;

static const Habit name_habits[] = {
    {" np jnp jax numpy torch scipy math linalg random nn lax F optax ",
     "the library needs no prefix: write `sum(x)`, not `np.sum(x)`"},
    {" True False None ", "`true`, `false` and `none` are written in lower case"},
    {" range ", "a range is written `0..n`, and `arange(n)` makes a tensor of it"},
    {" array asarray tensor ", "a list is a tensor already: `[1.0, 2.0]`"},
    {" concatenate cat hstack vstack ", "write `concat((a, b), axis=...)`"},
    {" scan fori_loop while_loop ", "write a `for` or `while` loop"},
    {" jacfwd jacrev ", "write `jacobian`"},
    {" stop_gradient ", "write `stop_grad`"},
    {" matmul ", "write `a @ b`"},
    {" pow power ", "write `a ** b`"},
    {" mod remainder ", "write `a % b`"},
    {" arcsin arccos arctan arctan2 arcsinh arccosh arctanh ", "inverse functions are named as in C: `asin`, `atan2`"},
    {" vmap ", "write `map[i](f(x[i]))`"},
    {" jit ", "every function is compiled already"},
    {" rand randn randn_like PRNGKey manual_seed seed ",
     "write `uniform(key, shape)` or `normal(key, shape)`, where a key is any integer"},
    {" clamp ", "write `clip`"},
    {" tensordot inner vdot bmm mm ", "write `einsum`, `dot` or `a @ b`"},
    {" meshgrid fromfunction indices ", "index notation needs no grid: `map[i, j](f(x[i], y[j]))`"},
    {" split chunk ", "take slices: `(x[:n], x[n:])`"},
    {" diff ", "write `x[1:] - x[:-1]`"},
    {" percentile ", "write `quantile(x, p / 100)`"},
    {" fft2 ifft2 rfft2 irfft2 ", "write `fftn(x, axes=[-2, -1])`, and likewise `ifftn`, `rfftn` and `irfftn`"},
    {" logcumsumexp cummax cummin ",
     "the running functions are `cumsum` and `cumprod`; write a `for` loop for any other"},
    {" conv3d ", "convolutions have one or two axes; for three, sum `conv2d` over the kernels' depth"},
    {" batch_norm ", "for rows of features, write `(x - mean(x, axis=0)) * rsqrt(variance(x, axis=0) + 1e-5)`"},
    {" lu_solve ", "write `solve(a, b)`: calls on the same matrix share its factors"},
    {" bincount histogram segment_sum ", "`counts[index] += 1` adds at every duplicate index"},
    {" allclose isclose ", "write `assert_close(a, b)`, or `abs(a - b) <= tolerance`"},
    {" newaxis ", "write `none`"},
    {" map ", "`map` takes its indices in brackets: `map[i](x[i] * 2)`"},
    {" float double float64 ", "the dtype is `f64`"},
    {" float32 ", "the dtype is `f32`"},
    {" float16 half ", "the dtype is `f16`"},
    {" bfloat16 ", "the dtype is `bf16`"},
    {" int long int64 ", "the dtype is `i64`"},
    {" int32 ", "the dtype is `i32`"},
    {" complex64 ", "the dtype is `c64`"},
    {" complex128 ", "the dtype is `c128`"},
    {" Tensor Array ndarray ", "a type is a dtype and extents, as in `f32[N, 3]`, and most parameters need none"},
    {" _ ", "`_` discards a value, and cannot be read"},
    {0},
};

static const Habit field_habits[] = {
    {" ndim ", "write `rank(x)`"},
    {" astype to ", "a dtype converts: `f32(x)`"},
    {" at ", "update a `var`: `x[i] = v;`"},
    {" view ", "write `reshape(x, shape)`"},
    {" permute ", "write `transpose(x, axes)`"},
    {" unsqueeze ", "write `x[none]` or `expand_dims(x, axis)`"},
    {" item numpy cpu cuda contiguous ", "a tensor needs no such step, and a scalar is a number already"},
    {" backward grad requires_grad requires_grad_ ",
     "`grad[w](loss(w))` gives a gradient; nothing is recorded beforehand"},
    {" detach ", "write `stop_grad(x)`"},
    {" append push ", "a tensor keeps its shape: fill the rows of a `var` made beforehand, or use `map`"},
    {" copy clone ", "values never alias, so nothing needs copying"},
    {0},
};

static const Habit argument_habits[] = {
    {" dim dims axes ", "did you mean `axis`?"},
    {" argnums ", "did you mean `wrt`?"},
    {" has_aux ", "`value_and_grad` differentiates the first item of a tuple unasked"},
    {0},
};

/* By the library function that is given too many. */
static const Habit extra_argument_habits[] = {
    {" max ", "`axis` goes by name: `axis=...`; the larger of two values is `maximum(a, b)`"},
    {" min ", "`axis` goes by name: `axis=...`; the smaller of two values is `minimum(a, b)`"},
    {" norm ", "it is always the 2-norm, and `axis` goes by name: `axis=...`; the 1-norm is `sum(abs(x))`"},
    {" zeros ones reshape ", "a shape is one list: `[N, 3]`"},
    {" transpose ", "`swapaxes(x, a, b)` exchanges two axes, and `transpose` takes a list of all"},
    {" flatten ", "to keep an axis, write `reshape(x, [len(x), -1])`"},
    {" arange ", "write `start + step * arange(count)`, or use `linspace`"},
    {0},
};

static const char *habit_advice(const Habit *habits, const char *name)
{
    const char *word = format(" %s ", name);
    while (habits->words && !strstr(habits->words, word))
        habits++;
    return habits->advice;
}

/* Insertions, deletions, replacements and swaps of neighbours; letters that differ only in case count as equal. */
static int edit_distance(const char *a, const char *b)
{
    int rows = (int)strlen(a), columns = (int)strlen(b), cost[LONGEST_COMPARED + 1][LONGEST_COMPARED + 1];
    if (rows > LONGEST_COMPARED || columns > LONGEST_COMPARED)
        return LONGEST_COMPARED;
    for (int i = 0; i <= rows; i++)
        for (int j = 0; j <= columns; j++) {
            cost[i][j] = i + j;
            if (!i || !j)
                continue;
            bool same = tolower((unsigned char)a[i - 1]) == tolower((unsigned char)b[j - 1]);
            cost[i][j] = MIN(cost[i - 1][j - 1] + !same, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    return cost[rows][columns];
}

static const char *spelling_advice(const char *name, Strings candidates)
{
    const char *nearest = NULL;
    int best = (int)strlen(name) / 3 + 1;
    EACH (candidate, candidates) {
        int distance = candidate && candidate != name ? edit_distance(name, candidate) : best;
        if (distance < best) {
            best = distance;
            nearest = candidate;
        }
    }
    return nearest ? format("did you mean `%s`?", nearest) : NULL;
}

static _Noreturn void advise(Diag *diag, const char *first_choice, const char *second_choice)
{
    if (first_choice || second_choice)
        diag_note(diag, NULL, "%s", first_choice ? first_choice : second_choice);
    diag_abandon();
}

void refuse_name(Elaborator *e, const Node *name)
{
    Strings candidates = {0};
    for (const Scope *scope = e->scope; scope; scope = scope->outer)
        EACH (binding, scope->bindings)
            PUSH(candidates, binding->name);
    Globals globals = program_visible(e->program, name->span.source);
    EACH (global, globals)
        PUSH(candidates, global->name);
    if (find_global(e, name, SPACE_TYPES))
        FAIL_AT(e, name, "`%s` is a type, not a value", name->name);
    advise(diag_error(loc_of(e, name), "unknown name `%s`", name->name), habit_advice(name_habits, name->name),
           spelling_advice(name->name, candidates));
}

void refuse_field(Elaborator *e, Object *x, const char *field)
{
    Diag *diag = diag_error(e->b->loc, "%s has no field `%s`", object_text(x), field);
    if (x->kind == OBJECT_TUPLE)
        advise(diag, spelling_advice(field, x->fields), NULL);
    bool is_function = is_tensor(x) && map_get(&e->program->library->own[SPACE_VALUES], field);
    advise(diag, habit_advice(field_habits, field), is_function ? format("write `%s(x)`", field) : NULL);
}

static Strings parameter_names(const Callable *callable)
{
    Nodes params = parameters_of(callable->node);
    return MAPPED(Strings, param, params, param->name);
}

void note_parameters(Diag *diag, const Callable *callable, Span place, const char *remark)
{
    if (place.source->is_library && callable->node->items.count)
        diag_note(diag, NULL, "its parameters are `%s`", strings_join(parameter_names(callable), "`, `"));
    else
        diag_note(diag, span_loc(place), "%s", remark);
}

void refuse_argument(Elaborator *e, const Callable *callable, const char *name)
{
    Strings names = parameter_names(callable);
    Diag *diag = diag_error(e->b->loc, "%s has no parameter `%s`", callable_text(callable), name);
    bool may_be_habit = strings_contain(names, "axis") || strings_contain(names, "wrt");
    const char *habit = may_be_habit ? habit_advice(argument_habits, name) : NULL;
    const char *guess = habit ? habit : spelling_advice(name, names);
    advise(diag, guess, names.count ? format("its parameters are `%s`", strings_join(names, "`, `")) : NULL);
}

const char *extra_argument_advice(const Callable *callable)
{
    return callable->name && callable->node->span.source->is_library
               ? habit_advice(extra_argument_habits, callable->name)
               : NULL;
}

static bool looks_like_dtype(const char *name)
{
    size_t letters = strcspn(name, "0123456789");
    const char *stem = format(" %.*s ", (int)letters, name);
    if (!name[letters])
        return strstr(" float double half int long boolean complex ", stem);
    return !name[letters + strspn(name + letters, "0123456789")] &&
           strstr(" f i u c bf fp float bfloat int uint complex ", stem);
}

void check_dtype_spelling(Elaborator *e, const Node *type)
{
    Strings dtypes = {0};
    bool suspect = looks_like_dtype(type->name);
    for (int dtype = 0; dtype < TNS_DTYPE_COUNT; dtype++) {
        PUSH(dtypes, dtype_name(dtype));
        suspect |= !strcasecmp(type->name, dtype_name(dtype));
    }
    if (!suspect)
        return;
    const char *guess = habit_advice(name_habits, type->name);
    advise(diag_error(loc_of(e, type), "unknown dtype `%s`", type->name),
           guess ? guess : spelling_advice(type->name, dtypes),
           format("the dtypes are %s", strings_join(dtypes, ", ")));
}

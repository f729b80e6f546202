/* Makes the check of a tensor wait for a reduction.
 *
 *     check c, shown    =>    if !all(c) { check c, shown }
 *
 * So a check that holds costs one reduction, which fuses with whatever computes its condition; `searches.c` takes the
 * rest. A GPU's host would have to wait to take the branch, so there the reduction finds the first false position. */
#include "ir/rewrite.h"
#include "passes/passes.h"

typedef struct {
    Rewriter r;
    bool branches;
} Checker;

static void check_first_false(Builder *b, const Inst *check, Values args)
{
    Dims shape = args.at[0]->shape;
    Value *positions = ir_index(b, shape, dims_flatten(dims_axes(shape), shape));
    Value *never = ir_const(b, (Type){.dtype = TNS_I64}, op_identity(OP_MIN, TNS_I64));
    Value *first = ir_reduce(b, OP_MIN, ir_select(b, args.at[0], never, positions), FIRST_AXES(shape.count));
    Dims at = dims_unflatten(ir_value_dim(first), shape);
    Values shown = {0};
    EACH (value, SLICE(args, 1, args.count))
        PUSH(shown, value->shape.count ? ir_view(b, value, (Dims){0}, at) : value);
    ir_check(b, ir_binary(b, OP_EQ, first, never), check->attr.status, check->attr.text, shown);
}

static bool shows_tensors(const Inst *check)
{
    return ANY_OF(value, SLICE(check->args, 1, check->args.count), value->shape.count);
}

static void visit(Rewriter *r, const Inst *inst)
{
    if (inst->op != OP_CHECK || !inst->args.at[0]->shape.count) {
        rewrite_copy(r, inst);
        return;
    }
    Values args = rewritten_all(r, inst->args);
    if (shows_tensors(inst) && !((Checker *)r)->branches) {
        check_first_false(r->b, inst, args);
        return;
    }
    Value *holds = ir_reduce(r->b, OP_AND, args.at[0], FIRST_AXES(args.at[0]->shape.count));
    if (!shows_tensors(inst)) {
        ir_check(r->b, holds, inst->attr.status, inst->attr.text, SLICE(args, 1, args.count));
        return;
    }
    ir_open(r->b);
    Region *nothing = ir_close(r->b, (Values){0});
    ir_open(r->b);
    rewrite_copy(r, inst);
    Region *failure = ir_close(r->b, (Values){0});
    ir_if(r->b, holds, nothing, failure);
}

void pass_checks(const Pipeline *p, Function *function)
{
    Checker checker = {{.visit = visit}, !target_is_gpu(&p->target)};
    rewrite_function(&checker.r, p->module, function);
}

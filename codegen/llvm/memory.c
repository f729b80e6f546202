/* Loads and stores. A mask is NULL if every lane is on. */
#include <string.h>

#include "codegen/cpu.h"
#include "codegen/llvm/emit.h"

int emit_element_bytes(StepType type)
{
    return type.pointer ? (int)sizeof(int64_t) : dtype_bytes(type.dtype);
}

static bool is_bool(StepType type)
{
    return type.dtype == TNS_BOOL && !type.pointer;
}

static LLVMTypeRef memory_type(const Emitter *e, StepType type)
{
    return emit_type(e, is_bool(type) ? (StepType){TNS_U8, type.lanes, false} : type);
}

static LLVMValueRef to_memory(Emitter *e, StepType type, LLVMValueRef x)
{
    return is_bool(type) ? LLVMBuildZExt(e->builder, x, memory_type(e, type), "") : x;
}

static LLVMValueRef from_memory(Emitter *e, StepType type, LLVMValueRef x)
{
    return is_bool(type) ? LLVMBuildIsNotNull(e->builder, x, "") : x;
}

LLVMValueRef emit_alloca(Emitter *e, LLVMTypeRef type)
{
    LLVMPositionBuilderAtEnd(e->entry_builder, e->frame->entry);
    return LLVMBuildAlloca(e->entry_builder, type, "");
}

LLVMValueRef emit_offset(Emitter *e, LLVMValueRef pointer, LLVMValueRef count, int64_t bytes)
{
    if (bytes <= 0) {
        count = LLVMBuildMul(e->builder, count, emit_int(e, TNS_I64, bytes), "");
        bytes = 1;
    }
    return LLVMBuildGEP2(e->builder, LLVMArrayType2(emit_int_type(e, 8), bytes), pointer, &count, 1, "");
}

/* A masked scalar goes to a spare zero when its mask is off, which needs no branch. */
static LLVMValueRef or_spare(Emitter *e, LLVMValueRef pointer, LLVMValueRef mask, LLVMValueRef *spare)
{
    if (!*spare) {
        *spare = emit_alloca(e, emit_int_type(e, 64));
        LLVMBuildStore(e->entry_builder, emit_int(e, TNS_I64, 0), *spare);
    }
    return LLVMBuildSelect(e->builder, mask, pointer, *spare, "");
}

/* The intrinsics that read take (address, mask, zeros) and those that write (value, address, mask). */
static LLVMValueRef masked_access(Emitter *e, const char *name, StepType type, int address, Operands args)
{
    LLVMTypeRef types[] = {memory_type(e, type), LLVMTypeOf(args.at[address])};
    LLVMValueRef call = emit_intrinsic(e, name, types, COUNT(types), args);
    LLVMAddCallSiteAttribute(call, address + 1, emit_attribute(e, "align", emit_element_bytes(type)));
    return call;
}

static LLVMValueRef masked_read(Emitter *e, const char *name, StepType type, LLVMValueRef address, LLVMValueRef mask)
{
    LLVMValueRef zeros = LLVMConstNull(memory_type(e, type));
    return from_memory(e, type, masked_access(e, name, type, 0, OPERANDS(address, mask, zeros)));
}

static bool is_narrow_integer(StepType type)
{
    return emit_element_bytes(type) < 4 && !dtype_is_float(type.dtype);
}

/* LLVM 22 miscompiles some x86 accesses once their mask folds to a constant. Without AVX-512 a load may become a whole
 * one though its lanes are off, and a store of one truncated integer writes it untruncated. A read of narrow integers
 * leaves constant lanes, on which it may then fold for ever. So where that is a `risk`, the mask is mixed with a zero
 * that LLVM cannot see through. */
static LLVMValueRef unfoldable(Emitter *e, LLVMValueRef mask, int lanes, bool risk)
{
    if (!risk || !cpu_is_x86(e->target))
        return mask;
    LLVMTypeRef word = emit_int_type(e, 32);
    if (!e->frame->hidden_zero) {
        LLVMValueRef slot = emit_alloca(e, word);
        LLVMBuildStore(e->entry_builder, LLVMConstNull(word), slot);
        e->frame->hidden_zero = LLVMBuildLoad2(e->entry_builder, word, slot, "");
        LLVMSetVolatile(e->frame->hidden_zero, true);
    }
    LLVMValueRef words = LLVMBuildSExt(e->builder, mask, LLVMVectorType(word, lanes), "");
    words = LLVMBuildXor(e->builder, words, emit_splat(e, e->frame->hidden_zero, lanes), "");
    return LLVMBuildICmp(e->builder, LLVMIntSLT, words, LLVMConstNull(LLVMTypeOf(words)), "");
}

LLVMValueRef emit_load(Emitter *e, StepType type, LLVMValueRef pointer, LLVMValueRef mask)
{
    if (mask && type.lanes > 1)
        return masked_read(e, "llvm.masked.load", type, pointer,
                           unfoldable(e, mask, type.lanes, e->target.vector_bytes <= 32 || is_narrow_integer(type)));
    if (mask)
        pointer = or_spare(e, pointer, mask, &e->frame->spare_source);
    LLVMValueRef load = LLVMBuildLoad2(e->builder, memory_type(e, type), pointer, "");
    LLVMSetAlignment(load, emit_element_bytes(type));
    return from_memory(e, type, load);
}

void emit_store(Emitter *e, StepType type, LLVMValueRef pointer, LLVMValueRef value, LLVMValueRef mask)
{
    if (mask && type.lanes > 1)
        mask = unfoldable(e, mask, type.lanes, !dtype_is_float(type.dtype) || dtype_is_narrow(type.dtype));
    value = to_memory(e, type, value);
    if (mask && type.lanes > 1) {
        masked_access(e, "llvm.masked.store", type, 1, OPERANDS(value, pointer, mask));
        return;
    }
    if (mask)
        pointer = or_spare(e, pointer, mask, &e->frame->spare_sink);
    LLVMSetAlignment(LLVMBuildStore(e->builder, value, pointer), emit_element_bytes(type));
}

static LLVMValueRef or_all_lanes(Emitter *e, StepType type, LLVMValueRef mask)
{
    return mask ? mask : LLVMConstAllOnes(emit_lanes_type(emit_int_type(e, 1), type.lanes));
}

LLVMValueRef emit_gather(Emitter *e, StepType type, LLVMValueRef pointer, LLVMValueRef offsets, LLVMValueRef mask)
{
    LLVMValueRef addresses = emit_offset(e, pointer, offsets, emit_element_bytes(type));
    if (type.lanes == 1)
        return emit_load(e, type, addresses, mask);
    mask = mask ? unfoldable(e, mask, type.lanes, is_narrow_integer(type)) : NULL;
    return masked_read(e, "llvm.masked.gather", type, addresses, or_all_lanes(e, type, mask));
}

void emit_scatter(Emitter *e, StepType type, LLVMValueRef pointer, LLVMValueRef offsets, LLVMValueRef value,
                  LLVMValueRef mask)
{
    LLVMValueRef addresses = emit_offset(e, pointer, offsets, emit_element_bytes(type));
    if (type.lanes == 1) {
        emit_store(e, type, addresses, value, mask);
        return;
    }
    value = to_memory(e, type, value);
    masked_access(e, "llvm.masked.scatter", type, 1, OPERANDS(value, addresses, or_all_lanes(e, type, mask)));
}

void emit_stream(Emitter *e, StepType type, LLVMValueRef pointer, LLVMValueRef value)
{
    LLVMValueRef store = LLVMBuildStore(e->builder, to_memory(e, type, value), pointer);
    int bytes = type.lanes * emit_element_bytes(type);
    LLVMSetAlignment(store, MIN(bytes & -bytes, e->target.vector_bytes));
    LLVMMetadataRef one = LLVMValueAsMetadata(emit_int(e, TNS_I32, 1));
    LLVMSetMetadata(store, LLVMGetMDKindIDInContext(e->context, "nontemporal", strlen("nontemporal")),
                    LLVMMetadataAsValue(e->context, LLVMMDNodeInContext2(e->context, &one, 1)));
}

void emit_drain(Emitter *e)
{
    if (cpu_is_x86(e->target))
        emit_intrinsic(e, "llvm.x86.sse.sfence", NULL, 0, (Operands){0});
    else
        LLVMBuildFence(e->builder, LLVMAtomicOrderingRelease, false, "");
}

void emit_prefetch(Emitter *e, LLVMValueRef pointer, int skipped_caches)
{
    LLVMValueRef for_reading = emit_int(e, TNS_I32, 0), locality = emit_int(e, TNS_I32, 3 - skipped_caches);
    LLVMValueRef as_data = emit_int(e, TNS_I32, 1);
    emit_intrinsic(e, "llvm.prefetch", &(LLVMTypeRef){LLVMTypeOf(pointer)}, 1,
                   OPERANDS(pointer, for_reading, locality, as_data));
}

// Registers the functions of ../rust/src/lib.rs with R.

#include <stdint.h>

#include <R_ext/Rdynload.h>
#include <Rinternals.h>

#include <R_ext/GraphicsEngine.h>

int turntree_interrupt_pending(void) { return R_interrupts_pending; }

// savvy sets the lowest bit of a result that is an error's message, or a jump of R's that Rust held up.
static SEXP finish(SEXP result) {
  SEXP untagged = (SEXP)((uintptr_t)result & ~(uintptr_t)1);
  if (untagged == result) return result;
  if (TYPEOF(untagged) == CHARSXP) Rf_errorcall(R_NilValue, "%s", CHAR(untagged));
  R_ContinueUnwind(untagged);
}

#define PARAMETERS_0 void
#define PARAMETERS_1 SEXP a
#define PARAMETERS_2 SEXP a, SEXP b
#define PARAMETERS_3 SEXP a, SEXP b, SEXP c
#define PARAMETERS_4 SEXP a, SEXP b, SEXP c, SEXP d
#define PARAMETERS_5 SEXP a, SEXP b, SEXP c, SEXP d, SEXP e
#define PARAMETERS_6 SEXP a, SEXP b, SEXP c, SEXP d, SEXP e, SEXP f
#define ARGUMENTS_0
#define ARGUMENTS_1 a
#define ARGUMENTS_2 a, b
#define ARGUMENTS_3 a, b, c
#define ARGUMENTS_4 a, b, c, d
#define ARGUMENTS_5 a, b, c, d, e
#define ARGUMENTS_6 a, b, c, d, e, f

// Each function, with the number of its arguments.
#define FUNCTIONS(X) \
  X(open, 6)         \
  X(new_copies, 0)   \
  X(list, 2)         \
  X(get, 5)          \
  X(put, 6)          \
  X(delete, 3)       \
  X(turns, 5)        \
  X(transcript, 3)   \
  X(messages, 4)     \
  X(apply_report, 4) \
  X(restore, 3)

#define DEFINE(name, count)                     \
  SEXP savvy_##name##__ffi(PARAMETERS_##count); \
  static SEXP call_##name(PARAMETERS_##count) { return finish(savvy_##name##__ffi(ARGUMENTS_##count)); }
FUNCTIONS(DEFINE)

#define ENTRY(name, count) {#name, (DL_FUNC)&call_##name, count},
static const R_CallMethodDef entries[] = {FUNCTIONS(ENTRY){NULL, NULL, 0}};

void R_init_turntree(DllInfo *library) {
  R_registerRoutines(library, NULL, entries, NULL, NULL);
  R_useDynamicSymbols(library, FALSE);
}

/* A function's name as its programmer wrote it. */
#pragma once

/* For a symbol of C, C++ or Fortran. C++ names lose their parameters, and a procedure of a Fortran
 * module becomes "module::procedure". The caller frees it. */
char *readable_name(const char *symbol);

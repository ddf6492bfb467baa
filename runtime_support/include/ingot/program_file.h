/* Finds a file that is shipped with the running program, from C or C++. */
#ifndef INGOT_PROGRAM_FILE_H
#define INGOT_PROGRAM_FILE_H

#ifdef __cplusplus
extern "C" {
#endif

/* For the program PREFIX/bin/app, gives PREFIX/bin/NAME, unless that is missing and
 * PREFIX/share/app/NAME exists. The text is UTF-8 on Windows, and is valid until this thread's next
 * call. It is empty if the system does not tell where the program is. */
const char* ingot_program_file(const char* name);

#ifdef __cplusplus
}
#endif

#endif

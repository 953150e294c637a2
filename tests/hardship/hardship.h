// Ways for a test's process to make its own life hard. Its descendants inherit each, none can be
// undone, and none needs a privilege. The C cases link them, and Python hosts preload them.

#ifndef HARDSHIP_H
#define HARDSHIP_H

// From now on, opening a file for writing or making any name in a file system is SIGSYS.
void forbid_writing_files(void);
// As on a kernel from before these calls, or in a container whose filter does not know them.
void deny_pidfds(void);
// Root becomes the user "nobody". Anyone else stays as they are.
void drop_privileges(void);
// The same, but files stay within reach: an interpreter may be in a folder that is root's alone.
void drop_privileges_but_for_files(void);
// Makes the C library's wall clock jump by this much each time that it is read.
void set_wall_clock_jump(long seconds);

#endif

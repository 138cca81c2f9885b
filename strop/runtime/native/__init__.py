"""Load a program's machine code into this process, and give it memory and threads."""

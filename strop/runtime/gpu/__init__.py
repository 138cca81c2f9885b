"""Run a program's kernels on a GPU, through a vendor's driver or a stand-in for one."""
